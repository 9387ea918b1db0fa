package reclaim

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/cloud/clouds"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// account is one cluster's place in a cloud, as the user's credentials see it. It lasts as long as its inventory.
type account struct {
	cloud.Cloud
	owner     cloud.Owner
	provider  string
	inventory *inventory
	// home is nil for a cluster that cannot be asked. siblings are home, and the other API's site of the same cluster.
	home     *site
	siblings []site

	// listing is nil until it is first needed.
	listing *listing
	// probed holds what each way of searching has shown of the cluster's own instances.
	probed map[search]error
	// unseen holds what a scan has failed to settle.
	unseen []string
}

type accountKey struct {
	home                                           *facts.Snapshot
	provider, apiGroup, namespace, infraID, region string
}

// listing is the instances that bear the cluster's mark and still exist.
type listing struct {
	instances []cloud.Instance
	err       error
}

// elsewhereError is a record that the cloud is not asked about, since it lies outside the cluster's scope.
type elsewhereError struct{ reason string }

func (e elsewhereError) Error() string { return e.reason }

// accountOf opens the cluster that a record is about: as the inventory shows it, or else by name only.
func (r *Reclaimer) accountOf(ctx context.Context, inv *inventory, stored model.Record) (*account, error) {
	a := r.newAccount(inv, inv.siteOf(stored), stored.Provider)
	a.owner.APIGroup = cmp.Or(a.owner.APIGroup, stored.Machine.APIGroup)
	a.owner.Namespace = cmp.Or(a.owner.Namespace, stored.Machine.Namespace)
	a.owner.InfraID = cmp.Or(a.owner.InfraID, stored.InfraID)
	if a.home != nil && len(a.owner.Instances) == 0 && !slices.Contains([]string{"", stored.Provider}, a.home.provider()) {
		return nil, fmt.Errorf("%w, since this cluster is on %s", clouds.ErrUnsupported, a.home.provider())
	}
	if a.home == nil {
		a.owner.Instances = marksOf(stored)
	}
	a, err := a.open(ctx, stored.Region)
	if err != nil {
		return nil, err
	}
	if reason := a.Outside(stored); reason != "" {
		return nil, elsewhereError{reason}
	}
	return a, nil
}

// marksOf is what a record may say of a cluster that is gone: the name in its marks, and nothing about where to look.
func marksOf(stored model.Record) []facts.Instance {
	name := stored.Lookup.Scope["eksCluster"]
	if name == "" {
		return nil
	}
	return []facts.Instance{{Lookup: model.Lookup{Scope: map[string]string{"eksCluster": name}}}}
}

func (r *Reclaimer) newAccount(inv *inventory, home *site, providerName string) *account {
	a := &account{provider: providerName, inventory: inv, home: home, probed: map[search]error{}}
	a.owner.Profile = r.Options.Profile
	if home == nil {
		return a
	}
	a.siblings = where(inv.sites, home.isSameCluster)
	a.owner.APIGroup, a.owner.Namespace, a.owner.InfraID = home.group, home.Namespace, home.Cluster.InfraID
	a.owner.Live, a.owner.Region = true, home.Cluster.Region
	for _, m := range a.machines() {
		a.owner.Instances = append(a.owner.Instances, m.Instance)
	}
	for _, s := range a.siblings {
		a.owner.Places = append(a.owner.Places, where(s.Places, a.isOnCloud)...)
	}
	for _, h := range a.hosts() {
		if len(api.MachinesOf(h.node)) > 0 && nodes.Manager(h.node) == "" {
			a.owner.Places = append(a.owner.Places, h.instance)
		}
	}
	return a
}

// open returns the inventory's account instead, if it has this one already.
func (a *account) open(ctx context.Context, recordedRegion string) (*account, error) {
	key := accountKey{nil, a.provider, a.owner.APIGroup, a.owner.Namespace, a.owner.InfraID, cmp.Or(a.owner.Region, recordedRegion)}
	if a.home != nil {
		key.home = a.home.Snapshot
	}
	if opened := a.inventory.accounts[key]; opened != nil {
		return opened, nil
	}
	var err error
	if a.Cloud, err = clouds.Open(ctx, a.provider, a.owner, recordedRegion); err != nil {
		return nil, err
	}
	a.inventory.accounts[key] = a
	return a, nil
}

func (a *account) isOnCloud(instance facts.Instance) bool { return instance.Provider == a.provider }

func (a *account) hasUniqueName() bool { return hasUniqueName(a.owner.APIGroup, a.owner.Namespace) }

// machines returns the cluster's Machines on this cloud. A MachinePool's only mirror what the cloud's own group manages.
func (a *account) machines() []*facts.Machine {
	var all []*facts.Machine
	for _, s := range a.siblings {
		all = append(all, where(s.Machines, func(m *facts.Machine) bool { return a.isOnCloud(m.Instance) && m.Owner.Kind != "MachinePool" })...)
	}
	return all
}

// hosts returns the cluster's Nodes on this cloud, by name.
func (a *account) hosts() []host {
	if a.home == nil {
		return nil
	}
	var all []host
	for _, hosts := range a.home.hosts {
		all = append(all, where(hosts, func(h host) bool { return a.isOnCloud(h.instance) })...)
	}
	slices.SortFunc(all, func(x, y host) int { return cmp.Compare(x.node.Name, y.node.Name) })
	return all
}

// marked asks only once. With cloud.Unseen, it returns the instances that it could see.
func (a *account) marked(ctx context.Context) ([]cloud.Instance, error) {
	if a.listing == nil {
		instances, err := a.List(ctx)
		a.listing = &listing{where(instances, isLive), err}
	}
	return a.listing.instances, a.listing.err
}
