package cloudsim

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

// AzureSubscription is the cluster's.
const AzureSubscription = "11111111-2222-3333-4444-555555555555"

// AzureGroups are by Place. No other group exists.
var AzureGroups = []string{"shop-RG", "shop-extra-RG", "bank-RG"}

// az stands for one that is logged in, unless LOGGED_OUT is set. It notes what it was asked in az.log.
const az = `#!/bin/sh
[ -z "$LOGGED_OUT" ] || { echo "ERROR: Please run 'az login' to setup account." >&2; exit 1; }
echo "$*" >>"$0.log"
echo '{"accessToken":"token","expires_on":4102444800}'
`

// Azure is Resource Manager, which needs TLS. It answers with the SDK's own types. In an outage it denies Beside.
type Azure struct{ account }

// NewAzure has no VMs.
func NewAzure() *Azure {
	a := &Azure{account{mux: http.NewServeMux()}}
	a.handle("GET", "Microsoft.Compute/virtualMachines", a.listVMs)
	a.handle("GET", "Microsoft.Compute/virtualMachines/{name}", a.getVM)
	a.handle("DELETE", "Microsoft.Compute/virtualMachines/{name}", a.deleteVM)
	a.handle("GET", "Microsoft.Authorization/locks", a.listLocks)
	a.handle("GET", "{provider}/{kind}/{name}/providers/Microsoft.Authorization/permissions", a.listPermissions)
	a.handle("GET", "{provider}/{kind}", a.listParts)
	a.handle("GET", "{provider}/{kind}/{name}", a.getAddress)
	a.handle("DELETE", "{provider}/{kind}/{name}", a.deletePart)
	return a
}

func (a *Azure) handle(method, path string, handler func(http.ResponseWriter, *http.Request, Place)) {
	a.mux.HandleFunc(method+" /subscriptions/{subscription}/resourceGroups/{group}/providers/"+path, func(rw http.ResponseWriter, r *http.Request) {
		place := Place(slices.IndexFunc(AzureGroups, func(group string) bool { return strings.EqualFold(group, r.PathValue("group")) }))
		switch {
		case a.trouble.Abroad || r.PathValue("subscription") != AzureSubscription:
			AzureError(rw, http.StatusNotFound, "SubscriptionNotFound")
		case a.trouble.Policy:
			AzureError(rw, http.StatusForbidden, "RequestDisallowedByPolicy")
		case place < 0:
			AzureError(rw, http.StatusNotFound, "ResourceGroupNotFound")
		case place == Beside && a.trouble.Outage != NoOutage, method == "DELETE" && a.trouble.ReadOnly:
			AzureError(rw, http.StatusForbidden, "AuthorizationFailed")
		default:
			handler(rw, r, place)
		}
	})
}

// AzureError answers as Resource Manager does.
func AzureError(rw http.ResponseWriter, status int, code string) {
	replyText(rw, status, `{"error":{"code":%q}}`, code)
}

// Login writes az into the folder, which has to be on the path.
func (*Azure) Login(url, folder string) []string {
	check(os.WriteFile(filepath.Join(folder, "az"), []byte(az), 0o700))
	return []string{"AZURE_RESOURCE_MANAGER_ENDPOINT=" + url}
}

func azureID(place Place, resource string) string {
	return "/subscriptions/" + AzureSubscription + "/resourceGroups/" + AzureGroups[place] + "/providers/" + resource
}

// Start lowers the case of the providerID's group, as Azure's cloud provider does.
func (a *Azure) Start(spec Spec) VM {
	return a.start(spec, func(vm *VM, _ int) {
		vm.ID = azureID(spec.Place, "Microsoft.Compute/virtualMachines/"+spec.Name)
		vm.ProviderID = "azure://" + strings.Replace(vm.ID, "-RG/", "-rg/", 1)
	})
}

