package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func (w world) setInstanceType(set, instanceType string) {
	w.Patch(sandbox.Set(set), `{"spec":{"template":{"spec":{"providerSpec":{"value":{"instanceType":%q}}}}}}`, instanceType)
}

// podHistory is what a watcher saw of the applications' pods.
type podHistory struct {
	// leastReady and nodes are by application; nodes are those that its pods were started on, after the watch began.
	leastReady map[string]int
	nodes      map[string][]string
}

func watchPods(c sandbox.Cluster) func() podHistory {
	pods := c.Clientset.CoreV1().Pods(sandbox.AppNamespace)
	list, err := pods.List(c.T.Context(), metav1.ListOptions{})
	sandbox.Must(c.T, err)
	watcher, err := pods.Watch(c.T.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	sandbox.Must(c.T, err)
	history := podHistory{map[string]int{}, map[string][]string{}}
	ready, placed := map[string]map[string]bool{}, map[string]bool{}
	for _, pod := range list.Items {
		app := pod.Labels["app"]
		if ready[app] == nil {
			ready[app] = map[string]bool{}
		}
		ready[app][pod.Name], placed[pod.Name] = true, true
		history.leastReady[app]++
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for event := range watcher.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				continue
			}
			app := pod.Labels["app"]
			delete(ready[app], pod.Name)
			if pod.DeletionTimestamp == nil && condition(*pod, corev1.PodReady) == corev1.ConditionTrue {
				ready[app][pod.Name] = true
			}
			history.leastReady[app] = min(history.leastReady[app], len(ready[app]))
			if pod.Spec.NodeName != "" && !placed[pod.Name] {
				placed[pod.Name], history.nodes[app] = true, append(history.nodes[app], pod.Spec.NodeName)
			}
		}
	}()
	return func() podHistory {
		watcher.Stop()
		<-done
		return history
	}
}

// unmarked checks that these Machines' nodes bear nothing of ours.
func (w world) unmarked(machines ...string) {
	w.t.Helper()
	for _, name := range machines {
		node := sandbox.Node(sandbox.NodeOf(name))
		expect(w.t, w.Exists(node), "the node of %s is gone", name)
		left := fmt.Sprint(node.Annotations, node.Spec.Taints)
		expect(w.t, !node.Spec.Unschedulable && !strings.Contains(left, "kubectl-machine"), "the node of %s has %s, and cordon %v", name, left, node.Spec.Unschedulable)
	}
}

func TestSetOfSixIsRolledWithNoDipAndNoOutage(t *testing.T) {
	w := newWorld(t)
	old := []string{"a", "b", "c", "d", "e", "f"}
	w.AddSet("workers", old...)
	w.pin("b")
	w.Deploy("web", 4, sandbox.NodeOf("a"))
	w.Protect("web", "web", 3)
	w.Deploy("cache", 1, sandbox.NodeOf("e"))
	w.Plugin("replace", "--outdated", "--yes").Exits(0).Says("Nothing to do")
	w.setInstanceType("workers", "m7i.2xlarge")
	w.Plugin("list").Exits(0).Says("OUTDATED", "instanceType")
	w.Plugin("list", "-o", "wide", "--machineset", "workers", "--zone", standin.Zone).Exits(0).Says("instanceType m6i.xlarge → m7i.2xlarge").Never("master")
	blocked := decode[report](t, w.Plugin(asJSON("replace", "--outdated", "--yes")...).Exits(2)).has(t, "pdb-blocks-drain", "error")
	w.Paste(blocked.Remedy.Commands[0])

	lowest, pods := lowestCapacity(w.Cluster), watchPods(w.Cluster)
	admin := as(w.Cluster, "roller", documentedRoles(t, "rbac-openshift.yaml"), "").Racing()
	command := []string{"replace", "--outdated", "--move-first", "--parallel", "2", "--yes"}
	result := admin.Plugin(command...).Exits(0).Says("shop/postgres moves first", "m6i.xlarge → m7i.2xlarge", "Steering pods away from 6 nodes")
	w.terminated(old...)
	history := pods()
	expect(t, lowest() == 6, "capacity dipped:%s", result)
	for app, replicas := range map[string]int{"postgres": 1, "cache": 1, "web": 4} {
		expect(t, history.leastReady[app] > 0 && len(history.nodes[app]) == replicas, "%s was down, or moved twice: %+v%s", app, history, result)
	}
	w.settled("workers", w.Members("workers")...)
	w.unmarked(w.Members("workers")...)
	admin.Plugin(command...).Exits(0).Says("Nothing to do")
}

