package vsphere

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	datacenterKind = "Datacenter"
	// inDatacenter joins a disk's file and its datacenter into an ID, since a datastore's name is unique only there.
	inDatacenter = " in "
)

// store is a datastore that can be searched.
type store struct {
	mo.Datastore
	datacenter types.ManagedObjectReference
}

// strayDisks finds a VM's own disks, which stay behind if someone has detached them before destroying it, as the printed commands do.
func (v *vCenter) strayDisks(ctx context.Context, record model.Record) ([]model.Leftover, error) {
	var parts []model.Leftover
	err := v.ask(ctx, "browse datastores", func(client *vim25.Client) error {
		parts = nil
		at, _ := v.placeOf(record)
		stores, err := storesIn(ctx, client, at.datacenter)
		if err != nil {
			return err
		}
		for _, s := range stores {
			for _, name := range provider.Names(record) {
				files, err := s.unusedDisks(ctx, client, name)
				if err != nil {
					return err
				}
				for _, file := range files {
					parts = append(parts, v.strayDisk(s, name, file))
				}
			}
		}
		return nil
	})
	return parts, err
}

func (v *vCenter) strayDisk(s store, vm, file string) model.Leftover {
	name := s.path(path.Join(vm, file))
	part := model.Leftover{Kind: "disk", ID: name + inDatacenter + s.datacenter.Value, Name: name}
	// Cluster API's names do not tell its clusters apart.
	if !v.owner.OnClusterAPI() && strings.HasPrefix(vm, v.owner.InfraID+"-") {
		part.Proof = "its name and its folder's, after the Machine and its cluster"
	}
	return part
}

// storesIn takes every datacenter for the name "".
func storesIn(ctx context.Context, client *vim25.Client, datacenter string) ([]store, error) {
	container, err := view.NewManager(client).CreateContainerView(ctx, client.ServiceContent.RootFolder, []string{datacenterKind}, true)
	if err != nil {
		return nil, err
	}
	defer container.Destroy(ctx) //nolint:errcheck // it ends with the session
	var datacenters []mo.Datacenter
	if err := container.Retrieve(ctx, []string{datacenterKind}, []string{"name", "datastore"}, &datacenters); err != nil {
		return nil, err
	}
	var stores []store
	for _, dc := range datacenters {
		if len(dc.Datastore) == 0 || datacenter != "" && dc.Name != path.Base(datacenter) {
			continue
		}
		var all []mo.Datastore
		if err := property.DefaultCollector(client).Retrieve(ctx, dc.Datastore, []string{"summary", "browser", "vm"}, &all); err != nil {
			return nil, err
		}
		for _, datastore := range all {
			if datastore.Summary.Accessible {
				stores = append(stores, store{datastore, dc.Self})
			}
		}
	}
	return stores, nil
}

func (s store) path(file string) string {
	return (&object.DatastorePath{Datastore: s.Summary.Name, Path: file}).String()
}

// unusedDisks names the disks in a VM's folder, once that holds no VM, registered or not, and no other VM has them.
func (s store) unusedDisks(ctx context.Context, client *vim25.Client, vm string) ([]string, error) {
	files, err := s.filesIn(ctx, client, vm)
	if err != nil || slices.ContainsFunc(files, describesVM) {
		return nil, err
	}
	own := disksNamed(vm)
	disks := slices.DeleteFunc(files, func(file string) bool { return !own.MatchString(file) })
	if len(disks) == 0 {
		return nil, nil
	}
	used, err := s.usedFiles(ctx, client)
	return slices.DeleteFunc(disks, func(disk string) bool { return slices.Contains(used, disk) }), err
}

func describesVM(file string) bool { return path.Ext(file) == ".vmx" || path.Ext(file) == ".vmtx" }

// filesIn passes over a datastore that the user may not browse, as most of a shared vCenter's are other teams'.
func (s store) filesIn(ctx context.Context, client *vim25.Client, folder string) ([]string, error) {
	spec := &types.HostDatastoreBrowserSearchSpec{MatchPattern: []string{"*"}}
	task, err := object.NewHostDatastoreBrowser(client, s.Browser).SearchDatastore(ctx, s.path(folder), spec)
	var info *types.TaskInfo
	if err == nil {
		info, err = task.WaitForResult(ctx)
	}
	if isAbsentFile(err) || err != nil && fault.Is(err, &types.NoPermission{}) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	found, _ := info.Result.(types.HostDatastoreBrowserSearchResults)
	var files []string
	for _, file := range found.File {
		files = append(files, file.GetFileInfo().Path)
	}
	return files, nil
}

// usedFiles goes by the bare names, since vSAN has two names for a folder.
func (s store) usedFiles(ctx context.Context, client *vim25.Client) ([]string, error) {
	if len(s.Vm) == 0 {
		return nil, nil
	}
	var vms []mo.VirtualMachine
	if err := property.DefaultCollector(client).Retrieve(ctx, s.Vm, []string{"layoutEx.file"}, &vms); err != nil {
		return nil, err
	}
	var used []string
	for _, vm := range vms {
		if vm.LayoutEx == nil {
			continue
		}
		for _, file := range vm.LayoutEx.File {
			used = append(used, path.Base(file.Name))
		}
	}
	return used, nil
}

func isAbsentFile(err error) bool { return err != nil && fault.Is(err, &types.FileNotFound{}) }

// Remove deletes a stray disk. vCenter refuses one that a running VM has taken since.
func (v *vCenter) Remove(ctx context.Context, part model.Leftover) error {
	datacenter := types.ManagedObjectReference{Type: datacenterKind, Value: strings.TrimPrefix(part.ID, part.Name+inDatacenter)}
	ctx, cancel := context.WithTimeout(ctx, cloud.DeletionTimeout)
	defer cancel()
	return v.ask(ctx, "delete a disk's file", func(client *vim25.Client) error {
		task, err := object.NewVirtualDiskManager(client).DeleteVirtualDisk(ctx, part.Name, object.NewDatacenter(client, datacenter))
		if err == nil {
			err = task.Wait(ctx)
		}
		if isAbsentFile(err) {
			return nil
		}
		return err
	})
}
