package contract

import (
	"slices"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
)

func TestAnotherAccountSettlesNothing(t *testing.T) {
	on(t, bothOn(aws, azure, gcp, openStack), func(w *world) {
		leak := w.orphan(spec{})
		w.addMachine(machine{name: "no-id"})
		w.force("no-id", hoursAgo)
		twins := []cloudsim.VM{w.made(spec{Name: "no-id", Abroad: true}), w.made(spec{Abroad: true})}
		w.scannedEarlier(twins[1])

		w.Suffer(cloudsim.Trouble{Abroad: true})
		w.scan().partial().shows()
		w.verify().never(" running ", " gone ", " terminated ")
		for _, name := range []string{leak.Name, "no-id", twins[1].Name} {
			w.expect(w.terminate(name).err != nil, "terminate took %s for settled", name)
		}
		w.stillRun(append(twins, leak)...)

		w.Suffer(cloudsim.Trouble{})
		w.verify(leak.Name, "no-id").shows(leak.Name, "running", "no-id", "gone")
		w.removes(leak)
	})
}

func TestAnAdministratorsWrongProjectClosesNoRecord(t *testing.T) {
	on(t, bothOn(openStack), func(w *world) {
		w.addMachine(machine{name: "no-id"})
		w.force("no-id", hoursAgo)
		w.strip(w.master.Name)
		w.api.remove("Node", w.master.Name)
		w.join(spec{Place: cloudsim.Far})
		w.made(spec{Name: "no-id", Place: cloudsim.Far})
		w.verify().shows("no-id", "unconfirmed")
	})
}

func TestANamesakeElsewhereIsNeitherListedNorTouched(t *testing.T) {
	on(t, bothOn(aws, azure, gcp), func(w *world) {
		twin, leak := w.made(spec{Place: cloudsim.Far}), w.made(spec{})
		w.scan().whole().shows(leak.Name, "running")
		w.scannedEarlier(twin)
		w.spares(twin, ops.ErrRefused, "but this cluster is in")
		w.verify(twin.Name).shows(twin.Name, "recorded").offers()
		w.removes(leak)
	})
}

func TestAnotherClustersInstanceIsRefused(t *testing.T) {
	on(t, marking, func(w *world) {
		theirs := w.made(spec{Cluster: "shop-q4m9d"})
		w.addMachine(machine{name: theirs.Name, providerID: theirs.ProviderID})
		w.force(theirs.Name, hoursAgo)
		w.spares(theirs, ops.ErrRefused, "is not this cluster's")
		w.scannedEarlier(w.master)
		w.spares(w.master, ops.ErrRefused, "claims this instance")
	})
}

func TestClustersThatCannotBeToldApartAreRefused(t *testing.T) {
	on(t, clusterAPIOn(aws, azure, gcp), func(w *world) {
		theirMaster, theirWorker := w.made(spec{Name: "prod-plane-b2b4b", ControlPlane: true}), w.made(spec{})
		recorded := w.orphan(spec{})
		w.scan().shows(theirMaster.Name, "unexplained", theirWorker.Name, "unexplained", recorded.Name, "running").says("another cluster called prod")
		w.scannedEarlier(theirWorker)
		w.spares(theirWorker, ops.ErrRefused, "another cluster called prod")
		w.removes(recorded)

		w.End(theirMaster)
		w.removes(theirWorker)
	})
}

func TestAHostedClusterClaimsOnlyWhatItCanTellFromANamesakes(t *testing.T) {
	on(t, clusterAPIOn(aws, azure, gcp), func(w *world) {
		w.strip(w.master.Name)
		w.api.remove("Node", w.master.Name)
		w.End(w.master)
		w.addCluster(w.namespace, "controlplane.cluster.x-k8s.io", "KamajiControlPlane")
		w.api.put(`{apiVersion: %s, kind: MachineSet, spec: {clusterName: prod, replicas: 0}, metadata: {namespace: %s, name: prod-md-k7x2p,
labels: {cluster.x-k8s.io/cluster-name: prod}, ownerReferences: [{apiVersion: %[1]s, kind: MachineDeployment, name: prod-md, uid: md, controller: true}]}}`, capi, w.namespace)
		w.api.put(`{apiVersion: %s, kind: MachineDeployment, spec: {clusterName: prod, replicas: 0},
metadata: {namespace: %s, name: prod-md, uid: md, labels: {cluster.x-k8s.io/cluster-name: prod}}}`, capi, w.namespace)
		w.join(spec{})
		theirs, leak := w.made(spec{Name: "prod-md-q4m9d-b2b4b"}), w.made(spec{Name: "prod-md-k7x2p-b2b4b"})
		w.scan().shows(theirs.Name, "unexplained", leak.Name, "running").says("another hosted cluster called prod")
		w.scannedEarlier(theirs)
		w.spares(theirs, ops.ErrRefused, "another hosted cluster called prod")
		w.removes(leak)
	})
}

