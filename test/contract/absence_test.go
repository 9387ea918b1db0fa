package contract

import (
	"net/url"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
)

type configSpec = types.VirtualMachineConfigSpec

func TestNotFoundFromATerminationClosesNothing(t *testing.T) {
	on(t, openShiftOn(aws, azure, gcp, openStack, vSphere), func(w *world) {
		leak := w.orphan(spec{})
		w.Suffer(cloudsim.Trouble{Forgetful: true})
		w.spares(leak, ops.ErrUnfinished, "denies that the instance exists")
		w.list().shows(leak.Name, "recorded")
		w.Suffer(cloudsim.Trouble{})
		w.removes(leak)
	})
}

func TestAYoungRecordWaitsForItsInstance(t *testing.T) {
	on(t, everywhere, func(w *world) {
		uid := uuid.NewString()
		w.addMachine(machine{name: "young", uid: uid})
		w.addMachine(machine{name: "old"})
		w.force("young", time.Now().Add(-time.Minute))
		w.force("old", hoursAgo)
		w.verify().shows("young", "unconfirmed", "old", "gone")
		w.terminate("young").ends(ops.ErrUnfinished).says("ask again in")

		late := w.made(spec{Name: "young", Created: time.Now(), UID: uid})
		w.verify().shows("young", "running")
		w.removes(late)
		w.list().shows("young", "terminated", "old", "gone")
	})
}

func TestAnInstanceThatHadJoinedIsGoneAtOnce(t *testing.T) {
	on(t, everywhere, func(w *world) {
		vm := w.join(spec{})
		w.force(vm.Name, time.Now())
		w.End(vm)
		if w.platform != aws { // which goes on showing it
			w.verify().shows(vm.Name, "unconfirmed").says("is Ready")
		}
		w.addNode(vm, "Unknown", vm.Name)
		w.verify().shows(vm.Name, "leftovers").offers()
		w.terminate(vm.Name).ends(nil).says("already gone", "Node "+vm.Name+" removed")
	})
}

func TestAScanFindsTheNodeOfAnInstanceThatIsGone(t *testing.T) {
	on(t, marking, func(w *world) {
		vm := w.join(spec{})
		w.strip(vm.Name)
		w.End(vm)
		w.addNode(vm, "Unknown", vm.Name)
		w.scan().whole().shows(vm.Name, "leftovers")
		w.terminate(vm.Name).ends(nil).says("Node " + vm.Name + " removed")
	})
}

func TestAMachineWithoutTheMarkMakesTheScanBlind(t *testing.T) {
	on(t, marking, func(w *world) {
		failed := w.join(spec{})
		w.End(failed)
		w.addNode(failed, "Unknown", failed.Name)
		w.scan().whole()
		unmarked := w.Start(spec{Name: "unmarked"})
		w.addMachine(machine{name: unmarked.Name, providerID: unmarked.ProviderID})
		w.scan().partial().says("Machine unmarked", "blind")
	})
}

func TestAnOutageClosesNothingAndLeavesTheScanPartial(t *testing.T) {
	for _, form := range []cloudsim.Outage{cloudsim.Unreachable, cloudsim.ScopeWarning, cloudsim.PageWarning} {
		targets := openShiftOn(gcp)
		if form == cloudsim.Unreachable {
			targets = openShiftOn(aws, azure, gcp, openStack)
		}
		t.Run("", func(t *testing.T) {
			on(t, targets, func(w *world) {
				w.addSet("beside", cloudsim.Beside)
				leak := w.orphan(spec{Place: cloudsim.Beside})
				w.addMachine(machine{name: "no-id", place: cloudsim.Beside})
				w.force("no-id", hoursAgo)
				w.made(spec{Name: "no-id", Place: cloudsim.Beside})

				w.Suffer(cloudsim.Trouble{Outage: form})
				w.scan().partial()
				w.verify().never(" gone ")
				w.expect(w.terminate(leak.Name).err != nil && w.terminate("no-id").err != nil, "terminate took one for gone")
				w.Suffer(cloudsim.Trouble{})
				w.scan().whole().shows(leak.Name, "running", "no-id", "running")
			})
		})
	}
}

