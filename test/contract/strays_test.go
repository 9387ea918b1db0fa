package contract

import (
	"testing"

	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
)

// destroyedIn is a recorded VM that is gone, and whose Machine named this datastore.
func (w *world) destroyedIn(datastore cloudsim.Datastore) cloudsim.VM {
	vm := w.made(spec{})
	w.api.put(`{apiVersion: machine.openshift.io/v1beta1, kind: Machine, metadata: {namespace: %s, name: %s, uid: %[2]s}, spec: {providerID: %q,
providerSpec: {value: {kind: VSphereMachineProviderSpec, workspace: {server: 127.0.0.1, datacenter: "*", datastore: %q}}}}}`,
		w.namespace, vm.Name, vm.ProviderID, datastore)
	w.force(vm.Name, hoursAgo)
	w.End(vm)
	return vm
}

func leaveOwnDisk(in cloudsim.Datastore, vm cloudsim.VM) string {
	return vCenter.LeaveDisk(in, vm.Name, vm.Name+".vmdk")
}

func TestTheDiskThatGovcLeavesKeepsTheRecordOpen(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		leak := w.orphan(spec{})
		w.End(leak)
		own, volume := leaveOwnDisk(cloudsim.HomeDatastore, leak), vCenter.LeaveDisk(cloudsim.HomeDatastore, leak.Name, leak.Name+"_1.vmdk")
		w.verify().shows(leak.Name, "leftovers").says(own)
		w.dryRun(leak.Name).ends(nil)
		w.expect(vCenter.HasFile(own), "a dry run deleted the disk")
		w.terminate(leak.Name).ends(nil)
		w.expect(!vCenter.HasFile(own) && vCenter.HasFile(volume), "only the VM's own disk may go")
		w.list().shows(leak.Name, "gone")
	})
}

func TestTheDiskIsFollowedOnlyWithinItsDatastoreCluster(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		leak := w.destroyedIn(cloudsim.FirstOfCluster)
		moved, backup := leaveOwnDisk(cloudsim.SecondOfCluster, leak), leaveOwnDisk(cloudsim.HomeDatastore, leak)
		w.verify().shows(leak.Name, "leftovers").says(moved, backup)
		w.terminate(leak.Name).ends(nil)
		w.expect(!vCenter.HasFile(moved), "the disk that Storage DRS had moved is left")
		w.expect(vCenter.HasFile(backup), "a copy in another datastore was deleted")
	})
}

func TestOfTwoDisksInADatastoreClusterNeitherGoes(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		leak := w.destroyedIn(cloudsim.FirstOfCluster)
		first, second := leaveOwnDisk(cloudsim.FirstOfCluster, leak), leaveOwnDisk(cloudsim.SecondOfCluster, leak)
		w.terminate(leak.Name).ends(nil).says(first, second)
		w.expect(vCenter.HasFile(first) && vCenter.HasFile(second), "a disk that may be a copy was deleted")
	})
}

func TestADatastoreIsFoundHoweverASpecNamesIt(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		id := must(vCenter.Finder.Datastore(w.t.Context(), string(cloudsim.FirstOfCluster))).Reference()
		for _, name := range []string{"/DC0/datastore/pod/LocalDS_1", "Local*_1", id.String()} {
			leak := w.destroyedIn(cloudsim.Datastore(name))
			disk := leaveOwnDisk(cloudsim.FirstOfCluster, leak)
			w.terminate(leak.Name).ends(nil)
			w.expect(!vCenter.HasFile(disk), "the disk in %s is left", name)
		}
	})
}

func TestADatastoreThatIsNotShownKeepsTheRecordOpen(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		hidden := w.destroyedIn("hidden")
		w.verify().shows(hidden.Name, "unconfirmed").says("datastore hidden, which is renamed", "orphans forget")
	})
}

func TestAnotherDatastoreMustAnswerOnlyOnceTheDiskWasSeenThere(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		defer vCenter.SetAccessible(cloudsim.FirstOfCluster, true)
		moved := w.destroyedIn(cloudsim.HomeDatastore)
		leaveOwnDisk(cloudsim.FirstOfCluster, moved)
		w.verify().shows(moved.Name, "leftovers")
		vCenter.SetAccessible(cloudsim.FirstOfCluster, false)
		for range 2 {
			w.verify().shows(moved.Name, "leftovers").says("LocalDS_1, which is inaccessible")
		}
		other := w.destroyedIn(cloudsim.HomeDatastore)
		w.verify(other.Name).shows(other.Name, "gone").says("datastore LocalDS_1 could not be searched")
		third := w.destroyedIn(cloudsim.HomeDatastore)
		w.terminate(third.Name).ends(nil).says("datastore LocalDS_1 could not be searched")
	})
}

func TestADatastoreThatMayNotBeBrowsedKeepsTheRecordOpen(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		leak := w.destroyedIn(cloudsim.HomeDatastore)
		w.Suffer(cloudsim.Trouble{NoBrowsing: true})
		w.verify().shows(leak.Name, "unconfirmed").says("Datastore.Browse")
		w.Suffer(cloudsim.Trouble{})
		w.verify().shows(leak.Name, "gone")
	})
}

func TestWithoutANamedDatastoreADiskInAnyIsNamedAndLeft(t *testing.T) {
	on(t, clusterAPIOn(vSphere), func(w *world) {
		leak := w.orphan(spec{})
		w.End(leak)
		disk := leaveOwnDisk(cloudsim.SecondOfCluster, leak)
		w.verify().shows(leak.Name, "leftovers").says(disk)
		w.dryRun(leak.Name).ends(nil).says("Leave disk " + disk)
		w.terminate(leak.Name).ends(nil).says(disk)
		w.expect(vCenter.HasFile(disk), "a disk was deleted without proof")
		w.verify(leak.Name).shows(leak.Name, "gone")
	})
}

func TestAVolumeOnTheLeftDiskIsSpared(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		leak := w.orphan(spec{})
		w.End(leak)
		disk := leaveOwnDisk(cloudsim.HomeDatastore, leak)
		w.api.put(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: rescued}, spec: {vsphereVolume: {volumePath: %q}}}`, disk)
		w.terminate(leak.Name).ends(ops.ErrRefused).says("PersistentVolume rescued")
		w.expect(vCenter.HasFile(disk), "a volume was deleted")
	})
}

func TestADiskThatIsInUseOrAnothersIsNoLeftover(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		rescued, plain := w.orphan(spec{}), w.orphan(spec{Name: "plain"})
		for _, vm := range []cloudsim.VM{rescued, plain} {
			w.End(vm)
		}
		inUse, unproven := leaveOwnDisk(cloudsim.HomeDatastore, rescued), leaveOwnDisk(cloudsim.HomeDatastore, plain)
		vCenter.AttachDisk(w.master, inUse)
		w.terminate(rescued.Name).ends(nil)
		w.terminate("plain").ends(nil).says("plain.vmdk")
		w.expect(vCenter.HasFile(inUse) && vCenter.HasFile(unproven), "a disk was deleted")
	})
}
