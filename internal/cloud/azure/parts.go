package azure

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	kindDisk    = "OS disk"
	kindData    = "data disk"
	kindNIC     = "NIC"
	kindAddress = "public IP"
)

// vm is the virtual machine whose parts are looked for.
type vm struct {
	address
	// id is empty if it is gone.
	id string
	// deletedDisks are the disks that go with it by themselves. dataDisks are the suffixes of those that a Machine's spec names.
	deletedDisks, dataDisks []string
}

// Parts are in the order in which they can go. Each has the name that the provider gives it, and serves this VM or nothing.
func (g *groups) Parts(ctx context.Context, record model.Record, live []cloud.Instance) ([]model.Leftover, error) {
	if len(live) > 0 {
		record.InstanceID = live[0].ID
	}
	suffixes := append(g.owner.Scope("dataDisks"), record.Lookup.Scope["dataDisks"])
	var parts []model.Leftover
	for _, at := range g.addressesOf(record) {
		of := vm{address: at, dataDisks: strings.Split(strings.Join(suffixes, ","), ",")}
		if len(live) > 0 {
			of.id, of.deletedDisks = live[0].ID, live[0].DeletedDisks
		}
		disks, errDisks := g.disks(ctx, of)
		nics, errNICs := g.nics(ctx, of)
		addresses, errAddresses := g.addresses(ctx, of, nics)
		if err := cmp.Or(errDisks, errNICs, errAddresses); err != nil {
			return nil, err
		}
		parts = slices.Concat(parts, disks, nics, addresses)
	}
	return parts, nil
}

func (v vm) mayUse(user *string) bool { return user == nil || strings.EqualFold(*user, v.id) }

// leftover goes by the name alone where that holds the cluster's: no provider tags a disk, and OpenShift tagged no NIC until 4.13.
func (g *groups) leftover(kind string, of vm, id, name *string, tags map[string]*string) model.Leftover {
	part := model.Leftover{Kind: kind, ID: ptr.Deref(id, ""), Name: ptr.Deref(name, "")}
	if proof := g.mark.Proof(plain(tags)); proof != "" {
		part.Proof = "its name, and " + proof
	} else if strings.HasPrefix(of.name, g.mark.InfraID+"-") {
		part.Proof = "the provider's name for it, after the Machine and its cluster"
	}
	return part
}

func (g *groups) disks(ctx context.Context, of vm) ([]model.Leftover, error) {
	pages, err := allPages(ctx, g.listDisks(of.group, nil))
	var parts []model.Leftover
	for _, page := range pages {
		for _, disk := range page.Value {
			suffix, named := strings.CutPrefix(ptr.Deref(disk.Name, ""), of.name+"_")
			goesAnyway := cloud.HasFold(of.deletedDisks, ptr.Deref(disk.ID, ""))
			if named && !goesAnyway && of.mayUse(disk.ManagedBy) && !g.mark.Foreign(plain(disk.Tags)) {
				parts = append(parts, g.disk(of, disk, suffix))
			}
		}
	}
	return parts, explain(err, "disks/read")
}

func (g *groups) disk(of vm, disk *armcompute.Disk, suffix string) model.Leftover {
	if suffix == "OSDisk" && ptr.Deref(disk.Properties, armcompute.DiskProperties{}).OSType != nil {
		return g.leftover(kindDisk, of, disk.ID, disk.Name, disk.Tags)
	}
	part := g.leftover(kindData, of, disk.ID, disk.Name, disk.Tags)
	// Cluster API deletes the data disks of a Machine's spec. OpenShift sets those that are to go to go with the VM.
	if !g.owner.OnClusterAPI() || !slices.Contains(of.dataDisks, suffix) {
		part.Proof, part.Kept = "", !g.owner.OnClusterAPI()
	}
	return part
}

func (g *groups) nics(ctx context.Context, of vm) ([]model.Leftover, error) {
	named := regexp.MustCompile(`^` + regexp.QuoteMeta(of.name) + `-nic(-\d+)?$`)
	pages, err := allPages(ctx, g.listNICs(of.group, nil))
	var parts []model.Leftover
	for _, page := range pages {
		for _, nic := range page.Value {
			properties := ptr.Deref(nic.Properties, armnetwork.InterfacePropertiesFormat{})
			user := ptr.Deref(properties.VirtualMachine, armnetwork.SubResource{})
			if named.MatchString(ptr.Deref(nic.Name, "")) && of.mayUse(user.ID) && !g.mark.Foreign(plain(nic.Tags)) {
				parts = append(parts, g.leftover(kindNIC, of, nic.ID, nic.Name, nic.Tags))
			}
		}
	}
	return parts, explain(err, "networkInterfaces/read")
}

func (g *groups) addresses(ctx context.Context, of vm, nics []model.Leftover) ([]model.Leftover, error) {
	var parts []model.Leftover
	for _, name := range []string{g.mark.InfraID + "-" + of.name, "pip-" + of.name} { // OpenShift's, and Cluster API's
		address, err := g.getAddress(ctx, of.group, name, nil)
		if isAbsent(err) {
			continue
		}
		if err != nil {
			return nil, explain(err, "publicIPAddresses/read")
		}
		properties := ptr.Deref(address.Properties, armnetwork.PublicIPAddressPropertiesFormat{})
		user := strings.ToLower(ptr.Deref(ptr.Deref(properties.IPConfiguration, armnetwork.IPConfiguration{}).ID, ""))
		ofOurNIC := slices.ContainsFunc(nics, func(nic model.Leftover) bool { return strings.HasPrefix(user, strings.ToLower(nic.ID)+"/") })
		free := user == "" && properties.NatGateway == nil
		removable := free || ofOurNIC
		if removable && !g.mark.Foreign(plain(address.Tags)) {
			parts = append(parts, g.leftover(kindAddress, of, address.ID, address.Name, address.Tags))
		}
	}
	return parts, nil
}

// Remove relies on Azure to refuse whatever has been attached since.
func (g *groups) Remove(ctx context.Context, part model.Leftover) error {
	id, err := arm.ParseResourceID(part.ID)
	if err != nil {
		return err
	}
	switch group := id.ResourceGroupName; part.Kind {
	case kindDisk, kindData:
		err = await(ctx, g.deleteDisk, group, id.Name)
	case kindNIC:
		err = await(ctx, g.deleteNIC, group, id.Name)
	default:
		err = await(ctx, g.deleteAddress, group, id.Name)
	}
	if isAbsent(err) {
		return nil
	}
	return explain(err, id.ResourceType.Type+"/delete")
}