func TestAnOutageElsewhereHoldsNoRecord(t *testing.T) {
	on(t, openShiftOn(gcp, openStack), func(w *world) {
		gone := w.orphan(spec{})
		w.End(gone)
		w.join(spec{Place: cloudsim.Beside})
		w.Suffer(cloudsim.Trouble{Outage: cloudsim.ScopeWarning})
		w.verify().shows(gone.Name, "gone")
	})
}

func TestAServerThatCanBeRestoredIsNotGone(t *testing.T) {
	on(t, bothOn(openStack), func(w *world) {
		w.addMachine(machine{name: "no-id"})
		w.force("no-id", hoursAgo)
		server := w.made(spec{Name: "no-id"})
		stackCloud.SoftDelete(server)
		w.verify().shows("no-id", "running")
	})
}

func TestAResourceGroupStaysInScopeWithoutItsMachines(t *testing.T) {
	on(t, openShiftOn(azure), func(w *world) {
		leak := w.orphan(spec{Place: cloudsim.Beside})
		w.scan().partial().says("shop-extra-rg")
		w.verify().shows(leak.Name, "recorded")
		w.addSet("beside", cloudsim.Beside)
		w.scan().whole().shows(leak.Name, "running")
		w.api.remove("MachineSet", w.namespace+"/beside")
		w.setenv("AZURE_DEFAULTS_GROUP", "shop-extra-RG")
		w.removes(leak)
	})
}

func TestAMistypedResourceGroupSpoilsNoScan(t *testing.T) {
	on(t, openShiftOn(azure), func(w *world) {
		leak := w.made(spec{})
		w.api.put(`{apiVersion: machine.openshift.io/v1beta1, kind: Machine, metadata: {namespace: %s, name: typo, uid: typo},
spec: {providerSpec: {value: {kind: AzureMachineProviderSpec, resourceGroup: shpo-RG}}}}`, w.namespace)
		w.scan().whole().shows(leak.Name, "running")
	})
}

func TestASecondVCenterLeavesTheScanPartial(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		w.infrastructure("platformSpec: {vsphere: {vcenters: [{server: 127.0.0.1}]}}")
		w.scan().whole()
		w.infrastructure("platformSpec: {vsphere: {vcenters: [{server: 127.0.0.1}, {server: second.invalid}]}}")
		w.scan().partial().says("second.invalid")
	})
}

func TestTheVSphereVMSaysWhichVCenter(t *testing.T) {
	on(t, clusterAPIOn(vSphere), func(w *world) {
		for name, server := range map[string]string{"there": "second.invalid", "here": "127.0.0.1"} {
			w.addMachine(machine{name: name, providerID: "vsphere://" + uuid.NewString()})
			w.addVSphereVM(name, name, uuid.NewString(), server)
			w.force(name, hoursAgo)
		}
		w.verify().shows("there", "recorded", "here", "gone").says("second.invalid")
	})
}

func TestAFolderThatIsOutOfSightClosesNothing(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		w.api.put(`{apiVersion: machine.openshift.io/v1beta1, kind: Machine, metadata: {namespace: %s, name: hidden, uid: hidden},
spec: {providerSpec: {value: {kind: VSphereMachineProviderSpec, workspace: {server: 127.0.0.1, datacenter: DC0, folder: /DC0/vm/hidden}}}}}`, w.namespace)
		w.scan().partial()
		unseen := w.made(spec{})
		w.scannedEarlier(unseen)
		w.End(unseen)
		w.verify().shows(unseen.Name, "unconfirmed")
		w.force("hidden", hoursAgo)
		w.verify().shows("hidden", "unconfirmed", unseen.Name, "gone")
	})
}

