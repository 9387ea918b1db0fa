// Package azure asks Azure's Resource Manager.
package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	groupVariable = "AZURE_DEFAULTS_GROUP"
	// roleTag is Cluster API's, which it gives only to a Machine's VM.
	roleTag = "sigs.k8s.io_cluster-api-provider-azure_role"
)

// groups is the resource groups that hold a cluster's VMs.
type groups struct {
	owner        cloud.Owner
	subscription string
	names        []string
	mark         cloud.Mark
	clients
}

// Open takes the scope from the cluster, or else from the variables that az reads.
func Open(owner cloud.Owner) (cloud.Cloud, error) {
	g := &groups{owner: owner, subscription: owner.Only("subscription", "AZURE_SUBSCRIPTION_ID"), names: owner.Scope("resourceGroup", groupVariable)}
	g.mark = cloud.NewMark(owner.InfraID, "sigs.k8s.io_cluster-api-provider-azure_cluster_")
	if !owner.OnClusterAPI() {
		g.mark = cloud.NewMark(owner.InfraID, "kubernetes.io_cluster.", "kubernetes.io-cluster-") // the second until 4.12
		// This mark is unique, so a wider search finds nothing of another cluster.
		if more := os.Getenv(groupVariable); more != "" && !cloud.HasFold(g.names, more) {
			g.names = append(g.names, more)
		}
	}
	if g.subscription == "" || len(g.names) == 0 {
		return nil, errors.New("no Machine shows the cluster's one subscription and its resource group; " +
			"set AZURE_SUBSCRIPTION_ID and " + groupVariable)
	}
	var err error
	g.clients, err = connect(g.subscription, owner.Only("environment", "AZURE_ENVIRONMENT"))
	return g, err
}

// address is where a VM is.
type address struct{ subscription, group, name string }

// addressesOf returns each one that a record's VM may have.
func (g *groups) addressesOf(record model.Record) []address {
	if id, err := arm.ParseResourceID(record.InstanceID); err == nil {
		return []address{{id.SubscriptionID, id.ResourceGroupName, id.Name}}
	}
	subscription, within := cmp.Or(record.Lookup.Scope["subscription"], g.subscription), g.names
	if group := record.Lookup.Scope["resourceGroup"]; group != "" {
		within = []string{group}
	}
	var all []address
	for _, group := range within {
		for _, name := range provider.Names(record) {
			all = append(all, address{subscription, group, name})
		}
	}
	return all
}

func (g *groups) Outside(record model.Record) string {
	at := g.addressesOf(record)[0]
	switch {
	case record.InstanceID != "" && !isVM(record.InstanceID):
		return record.InstanceID + " is not the ID of a virtual machine"
	case !strings.EqualFold(at.subscription, g.subscription):
		return fmt.Sprintf("the record is for subscription %s, but this cluster is in %s", at.subscription, g.subscription)
	case !cloud.HasFold(g.names, at.group):
		return fmt.Sprintf("the record is for resource group %s, but this cluster is in %s", at.group, text.List(g.names))
	}
	return ""
}

func isVM(id string) bool {
	parsed, err := arm.ParseResourceID(id)
	return err == nil && strings.EqualFold(parsed.ResourceType.String(), "Microsoft.Compute/virtualMachines")
}

func (g *groups) Prove(_ context.Context, instance cloud.Instance, _ model.Record) (string, error) {
	if g.isUntaggedMaster(instance) {
		return "its resource group, and the name that the installer gives this cluster's masters", nil
	}
	return g.mark.Prove(instance)
}

// isUntaggedMaster is for OpenShift's older installers, which tagged no master. The provider never adds a tag.
func (g *groups) isUntaggedMaster(instance cloud.Instance) bool {
	index, named := strings.CutPrefix(instance.Name, g.owner.InfraID+"-master-")
	_, err := strconv.Atoi(index)
	return named && err == nil && !g.owner.OnClusterAPI() && !instance.Foreign && !g.mark.On(instance.Tags)
}

