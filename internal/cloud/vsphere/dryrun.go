package vsphere

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// step is one that Terminate will take.
type step struct{ method, privilege string }

const destroyMethod = "Destroy_Task"

func stepsFor(vm mo.VirtualMachine) []step {
	var steps []step
	if !isOff(vm) {
		steps = append(steps, step{"PowerOffVM_Task", "VirtualMachine.Interact.PowerOff"})
	}
	if len(foreignDisks(vm)) > 0 {
		steps = append(steps, step{"ReconfigVM_Task", "VirtualMachine.Config.RemoveDisk"})
	}
	return append(steps, step{destroyMethod, "VirtualMachine.Inventory.Delete"})
}

func (v *vCenter) DryRun(ctx context.Context, instances []cloud.Instance, parts []model.Leftover) error {
	var unseen error
	if slices.ContainsFunc(parts, func(part model.Leftover) bool { return part.Proof != "" }) {
		unseen = cloud.Unseen("whether you may delete a disk's file")
	}
	for _, instance := range instances {
		var lacking []string
		err := v.ask(ctx, "read a VM", func(client *vim25.Client) error {
			vm, err := read(ctx, client, instance)
			if err != nil {
				return err
			}
			var errPrivileges error
			lacking, errPrivileges = lackingPrivileges(ctx, client, vm)
			return cmp.Or(refuseSnapshots(vm), refuseDisabled(vm), errPrivileges)
		})
		switch {
		case err != nil && !cloud.IsUnseen(err):
			return err
		case len(lacking) > 0:
			return fmt.Errorf("your vSphere credentials lack the right %s on %s", lacking[0], instance.Name)
		}
		unseen = cmp.Or(unseen, err)
	}
	return unseen
}

func refuseSnapshots(vm mo.VirtualMachine) error {
	if vm.Snapshot == nil {
		return nil
	}
	return ending.Refused("%s has snapshots, which may hold on to a volume's disk and would take it along; remove them first", vm.Name)
}

func refuseDisabled(vm mo.VirtualMachine) error {
	// Where the list reflects that the VM runs, it has the destruction for that reason alone.
	followsPower := !isOff(vm) && slices.Contains(vm.DisabledMethod, "PowerOnVM_Task")
	for _, next := range stepsFor(vm) {
		switch {
		case !slices.Contains(vm.DisabledMethod, next.method):
		case next.method == destroyMethod && followsPower:
			return cloud.Unseen("whether its destruction is disabled, which shows only once it is off")
		default:
			return errDisabled
		}
	}
	return nil
}

func lackingPrivileges(ctx context.Context, client *vim25.Client, vm mo.VirtualMachine) ([]string, error) {
	var needed, lacking []string
	for _, next := range stepsFor(vm) {
		needed = append(needed, next.privilege)
	}
	user, err := session.NewManager(client).UserSession(ctx)
	if user == nil {
		return nil, cmp.Or[error](err, cloud.Unseen("your privileges, for lack of a session"))
	}
	granted, err := object.NewAuthorizationManager(client).HasPrivilegeOnEntity(ctx, vm.Self, user.Key, needed)
	if err != nil || len(granted) != len(needed) {
		return nil, cloud.Unseen("your privileges, which vCenter does not tell")
	}
	for i, privilege := range needed {
		if !granted[i] {
			lacking = append(lacking, privilege)
		}
	}
	return lacking, nil
}
