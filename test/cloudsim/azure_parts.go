package cloudsim

import (
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

// Azure's kinds of Part.
const (
	Disks     = "disks"
	NICs      = "networkInterfaces"
	Addresses = "publicIPAddresses"
)

// Equip gives a VM the OS disk, the NIC and the public IP that OpenShift's provider would.
func (a *Azure) Equip(vm VM) {
	a.Add(
		Part{Kind: Disks, Name: vm.Name + "_OSDisk", VM: vm},
		Part{Kind: NICs, Name: vm.Name + "-nic", VM: vm},
		Part{Kind: Addresses, Name: vm.Cluster + "-" + vm.Name, VM: vm, On: vm.Name + "-nic"},
	)
}

// userOf is nil once the part's VM is gone.
func (a *Azure) userOf(part *Part) *string {
	if a.of(part.VM).ended {
		return nil
	}
	return &part.VM.ID
}

// listParts shows no mark on a disk, nor on a NIC from before 4.13.
func (a *Azure) listParts(rw http.ResponseWriter, r *http.Request, place Place) {
	var disks []*armcompute.Disk
	var nics []*armnetwork.Interface
	for _, part := range a.partsOf(r.PathValue("kind")) {
		id := new(azureID(place, r.PathValue("provider")+"/"+part.Kind+"/"+part.Name))
		switch {
		case part.VM.Place != place:
		case part.Kind == Disks:
			disk := &armcompute.Disk{ID: id, Name: &part.Name, ManagedBy: a.userOf(part), Properties: &armcompute.DiskProperties{}}
			if strings.HasSuffix(part.Name, "_OSDisk") {
				disk.Properties.OSType = new(armcompute.OperatingSystemTypesLinux)
			}
			disks = append(disks, disk)
		default:
			nic := &armnetwork.Interface{ID: id, Name: &part.Name, Properties: &armnetwork.InterfacePropertiesFormat{VirtualMachine: &armnetwork.SubResource{ID: a.userOf(part)}}}
			if !part.VM.OldMark {
				nic.Tags = azureMark(part.VM.Spec)
			}
			nics = append(nics, nic)
		}
	}
	if r.PathValue("kind") == Disks {
		replyInPages(rw, r, disks)
		return
	}
	replyInPages(rw, r, nics)
}

func (a *Azure) getAddress(rw http.ResponseWriter, r *http.Request, place Place) {
	part := a.part(Addresses, r.PathValue("name"))
	if part == nil || part.VM.Place != place {
		AzureError(rw, http.StatusNotFound, "ResourceNotFound")
		return
	}
	properties := &armnetwork.PublicIPAddressPropertiesFormat{}
	if a.part(NICs, part.On) != nil {
		properties.IPConfiguration = &armnetwork.IPConfiguration{ID: new(azureID(place, "Microsoft.Network/networkInterfaces/"+part.On+"/ipConfigurations/pipConfig"))}
	}
	id := azureID(place, "Microsoft.Network/publicIPAddresses/"+part.Name)
	reply(rw, http.StatusOK, armnetwork.PublicIPAddress{ID: &id, Name: &part.Name, Tags: azureMark(part.VM.Spec), Properties: properties})
}

func (a *Azure) deletePart(rw http.ResponseWriter, r *http.Request, _ Place) {
	switch part := a.part(r.PathValue("kind"), r.PathValue("name")); {
	case part == nil:
		rw.WriteHeader(http.StatusNoContent)
	case a.userOf(part) != nil || a.part(NICs, part.On) != nil:
		AzureError(rw, http.StatusBadRequest, "InUse")
	default:
		a.remove(part)
	}
}
