package vsphere

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func reference(instance cloud.Instance) types.ManagedObjectReference {
	return types.ManagedObjectReference{Type: vmKind, Value: instance.Handle}
}

func read(ctx context.Context, client *vim25.Client, instance cloud.Instance) (vm mo.VirtualMachine, err error) {
	properties := []string{"name", "runtime.powerState", "snapshot", "disabledMethod", "config.files", "config.hardware.device"}
	err = property.DefaultCollector(client).RetrieveOne(ctx, reference(instance), properties, &vm)
	if err == nil && vm.Config == nil {
		err = ending.Refused("vCenter cannot show the disks of %s, and destroying it would delete them all", instance.Name)
	}
	return vm, err
}

// foreignDisks returns every disk that is not seen to be the VM's own: named after it, in its folder, and managed by nothing else.
func foreignDisks(vm mo.VirtualMachine) []*types.VirtualDisk {
	folder := path.Dir(vm.Config.Files.VmPathName)
	ownFile := disksNamed(folder + "/" + vm.Name)
	var foreign []*types.VirtualDisk
	for _, device := range vm.Config.Hardware.Device {
		disk, isDisk := device.(*types.VirtualDisk)
		if !isDisk {
			continue
		}
		flat, isFlat := disk.Backing.(*types.VirtualDiskFlatVer2BackingInfo)
		if !isFlat || !ownFile.MatchString(flat.FileName) || disk.VDiskId != nil || strings.HasPrefix(flat.DiskMode, "independent") {
			foreign = append(foreign, disk)
		}
	}
	return foreign
}

// disksNamed matches the files that vSphere names after a VM.
func disksNamed(vm string) *regexp.Regexp {
	return regexp.MustCompile(`^` + regexp.QuoteMeta(vm) + `(_\d+)?(-\d{6})?\.vmdk$`)
}

func fileOf(disk *types.VirtualDisk) string {
	if backing, isFile := disk.Backing.(types.BaseVirtualDeviceFileBackingInfo); isFile {
		return backing.GetVirtualDeviceFileBackingInfo().FileName
	}
	return fmt.Sprint("device ", disk.Key)
}

// Parts are the disks that Terminate detaches and keeps, or else those that a destroyed VM has left.
func (v *vCenter) Parts(ctx context.Context, record model.Record, live []cloud.Instance) ([]model.Leftover, error) {
	if len(live) == 0 {
		return v.strayDisks(ctx, record)
	}
	var parts []model.Leftover
	for _, instance := range live {
		err := v.ask(ctx, "read a VM", func(client *vim25.Client) error {
			vm, err := read(ctx, client, instance)
			if err != nil {
				return err
			}
			for _, disk := range foreignDisks(vm) {
				parts = append(parts, model.Leftover{Kind: "disk", ID: fileOf(disk), Name: fileOf(disk), Kept: true})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// Terminate reads the VM before each step, so that it is destroyed only once it is seen to be off and to hold no other disk.
func (v *vCenter) Terminate(ctx context.Context, instance cloud.Instance) error {
	return cloud.AwaitGone(ctx, instance.Name, func(ctx context.Context) (destroyed bool, err error) {
		missing := false
		err = v.ask(ctx, "power off, reconfigure and destroy a VM", func(client *vim25.Client) error {
			vm, err := read(ctx, client, instance)
			if err == nil {
				destroyed, err = dismantle(ctx, client, vm)
			}
			missing = isNotFound(err)
			return err
		})
		if missing { // it may only have been registered anew, or moved out of sight
			return false, cloud.ErrNotFound
		}
		return destroyed, err
	})
}

func isNotFound(err error) bool { return err != nil && fault.Is(err, &types.ManagedObjectNotFound{}) }

// dismantle takes the next step.
func dismantle(ctx context.Context, client *vim25.Client, vm mo.VirtualMachine) (destroyed bool, err error) {
	if err := refuseSnapshots(vm); err != nil {
		return false, err
	}
	task, err := beginStep(ctx, client, vm)
	if err != nil {
		return false, err
	}
	if err := object.NewTask(client, task).Wait(ctx); err != nil {
		return false, err
	}
	return isOff(vm) && len(foreignDisks(vm)) == 0, nil
}

func isOff(vm mo.VirtualMachine) bool {
	return vm.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOff
}

func beginStep(ctx context.Context, client *vim25.Client, vm mo.VirtualMachine) (types.ManagedObjectReference, error) {
	if !isOff(vm) {
		reply, err := methods.PowerOffVM_Task(ctx, client, &types.PowerOffVM_Task{This: vm.Self})
		return ptr.Deref(reply, types.PowerOffVM_TaskResponse{}).Returnval, err
	}
	if disks := foreignDisks(vm); len(disks) > 0 {
		var change types.VirtualMachineConfigSpec
		for _, disk := range disks { // without a file operation, the file stays
			detach := &types.VirtualDeviceConfigSpec{Operation: types.VirtualDeviceConfigSpecOperationRemove, Device: disk}
			change.DeviceChange = append(change.DeviceChange, detach)
		}
		reply, err := methods.ReconfigVM_Task(ctx, client, &types.ReconfigVM_Task{This: vm.Self, Spec: change})
		return ptr.Deref(reply, types.ReconfigVM_TaskResponse{}).Returnval, err
	}
	reply, err := methods.Destroy_Task(ctx, client, &types.Destroy_Task{This: vm.Self})
	return ptr.Deref(reply, types.Destroy_TaskResponse{}).Returnval, err
}
