package reclaim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// inventory is the cluster as a whole: everything that could claim an instance, and every identity that could own one.
type inventory struct {
	server, serverCA string
	since            time.Time
	// sites is empty if the cluster could not be asked.
	sites []site
	// covers is true where a Machine that the inventory lacks does not exist.
	covers func(apiGroup, namespace string) bool
	// incomplete says why some Machines may be missing from it.
	incomplete string
	// accounts holds those that were opened for it.
	accounts map[accountKey]*account
}

func (r *Reclaimer) takeInventory(ctx context.Context) (*inventory, error) {
	inv := &inventory{server: r.Server, serverCA: r.ServerCA, since: time.Now(), accounts: map[accountKey]*account{}}
	if r.Cluster == nil {
		return inv, nil
	}
	err := inv.read(ctx, r.Cluster)
	if err == nil || ctx.Err() != nil {
		return inv, ctx.Err()
	}
	// An API server whose etcd is gone still answers discovery.
	r.unread(fmt.Sprintf("%v. Using the records on this computer only.", err), err)
	if !kube.Transient(err) {
		inv.incomplete = err.Error()
	}
	return inv, nil
}

func (inv *inventory) read(ctx context.Context, client *cluster.Client) error {
	fleet, err := client.WholeFleet(ctx)
	if err != nil {
		return err
	}
	snapshots, err := observe.ReadSites(ctx, fleet.Sites, func(*cluster.Site) model.Intent { return model.Intent{} })
	if err != nil {
		return err
	}
	for i, s := range snapshots {
		read := newSite(s)
		read.source, read.workload, read.group = fleet.Sites[i], fleet.Sites[i].WorkloadREST(), fleet.Sites[i].APIGroup()
		inv.sites = append(inv.sites, read)
	}
	inv.covers, inv.incomplete = fleet.Covers, text.List(fleet.Problems)
	return nil
}

func (inv *inventory) reached() bool { return len(inv.sites) > 0 }

// now prefers the server's clock, by which records are dated.
func (inv *inventory) now() time.Time {
	if inv.reached() && !inv.sites[0].Offline {
		return inv.sites[0].Time
	}
	return inv.since
}

// evidence is the inventory as the basis of a write.
func (inv *inventory) evidence() write.Basis {
	evidence := write.Basis{Since: inv.since}
	if inv.incomplete != "" {
		evidence.Gaps = []facts.Gap{{Evidence: facts.EvidenceMachines, Reason: inv.incomplete}}
	}
	return evidence
}

func (inv *inventory) identity() model.Cluster {
	sites := inv.sites
	if len(sites) > 1 {
		sites = where(sites, func(s site) bool { return !s.neverHadMachines() })
	}
	if len(sites) == 1 {
		return sites[0].Cluster
	}
	return model.Cluster{Server: inv.server}
}

func (inv *inventory) namespaces() []string {
	var namespaces []string
	for _, s := range inv.sites {
		if !slices.Contains(namespaces, s.Namespace) {
			namespaces = append(namespaces, s.Namespace)
		}
	}
	return namespaces
}

func (inv *inventory) hasCluster(infraID string) bool {
	return slices.ContainsFunc(inv.sites, func(s site) bool { return s.Cluster.InfraID == infraID })
}

// siteOf returns the cluster that a record is about, or nil. Between namesakes, the namespace decides.
func (inv *inventory) siteOf(r model.Record) *site {
	var home *site
	for i, s := range inv.sites {
		switch {
		case !record.Of(r, s.Cluster):
		case home == nil, s.Namespace == r.Machine.Namespace && !s.isSameCluster(*home):
			home = &inv.sites[i]
		}
	}
	return home
}

// owns is true of this server's records. The address decides only where the server has not said who it is.
func (inv *inventory) owns(r model.Record) bool {
	if inv.siteOf(r) != nil {
		return true
	}
	caAgrees := r.ServerCA == inv.serverCA || r.ServerCA == "" || inv.serverCA == ""
	sameServer := r.Server != "" && r.Server == inv.server && caAgrees
	// A management cluster also answers for workload clusters that it no longer has.
	identified := api.Of(r.Machine.APIGroup).OwnCluster && slices.ContainsFunc(inv.sites, func(s site) bool { return s.Cluster.InfraID != "" })
	return sameServer && !identified
}
