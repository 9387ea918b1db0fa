package cloudsim

import (
	"path"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

// Datastore is the name of one.
type Datastore string

// Every VM is in HomeDatastore. The other two form a datastore cluster.
const (
	HomeDatastore   Datastore = "LocalDS_0"
	FirstOfCluster  Datastore = "LocalDS_1"
	SecondOfCluster Datastore = "LocalDS_2"
)

func (d Datastore) path(file string) string {
	return (&object.DatastorePath{Datastore: string(d), Path: file}).String()
}

func (v *VCenter) datacenter() *object.Datacenter {
	return must(v.Finder.DefaultDatacenter(background))
}

func (v *VCenter) datastore(name Datastore) *object.Datastore {
	return must(v.Finder.Datastore(background, string(name)))
}

func (v *VCenter) clusterDatastores() {
	cluster := must(must(v.datacenter().Folders(background)).DatastoreFolder.CreateStoragePod(background, "pod"))
	members := []types.ManagedObjectReference{v.datastore(FirstOfCluster).Reference(), v.datastore(SecondOfCluster).Reference()}
	Await(cluster.MoveInto(background, members))
}

// AttachVolume returns the disk's file, which lies where a volume's does.
func (v *VCenter) AttachVolume(vm VM) string {
	const kilobytes = 1024
	file := HomeDatastore.path("fcd-" + vm.ID + "/orders.vmdk")
	v.makeFolder(path.Dir(file))
	v.attach(vm, file, kilobytes)
	return file
}

// AttachDisk gives a VM a disk that exists.
func (v *VCenter) AttachDisk(vm VM, file string) { v.attach(vm, file, 0) }

// attach makes the file if it is given a size.
func (v *VCenter) attach(vm VM, file string, kilobytes int64) {
	machine := v.Object(vm)
	devices := must(machine.Device(background))
	disk := devices.CreateDisk(must(devices.FindDiskController("ide")), v.datastore(HomeDatastore).Reference(), file)
	disk.CapacityInKB = kilobytes
	check(machine.AddDevice(background, disk))
}

// SetAccessible takes a datastore away, or brings it back.
func (v *VCenter) SetAccessible(name Datastore, accessible bool) {
	inner := v.model.Map().Get(v.datastore(name).Reference()).(*simulator.Datastore)
	v.model.Service.Context.WithLock(inner, func() { inner.Summary.Accessible = accessible })
}

func (v *VCenter) makeFolder(folder string) {
	check(object.NewFileManager(v.client.Client).MakeDirectory(background, folder, v.datacenter(), true))
}

// LeaveDisk makes the file that vCenter leaves of a disk which was detached before its VM was destroyed. The simulator deletes it.
func (v *VCenter) LeaveDisk(in Datastore, folder, name string) string {
	file := in.path(path.Join(folder, name))
	v.makeFolder(in.path(folder))
	spec := &types.FileBackedVirtualDiskSpec{VirtualDiskSpec: types.VirtualDiskSpec{AdapterType: "lsiLogic", DiskType: "thin"}, CapacityKb: 1024}
	Await(object.NewVirtualDiskManager(v.client.Client).CreateVirtualDisk(background, file, v.datacenter(), spec))
	v.mu.Lock()
	defer v.mu.Unlock()
	v.leftFolders = append(v.leftFolders, in.path(folder))
	return file
}

// HasFile asks the datastore.
func (v *VCenter) HasFile(file string) bool {
	var at object.DatastorePath
	at.FromString(file)
	_, err := v.datastore(Datastore(at.Datastore)).Stat(background, at.Path)
	return err == nil
}
