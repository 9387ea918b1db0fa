package cluster_test

import (
	"strings"
	"testing"
)

const pause = `cluster.x-k8s.io/paused: ""`

func TestPauseAnywhereInTheChainIsAFinding(t *testing.T) {
	for kind, name := range map[string]string{"MachineSet": "workers", "AWSMachine": "w0", "AWSCluster": "edge"} {
		in := stackedKubeadm(3)
		in.find(kind, name).annotations = pause
		found := in.doctor(t, "w0").has("^paused warning w0: " + kind + " " + name + " is paused")
		if kind == "MachineSet" {
			found.lacks("^will-be-replaced")
		}
	}
	in := stackedKubeadm(3)
	in.find("MachineDeployment", "pool").annotations = pause
	in.doctor(t, "w0").has("^paused info w0", "^will-be-replaced")
	in.find("KubeadmControlPlane", "plane").annotations = pause
	in.doctor(t, "m0").has("^paused warning m0", "^control-plane-replacement error m0: .*paused").lacks("^will-be-replaced")
}

func TestGapInTheChainIsAFinding(t *testing.T) {
	in := stackedKubeadm(3)
	in.find("AWSCluster", "edge").name = "other"
	in.doctor(t, "w0").has("^missing-reference warning w0: .*AWSCluster edge").lacks("^will-be-replaced")
	in.drop("AWSCluster")
	in.doctor(t, "w0").has("^missing-reference unknown w0")

	in = stackedKubeadm(3)
	in.drop("AWSMachine", "w1")
	in.doctor(t, "w1").has("^drain-skipped error w1: .*v1.14.*kube-system/dns")
	in.find("KubeadmControlPlane", "plane").name = "other"
	in.doctor(t, "m0").has("^missing-reference warning m0", "^control-plane-replacement error m0: .*gone")
}

func TestErrorInTheChainIsAFinding(t *testing.T) {
	in := stackedKubeadm(3)
	in.find("AWSCluster", "edge").status = "failureMessage: expired token"
	in.find("KubeadmControlPlane", "plane").status = "failureMessage: bad template"
	in.doctor(t, "m0").has("^provider-error warning m0: .*AWSCluster edge: expired token", "^etcd-degraded warning plane: .*bad template").
		lacks("^will-be-replaced")
}

func TestInfraMachinesOfAnyGroup(t *testing.T) {
	diagnose(t, "-", strings.ReplaceAll(stackedKubeadm(1).String(), infraAPI, "rke-machine.cattle.io"), "w0").lacks("^missing-reference")
}

func TestControllerIsTheOneThatServesTheNamespace(t *testing.T) {
	in := clusterAPI("hypershift.openshift.io", "HostedControlPlane")
	for namespace, renewed := range map[string]string{fleet: "2026-01-10T08", "neighbour": "2026-01-10T12"} {
		in.add(object{
			apiVersion: "coordination.k8s.io/v1", kind: "Lease", namespace: namespace, name: "controller-leader-election-capi",
			spec: `holderIdentity: cluster-api_x, renewTime: "` + renewed + `:00:00.000000Z"`,
		})
	}
	in.app("neighbour", "cluster-api", "management")
	in.doctor(t).has("^controller-down warning cluster-api: .*lease ran out")
}

func TestNodesOfOthersAreNotStray(t *testing.T) {
	in := stackedKubeadm(1)
	also(&in.node("k", "worker").labels, "karpenter.sh/nodepool: default")
	also(&in.node("f", "worker").labels, "eks.amazonaws.com/compute-type: fargate")
	in.doctor(t).lacks(alarm)
	in.node("stray", "worker")
	in.doctor(t).has("^node-without-machine warning stray")
}

func TestMigratedMachineStillClaimsItsNode(t *testing.T) {
	in := openShift(3)
	in.node("moved", "worker").annotations = mapi + "/machine: " + home + "/moved, cluster.x-k8s.io/machine: moved, " +
		"cluster.x-k8s.io/cluster-namespace: " + fleet
	in.doctor(t).has("^node-without-machine unknown moved")
	in.capiMachine("another", "")
	in.doctor(t).has("^node-without-machine warning moved")
	in.capiMachine("moved", "")
	in.doctor(t).lacks(`^node-without-machine \S+ moved`)
}