func TestWhatTheWebhookDefaultsIsNoDrift(t *testing.T) {
	t.Parallel()
	w := populate(t, sandbox.NewOpenShift(t, openShiftPlanes.borrow(t), "-defaults"))
	w.AddSet("workers")
	w.Patch(sandbox.Set("workers"), `{"spec":{"replicas":1,"template":{"spec":{"providerSpec":{"value":
		{"instanceType":null,"userDataSecret":null,"credentialsSecret":null,"placement":{"region":null}}}}}}}`)
	m := sandbox.Machine(w.successor())
	w.Exists(m)
	spec := string(m.Spec.ProviderSpec.Value.Raw)
	expect(t, strings.Contains(spec, "instanceType") && strings.Contains(spec, "worker-user-data"), "the webhook defaulted nothing: %s", spec)
	w.Plugin("doctor", "--fail-on", "never").Exits(0).Never("machine-outdated")
	w.setInstanceType("workers", "m7i.2xlarge")
	outdated := diagnosis(t, w.Shell, "machine-outdated", "→ m7i.2xlarge.")
	expect(t, outdated.Object.Name == "workers" && outdated.Related[0].Name == m.Name && strings.Count(outdated.Message, "→") == 1, "%+v", outdated)

	w.Plugin("replace", "--outdated", "--yes").Exits(0)
	w.Patch(sandbox.Set("workers"), `{"spec":{"template":{"spec":{"providerSpec":{"value":{"instanceTpye":"m8i.large"}}}}}}`)
	w.Plugin("replace", "--outdated", "--yes").Exits(4).Says("the roll stops here", "instanceTpye")
}

func TestFailedMoveUncordonsAndDeletesNothing(t *testing.T) {
	w := newWorld(t, "a", "b")
	pod := w.pin("a")
	proxy, shell := w.proxied()
	proxy.Inject(on(http.MethodPatch, "/deployments/postgres", once(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		w.Patch(sandbox.Node(sandbox.NodeOf("b")), `{"spec":{"taints":[{"key":"dedicated","effect":"NoSchedule"}]}}`)
		next.ServeHTTP(rw, r)
	})))
	shell.Plugin("delete", "a", "--move-first", "--yes", "--timeout", "15s").Exits(4).Says("has no node yet", "was not deleted")
	w.untouched("a")
	w.unmarked("a")
	sandbox.Eventually(t, "the restart is taken back", func() bool {
		pods := w.Pods(client.MatchingLabels{"app": "postgres"})
		deployment := sandbox.NewDeployment(sandbox.AppNamespace, "postgres", 1)
		return len(pods) == 1 && pods[0].Name == pod && w.Exists(deployment) && deployment.Status.ObservedGeneration == deployment.Generation && deployment.Status.UpdatedReplicas == 1
	})

	w.Patch(sandbox.Node(sandbox.NodeOf("b")), `{"spec":{"taints":null}}`)
	command := []string{"delete", "a", "--move-first", "--yes"}
	expect(t, killAfter(shell, proxy, command, request(http.MethodPatch, "/deployments/postgres"), 1, 0), "there was no restart")
	w.Plugin(command...).Exits(0).Says("machine/a deleted")
}

func (w world) expireSteering(machines ...string) {
	for _, name := range machines {
		w.Patch(sandbox.Node(sandbox.NodeOf(name)), `{"metadata":{"annotations":{"kubectl-machine.io/steering":"{\"run\":\"dead\"}"}}}`)
	}
}

func TestSparedNodesAreGivenBack(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d", "e")
	w.Patch(sandbox.Node(sandbox.NodeOf("b")), `{"spec":{"taints":[{"key":"theirs","effect":"NoSchedule"}]}}`)
	w.hook("a", "preTerminate")
	job := w.Follow("delete", "a", "b", "c", "--yes").AwaitStage(sandbox.PreTerminateHooks)
	job.Signal(os.Interrupt)
	job.Wait().Exits(130)
	w.unmarked("b", "c")
	node := sandbox.Node(sandbox.NodeOf("b"))
	expect(t, w.Exists(node) && len(node.Spec.Taints) == 1, "b has taints %v", node.Spec.Taints)

	proxy, shell := w.proxied()
	expect(t, killAfter(shell, proxy, []string{"delete", "b", "c", "--yes"}, request(http.MethodPatch, sandbox.NodeOf("c")), 1, 0), "c was never tainted")
	w.expireSteering("b", "c")
	paste(w.Shell, diagnosis(t, w.Shell, "operation-abandoned", "still has a taint").Remedy.Options[0].Commands)
	w.unmarked("b")
	w.Plugin("delete", "d", "--yes").Exits(0)
	w.unmarked("c")

	as(w.Cluster, "without-taints", documentedRoles(t, "rbac-openshift.yaml"), "patch nodes").
		Plugin("delete", "c", "e", "--yes").Exits(0).Says("may move more than once").Never("Warning")
}

