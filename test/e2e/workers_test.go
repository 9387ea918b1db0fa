package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// set is a group of workers, in either API's own terms.
type set interface {
	// Members names the Machines that are not being deleted.
	Members() []string
	Size() int
	Resize(replicas int)
	Sizer() client.Object
	machine(name string) client.Object
	// holder is what takes the cloud's faults, and bears the finalizer that guards the instance.
	holder(name string) client.Object
	// useLargeType changes the template, or puts it back.
	useLargeType(large bool)
}

type openShiftSet struct {
	w    world
	name string
}

func (s openShiftSet) Members() []string { return s.w.Members(s.name) }
func (s openShiftSet) Resize(replicas int) {
	s.w.Patch(s.Sizer(), `{"spec":{"replicas":%d}}`, replicas)
}
func (s openShiftSet) Sizer() client.Object            { return sandbox.Set(s.name) }
func (openShiftSet) machine(name string) client.Object { return sandbox.Machine(name) }
func (openShiftSet) holder(name string) client.Object  { return sandbox.Machine(name) }

func (s openShiftSet) Size() int {
	stored := sandbox.Set(s.name)
	s.w.Exists(stored)
	return int(*stored.Spec.Replicas)
}

func (s openShiftSet) useLargeType(large bool) {
	s.w.setInstanceType(s.name, map[bool]string{false: "m6i.xlarge", true: "m7i.2xlarge"}[large])
}

type capiSet struct {
	sandbox.Pool
	w capiWorld
}

func (capiSet) machine(name string) client.Object { return sandbox.CAPIMachine(name) }
func (capiSet) holder(name string) client.Object {
	return standin.InfraMachine(sandbox.CAPINamespace, name)
}

func (s capiSet) useLargeType(large bool) {
	name := map[bool]string{false: "small", true: "large"}[large]
	s.w.AddTemplate(name)
	s.w.Patch(s.Deployment(), `{"spec":{"template":{"spec":{"infrastructureRef":{"name":%q}}}}}`, name)
}

// workers is a set with its clusters and an admin's computer, for the tests that hold on both APIs.
type workers struct {
	set
	*sandbox.Shell
	t                    *testing.T
	name                 string
	management, workload sandbox.Cluster
}

func (w world) workers(name string, machines ...string) workers {
	w.AddSet(name, machines...)
	return workers{openShiftSet{w, name}, w.Shell, w.t, name, w.Cluster, w.Cluster}
}

func (w capiWorld) workers(sizing sandbox.Sizing, name string, replicas int) workers {
	pool := w.AddPool(sizing, name, replicas)
	w.Workload.Namespaces(standin.CloudNamespace)
	return workers{capiSet{pool, w}, w.Shell, w.t, pool.Deployment().GetName(), w.Cluster, w.Workload}
}

// onBothAPIs gives a test a set of three, whose template can be changed without a rollout.
func onBothAPIs(t *testing.T, test func(*testing.T, workers)) {
	t.Parallel()
	t.Run("OpenShift", func(t *testing.T) { test(t, newWorld(t).workers("workers", "a", "b", "c")) })
	t.Run("Cluster API", func(t *testing.T) { test(t, newPoolWorld(t).workers(sandbox.ByMachineSet, "workers", 3)) })
}

func (w workers) proxied() (*sandbox.Proxy, *sandbox.Shell) {
	proxy := sandbox.NewProxy(w.t, w.management.Config)
	return proxy, w.With("KUBECONFIG=" + kubeconfigFor(w.t, proxy.URL))
}

// dieAfter runs a command that is killed once a write has been applied, and lets its claim run out.
func (w workers) dieAfter(write func(*http.Request) bool, command ...string) {
	w.t.Helper()
	proxy, shell := w.proxied()
	expect(w.t, killAfter(shell, proxy, command, write, 1, 0), "%v never made that write", command)
	expireAnyClaim(w.management, w.Sizer())
}

func (w workers) exists(name string) bool { return w.management.Exists(w.machine(name)) }

func (w workers) standing(name string) bool {
	m := w.machine(name)
	return w.management.Exists(m) && m.GetDeletionTimestamp() == nil
}

func (w workers) awaitGone(name string) {
	w.t.Helper()
	sandbox.Eventually(w.t, name+" is gone", func() bool { return !w.exists(name) })
}

