package cluster_test

import (
	"fmt"
	"strings"
	"testing"
)

const preTerminate = "pre-terminate.delete.hook.machine.cluster.x-k8s.io"

// flavour builds a healthy cluster whose etcd members are m0 and up.
type flavour func(members int) *input

// stacked is a control plane that owns its Machines, which have this hook, and Nodes of this role.
func stacked(kind, hook, role string) flavour {
	return func(members int) *input {
		in := clusterAPI(planesAPI, kind)
		plane := in.find(kind, "plane")
		plane.spec, plane.status = fmt.Sprint("replicas: ", members), fmt.Sprint("readyReplicas: ", members)
		for i := range members {
			m := in.capiMachine(fmt.Sprint("m", i), role).ownedBy(plane)
			m.labels = `cluster.x-k8s.io/control-plane: ""`
			if hook != "" {
				m.annotations = preTerminate + "/" + hook + `: ""`
			}
		}
		return in
	}
}

var stackedKubeadm = stacked("KubeadmControlPlane", "kcp-cleanup", "control-plane")

// rancher has its API servers on api0 and api1.
func rancher(members int) *input {
	in := clusterAPI("rke.cattle.io", "RKEControlPlane")
	pool := func(name string, size int) *object {
		return in.add(object{apiVersion: capi, kind: "MachineSet", namespace: fleet, name: name,
			spec: fmt.Sprint("clusterName: edge, replicas: ", size)})
	}
	etcd, servers := pool("etcd", members), pool("servers", 2)
	for i := range members {
		m := in.capiMachine(fmt.Sprint("m", i), "etcd").ownedBy(etcd)
		m.labels, m.annotations = `rke.cattle.io/etcd-role: "true"`, preTerminate+"/rke-bootstrap-cleanup: controller"
	}
	for _, name := range []string{"api0", "api1"} {
		server := in.capiMachine(name, "control-plane").ownedBy(servers)
		server.labels = `rke.cattle.io/control-plane-role: "true", cluster.x-k8s.io/control-plane: "true"`
	}
	return in
}

// externalEtcd has its API server on api0.
func externalEtcd(members int) *input {
	in := kubeadm()
	plane := in.find("KubeadmControlPlane", "plane")
	plane.spec = "replicas: 1, kubeadmConfigSpec: {clusterConfiguration: {etcd: {external: {endpoints: [a]}}}}"
	in.capiMachine("api0", "control-plane").ownedBy(plane).labels = `cluster.x-k8s.io/control-plane: ""`
	etcd := in.add(object{
		apiVersion: "etcdcluster.cluster.x-k8s.io/v1beta1", kind: "EtcdadmCluster", namespace: fleet, name: "etcd",
		spec: fmt.Sprint("replicas: ", members), status: "ready: true",
	})
	for i := range members {
		in.capiMachine(fmt.Sprint("m", i), "").ownedBy(etcd)
	}
	return in
}

var flavours = map[string]flavour{
	"OpenShift": openShift,
	"kubeadm":   stackedKubeadm,
	"etcdadm":   externalEtcd,
	"RKE2":      stacked("RKE2ControlPlane", "rke2-cleanup", "control-plane"),
	"Rancher":   rancher,
	"k0smotron": stacked("K0sControlPlane", "kcp-cleanup", ""),
	"k3s":       stacked("KThreesControlPlane", "", "control-plane"),
	"Talos":     stacked("TalosControlPlane", "", "control-plane"),
	"unknown":   stacked("NovelControlPlane", "leave", "control-plane"),

	"unknown, without Nodes": stacked("NovelControlPlane", "", ""),
}

func TestEachFlavourIsQuietWhenHealthyAndKeepsItsLastMember(t *testing.T) {
	for name, build := range flavours {
		t.Run(name, func(t *testing.T) {
			for _, members := range []int{1, 3, 5} {
				build(members).doctor(t).lacks(alarm)
			}
			build(1).doctor(t, "m0").has("^etcd-quorum error m0: This is the last")
			build(3).doctor(t, "m1").lacks("^etcd-quorum error", "remove hook", "force-finalizers")
		})
	}
}