func TestAutoscalerOfADeploymentIsCapacityToCome(t *testing.T) {
	for bounds, want := range map[string]string{`"5"`: "warning w0: .*until a new Machine", `"0"`: "error w0"} {
		in := stackedKubeadm(1)
		const prefix = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-"
		in.find("MachineDeployment", "pool").annotations = prefix + `min-size: "0", ` + prefix + "max-size: " + bounds
		in.find("Node", "m0").spec += ", unschedulable: true"
		for name, node := range map[string]string{"a": "w0", "b": "w0", "c": "w1", "d": "w1"} {
			pod := in.app("shop", name, node)
			pod.labels, pod.spec = "app: web", "containers: [{name: web, resources: {requests: {cpu: 1800m}}}], nodeName: "+node
		}
		in.add(object{
			apiVersion: "policy/v1", kind: "PodDisruptionBudget", namespace: "shop", name: "web",
			spec: "selector: {matchLabels: {app: web}}", status: "expectedPods: 4, currentHealthy: 4, desiredHealthy: 3",
		})
		in.doctor(t, "w0").has("^pdb-blocks-drain " + want)
	}
}

func TestDeploymentThatOwesReplicasIsShort(t *testing.T) {
	in := stackedKubeadm(1)
	in.find("MachineDeployment", "pool").spec = "replicas: 5"
	in.doctor(t).has("^set-short warning workers: This set wants 5")
}

func TestManagedServices(t *testing.T) {
	in := openShift(3)
	check := in.add(object{apiVersion: mapi + "/v1beta1", kind: "MachineHealthCheck", namespace: home, name: "srep-metal-worker-healthcheck",
		spec: "selector: {matchLabels: {a: b}}"})
	in.doctor(t).lacks(alarm)
	check.name = "ours"
	in.doctor(t).has("^mhc-selector warning ours")

	in.find("MachineSet", "workers").labels = "hive.openshift.io/machine-pool: worker"
	if a := read(t, in.String()).Sets[0].Autoscaler; a == nil || !a.Fixed || !strings.Contains(a.Name, "Hive") {
		t.Errorf("got %+v", a)
	}
}

func TestExternallyProvisionedHostHasToBePoweredOff(t *testing.T) {
	in := openShift(3)
	in.find("Machine", "w0").spec = "providerSpec: {value: {kind: BareMetalMachineProviderSpec}}, providerID: baremetalhost:///" + home + "/host/uid"
	in.add(object{
		apiVersion: "metal3.io/v1alpha1", kind: "BareMetalHost", namespace: home, name: "host",
		spec: "online: true, externallyProvisioned: true, consumerRef: {name: w0}", status: "poweredOn: true",
	})
	in.doctor(t, "w0").has("^baremetal-host warning w0: .*powered off")
	in.find("ClusterVersion", "version").status = "desired: {version: 4.18.1}"
	in.doctor(t, "w0").lacks("^baremetal-host")
}

func TestMetal3HostsAreRead(t *testing.T) {
	in := stackedKubeadm(1)
	in.add(object{apiVersion: "metal3.io/v1alpha1", kind: "BareMetalHost", namespace: fleet, name: "host", spec: "consumerRef: {name: w0}"})
	diagnose(t, "-", strings.ReplaceAll(in.String(), "aws:///us-east-2a/i-w0", "metal3://fleet/host/w0"), "w0").
		has("^baremetal-host warning w0: .*wipes")
}

func TestEachControlPlaneMachineIsJudgedByItsOwnOwner(t *testing.T) {
	in := externalEtcd(3)
	plane := in.find("KubeadmControlPlane", "plane")
	plane.annotations = pause
	m := in.capiMachine("api1", "control-plane").ownedBy(plane)
	m.labels, m.annotations = `cluster.x-k8s.io/control-plane: ""`, preTerminate+`/kcp-cleanup: ""`
	in.doctor(t, "api1").has("^control-plane-replacement error api1: .*KubeadmControlPlane plane is paused").lacks("^will-be-replaced")

	in = rancher(3)
	in.find("RKEControlPlane", "plane").annotations = pause
	in.doctor(t, "m0").has("^control-plane-replacement error m0: .*RKEControlPlane plane is paused")
}

func TestNoSuccessorIsPromisedOfASetThatMakesNone(t *testing.T) {
	in := stackedKubeadm(3)
	in.find("MachineSet", "workers").annotations = `cluster.x-k8s.io/disable-machine-create: "true"`
	in.doctor(t, "w0").lacks("^will-be-replaced")
	in.find("AWSCluster", "edge").name = "other"
	in.doctor(t, "m0").lacks("^will-be-replaced")
}

func TestAnotherTenantsControllerDoesNotCount(t *testing.T) {
	in := stackedKubeadm(1)
	other := in.app("a-tenant", "other", "management")
	other.labels, other.spec = "cluster.x-k8s.io/provider: cluster-api",
		"nodeName: management, containers: [{name: manager, args: [--namespace=a-tenant]}]"
	in.find("Pod", "capi").status = "phase: Running"
	in.doctor(t).has("^controller-down warning")
}
