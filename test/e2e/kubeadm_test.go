package e2e

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// kubeadm is Cluster API's plane, under the real KubeadmControlPlane controller.
type kubeadm struct {
	*sandbox.Kubeadm
	t *testing.T
}

func newKubeadm(t *testing.T) kubeadm {
	t.Parallel()
	c := sandbox.NewKubeadm(t, capiPlanes.borrow(t), openShiftPlanes.borrowAhead(t))
	watchEtcd(t, c.Etcd)
	return kubeadm{c, t}
}

func (k kubeadm) cluster() *sandbox.Plane { return k.Plane }

// names are in the order of age.
func (k kubeadm) names() (names []string) {
	machines := k.ControlPlaneMachines()
	slices.SortFunc(machines, func(a, b clusterv1.Machine) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, m := range machines {
		names = append(names, m.Name)
	}
	return names
}

func (k kubeadm) victim() string { return k.names()[0] }

func (k kubeadm) awaitCondition(machine, kind string, holds bool) {
	sandbox.Eventually(k.t, kind+" of "+machine+" has changed", func() bool {
		m := sandbox.CAPIMachine(machine)
		return k.Exists(m) && meta.IsStatusConditionTrue(m.Status.Conditions, kind) == holds
	})
}

// stopEtcd comes first, since the controller doubts every member while a leader is elected.
// It waits for the condition of the pod: that of the member stays True for as long as etcd lists it.
func (k kubeadm) stopEtcd(master string) {
	k.Workload.Patch(sandbox.Node(sandbox.NodeOf(master)), `{"metadata":{"annotations":{%q:"true"}}}`, standin.EtcdCrashes)
	k.awaitCondition(master, "EtcdPodHealthy", false)
	k.awaitCondition(master, "EtcdMemberHealthy", true)
}

func (k kubeadm) stop(master string) {
	k.stopEtcd(master)
	k.Workload.Unplug(sandbox.NodeOf(master))
}

func (k kubeadm) terminate(master string) {
	k.stopEtcd(master)
	k.Delete(standin.InstanceObject(master))
	removeNode(k.Workload, sandbox.NodeOf(master))
}

// stopInRollout leaves a fourth Machine whose Node is Ready, and which etcd does not admit.
func (k kubeadm) stopInRollout(master string) {
	template := strings.ToLower(rand.Text())
	k.AddTemplate(template)
	k.Workload.Namespaces(standin.CloudNamespace)
	k.Workload.Create(standin.BootHold())
	k.Patch(sandbox.KubeadmControlPlane(), `{"spec":{"machineTemplate":{"spec":{"infrastructureRef":{"name":%q}}}}}`, template)
	sandbox.Eventually(k.t, "there is a fourth Machine", func() bool { return len(k.names()) == 4 })
	k.stop(master)
	k.Workload.Delete(standin.BootHold())
	sandbox.Eventually(k.t, "the fourth is seen to have no member", func() bool {
		m, node := sandbox.CAPIMachine(k.names()[3]), sandbox.Node(sandbox.NodeOf(k.names()[3]))
		return k.Exists(m) && meta.IsStatusConditionFalse(m.Status.Conditions, "EtcdMemberHealthy") && k.Workload.Exists(node) && standin.NodeReady(node)
	})
}

func (k kubeadm) clearTheWay(steps []string) {
	k.t.Fatalf("nothing should come first, but %q does", steps)
}

func (k kubeadm) forgetRun() {
	var all corev1.ConfigMapList
	sandbox.Must(k.t, k.Client.List(k.t.Context(), &all))
	for _, anchor := range all.Items {
		expireAnyClaim(k.Cluster, &anchor)
	}
}

// replaced waits in any case, since a rollout goes on to the other Machines.
func (k kubeadm) replaced(master string, _ bool) {
	k.AwaitWhole()
	expect(k.t, !k.Exists(sandbox.CAPIMachine(master)) && !k.Running(master), "%s is still there", master)
	var nodes []string
	for _, name := range k.names() {
		nodes = append(nodes, sandbox.NodeOf(name))
	}
	hasVoters(k.t, k.Etcd, nodes)
}

func (k kubeadm) crash(machine, component string) {
	k.Workload.Patch(sandbox.Node(sandbox.NodeOf(machine)), `{"metadata":{"annotations":{%q:%q}}}`, standin.ComponentCrashes, component)
}

func TestKubeadmControlPlaneMakesNoSuccessorBesideASickPeer(t *testing.T) {
	k := newKubeadm(t)
	admin, names := sandbox.NewShell(t, k.Kubeconfig), k.names()
	old, peer, third := names[0], names[1], names[2]
	admin.Plugin("doctor", "--fail-on", "unknown").Exits(0)

	k.crash(peer, "kube-apiserver")
	k.crash(third, "kube-apiserver")
	k.awaitCondition(peer, "APIServerPodHealthy", false)
	k.awaitCondition(third, "APIServerPodHealthy", false)
	decode[report](t, admin.Plugin(asJSON("delete", old, "--yes")...).Exits(2)).has(t, "etcd-quorum", "error", "API server that works")

	k.crash(peer, "kube-scheduler")
	k.crash(third, "")
	k.awaitCondition(peer, "SchedulerPodHealthy", false)
	k.awaitCondition(peer, "APIServerPodHealthy", true)
	k.awaitCondition(third, "APIServerPodHealthy", true)
	refused := decode[report](t, admin.Plugin(asJSON(replace(old)...)...).Exits(2))
	refused.has(t, "control-plane-replacement", "error", peer, "SchedulerPodHealthy")

	// The controller bears the refusal out.
	job := admin.StartPlugin(replace(old, "--ignore", "control-plane-replacement")...)
	job.Await("waiting for control plane components to become healthy")
	equal(t, k.names(), peer, third)
	k.crash(peer, "")
	job.Wait().Exits(0).Says("machine/"+old+" replaced", "3 of 3 members healthy")
	k.replaced(old, true)
}
