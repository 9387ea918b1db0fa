package e2e

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// lowestCapacity watches the Ready, schedulable workers, and returns a function that gives the least count seen.
func lowestCapacity(c sandbox.Cluster) func() int {
	workers := client.HasLabels{"node-role.kubernetes.io/worker"}
	var nodes corev1.NodeList
	sandbox.Must(c.T, c.Client.List(c.T.Context(), &nodes, workers))
	usable := map[string]bool{}
	for _, node := range nodes.Items {
		usable[node.Name] = true
	}
	watcher, err := c.Clientset.CoreV1().Nodes().Watch(c.T.Context(), metav1.ListOptions{LabelSelector: workers[0], ResourceVersion: nodes.ResourceVersion})
	sandbox.Must(c.T, err)
	lowest := make(chan int)
	go func() {
		least := len(usable)
		for event := range watcher.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok {
				usable[node.Name] = true
				if event.Type == watch.Deleted || node.Spec.Unschedulable || !standin.NodeReady(node) {
					delete(usable, node.Name)
				}
				least = min(least, len(usable))
			}
		}
		lowest <- least
	}()
	return func() int {
		watcher.Stop()
		return <-lowest
	}
}

func TestLongReplacingAWholeSetNeverDipsInCapacity(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b", "c")
	w.Deploy("web", 3, sandbox.NodeOf("a"))
	w.Protect("web", "web", 2)
	for _, parallel := range size([]string{"2"}, []string{"1", "2"}) {
		old, lowest := w.Members("workers"), lowestCapacity(w.Cluster)
		result := w.Racing().Plugin("replace", "-l", sandbox.SetLabel+"=workers", "--yes", "--parallel", parallel).Exits(0).
			Says("Taken out of its MachineSet", "is Ready", "Deletion accepted", "replaced")
		w.terminated(old...)
		expect(t, lowest() == 3 && len(w.Members("workers")) == 3, "capacity dipped:%s", result)
		w.settled("workers", w.Members("workers")...)
	}
}

func TestFailedSuccessorIsTakenBack(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	for fault, says := range map[string]string{standin.CreateError: "InsufficientInstanceCapacity", standin.NeverJoins: "timed out after 8s"} {
		w.successorsHave(fault)
		timeout := map[string]string{standin.CreateError: "0", standin.NeverJoins: "8s"}[fault]
		w.Plugin("replace", "a", "--yes", "--timeout", timeout).Exits(4).Says(says, "this Machine is untouched", "back at its size")
		w.untouched("a", "b")
		w.settled("workers", "a", "b")
	}

	w.successorsHave(standin.CreateError)
	for range 3 { // which of two failed successors the controller takes first is chance
		w.Racing().Plugin("replace", "a", "b", "--yes", "--parallel", "2").Exits(4).Says("back at its size").Never("WRONG")
		w.settled("workers", "a", "b")
	}
}

func TestInterruptedReplaceOfASelectionTakesNoSuccessor(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	command := []string{"replace", "-l", sandbox.SetLabel + "=workers", "--yes"}
	w.dieAfter(detachesB, command...)
	equal(t, decode[report](t, w.Plugin(asJSON(command...)...).Exits(0).Says("Resuming")).outcomes(), "a replaced", "b replaced")
	expect(t, len(w.Members("workers")) == 2, "the set has %v", w.Members("workers"))
	w.settled("workers", w.Members("workers")...)
}

func detachesB(r *http.Request) bool {
	return detaches(r) && strings.HasSuffix(r.URL.Path, "/machines/b")
}

func TestTwoFailedMachinesOfASetAreReplaced(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b", "c")
	w.fail("a")
	w.fail("b")
	w.successorsHave(standin.CreateError)
	w.Plugin("replace", "a", "b", "--yes").Exits(4).Says("stays outside its set", "may remove that one instead")
	w.Plugin("replace", "a", "--abort", "--yes").Exits(2).Says("stays outside its set")
	w.successorsHave("")
	equal(t, decode[report](t, w.Plugin(asJSON("replace", "a", "b", "--yes")...).Exits(0)).outcomes(), "a replaced", "b replaced")
	w.untouched("c")
	expect(t, len(w.Members("workers")) == 3, "the set has %v", w.Members("workers"))
	w.settled("workers", w.Members("workers")...)
}