func TestAClusterIsScannedAfterItsLastMachine(t *testing.T) {
	on(t, clusterAPIOn(aws, azure, gcp), func(w *world) {
		leak := w.join(spec{})
		w.strip(leak.Name)
		w.strip(w.master.Name)
		w.api.remove("Node", w.master.Name)
		w.End(w.master)
		w.infraCluster(w.traits().clusterSpec + map[*platform]string{gcp: ", region: us-east1"}[w.platform])
		w.scan().whole().shows(leak.Name, "running")
		w.removes(leak)
		w.scan().partial()
	})
}

func TestAMachinePoolLeavesTheScanWhole(t *testing.T) {
	on(t, clusterAPIOn(azure), func(w *world) {
		member := "azure:///subscriptions/" + cloudsim.AzureSubscription + "/resourceGroups/shop-rg/providers/Microsoft.Compute/virtualMachineScaleSets/pool/virtualMachines/0"
		w.api.put(`{apiVersion: %s, kind: Machine, spec: {clusterName: prod, providerID: %q},
metadata: {namespace: default, name: pool-0, uid: pool-0, ownerReferences: [{apiVersion: %[1]s, kind: MachinePool, name: pool, controller: true}]}}`, capi, member)
		w.scan().whole()
	})
}

// elsewhere is an endpoint that a Cluster only states. Nothing connects to it.
var elsewhere = &url.URL{Host: "other.invalid:6443"}

func TestANamesakesNodesVouchForNothing(t *testing.T) {
	on(t, clusterAPIOn(aws), func(w *world) {
		theirs := w.join(spec{})
		w.strip(theirs.Name)
		w.strip(w.master.Name)
		w.endpoint = elsewhere
		w.install()
		w.scan().partial().offers()
	})
}

func TestAScanAsksSomeCloud(t *testing.T) {
	on(t, clusterAPIOn(aws), func(w *world) {
		w.strip(w.master.Name)
		w.api.remove("Node", w.master.Name)
		w.api.remove("MachineSet", "default/"+w.set)
		w.addCluster("team-b", "controlplane.cluster.x-k8s.io", "KubeadmControlPlane")
		w.scan().partial()
	})
}

func TestAManagedClusterOutOfReachLeavesTheScanWhole(t *testing.T) {
	on(t, clusterAPIOn(aws), func(w *world) {
		w.api.put(`{apiVersion: %s, kind: Cluster, metadata: {namespace: eks, name: eks, uid: eks},
spec: {infrastructureRef: {apiGroup: %s, kind: AWSManagedCluster, name: eks}}}`, capi, infra)
		w.scan().whole()
	})
}

func TestAnotherClustersNodesVouchForNothing(t *testing.T) {
	on(t, clusterAPIOn(aws), func(w *world) {
		w.namespace, w.cluster, w.endpoint = "team-b", "other", elsewhere
		w.install()
		leak := w.orphan(spec{Abroad: true})
		w.verify().shows(leak.Name, "unconfirmed")
		w.api.remove("MachineSet", "team-b/"+w.set)
		w.scan().partial().says("other")
	})
}

func TestOpenShiftIsScannedBesideTheClustersThatItManages(t *testing.T) {
	on(t, openShiftOn(aws), func(w *world) {
		w.strip(w.master.Name)
		w.addNode(w.master, "True", "")
		leak := w.made(spec{})
		w.addCluster("guests", "hypershift.openshift.io", "HostedControlPlane")
		w.scan().shows(w.master.Name, "unexplained", leak.Name, "running")
	})
}

func TestAVMWithoutAUUIDIsNoLeak(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		vCenter.Blank(w.join(spec{}))
		w.scan().partial().shows().says("no UUID")
		busy := w.join(spec{})
		w.force(busy.Name, hoursAgo)
		vCenter.Blank(busy)
		w.terminate(busy.Name).says("no UUID")
		w.stillRun(busy)
	})
}
