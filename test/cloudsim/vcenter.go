package cloudsim

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/url"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vapi/rest"
	_ "github.com/vmware/govmomi/vapi/simulator" // for tags
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25/types"
)

// VCenterFolders are by Place.
var VCenterFolders = []string{"/DC0/vm", "/DC0/vm/extra", "/DC0/vm/bank"}

// VCenterPool is where every VM runs.
const VCenterPool = "/DC0/host/DC0_C0/Resources"

// VCenterPassword is the only one that it takes.
const VCenterPassword = "pass"

var background = context.Background()

// VCenter is govmomi's simulator, which needs TLS.
type VCenter struct {
	// URL leads straight to the simulator, past any trouble.
	URL    *url.URL
	Finder *find.Finder

	model   *simulator.Model
	server  *simulator.Server
	client  *govmomi.Client
	tags    *tags.Manager
	folders []*object.Folder
	pool    *object.ResourcePool
	// tagIDs is by category and name.
	tagIDs map[[2]string]string

	mu      sync.Mutex
	started []VM
	// leftFolders are those of LeaveDisk.
	leftFolders []string
	trouble     Trouble
}

// NewVCenter has only the simulator's own VMs. Close it.
func NewVCenter() *VCenter {
	model := simulator.VPX()
	model.Machine, model.ClusterHost, model.Datastore = 1, 1, 3
	check(model.Create())
	model.Service.TLS, model.Service.RegisterEndpoints = new(tls.Config), true
	model.Service.Listen = &url.URL{Host: "127.0.0.1:0", User: url.UserPassword("user", VCenterPassword)}
	server := model.Service.NewServer()
	client := must(govmomi.NewClient(background, server.URL, true))
	tagging := rest.NewClient(client.Client)
	check(tagging.Login(background, server.URL.User))
	v := &VCenter{URL: server.URL, Finder: find.NewFinder(client.Client), model: model, server: server, client: client, tags: tags.NewManager(tagging), tagIDs: map[[2]string]string{}}
	v.Finder.SetDatacenter(must(v.Finder.DefaultDatacenter(background)))
	v.pool = must(v.Finder.ResourcePool(background, VCenterPool))
	v.folders = []*object.Folder{must(v.Finder.DefaultFolder(background))}
	for _, folder := range VCenterFolders[1:] {
		v.folders = append(v.folders, must(v.folders[0].CreateFolder(background, path.Base(folder))))
	}
	v.clusterDatastores()
	return v
}

// Close removes its files too.
func (v *VCenter) Close() {
	v.server.CloseClientConnections()
	v.server.Close()
	v.model.Remove()
}

// Login implements Cloud.
func (*VCenter) Login(url, _ string) []string {
	return []string{"GOVC_URL=" + url, "GOVC_USERNAME=user", "GOVC_PASSWORD=" + VCenterPassword, "GOVC_PERSIST_SESSION=false"}
}

// Await ends a task.
func Await(task *object.Task, err error) {
	check(err)
	if err := task.Wait(background); err != nil && !fault.IsAlreadyPoweredOffError(err) {
		panic(err)
	}
}

// DefineTag returns the tag's ID.
func (v *VCenter) DefineTag(category, name string) string {
	key := [2]string{category, name}
	if v.tagIDs[key] == "" {
		categoryID := must(v.tags.CreateCategory(background, &tags.Category{Name: category, Cardinality: "SINGLE"}))
		v.tagIDs[key] = must(v.tags.CreateTag(background, &tags.Tag{Name: name, CategoryID: categoryID}))
	}
	return v.tagIDs[key]
}

// Tag attaches a tag.
func (v *VCenter) Tag(vm VM, category, name string) {
	check(v.tags.AttachTag(background, v.DefineTag(category, name), v.Object(vm)))
}

// Start implements Cloud. Cluster API marks no VM.
func (v *VCenter) Start(spec Spec) VM {
	id := uuid.NewString()
	config := types.VirtualMachineConfigSpec{
		Name: spec.Name, Uuid: id, InstanceUuid: cmp.Or(spec.UID, uuid.NewString()), Files: &types.VirtualMachineFileInfo{VmPathName: HomeDatastore.path(id + "/vm.vmx")},
	}
	if spec.ByProvider && spec.Namespace == "" {
		config.Annotation = spec.Name
	}
	created := must(must(v.folders[spec.Place].CreateVM(background, config, v.pool, nil)).WaitForResult(background))
	spec.Created = cmp.Or(spec.Created, time.Now())
	vm := VM{Spec: spec, ID: id, ProviderID: "vsphere://" + id, handle: created.Result.(types.ManagedObjectReference).Value}
	Await(v.Object(vm).PowerOn(background))
	v.change(vm, func(inner *simulator.VirtualMachine) {
		inner.Config.CreateDate, inner.Summary.Guest.IpAddress = &spec.Created, spec.Address
	})
	if spec.Cluster != "" && spec.Namespace == "" {
		v.Tag(vm, "openshift-"+spec.Cluster, spec.Cluster)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.started = append(v.started, vm)
	return vm
}

// Named returns a VM that something else has made.
func (v *VCenter) Named(name string) VM {
	found := must(v.Finder.VirtualMachine(background, name))
	id := found.UUID(background)
	return VM{Spec: Spec{Name: name}, ID: id, ProviderID: "vsphere://" + id, handle: found.Reference().Value}
}

// Object is the VM for govmomi.
func (v *VCenter) Object(vm VM) *object.VirtualMachine {
	return object.NewVirtualMachine(v.client.Client, types.ManagedObjectReference{Type: "VirtualMachine", Value: vm.handle})
}

func (v *VCenter) change(vm VM, change func(*simulator.VirtualMachine)) {
	inner := v.model.Map().Get(v.Object(vm).Reference()).(*simulator.VirtualMachine)
	v.model.Service.Context.WithLock(inner, func() { change(inner) })
}

// Runs is true also of a VM that is off.
func (v *VCenter) Runs(vm VM) bool { return v.model.Map().Get(v.Object(vm).Reference()) != nil }

// End implements Cloud.
func (v *VCenter) End(vm VM) {
	Await(v.Object(vm).PowerOff(background))
	Await(v.Object(vm).Destroy(background))
}

// Protect disables the VM's destruction, as backup software does. The simulator only shows that.
func (v *VCenter) Protect(vm VM) {
	v.change(vm, func(inner *simulator.VirtualMachine) { inner.DisabledMethod = []string{"Destroy_Task"} })
}

// Blank takes a VM's UUID out of its summary.
func (v *VCenter) Blank(vm VM) {
	v.change(vm, func(inner *simulator.VirtualMachine) { inner.Summary.Config.Uuid = "" })
}

// Suffer knows ReadOnly, NoBrowsing and Forgetful.
func (v *VCenter) Suffer(trouble Trouble) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.trouble = trouble
}

// Reset keeps the tags' definitions.
func (v *VCenter) Reset() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, vm := range v.started {
		if v.Runs(vm) {
			v.End(vm)
		}
	}
	for _, folder := range slices.Compact(v.leftFolders) {
		Await(object.NewFileManager(v.client.Client).DeleteDatastoreFile(background, folder, v.datacenter()))
	}
	v.started, v.leftFolders, v.trouble = nil, nil, Trouble{}
}