func TestEachFlavourRefusesBesideADeadMember(t *testing.T) {
	for name, build := range flavours {
		t.Run(name, func(t *testing.T) {
			in := build(3)
			for _, o := range *in {
				o.status = strings.NewReplacer("readyReplicas: 3", "readyReplicas: 2", "ready: true", "ready: false").Replace(o.status)
				if o.kind == "Node" && o.name == "m2" {
					in.unplug("m2")
				}
			}
			in.doctor(t, "m1").has("^etcd-quorum error m1", "^etcd-degraded warning")
		})
	}
}

func TestHostedPlanesHaveNoMembers(t *testing.T) {
	for _, kind := range []string{"HostedControlPlane", "KamajiControlPlane", "AWSManagedControlPlane", "AzureManagedControlPlane"} {
		in := clusterAPI(planesAPI, kind)
		in.app(fleet, "cluster-api", "management")
		in.doctor(t).lacks(alarm)
		in.doctor(t, "w0").lacks(alarm, "^etcd-", "^drain-skipped")
		in.capiMachine("surprise", "").labels = `cluster.x-k8s.io/control-plane: ""`
		in.doctor(t, "surprise").has("^etcd-quorum error")
	}
}

func TestUnknownProviderIsSaidToBe(t *testing.T) {
	flavours["unknown"](3).doctor(t, "m1").has("^control-plane-replacement unknown m1: Nothing is known of NovelControlPlane",
		"^lifecycle-hook warning").lacks("^will-be-replaced")
	stacked("NovelControlPlane", "", "")(1).doctor(t, "m0").has("^etcd-quorum error m0: .*Nothing is known")
}

func TestTwoMembersBecomeOneOnlyWhereTheMemberLeavesFirst(t *testing.T) {
	stackedKubeadm(2).doctor(t, "m0").has("^etcd-quorum warning m0: .*single member").lacks("^etcd-quorum error", "^lifecycle-hook")
	flavours["Talos"](2).doctor(t, "m0").has("^etcd-quorum error")
	stacked("KubeadmControlPlane", "", "control-plane")(2).doctor(t, "m0").has("^etcd-quorum error")
	stackedKubeadm(2).doctor(t, "m0", "m1").lacks("^etcd-quorum error")
}

func TestRolesThatAreApart(t *testing.T) {
	in := rancher(3)
	in.unplug("m2")
	in.doctor(t, "api0").lacks("^etcd-quorum", "^control-plane-replacement").has("^will-be-replaced info api0: MachineSet servers")
	in.doctor(t, "api0", "api1").has("^etcd-quorum error api1: .*last Machine with an API server")
	externalEtcd(3).doctor(t, "api0").has("^etcd-quorum error api0: .*API server")
}

func TestMembersWithoutNodesNeedEvidenceOfHealth(t *testing.T) {
	in := flavours["k0smotron"](3)
	in.drop("K0sControlPlane")
	in.doctor(t, "m0").has("^etcd-quorum unknown m0", "^etcd-degraded unknown")
}

func TestClusterAPIControlPlaneThatIsShort(t *testing.T) {
	in := stackedKubeadm(2)
	plane := in.find("KubeadmControlPlane", "plane")
	plane.spec = "replicas: 3"
	in.doctor(t).has("^etcd-degraded warning plane: .*meant to have 3")
	plane.spec, plane.status = "replicas: 2", `conditions: [{type: EtcdClusterHealthy, status: "False", message: alarm NOSPACE}]`
	in.doctor(t).has("^etcd-degraded warning plane: .*NOSPACE")
}

