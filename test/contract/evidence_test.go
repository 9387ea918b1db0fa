package contract

import (
	"slices"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
)

type spec = cloudsim.Spec

func TestAMarkAloneMakesNoLeak(t *testing.T) {
	on(t, marking, func(w *world) {
		balancer, worker := w.marked(spec{Name: w.cluster + "-lb"}), w.marked(spec{Name: w.set + "-0"})
		w.addNode(worker, "True", "")
		leak := w.marked(spec{})
		w.scan().whole().shows(balancer.Name, "unexplained", worker.Name, "unexplained", leak.Name, "running").offers(leak.Name)
		w.list().shows(leak.Name, "running").offers(leak.Name)

		w.scannedEarlier(balancer)
		w.list().offers(leak.Name)
		w.spares(balancer, ops.ErrRefused, "nothing shows that it ever was a Machine's")
		w.verify(balancer.Name).shows(balancer.Name, "unexplained").offers()
		w.removes(leak).says("its name is one that MachineSet " + w.set + " gives")
	})
}

func TestARecordIsEvidence(t *testing.T) {
	on(t, everywhere, func(w *world) {
		leak := w.orphan(spec{Name: "standalone"})
		w.verify().shows(leak.Name, "running").offers(leak.Name)
		w.removes(leak).says("its record was made of Machine standalone")
		w.list().shows(leak.Name, "terminated").offers()
	})
}

func TestANodeIsEvidenceEvenOnceItIsGone(t *testing.T) {
	on(t, marking, func(w *world) {
		leak := w.marked(spec{Name: "standalone"})
		w.addNode(leak, "True", "lost")
		w.scan().whole().shows(leak.Name, "running")
		w.api.remove("Node", leak.Name)
		w.removes(leak).says("names Machine lost")
	})
}

func TestANodeLeadsToItsInstanceWhereNothingIsMarked(t *testing.T) {
	on(t, clusterAPIOn(openStack, vSphere), func(w *world) {
		w.scan().partial().says("cannot be trusted")
		leak := w.join(spec{})
		w.strip(leak.Name)
		w.scan().partial().shows(leak.Name, "running")
		w.removes(leak).says("Node " + leak.Name + " removed")
	})
}

func TestAProvidersTagIsEvidenceExceptOnTheBootstrapMachine(t *testing.T) {
	on(t, slices.Concat(bothOn(aws, azure), openShiftOn(openStack, vSphere)), func(w *world) {
		leak, bootstrap := w.marked(spec{Name: "standalone", ByProvider: true}), w.marked(spec{Name: w.cluster + "-bootstrap", ByProvider: true})
		w.scan().whole().shows(leak.Name, "running", bootstrap.Name, "unexplained")
		w.removes(leak)
	})
}

func TestAnEarlierScansRecordGainsItsEvidence(t *testing.T) {
	on(t, marking, func(w *world) {
		leak := w.marked(spec{})
		w.scannedEarlier(leak)
		w.list().offers()
		w.verify().shows(leak.Name, "running").offers(leak.Name)
		w.list().offers(leak.Name)
	})
}

func TestAMemberOfEtcdStaysOnOpenShift(t *testing.T) {
	on(t, openShiftOn(aws, azure, gcp, openStack, vSphere), func(w *world) {
		member := w.join(spec{Name: w.cluster + "-master-1", ControlPlane: true, Address: "10.0.0.2"})
		w.force(member.Name, hoursAgo)
		w.addNode(member, "Unknown", member.Name)
		w.spares(member, ops.ErrRefused, "nothing lists the members")
		w.voters(w.master.Address, member.Address)
		w.verify().shows(member.Name, "running").offers()
		w.spares(member, ops.ErrRefused, "etcd counts it as member")
		w.api.remove("Node", member.Name)
		w.spares(member, ops.ErrRefused, "etcd counts it as member")

		w.voters(w.master.Address)
		w.api.deny("configmaps")
		w.spares(member, ops.ErrRefused, "may be a member of etcd")
		w.api.deny("")
		w.addNode(member, "Unknown", "")
		w.spares(member, ops.ErrRefused, "never named a Machine")
		w.addNode(member, "Unknown", member.Name)
		w.removes(member)
	})
}

func TestAMemberOfEtcdStaysOnClusterAPI(t *testing.T) {
	on(t, clusterAPIOn(aws, azure, gcp, openStack, vSphere), func(w *world) {
		member := w.join(spec{ControlPlane: true})
		w.force(member.Name, hoursAgo)
		w.addNode(member, "Unknown", member.Name)
		w.etcdIsHealthy("False")
		w.spares(member, ops.ErrRefused, "may be a member of etcd")
		w.etcdIsHealthy("True")
		w.removes(member)
	})
}

func TestAProvisioningMachinesInstanceIsNoLeak(t *testing.T) {
	on(t, marking, func(w *world) {
		now := time.Now()
		named := w.made(spec{Created: now})
		w.addMachine(machine{name: named.Name, created: now})
		young, old := w.made(spec{Created: now}), w.made(spec{})
		w.scan().whole().shows(young.Name, "running", old.Name, "running")

		w.addMachine(machine{name: "named-by-a-template", created: now})
		younger := w.made(spec{Created: now})
		w.scan().shows(young.Name, "running", old.Name, "running", younger.Name, "unexplained").says("may belong to Machine named-by-a-template")
	})
}

