// Package vsphere asks a vCenter.
package vsphere

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const vmKind = "VirtualMachine"

// vCenter is the one in GOVC_URL.
type vCenter struct {
	*login
	owner cloud.Owner
}

// Open never takes the server from the cluster, so that only the user says who gets the password.
func Open(owner cloud.Owner) (cloud.Cloud, error) {
	login, err := readLogin()
	return &vCenter{login, owner}, err
}

// inventory is every VM that the user may see.
type inventory struct {
	vms []mo.VirtualMachine
	// tagged holds the VMs with the cluster's tag; nil if there is no such tag.
	tagged map[string]bool
}

// inventory reads summaries, which vCenter has even for a VM whose host or datastore is away.
func (v *vCenter) inventory(ctx context.Context) (inventory, error) {
	var all inventory
	err := v.ask(ctx, "list VMs", func(client *vim25.Client) error {
		container, err := view.NewManager(client).CreateContainerView(ctx, client.ServiceContent.RootFolder, []string{vmKind}, true)
		if err != nil {
			return err
		}
		defer container.Destroy(ctx) //nolint:errcheck // it ends with the session
		all.vms = nil
		properties := []string{"name", "parent", "summary.config", "summary.guest.ipAddress", "config.createDate", "config.annotation"}
		return container.Retrieve(ctx, []string{vmKind}, properties, &all.vms)
	})
	if err != nil || v.owner.OnClusterAPI() {
		return all, err
	}
	err = v.askREST(ctx, func(client *rest.Client) (err error) {
		all.tagged, err = v.tagged(ctx, tags.NewManager(client))
		return err
	})
	return all, err
}

func (v *vCenter) where(all inventory, wanted func(mo.VirtualMachine) bool) []cloud.Instance {
	var found []cloud.Instance
	for _, vm := range all.vms {
		if wanted(vm) {
			found = append(found, v.instance(vm, all.tagged[vm.Self.Value]))
		}
	}
	return found
}

func (v *vCenter) instance(vm mo.VirtualMachine, tagged bool) cloud.Instance {
	summary := vm.Summary.Config
	instance := cloud.Instance{
		ID: summary.Uuid, ProviderID: "vsphere://" + summary.Uuid, Name: vm.Name, Handle: vm.Self.Value,
		Reusable: true, // a restored or copied VM keeps its UUID
		Tags:     map[string]string{}, Scope: map[string]string{"server": v.server()},
	}
	if vm.Config != nil {
		instance.Created = ptr.Deref(vm.Config.CreateDate, time.Time{})
	}
	if guest := vm.Summary.Guest; guest != nil && guest.IpAddress != "" {
		instance.Addresses = []string{guest.IpAddress}
	}
	if namesItself(vm) {
		instance.Origin = "its annotation is its Machine's name, as the Machine controller writes it"
	}
	if tagged {
		instance.Tags[v.owner.InfraID] = ""
	}
	if summary.Template || strings.HasPrefix(vm.Name, v.owner.InfraID+"-rhcos") {
		instance.ManagedBy = "the cluster, as the template of its VMs"
	}
	return instance
}

// namesItself is true of a clone that OpenShift's provider has made. A copy of one has another name.
func namesItself(vm mo.VirtualMachine) bool {
	return vm.Config != nil && vm.Config.Annotation == vm.Name
}

// madeFor is true of a VM whose instance UUID is the UID of the record's Machine, or on Cluster API of its VSphereVM.
func madeFor(vm mo.VirtualMachine, record model.Record) bool {
	uid := cmp.Or(record.Lookup.Scope[instanceUUID], record.Machine.UID)
	return uid != "" && strings.EqualFold(vm.Summary.Config.InstanceUuid, uid)
}