func (w world) readySuccessor(known ...string) string {
	name := w.successor(known...)
	node := sandbox.Node(sandbox.NodeOf(name))
	sandbox.Eventually(w.t, name+" is Ready", func() bool { return w.Exists(node) && standin.NodeReady(node) })
	return name
}

func TestAbort(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	abort := []string{"replace", "a", "--abort", "--yes"}
	w.Plugin(abort...).Exits(0).Says("no replace of it is under way")
	w.successorsHave(standin.NeverJoins)
	for _, write := range []func(*http.Request) bool{marks("queued"), detaches, namesSuccessor} {
		w.dieAfter(write, "replace", "a", "--yes")
		w.Plugin("replace", "a", "--abort").Exits(3)
		w.Plugin(abort...).Exits(0).Says("machine/a aborted")
		sandbox.Eventually(t, "the set is back", func() bool { return len(w.Members("workers")) == 2 })
		w.settled("workers", "a", "b")
	}

	w.dieAfter(namesSuccessor, "replace", "--machineset", "workers", "--yes")
	equal(t, decode[report](t, w.Plugin(asJSON("replace", "--machineset", "workers", "--abort", "--yes")...).Exits(0)).outcomes(), "a aborted", "b aborted")
	w.settled("workers", "a", "b")
	w.unmarked("a", "b")

	w.successorsHave("")
	w.dieAfter(namesSuccessor, "replace", "a", "--yes")
	successor := w.readySuccessor("a", "b")
	w.Plugin(abort...).Exits(4).Says("is kept, since its node is Ready", "delete "+successor)
	w.Plugin(scaleDown(successor)...).Exits(0)
	w.settled("workers", "a", "b")

	w.dieAfter(namesSuccessor, "replace", "--machineset", "workers", "--yes")
	successor = w.readySuccessor("a", "b")
	equal(t, decode[report](t, w.Plugin(asJSON("replace", "--machineset", "workers", "--abort", "--yes")...).Exits(4)).outcomes(), "a failed", "b aborted")
	w.Plugin(scaleDown(successor)...).Exits(0)

	w.hook("a", "preTerminate")
	w.dieAfter(marks("verified"), "replace", "a", "--yes")
	w.Plugin(abort...).Exits(2).Says("cannot be taken back")
}

func TestStuckDeletionDoesNotStallARotation(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	w.hook("a", "preTerminate")
	command := []string{"replace", "--machineset", "workers", "--yes"}
	job := w.Follow(command...).AwaitStage(sandbox.PreTerminateHooks)
	job.Signal(os.Interrupt)
	job.Wait().Exits(130).Says("--machineset=workers")
	equal(t, decode[report](t, w.Plugin(asJSON(command...)...).Exits(0)).outcomes(), "a skipped", "b replaced")
	w.settled("workers", w.Members("workers")...)
	outcomes := decode[report](t, w.Plugin(asJSON(command...)...).Exits(0)).outcomes()
	expect(t, len(outcomes) == 3 && outcomes[0] == "a skipped", "got %v", outcomes)
}

func TestSelectionsThatMatchNothingSayWhy(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a")
	node := sandbox.NodeOf("a")
	for _, command := range [][]string{{"delete", "--yes"}, {"replace", "--yes"}, {"doctor"}, {"list"}} {
		wrongNode := map[string]int{"doctor": 1}[command[0]]
		w.Plugin(append(command, "--node", node+"x")...).Exits(wrongNode).Says("There is no Node", "did you mean "+node+"?")
		w.Plugin(append(command, "--zone", "us-east-2z")...).Exits(0).Says("Their zones are " + standin.Zone)
		w.Plugin(append(command, "--machineset", "worker")...).Exits(1).Says("did you mean workers?")
		w.Plugin(append(command, "--zone", "")...).Exits(1).Says("--zone is empty")
	}
	w.untouched("a")
}
