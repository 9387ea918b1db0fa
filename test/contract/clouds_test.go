package contract

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
)

type part = cloudsim.Part

func (w *world) leaves(got []string, want ...string) {
	w.t.Helper()
	w.expect(slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))), "want the parts %q, got %q", want, got)
}

func TestADryRunSeesProtection(t *testing.T) {
	on(t, openShiftOn(aws, azure, gcp, openStack, vSphere), func(w *world) {
		leak, protected := w.orphan(spec{}), w.orphan(spec{})
		w.Protect(protected)
		w.dryRun(protected.Name).ends(ops.ErrRefused).says("protection")
		w.spares(protected, ops.ErrRefused, "protection")
		w.dryRun(leak.Name).ends(nil).says("nothing stands in the way")
		w.stillRun(leak)
	})
}

func TestADryRunSeesSnapshots(t *testing.T) {
	on(t, bothOn(vSphere), func(w *world) {
		leak := w.orphan(spec{})
		cloudsim.Await(vCenter.Object(leak).CreateSnapshot(w.t.Context(), "backup", "", false, false))
		w.dryRun(leak.Name).ends(ops.ErrRefused).says("has snapshots")
		cloudsim.Await(vCenter.Object(leak).RemoveAllSnapshot(w.t.Context(), nil))
		volume := vCenter.AttachVolume(leak)
		w.removes(leak).says("keep disk")
		w.expect(vCenter.HasFile(volume), "the volume's disk was destroyed")
	})
}

func TestRightsAreCheckedBeforeAnythingGoes(t *testing.T) {
	on(t, openShiftOn(aws, azure, gcp, openStack, vSphere), func(w *world) {
		leak := w.join(spec{})
		w.force(leak.Name, hoursAgo)
		w.api.deny("nodes/delete")
		w.spares(leak, ops.ErrFailed, "lack the right to delete nodes")
		w.api.deny("")
		w.Suffer(cloudsim.Trouble{ReadOnly: true})
		if w.platform == openStack {
			w.dryRun(leak.Name).ends(nil).says("Not checked: your right to delete it")
		} else {
			w.dryRun(leak.Name).ends(ops.ErrFailed).says("lack the right")
		}
		w.spares(leak, ops.ErrFailed, "lack the right")
	})
}

func TestAPolicyIsNotTakenForAMissingRight(t *testing.T) {
	on(t, openShiftOn(azure, gcp), func(w *world) {
		w.Suffer(cloudsim.Trouble{Policy: true})
		w.scan().partial().never("lack the right").says(map[*platform]string{azure: "RequestDisallowedByPolicy", gcp: "API is disabled"}[w.platform])
	})
}

func TestAzuresOlderMarkCounts(t *testing.T) {
	on(t, openShiftOn(azure), func(w *world) {
		neighbour, leak := w.join(spec{Name: w.set + "-x7kbb-1"}), w.made(spec{Name: w.set + "-x7kbb", OldMark: true})
		w.made(spec{OldMark: true, Cluster: "shop-q4m9d"})
		azureCloud.Equip(neighbour)
		others := azureCloud.Parts()
		azureCloud.Equip(leak)
		w.scan().whole().shows(leak.Name, "running")
		w.removes(leak).says("Delete OS disk", "Delete NIC", "Delete public IP")
		w.leaves(azureCloud.Parts(), others...)
	})
}

func TestAzuresDataDisksAreNeverLeftInSilence(t *testing.T) {
	on(t, bothOn(azure), func(w *world) {
		leak := w.join(spec{})
		w.addMachine(machine{name: leak.Name, providerID: leak.ProviderID, spec: "dataDisks: [{nameSuffix: etcddisk}]"})
		w.force(leak.Name, hoursAgo)
		azureCloud.Add(part{Kind: cloudsim.Disks, Name: leak.Name + "_etcddisk", VM: leak}, part{Kind: cloudsim.Disks, Name: leak.Name + "_mine", VM: leak})
		w.removes(leak).says(leak.Name+"_etcddisk", leak.Name+"_mine")
		if w.clusterAPI {
			w.leaves(azureCloud.Parts(), leak.Name+"_mine")
		} else {
			w.leaves(azureCloud.Parts(), leak.Name+"_etcddisk", leak.Name+"_mine")
		}
	})
}

func TestAPartWithoutProofIsNamedAndLeft(t *testing.T) {
	on(t, openShiftOn(azure), func(w *world) {
		leak := w.orphan(spec{Name: "plain"})
		azureCloud.Equip(leak)
		w.removes(leak).says("Leave OS disk plain_OSDisk alone")
		w.leaves(azureCloud.Parts(), "plain_OSDisk")
	})
}

func TestAzureIsAskedInTheClustersTenantAndCloud(t *testing.T) {
	on(t, clusterAPIOn(azure), func(w *world) {
		for environment, audience := range map[string]string{"AzurePublicCloud": "management.core.windows.net", "AzureUSGovernmentCloud": "management.core.usgovcloudapi.net"} {
			log := filepath.Join(home, "az.log")
			check(os.WriteFile(log, nil, 0o600))
			w.infraCluster(w.traits().clusterSpec + ", azureEnvironment: " + environment)
			w.scan().whole()
			asked := string(must(os.ReadFile(log)))
			w.expect(strings.Contains(asked, audience) && strings.Contains(asked, cloudsim.AzureSubscription), "az was asked: %s", asked)
		}
	})
}