func TestWindowsNamesAreShortened(t *testing.T) {
	specs := map[*platform]string{azure: "osDisk: {osType: Windows}", vSphere: "os: Windows, server: 127.0.0.1, datacenter: DC0"}
	on(t, clusterAPIOn(azure, vSphere), func(w *world) {
		const name = "prod-windows-7c9d4-x2x4z"
		vm := w.made(spec{Name: "prod-wind-x2x4z"})
		w.addMachine(machine{name: name, spec: specs[w.platform], uid: vm.UID})
		w.scan().shows()
		w.force(name, hoursAgo)
		w.verify().shows(name, "running")
		w.terminate(name).ends(nil)
		w.expect(!w.Runs(vm), "it still runs")
	})
}

func TestWorkAndDataOnItsNodeKeepAnInstance(t *testing.T) {
	on(t, bothOn(aws), func(w *world) {
		leak := w.join(spec{})
		w.force(leak.Name, hoursAgo)
		w.api.put(`{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: db-0, labels: {app: db}}, spec: {nodeName: %s},
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}`, leak.Name)
		w.api.put(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: shop, name: db}, spec: {minAvailable: 1, selector: {matchLabels: {app: db}}},
status: {expectedPods: 1, currentHealthy: 1, desiredHealthy: 1}}`)
		w.spares(leak, ops.ErrRefused, "still runs shop/db-0", "pdb-blocks-drain", "which loses shop/db-0", "drain "+leak.Name)
		w.api.remove("Pod", "shop/db-0")
		w.api.deny("pods")
		w.spares(leak, ops.ErrRefused, "cannot tell whether Node")
		w.api.deny("")

		w.api.put(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, status: {phase: Bound}, spec: {local: {path: /data}, claimRef: {namespace: shop, name: data},
nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]}}}}`, leak.Name)
		w.spares(leak, ops.ErrRefused, "local-volume")
		w.api.remove("PersistentVolume", "data")
		w.removes(leak)
	})
}

func TestAPersistentVolumesDiskKeepsAnInstance(t *testing.T) {
	on(t, openShiftOn(aws, azure, gcp, openStack), func(w *world) {
		leak := w.orphan(spec{Disk: "pvc-1"})
		handle := map[*platform]string{gcp: "projects/p/zones/z/disks/", azure: "/subscriptions/" + cloudsim.AzureSubscription + "/resourceGroups/shop-rg/providers/Microsoft.Compute/disks/"}
		w.api.put(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: orders}, spec: {csi: {driver: disk, volumeHandle: %spvc-1}}}`, handle[w.platform])
		w.spares(leak, ops.ErrRefused, "PersistentVolume orders")
		w.api.remove("PersistentVolume", "orders")
		w.removes(leak).says("These disks go with it")
	})
}

func TestAMasterIsKnownByItsRecordAlone(t *testing.T) {
	on(t, clusterAPIOn(aws, azure, gcp, openStack, vSphere), func(w *world) {
		member, worker := w.orphan(spec{Name: "plain", ControlPlane: true}), w.orphan(spec{})
		w.etcdIsHealthy("False")
		w.list().offers(worker.Name)
		w.spares(member, ops.ErrRefused, "may be a member of etcd")
		w.removes(worker)
		w.config = nil
		w.listing((*ops.Operator).ListOrphans, ops.OrphanOptions{AllClusters: true}).offers()
	})
}

func TestAMemberOnAMachineOfItsOwnStays(t *testing.T) {
	on(t, clusterAPIOn(vSphere), func(w *world) {
		var members []cloudsim.VM
		for _, name := range []string{"store-a", "store-b"} {
			vm := w.join(spec{Name: name})
			w.api.remove("Node", name)
			w.api.put(`{apiVersion: %s, kind: Machine, spec: {clusterName: prod, providerID: %q, infrastructureRef: {apiGroup: %s, kind: VSphereMachine, name: %s}},
metadata: {namespace: default, name: %[4]s, uid: %[4]s, labels: {cluster.x-k8s.io/cluster-name: prod, cluster.x-k8s.io/etcd-cluster: prod-etcd},
ownerReferences: [{apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1, kind: EtcdadmCluster, name: prod-etcd, controller: true}]}}`, capi, vm.ProviderID, infra, name)
			members = append(members, vm)
		}
		w.force("store-a", hoursAgo)
		w.list().offers()
		w.spares(members[0], ops.ErrRefused, "may be a member of etcd")
	})
}

func TestAMoveMakesNoLeaks(t *testing.T) {
	on(t, clusterAPIOn(aws, azure, gcp, openStack, vSphere), func(w *world) {
		moved, scanned, forced := w.join(spec{}), w.join(spec{}), w.orphan(spec{})
		w.strip(scanned.Name)
		w.scan()
		w.strip(moved.Name)
		w.paused = true
		w.install()
		w.scan().partial().shows().says("is paused")
		w.list().offers(forced.Name)
		w.spares(scanned, ops.ErrRefused, "is paused")
		w.removes(forced)
	})
}

func TestAUsersNameTagHidesNoInstance(t *testing.T) {
	on(t, clusterAPIOn(aws), func(w *world) {
		leak, provisioning := w.made(spec{Alias: "worker"}), w.made(spec{Alias: "worker"})
		w.addMachine(machine{name: leak.Name})
		w.addMachine(machine{name: provisioning.Name})
		w.force(leak.Name, hoursAgo)
		w.verify().shows(leak.Name, "running")
		w.scan().shows(leak.Name, "running")
		w.removes(leak)
		w.stillRun(provisioning)
	})
}