func azureMark(spec Spec) map[string]*string {
	switch {
	case spec.Cluster == "":
		return map[string]*string{}
	case spec.Namespace != "":
		return map[string]*string{"sigs.k8s.io_cluster-api-provider-azure_cluster_" + spec.Cluster: new("owned")}
	case spec.OldMark:
		return map[string]*string{"kubernetes.io-cluster-" + spec.Cluster: new("owned")}
	}
	return map[string]*string{"kubernetes.io_cluster." + spec.Cluster: new("owned")}
}

func showOnAzure(i *instance) *armcompute.VirtualMachine {
	properties := &armcompute.VirtualMachineProperties{VMID: &i.handle, TimeCreated: &i.Created}
	if i.Disk != "" {
		disk := &armcompute.ManagedDiskParameters{ID: new(azureID(i.Place, "Microsoft.Compute/disks/"+i.Disk))}
		properties.StorageProfile = &armcompute.StorageProfile{DataDisks: []*armcompute.DataDisk{{ManagedDisk: disk, DeleteOption: new(armcompute.DiskDeleteOptionTypesDelete)}}}
	}
	tags := azureMark(i.Spec)
	if i.ByProvider {
		tags["Name"], tags["sigs.k8s.io_cluster-api-provider-azure_role"] = &i.Name, new(roleOf(i.Spec))
	}
	return &armcompute.VirtualMachine{ID: &i.ID, Name: &i.Name, Tags: tags, Properties: properties}
}

func replyInPages[T any](rw http.ResponseWriter, r *http.Request, all []T) {
	var page struct {
		Value []T    `json:"value"`
		Next  string `json:"nextLink,omitempty"`
	}
	if page.Value, page.Next = pageOf(all, r.FormValue("skip")); page.Next != "" {
		page.Next = "https://" + r.Host + r.URL.Path + "?skip=" + page.Next
	}
	reply(rw, http.StatusOK, page)
}

func (a *Azure) vmsIn(place Place) []*instance {
	return a.where(func(i *instance) bool { return !i.ended && i.Place == place })
}

func (a *Azure) named(r *http.Request, place Place) *instance {
	for _, i := range a.vmsIn(place) {
		if strings.EqualFold(i.Name, r.PathValue("name")) {
			return i
		}
	}
	return nil
}

func (a *Azure) listVMs(rw http.ResponseWriter, r *http.Request, place Place) {
	var vms []*armcompute.VirtualMachine
	for _, i := range a.vmsIn(place) {
		vms = append(vms, showOnAzure(i))
	}
	replyInPages(rw, r, vms)
}

func (a *Azure) getVM(rw http.ResponseWriter, r *http.Request, place Place) {
	if named := a.named(r, place); named != nil {
		reply(rw, http.StatusOK, showOnAzure(named))
		return
	}
	AzureError(rw, http.StatusNotFound, "ResourceNotFound")
}

func (a *Azure) deleteVM(rw http.ResponseWriter, r *http.Request, place Place) {
	switch named := a.named(r, place); {
	case named == nil:
		rw.WriteHeader(http.StatusNoContent)
	case a.trouble.Forgetful:
		AzureError(rw, http.StatusNotFound, "ResourceNotFound")
	case named.protected:
		AzureError(rw, http.StatusConflict, "ScopeLocked")
	default:
		named.ended = true
	}
}

func (a *Azure) listLocks(rw http.ResponseWriter, r *http.Request, place Place) {
	var locks []map[string]string
	for _, i := range a.vmsIn(place) {
		if i.protected {
			locks = append(locks, map[string]string{"id": i.ID + "/providers/Microsoft.Authorization/locks/keep"})
		}
	}
	replyInPages(rw, r, locks)
}

func (a *Azure) listPermissions(rw http.ResponseWriter, _ *http.Request, _ Place) {
	if a.trouble.ReadOnly {
		replyText(rw, http.StatusOK, `{"value":[{"actions":["*/read"],"notActions":[]}]}`)
		return
	}
	replyText(rw, http.StatusOK, `{"value":[{"actions":["*"],"notActions":["Microsoft.Authorization/*/Delete"]}]}`)
}