func TestEKSMarksWithItsOwnName(t *testing.T) {
	on(t, clusterAPIOn(aws), func(w *world) {
		const eks = "default_prod-plane"
		w.strip(w.master.Name)
		w.api.remove("Node", w.master.Name)
		w.addCluster(w.namespace, "controlplane.cluster.x-k8s.io", "AWSManagedControlPlane")
		w.api.put(`{apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: AWSManagedControlPlane, metadata: {namespace: default, name: prod-plane},
spec: {region: us-east-2, eksClusterName: %s}}`, eks)
		w.join(spec{Cluster: eks})
		leak := w.made(spec{Cluster: eks})
		w.scan().whole().shows(leak.Name, "running").says("Elastic IP")
		w.removes(leak)
	})
}

func TestBothDescriptionsOfAPortAreProof(t *testing.T) {
	on(t, clusterAPIOn(openStack), func(w *world) {
		others := stackCloud.Parts()
		for cluster, ours := range map[string]bool{"prod": true, "default-prod": true, "production": false} {
			leak := w.orphan(spec{Cluster: cluster})
			if ours {
				w.removes(leak).says("Delete port")
				continue
			}
			w.spares(leak, ops.ErrRefused, "nothing else shows")
			others = append(others, leak.Name+"-0")
		}
		w.leaves(stackCloud.Parts(), others...)
	})
}

func TestThePortsOfTheInstallersServersGoWithThem(t *testing.T) {
	on(t, openShiftOn(openStack), func(w *world) {
		leak := w.marked(spec{Name: w.cluster + "-first-1"})
		w.addNode(leak, "Unknown", leak.Name)
		stackCloud.Add(
			part{Kind: cloudsim.Ports, Name: leak.Name + "-0", Tags: []string{"openshiftClusterID=" + w.cluster}, VM: leak},
			part{Kind: cloudsim.Trunks, Name: leak.Name + "-trunk", Tags: []string{"openshiftClusterID=" + w.cluster}, On: leak.Name + "-0"},
			part{Kind: cloudsim.Volumes, Name: leak.Name + "-root", Description: "Root volume for " + leak.Name},
			part{Kind: cloudsim.Ports, Name: "storage", VM: leak},
		)
		w.scan().whole()
		w.removes(leak).says("Leave port storage alone")
		w.leaves(stackCloud.Parts(), "storage")
	})
}

func TestACloneThatNeverStartedIsFound(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		clone := w.Start(spec{Name: w.setName(), ByProvider: true, Created: longAgo})
		w.Start(spec{Name: "bank-z8w4n-worker-x7kbb", ByProvider: true})
		w.Start(spec{Name: w.setName(), ByProvider: true, Place: cloudsim.Far})
		w.scan().whole().shows(clone.Name, "running")
		w.removes(clone)
	})
}

func TestATagOfAnotherCategoryIsNoMark(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		backedUp, leak := w.Start(spec{Name: w.setName(), Created: longAgo}), w.made(spec{})
		vCenter.Tag(backedUp, "backups", w.cluster)
		w.scan().whole().shows(leak.Name, "running")
		w.scannedEarlier(backedUp)
		w.spares(backedUp, ops.ErrRefused, "is not this cluster's")
	})
}

func TestAnUntaggedVMNeedsItsMachinesUIDAndTheClustersFolder(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		for place, uid := range map[cloudsim.Place]string{cloudsim.Home: "aaaaaaaa-0000-4000-8000-000000000001", cloudsim.Far: "aaaaaaaa-0000-4000-8000-000000000002"} {
			vm := w.Start(spec{Name: w.setName(), UID: uid, Place: place, Created: longAgo})
			w.addMachine(machine{name: vm.Name, uid: uid})
			w.force(vm.Name, hoursAgo)
			if place == cloudsim.Home {
				w.removes(vm).says("the Machine's UID")
			} else {
				w.spares(vm, ops.ErrRefused)
			}
		}
	})
}

func TestGovcsPasswordMayBeAFile(t *testing.T) {
	on(t, openShiftOn(vSphere), func(w *world) {
		file := filepath.Join(w.t.TempDir(), "password")
		check(os.WriteFile(file, []byte(cloudsim.VCenterPassword), 0o600))
		w.setenv("GOVC_PASSWORD", file)
		w.scan().whole()
		w.setenv("GOVC_PASSWORD", "wrong")
		w.scan().partial().says("rejects the login")
	})
}

func TestAzuresUntaggedMastersAreTheClusters(t *testing.T) {
	on(t, openShiftOn(azure), func(w *world) {
		master := w.Start(spec{Name: w.cluster + "-master-0", Created: longAgo})
		w.Start(spec{Name: w.cluster + "-master-backup"})
		w.addMachine(machine{name: master.Name, providerID: master.ProviderID, controlPlane: true})
		w.scan().whole().shows()
		w.force(master.Name, hoursAgo)
		w.voters(w.master.Address)
		w.removes(master)
	})
}