func TestOpenShiftOfOtherShapes(t *testing.T) {
	arbitrated := openShift(2)
	arbitrated.machine("arbiter", "arbiter")
	arbitrated.etcdSays(3, "3 members are available")
	arbitrated.doctor(t).lacks(alarm)
	arbitrated.unplug("m1")
	arbitrated.etcdSays(3, "2 of 3 members are available, m1 is unhealthy")
	arbitrated.doctor(t, "arbiter").has("^etcd-quorum error arbiter")
	arbitrated.doctor(t, "m1").lacks("^etcd-quorum error")

	diagnose(t, openShift(4).gather(t), "", "m1").has("^control-plane-replacement error m1").lacks("^etcd-quorum")

	fenced := openShift(2)
	also(&fenced.find("Infrastructure", "cluster").status, "controlPlaneTopology: DualReplica")
	fenced.doctor(t).lacks(alarm)
	fenced.doctor(t, "m1").has("^etcd-quorum error m1: .*fencing")
	fenced.unplug("m1")
	fenced.doctor(t).has("^etcd-degraded warning .*carry on alone")
}

func TestLearnerDoesNotVote(t *testing.T) {
	in := openShift(3)
	for i := range 3 {
		also(&in.find("Node", fmt.Sprint("m", i)).status, fmt.Sprintf("addresses: [{type: InternalIP, address: 10.0.0.%d}]", i))
	}
	const endpoints = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: etcd-endpoints, " +
		"namespace: openshift-etcd}, data: {a: 10.0.0.0, b: 10.0.0.1%s}}"
	diagnose(t, "-", in.String()+fmt.Sprintf(endpoints, ""), "m1").has("^etcd-quorum error m1: etcd needs 2 of its 2")
	diagnose(t, "-", in.String()+fmt.Sprintf(endpoints, ", c: 10.0.0.2"), "m1").lacks("^etcd-quorum")
}

func TestPeersThatDoNoWorkDoNotCount(t *testing.T) {
	in := rancher(3)
	in.unplug("api1")
	in.doctor(t, "api0").has("^etcd-quorum error api0: .*API server that works")
	in.doctor(t, "api1").lacks("^etcd-quorum")

	in = flavours["k0smotron"](2)
	in.drop("AWSMachine", "m1")
	in.find("Machine", "m1").spec = "clusterName: edge"
	in.find("K0sControlPlane", "plane").status = "readyReplicas: 1"
	in.doctor(t).lacks("^etcd-degraded error")
	in.doctor(t, "m0").has("^etcd-quorum error m0: This is the last")
}

func TestNodeWithEtcdsRoleMakesAMember(t *testing.T) {
	in := kubeadm()
	in.capiMachine("quiet", "etcd").ownedBy(in.find("MachineSet", "workers"))
	in.doctor(t, "quiet").has("^etcd-quorum error quiet")
}

func TestRKE2WithAnExternalDatastoreHasNoMembers(t *testing.T) {
	in := flavours["RKE2"](2)
	in.find("RKE2ControlPlane", "plane").spec = "replicas: 2, serverConfig: {externalDatastoreSecret: {name: db}}"
	in.doctor(t, "m0").lacks("^etcd-quorum")
}

func TestDeadMemberThatTwoConditionsNameCountsOnce(t *testing.T) {
	in := openShift(4)
	for i := range 4 {
		also(&in.find("Node", fmt.Sprint("m", i)).status, fmt.Sprintf("addresses: [{type: InternalIP, address: 10.0.0.%d}]", i))
	}
	const says = `status: "True", message: "3 of 4 members are available, m1 is unhealthy"`
	in.etcdSays(3, "")
	in.find("Etcd", "cluster").status = "conditions: [{type: EtcdMembersAvailable, " + says + "}, {type: EtcdMembersDegraded, " + says + "}]"
	const voters = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: etcd-endpoints, " +
		"namespace: openshift-etcd}, data: {a: 10.0.0.0, b: 10.0.0.1, c: 10.0.0.2}}"
	diagnose(t, "-", in.String()+voters, "m1").lacks("^etcd-quorum error", "^etcd-degraded error")
}