func TestANamesakeInAnotherNamespaceKeepsItsInstances(t *testing.T) {
	on(t, clusterAPIOn(aws, azure, gcp), func(w *world) {
		theirs, theirLeak := w.made(spec{Namespace: "team-b"}), w.made(spec{Namespace: "team-b"})
		w.addCluster("team-b", "controlplane.cluster.x-k8s.io", "KubeadmControlPlane")
		w.addMachine(machine{name: theirs.Name, namespace: "team-b", providerID: theirs.ProviderID})
		w.scannedEarlier(theirLeak)
		w.spares(theirLeak, ops.ErrRefused)
	})
}

func TestANamesakeInAnotherNetworkIsToldApart(t *testing.T) {
	on(t, clusterAPIOn(aws, gcp), func(w *world) {
		theirMaster, theirWorker := w.made(spec{ControlPlane: true, Network: "theirs"}), w.made(spec{Network: "theirs"})
		leak := w.made(spec{})
		w.scan().shows(theirMaster.Name, "unexplained", theirWorker.Name, "unexplained", leak.Name, "running")
		w.removes(leak)
	})
}

func TestNoCommandHitsAMachineThatHasTakenTheName(t *testing.T) {
	on(t, bothOn(azure, gcp), func(w *world) {
		old, other := w.orphan(spec{Name: "infra-0"}), w.orphan(spec{})
		w.End(old)
		w.addMachine(machine{name: old.Name})
		w.list().offers(other.Name)
		successor := w.join(spec{Name: old.Name, Created: time.Now()})
		w.list().offers(other.Name).says("claims it")
		w.spares(successor, ops.ErrRefused, "claims")
		w.verify().shows(old.Name, "gone", other.Name, "running").offers(other.Name)

		w.config = nil
		w.listing((*ops.Operator).ListOrphans, ops.OrphanOptions{AllClusters: true}).offers()
	})
}

func TestALaterNamesakeIsNotTheRecords(t *testing.T) {
	on(t, everywhere, func(w *world) {
		w.addMachine(machine{name: "infra-0"})
		w.force("infra-0", hoursAgo)
		later := w.made(spec{Name: "infra-0", Created: time.Now()})
		w.spares(later, ops.ErrUnfinished, "was created after this record")
	})
}

func TestANameIsUniqueOnlyInItsZoneOrGroup(t *testing.T) {
	on(t, slices.Concat(bothOn(gcp), openShiftOn(azure)), func(w *world) {
		old := w.orphan(spec{Name: "infra-0"})
		successor := w.join(spec{Name: old.Name, Place: cloudsim.Beside, Created: time.Now()})
		w.scan().whole().shows(old.Name, "running")
		w.removes(old)
		w.stillRun(successor)
		w.expect(w.api.has("Node", successor.Name), "the successor's Node was deleted")
	})
}

func TestCopiesOfAVMAreRefused(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		leak, replica := w.orphan(spec{}), w.Start(spec{Name: "replica", Created: longAgo})
		cloudsim.Await(vCenter.Object(replica).Reconfigure(w.t.Context(), configSpec{Uuid: leak.ID}))
		w.spares(leak, ops.ErrRefused, "several instances")
		w.End(replica)
		w.removes(leak)
	})
}

func TestAClusterThatIsGoneNeedsTheUsersWord(t *testing.T) {
	on(t, marking, func(w *world) {
		leak := w.orphan(spec{})
		w.End(w.master)
		w.config = nil
		for name, value := range map[*platform]map[string]string{
			azure:     {"AZURE_SUBSCRIPTION_ID": cloudsim.AzureSubscription, "AZURE_DEFAULTS_GROUP": "shop-RG"},
			gcp:       {"CLOUDSDK_CORE_PROJECT": cloudsim.GCEProject},
			openStack: {"OS_CLOUD": "shiftstack"},
		}[w.platform] {
			w.setenv(name, value)
		}
		w.act(ops.OrphanOptions{All: true, AllClusters: true}).ends(ops.ErrRefused).says("--cluster-gone")
		w.act(ops.OrphanOptions{All: true, ClusterGone: w.cluster}).ends(nil)
		w.expect(!w.Runs(leak), "it still runs")
	})
}