func TestRollbackNeverPutsBackAMachineThatTheSetWouldGiveUp(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	w.Annotate("a", "machine.openshift.io/delete-machine", "true")
	w.successorsHave(standin.CreateError)
	w.Plugin("replace", "a", "--yes").Exits(4).Says("stays outside its set", "a is already annotated")
	w.untouched("a", "b")
}

// dieAfter runs a command on set "workers" that is killed once a write has been applied, and lets its claim run out.
func (w world) dieAfter(write func(*http.Request) bool, command ...string) {
	w.t.Helper()
	proxy, shell := w.proxied()
	expect(w.t, killAfter(shell, proxy, command, write, 1, 0), "%v never made that write", command)
	w.expireClaim(sandbox.Set("workers"))
}

// successorsHave gives the set's new Machines one of the cloud's faults, or none.
func (w world) successorsHave(fault string) {
	w.Patch(sandbox.Set("workers"), `{"spec":{"template":{"metadata":{"annotations":null}}}}`)
	if fault != "" {
		w.Patch(sandbox.Set("workers"), `{"spec":{"template":{"metadata":{"annotations":{%q:"InsufficientInstanceCapacity"}}}}}`, fault)
	}
}

func (w world) successor(known ...string) (name string) {
	sandbox.Eventually(w.t, "the set has a new Machine", func() bool {
		for _, member := range w.Members("workers") {
			if !slices.Contains(known, member) {
				name = member
			}
		}
		return name != ""
	})
	return name
}

func TestCtrlCDuringTheLastDrainOfASelection(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a")
	w.hook("a", "preTerminate")
	command := []string{"replace", "-l", sandbox.SetLabel + "=workers", "--yes"}
	job := w.Follow(command...).AwaitStage(sandbox.PreTerminateHooks)
	job.Signal(os.Interrupt)
	job.Wait().Exits(130)
	successor := w.successor("a")
	w.liftHooks("a")
	equal(t, decode[report](t, w.Plugin(asJSON(command...)...).Exits(0)).outcomes(), "a replaced")
	w.settled("workers", successor)
}

func TestSuccessorThatIsDeletedOrFailsWhileNobodyWatches(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	command := []string{"replace", "a", "--yes"}
	w.successorsHave(standin.CreateError)
	for i, write := range []func(*http.Request) bool{namesSuccessor, choosesVictim, marks("rolling-back"), reattaches} {
		w.dieAfter(write, command...)
		if i == 0 {
			w.AwaitPhase(w.successor("a", "b"), machinev1.PhaseFailed)
			w.Plugin(scaleDown("a")...).Exits(2).Says("a replace of it was left half-way")
		}
		w.Plugin(command...).Exits(4).Says("back at its size")
		w.settled("workers", "a", "b")
	}

	w.successorsHave(standin.NeverJoins)
	w.dieAfter(namesSuccessor, command...)
	w.Plugin(scaleDown(w.successor("a", "b"))...).Exits(0).Says("keeps a instead")
	w.settled("workers", "a", "b")

	job := w.StartPlugin(command...).Await("Successor")
	first := w.successor("a", "b")
	w.successorsHave("")
	w.Delete(sandbox.Machine(first))
	job.Wait().Exits(0).Says("Something else deleted successor", "replaced")
	w.settled("workers", "b", w.successor("b"))
}

func TestReplaceJudgesWhatHappenedAtThePrompt(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b", "c")
	terminal := w.StartTerminal(200, "kubectl-machine", "replace", "c")
	terminal.Await("[y/N]")
	w.Delete(sandbox.Machine("c"))
	w.terminated("c")
	w.AwaitRunning(w.successor("a", "b"))
	terminal.Type("y\n")
	terminal.Wait().Exits(0).Never("Taken out")

	terminal = w.StartTerminal(200, "kubectl-machine", "replace", "a", "b")
	terminal.Await("[y/N]")
	w.dieAfter(namesSuccessor, "replace", "a", "--yes")
	terminal.Type("y\n")
	terminal.Wait().Exits(0).Never("a: Taken out")
	expect(t, len(w.Members("workers")) == 3, "the set has %v", w.Members("workers"))
	w.settled("workers", w.Members("workers")...)
}
