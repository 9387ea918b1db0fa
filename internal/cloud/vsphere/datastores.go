package vsphere

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const datastoreClusterKind = "StoragePod"

// store is a datastore, and where it is.
type store struct {
	mo.Datastore
	datacenter types.ManagedObjectReference
	// named is true where a spec puts the VM. Elsewhere, a disk of its name may be a copy.
	named bool
	// unrelated is true where the record speaks against this datastore, which then need not answer.
	unrelated bool
}

// naming is a datastore as a spec gives it. Each part may be a name, a path, a pattern or an ID.
type naming struct{ datacenter, datastore string }

func (s store) path(file string) string {
	return (&object.DatastorePath{Datastore: s.Summary.Name, Path: file}).String()
}

// isWith is true of the same datastore, and within a datastore cluster, where Storage DRS moves VMs.
func (s store) isWith(other store) bool {
	inCluster := s.Parent != nil && s.Parent.Type == datastoreClusterKind
	return s.Self == other.Self || inCluster && other.Parent != nil && *s.Parent == *other.Parent
}

// storesOf returns every datastore in a record's datacenter, since a VM can be moved.
func (v *vCenter) storesOf(ctx context.Context, client *vim25.Client, record model.Record) ([]store, error) {
	at, _ := v.placeOf(record)
	shown, err := storesIn(ctx, client, at.datacenter)
	if err != nil {
		return nil, err
	}
	for _, name := range v.namingsOf(record, at) {
		meant, err := name.resolve(ctx, client)
		if err != nil {
			return nil, err
		}
		if !markNamed(shown, meant) { // vCenter leaves out, without an error, what a user has no right to
			return nil, diskUnseen("datastore " + name.datastore + ", which is renamed, removed, or hidden from these credentials")
		}
	}
	if len(shown) == 0 {
		return nil, diskUnseen("a datastore, and vCenter shows these credentials none")
	}
	for i, s := range shown {
		wasHere := func(part model.Leftover) bool { return strings.HasPrefix(part.Name, s.path("")) }
		shown[i].unrelated = record.Lookup.Scope["datastore"] != "" && !s.named && !slices.ContainsFunc(record.Leftovers, wasHere)
	}
	return shown, nil
}

// markNamed is false if none of those that are meant is shown.
func markNamed(shown []store, meant []types.ManagedObjectReference) (found bool) {
	for _, own := range shown {
		if !slices.Contains(meant, own.Self) {
			continue
		}
		found = true
		for i, other := range shown {
			shown[i].named = other.named || other.isWith(own)
		}
	}
	return found
}

// namingsOf takes the cluster's own in that place for a record that names none, as a scan's.
func (v *vCenter) namingsOf(record model.Record, at place) []naming {
	if own := record.Lookup.Scope["datastore"]; own != "" {
		return []naming{{at.datacenter, own}}
	}
	var names []naming
	for _, instance := range slices.Concat(v.owner.Instances, v.owner.Places) {
		other := placeIn(instance.Lookup.Scope)
		name := naming{other.datacenter, instance.Lookup.Scope["datastore"]}
		isThere := strings.EqualFold(other.server, v.server()) && (at.datacenter == "" || at.datacenter == other.datacenter)
		if name.datastore != "" && isThere && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// resolve uses govmomi's Finder, as both providers do.
func (n naming) resolve(ctx context.Context, client *vim25.Client) ([]types.ManagedObjectReference, error) {
	datacenters, err := datacentersNamed(ctx, client, n.datacenter)
	if err != nil {
		return nil, err
	}
	var meant []types.ManagedObjectReference
	for _, datacenter := range datacenters {
		datastores, err := find.NewFinder(client, false).SetDatacenter(datacenter).DatastoreList(ctx, n.datastore)
		if err != nil && !isUnlisted(err) {
			return nil, err
		}
		for _, datastore := range datastores {
			meant = append(meant, datastore.Reference())
		}
	}
	return meant, nil
}

// datacentersNamed takes every datacenter for the name "".
func datacentersNamed(ctx context.Context, client *vim25.Client, name string) ([]*object.Datacenter, error) {
	datacenters, err := find.NewFinder(client, false).DatacenterList(ctx, cmp.Or(name, "*"))
	if isUnlisted(err) {
		return nil, nil
	}
	return datacenters, err
}

func storesIn(ctx context.Context, client *vim25.Client, name string) ([]store, error) {
	datacenters, err := datacentersNamed(ctx, client, name)
	if err != nil {
		return nil, err
	}
	var stores []store
	for _, datacenter := range datacenters {
		var dc mo.Datacenter
		if err := datacenter.Properties(ctx, datacenter.Reference(), []string{"datastore"}, &dc); err != nil {
			return nil, err
		}
		if len(dc.Datastore) == 0 {
			continue
		}
		var all []mo.Datastore
		if err := property.DefaultCollector(client).Retrieve(ctx, dc.Datastore, []string{"summary", "parent", "browser", "vm"}, &all); err != nil {
			return nil, err
		}
		for _, datastore := range all {
			stores = append(stores, store{Datastore: datastore, datacenter: datacenter.Reference()})
		}
	}
	return stores, nil
}