func (g *groups) Find(ctx context.Context, record model.Record) ([]cloud.Instance, error) {
	var found []cloud.Instance
	for _, at := range g.addressesOf(record) {
		vm, err := g.getVM(ctx, at.group, at.name, nil)
		if isAbsent(err) {
			continue
		}
		if err != nil {
			return nil, explain(err, "virtualMachines/read")
		}
		found = append(found, g.instance(at.group, &vm.VirtualMachine))
	}
	return found, nil
}

func (g *groups) List(ctx context.Context) ([]cloud.Instance, error) {
	var marked []cloud.Instance
	var unseen error
	for _, group := range g.names {
		pages, err := allPages(ctx, g.listVMs(group, nil))
		if status(err) == http.StatusForbidden && len(g.names) > 1 {
			unseen = cloud.Unseen("resource group " + group + " cannot be read")
		} else if err != nil {
			return nil, explain(err, "virtualMachines/read")
		}
		for _, page := range pages {
			for _, vm := range page.Value {
				if instance := g.instance(group, vm); g.mark.On(instance.Tags) || g.isUntaggedMaster(instance) {
					marked = append(marked, instance)
				}
			}
		}
	}
	return marked, unseen
}

func plain(tags map[string]*string) map[string]string {
	values := map[string]string{}
	for key, value := range tags {
		values[key] = ptr.Deref(value, "")
	}
	return values
}

func (g *groups) instance(group string, vm *armcompute.VirtualMachine) cloud.Instance {
	id, properties := ptr.Deref(vm.ID, ""), ptr.Deref(vm.Properties, armcompute.VirtualMachineProperties{})
	instance := cloud.Instance{
		ID: id, ProviderID: "azure://" + id, Name: ptr.Deref(vm.Name, ""), Tags: plain(vm.Tags),
		Handle: ptr.Deref(properties.VMID, ""), Reusable: true, Created: ptr.Deref(properties.TimeCreated, time.Time{}),
		Scope: map[string]string{"subscription": g.subscription, "resourceGroup": group},
	}
	instance.Foreign = g.mark.Foreign(instance.Tags)
	if role := instance.Tags[roleTag]; role != "" && instance.Tags["Name"] == instance.Name {
		instance.Origin, instance.ControlPlane = "its provider has tagged it with a Machine's name and role", role == "control-plane"
	}
	if len(vm.Zones) > 0 {
		instance.Zone = ptr.Deref(vm.Zones[0], "")
	}
	if properties.VirtualMachineScaleSet != nil {
		instance.ManagedBy = "a scale set"
	}
	for _, disk := range ptr.Deref(properties.StorageProfile, armcompute.StorageProfile{}).DataDisks {
		if disk.ManagedDisk != nil && ptr.Deref(disk.DeleteOption, "") == armcompute.DiskDeleteOptionTypesDelete {
			instance.DeletedDisks = append(instance.DeletedDisks, ptr.Deref(disk.ManagedDisk.ID, ""))
		}
	}
	return instance
}

// Terminate looks once more, since Azure deletes by name and takes no precondition.
func (g *groups) Terminate(ctx context.Context, instance cloud.Instance) error {
	record := model.Record{InstanceID: instance.ID}
	switch now, err := g.Find(ctx, record); {
	case err != nil:
		return err
	case len(now) == 0:
		return cloud.ErrNotFound
	case now[0].Handle != instance.Handle:
		return ending.Refused("another VM has just taken the name %s", instance.Name)
	}
	at := g.addressesOf(record)[0]
	switch err := await(ctx, g.deleteVM, at.group, at.name); {
	case isAbsent(err):
		return cloud.ErrNotFound
	case err != nil:
		return explain(err, "virtualMachines/delete")
	}
	return cloud.AwaitGone(ctx, instance.Name, func(ctx context.Context) (bool, error) {
		now, err := g.Find(ctx, record)
		return len(now) == 0 || now[0].Handle != instance.Handle, err
	})
}
