package vsphere

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/task"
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

func diskUnseen(where string) error {
	return cloud.Unseen("its VM is not found, but its disk may be left in " + where + `; if you know it to be gone, use "orphans forget"`)
}

// strayDisks finds a VM's disks, which stay behind if someone has detached them before destroying it, as the printed commands do.
func (v *vCenter) strayDisks(ctx context.Context, record model.Record) ([]model.Leftover, error) {
	var found strays
	err := v.ask(ctx, "browse a datastore", func(client *vim25.Client) error {
		found = strays{}
		stores, err := v.storesOf(ctx, client, record)
		if err != nil {
			return err
		}
		for _, name := range provider.Names(record) {
			more, err := v.strayDisksAmong(ctx, client, stores, name)
			if err != nil {
				return err
			}
			found.disks = append(found.disks, more.disks...)
			found.passedOver = append(found.passedOver, more.passedOver...)
		}
		return nil
	})
	if err != nil || len(found.passedOver) == 0 {
		return found.disks, err
	}
	slices.Sort(found.passedOver)
	return found.disks, slices.Compact(found.passedOver)
}

// strays is what a search of datastores has shown.
type strays struct {
	disks      []model.Leftover
	passedOver cloud.PassedOver
}

// strayDisksAmong proves no disk if the VM's own is in two places: one is a copy, and nothing shows which.
func (v *vCenter) strayDisksAmong(ctx context.Context, client *vim25.Client, stores []store, vm string) (strays, error) {
	isOwn := func(disk model.Leftover) bool { return path.Base(disk.Name) == ownDisk(vm) }
	var found strays
	places := 0
	for _, s := range stores {
		disks, err := v.strayDisksIn(ctx, client, s, vm)
		if cloud.IsUnseen(err) && s.unrelated {
			found.passedOver = append(found.passedOver, "datastore "+s.Summary.Name)
			continue
		}
		if err != nil {
			return strays{}, err
		}
		if s.named && slices.ContainsFunc(disks, isOwn) {
			places++
		}
		found.disks = append(found.disks, disks...)
	}
	if places > 1 {
		for i := range found.disks {
			found.disks[i].Proof = ""
		}
	}
	return found, nil
}

func ownDisk(vm string) string { return vm + ".vmdk" }

// strayDisksIn looks in a VM's folder, once that holds no VM, registered or not. It leaves out a disk that another VM has.
func (v *vCenter) strayDisksIn(ctx context.Context, client *vim25.Client, s store, vm string) ([]model.Leftover, error) {
	files, err := s.filesIn(ctx, client, vm)
	named := disksNamed(vm)
	if err != nil || slices.ContainsFunc(files, describesVM) || !slices.ContainsFunc(files, named.MatchString) {
		return nil, err
	}
	used, sawAll, err := s.usedFiles(ctx, client)
	if err != nil {
		return nil, err
	}
	// Cluster API's names do not tell its clusters apart.
	ofThisCluster := !v.owner.OnClusterAPI() && strings.HasPrefix(vm, v.owner.InfraID+"-")
	var parts []model.Leftover
	for _, file := range files {
		if !named.MatchString(file) || slices.Contains(used, file) {
			continue
		}
		name := s.path(path.Join(vm, file))
		part := model.Leftover{Kind: "disk", ID: name + inDatacenter + s.datacenter.Value, Name: name}
		if boots := file == ownDisk(vm); boots && ofThisCluster && sawAll && s.named { // any other may have been kept on purpose
			part.Proof = "its name and its folder's, after the Machine and its cluster"
		}
		parts = append(parts, part)
	}
	return parts, nil
}

func describesVM(file string) bool { return path.Ext(file) == ".vmx" || path.Ext(file) == ".vmtx" }

// filesIn is empty for a folder that is not there.
func (s store) filesIn(ctx context.Context, client *vim25.Client, folder string) ([]string, error) {
	where := "datastore " + s.Summary.Name
	if !s.Summary.Accessible {
		return nil, diskUnseen(where + ", which is inaccessible")
	}
	spec := &types.HostDatastoreBrowserSearchSpec{MatchPattern: []string{"*"}}
	search, err := object.NewHostDatastoreBrowser(client, s.Browser).SearchDatastore(ctx, s.path(folder), spec)
	var info *types.TaskInfo
	if err == nil {
		info, err = search.WaitForResult(ctx)
	}
	switch {
	case isAbsentFile(err):
		return nil, nil
	case err != nil && fault.Is(err, &types.NoPermission{}):
		return nil, diskUnseen(where + ", where you lack the right Datastore.Browse")
	case errors.As(err, new(task.Error)): // as when its host is away
		return nil, diskUnseen(where + ", whose search failed: " + err.Error())
	case err != nil:
		return nil, err
	}
	found, _ := info.Result.(types.HostDatastoreBrowserSearchResults)
	var files []string
	for _, file := range found.File {
		files = append(files, file.GetFileInfo().Path)
	}
	return files, nil
}

// usedFiles goes by the bare names, since vSAN has two names for a folder. sawAll is false if a VM does not show its files.
func (s store) usedFiles(ctx context.Context, client *vim25.Client) (used []string, sawAll bool, err error) {
	if len(s.Vm) == 0 {
		return nil, true, nil
	}
	var vms []mo.VirtualMachine
	if err := property.DefaultCollector(client).Retrieve(ctx, s.Vm, []string{"layoutEx.file"}, &vms); err != nil {
		return nil, false, err
	}
	shown := slices.DeleteFunc(vms, func(vm mo.VirtualMachine) bool { return vm.LayoutEx == nil })
	for _, vm := range shown {
		for _, file := range vm.LayoutEx.File {
			used = append(used, path.Base(file.Name))
		}
	}
	return used, len(shown) == len(s.Vm), nil
}

func isAbsentFile(err error) bool { return err != nil && fault.Is(err, &types.FileNotFound{}) }

// Remove deletes a stray disk. vCenter refuses one that a running VM has taken since.
func (v *vCenter) Remove(ctx context.Context, part model.Leftover) error {
	datacenter := types.ManagedObjectReference{Type: datacenterKind, Value: strings.TrimPrefix(part.ID, part.Name+inDatacenter)}
	ctx, cancel := context.WithTimeout(ctx, cloud.DeletionTimeout)
	defer cancel()
	return v.ask(ctx, "delete a disk's file", func(client *vim25.Client) error {
		deletion, err := object.NewVirtualDiskManager(client).DeleteVirtualDisk(ctx, part.Name, object.NewDatacenter(client, datacenter))
		if err == nil {
			err = deletion.Wait(ctx)
		}
		if isAbsentFile(err) {
			return nil
		}
		return err
	})
}