// label sets a label to a JSON value.
func (w workers) label(name, key, value string) {
	w.management.Patch(w.machine(name), `{"metadata":{"labels":{%q:%s}}}`, key, value)
}

func (w workers) failTermination(name string) {
	w.management.Patch(w.holder(name), `{"metadata":{"annotations":{%q:"access denied"}}}`, standin.DeleteError)
}

// strip removes the finalizer that guards an instance, if that is what a deletion waits for.
func (w workers) strip(name string) bool {
	holder := w.holder(name)
	if !w.management.Exists(holder) || holder.GetDeletionTimestamp() == nil {
		return false
	}
	patch := client.RawPatch(types.MergePatchType, []byte(noFinalizers))
	sandbox.Must(w.t, client.IgnoreNotFound(w.management.Client.Patch(w.t.Context(), holder, patch)))
	return true
}

// lose does what an impatient admin does to a deletion that is stuck.
func (w workers) lose(name string) {
	w.t.Helper()
	sandbox.Eventually(w.t, "the termination of "+name+" is due", func() bool { return w.strip(name) })
	w.awaitGone(name)
	expect(w.t, w.management.Running(name), "the instance of %s should have been left", name)
}

// holdBoots keeps new Nodes from becoming Ready, until the function that it returns is called.
func (w workers) holdBoots() (release func()) {
	w.workload.Create(standin.BootHold())
	return func() { w.workload.Delete(standin.BootHold()) }
}

// newcomer waits for a member that is none of these, and for its Node.
func (w workers) newcomer(known []string) (name string) {
	w.t.Helper()
	sandbox.Eventually(w.t, "the set has a new Machine", func() bool {
		fresh := slices.DeleteFunc(w.Members(), func(member string) bool { return slices.Contains(known, member) })
		if len(fresh) > 0 {
			name = fresh[0]
		}
		return name != "" && w.workload.Exists(sandbox.Node(sandbox.NodeOf(name)))
	})
	return name
}

func (w workers) ready(name string) bool {
	node := sandbox.Node(sandbox.NodeOf(name))
	return w.workload.Exists(node) && standin.NodeReady(node)
}

// atRest waits until the set has this many Ready members, among them those kept, and checks that nothing of ours is left.
func (w workers) atRest(replicas int, kept ...string) (members []string) {
	w.t.Helper()
	expect(w.t, w.Size() == replicas, "the set wants %d, not %d", w.Size(), replicas)
	sandbox.Eventually(w.t, "the set is at rest", func() bool {
		members = w.Members()
		return len(members) == replicas && !slices.ContainsFunc(members, func(name string) bool { return !w.ready(name) })
	})
	objects := []client.Object{w.Sizer()}
	for _, name := range members {
		objects = append(objects, w.machine(name))
	}
	for _, object := range objects {
		w.management.Exists(object)
		expect(w.t, !strings.Contains(fmt.Sprint(object.GetAnnotations()), "kubectl-machine"), "%s keeps %v", object.GetName(), object.GetAnnotations())
	}
	for _, name := range kept {
		expect(w.t, slices.Contains(members, name), "%s is not among %v", name, members)
	}
	return members
}

// landBarePod starts a pod that has no controller on a Machine's node.
func (w workers) landBarePod(name, machine string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: sandbox.Meta(sandbox.AppNamespace, name)}
	pod.Spec = corev1.PodSpec{NodeName: sandbox.NodeOf(machine), Containers: []corev1.Container{{Name: "app", Image: "app"}}}
	w.workload.Create(pod)
	sandbox.Eventually(w.t, name+" runs", func() bool { return w.workload.Exists(pod) && pod.Status.Phase == corev1.PodRunning })
	return pod
}

// manageByGitOps makes Flux the manager of the replicas, as its first sync would.
func (w workers) manageByGitOps() {
	kind, err := w.management.Client.GroupVersionKindFor(w.Sizer())
	sandbox.Must(w.t, err)
	manifest := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"spec":{"replicas":%d}}`, kind.GroupVersion(), kind.Kind, w.Size())
	sandbox.Must(w.t, w.management.Client.Patch(w.t.Context(), w.Sizer(), client.RawPatch(types.ApplyPatchType, manifest), client.FieldOwner("kustomize-controller")))
}
