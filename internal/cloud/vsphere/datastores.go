package vsphere

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	datacenterKind       = "Datacenter"
	datastoreClusterKind = "StoragePod"

	diskMayBeLeft = "its VM is not found, but its disk may be left in "
)

// store is a datastore, and where it is.
type store struct {
	mo.Datastore
	datacenter types.ManagedObjectReference
	// guessed is true where nothing says that the VM was here, so a disk of its name may be somebody's backup.
	guessed bool
}

func (s store) path(file string) string {
	return (&object.DatastorePath{Datastore: s.Summary.Name, Path: file}).String()
}

// isWith is true of the same datastore, and within a datastore cluster, where Storage DRS moves VMs.
func (s store) isWith(other store) bool {
	inCluster := s.Parent != nil && s.Parent.Type == datastoreClusterKind
	return s.Self == other.Self || inCluster && other.Parent != nil && *s.Parent == *other.Parent
}

// storesOf returns where a record's VM may have been. vCenter leaves out, without an error, what a user has no right to.
func (v *vCenter) storesOf(ctx context.Context, client *vim25.Client, record model.Record) ([]store, error) {
	at, _ := v.placeOf(record)
	shown, err := storesIn(ctx, client, at.datacenter)
	if err != nil {
		return nil, err
	}
	names := v.datastoreNames(record, at)
	if len(names) == 0 {
		return anyOf(shown)
	}
	for _, name := range names {
		if !slices.ContainsFunc(shown, func(s store) bool { return s.Summary.Name == name }) {
			return nil, cloud.Unseen(diskMayBeLeft + "datastore " + name + ", which is renamed, removed, or hidden from these credentials")
		}
	}
	var stores []store
	for _, s := range shown {
		if slices.ContainsFunc(shown, func(own store) bool { return slices.Contains(names, own.Summary.Name) && s.isWith(own) }) {
			stores = append(stores, s)
		}
	}
	return stores, nil
}

// anyOf is for a VM that a default or a storage policy has placed.
func anyOf(shown []store) ([]store, error) {
	if len(shown) == 0 {
		return nil, cloud.Unseen(diskMayBeLeft + "a datastore, and vCenter shows these credentials none")
	}
	for i := range shown {
		shown[i].guessed = len(shown) > 1
	}
	return shown, nil
}

// datastoreNames takes the cluster's own in that place for a record that names none, as a scan's.
func (v *vCenter) datastoreNames(record model.Record, at place) []string {
	if own := record.Lookup.Scope["datastore"]; own != "" {
		return []string{path.Base(own)}
	}
	var names []string
	for _, instance := range slices.Concat(v.owner.Instances, v.owner.Places) {
		other, name := placeIn(instance.Lookup.Scope), instance.Lookup.Scope["datastore"]
		sameDatacenter := at.datacenter == "" || path.Base(at.datacenter) == path.Base(other.datacenter)
		if name != "" && sameDatacenter && strings.EqualFold(other.server, v.server()) {
			names = append(names, path.Base(name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// storesIn takes every datacenter for the name "".
func storesIn(ctx context.Context, client *vim25.Client, datacenter string) ([]store, error) {
	var datacenters []mo.Datacenter
	if err := retrieveAll(ctx, client, datacenterKind, []string{"name", "datastore"}, &datacenters); err != nil {
		return nil, err
	}
	var stores []store
	for _, dc := range datacenters {
		if len(dc.Datastore) == 0 || datacenter != "" && dc.Name != path.Base(datacenter) {
			continue
		}
		var all []mo.Datastore
		if err := property.DefaultCollector(client).Retrieve(ctx, dc.Datastore, []string{"summary", "parent", "browser", "vm"}, &all); err != nil {
			return nil, err
		}
		for _, datastore := range all {
			stores = append(stores, store{Datastore: datastore, datacenter: dc.Self})
		}
	}
	return stores, nil
}