func (v *vCenter) Find(ctx context.Context, record model.Record) ([]cloud.Instance, error) {
	all, err := v.inventory(ctx)
	if err != nil {
		return nil, err
	}
	found := v.where(all, func(vm mo.VirtualMachine) bool {
		id := vm.Summary.Config.Uuid
		if record.InstanceID != "" && id != "" {
			return strings.EqualFold(id, record.InstanceID)
		}
		return madeFor(vm, record) || slices.Contains(provider.Names(record), vm.Name)
	})
	if err := v.markForeign(ctx, found); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(found, func(instance cloud.Instance) bool { return !instance.Foreign }) {
		return found, v.seesPlaceOf(ctx, record)
	}
	for _, instance := range found {
		if instance.ID == "" { // so its Node, and what runs there, cannot be found
			return nil, cloud.Unseen("vCenter shows no UUID for " + instance.Name)
		}
	}
	return found, nil
}

// List has the clones that were never powered on, too, which is when they would have got their tag.
func (v *vCenter) List(ctx context.Context) ([]cloud.Instance, error) {
	all, err := v.inventory(ctx)
	if err != nil {
		return nil, err
	}
	folders := v.folders(all)
	found := v.where(all, func(vm mo.VirtualMachine) bool { return all.tagged[vm.Self.Value] || v.isUntaggedClone(vm, folders) })
	if len(found) == 0 && all.tagged == nil {
		return nil, cloud.ErrNoMark
	}
	if err := v.markForeign(ctx, found); err != nil {
		return nil, err
	}
	unseen := v.seesAllPlaces(ctx)
	for _, instance := range found {
		if instance.ID == "" {
			unseen = cmp.Or[error](unseen, cloud.Unseen("vCenter shows no UUID for "+instance.Name))
		}
	}
	return slices.DeleteFunc(found, func(instance cloud.Instance) bool { return instance.Foreign || instance.ID == "" }), unseen
}

// folders returns those that hold a VM of the cluster.
func (v *vCenter) folders(all inventory) []types.ManagedObjectReference {
	var folders []types.ManagedObjectReference
	for _, vm := range all.vms {
		ours := all.tagged[vm.Self.Value] || v.owner.Runs(vm.Summary.Config.Uuid)
		if ours && vm.Parent != nil {
			folders = append(folders, *vm.Parent)
		}
	}
	return folders
}

func isIn(folders []types.ManagedObjectReference, vm mo.VirtualMachine) bool {
	return vm.Parent != nil && slices.Contains(folders, *vm.Parent)
}

// isUntaggedClone wants the infraID in the name, since clusters can share a folder.
func (v *vCenter) isUntaggedClone(vm mo.VirtualMachine, folders []types.ManagedObjectReference) bool {
	return !v.owner.OnClusterAPI() && namesItself(vm) && strings.HasPrefix(vm.Name, v.owner.InfraID+"-") && isIn(folders, vm)
}

// Prove takes a UID only in a folder of the cluster, since a forged record could name any VM's.
func (v *vCenter) Prove(ctx context.Context, instance cloud.Instance, record model.Record) (string, error) {
	if _, tagged := instance.Tags[v.owner.InfraID]; tagged {
		return "tag " + v.owner.InfraID, nil
	}
	all, err := v.inventory(ctx)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(all.vms, func(vm mo.VirtualMachine) bool { return vm.Self.Value == instance.Handle })
	if i < 0 {
		return "", cloud.ErrNotFound
	}
	vm, folders := all.vms[i], v.folders(all)
	namedAfterCluster := !v.owner.Live && strings.HasPrefix(vm.Name, v.owner.InfraID+"-")
	atHome := isIn(folders, vm) || namedAfterCluster
	switch {
	case instance.Foreign:
	case atHome && madeFor(vm, record) && slices.Contains(provider.Names(record), vm.Name):
		return "its instance UUID, which is " + v.uidOwner() + " UID", nil
	case v.isUntaggedClone(vm, folders):
		return "its folder, and the cluster's infraID in its name", nil
	case all.tagged == nil:
		return "", cloud.ErrNoMark
	}
	return "", ending.Refused("%s does not carry the tag %s, so it is not this cluster's", instance.ID, v.owner.InfraID)
}

func (v *vCenter) uidOwner() string {
	if v.owner.OnClusterAPI() {
		return "the VSphereVM's"
	}
	return "the Machine's"
}
