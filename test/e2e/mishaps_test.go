package e2e

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

func TestHangUps(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d")
	w.hook("a", "preTerminate")
	job := w.Start(w.Command("nohup", "kubectl-machine", "delete", "a", "--yes", "--progress=json")).AwaitStage(sandbox.PreTerminateHooks)
	job.Signal(syscall.SIGHUP)
	job.AwaitHold(sandbox.PreTerminateHooks)
	w.liftHooks("a")
	job.Wait().Exits(0).Says("Terminated instance")

	w.hook("b", "preTerminate")
	proxy, shell := w.proxied()
	job = shell.Follow("delete", "b", "c", "d", "--yes").AwaitStage(sandbox.PreTerminateHooks)
	reached, release := holdAt(t, proxy, func(r *http.Request) bool { return patchOf(`steering":null`)(r) })
	job.Signal(syscall.SIGHUP)
	reached()
	job.Signal(syscall.SIGHUP)
	time.Sleep(200 * time.Millisecond) // in which an impatient run would exit
	release()
	job.Wait().Exits(130)
	w.unmarked("c", "d")

	w.pin("c")
	reached, release = holdAt(t, proxy, request(http.MethodPatch, "/deployments/postgres"))
	job = shell.StartPlugin("delete", "c", "--move-first", "--yes")
	reached()
	for range 2 {
		job.Signal(syscall.SIGHUP)
		time.Sleep(200 * time.Millisecond)
	}
	release()
	job.Wait().Exits(130).Says(" cordoned")
	w.unmarked("c")
}

func TestMoveIsNoDeletion(t *testing.T) {
	c := newPoolWorld(t)
	w := c.workers(sandbox.ByDeployment, "pool", 2)
	old := w.Members()
	terminal := w.StartTerminal(200, "kubectl-machine", "delete", old[0])
	terminal.Await("[y/N]")
	c.Move()
	terminal.Type("y\n")
	terminal.Wait().Exits(1).Says("was not deleted").Never("machine/"+old[0]+" deleted", "Recorded")
	expect(t, len(records(t, w.Shell, "--all-clusters")) == 0, "a Machine that was moved is no orphan")

	release := w.holdBoots()
	w.dieAfter(namesSuccessor, "replace", old[0], "--yes")
	successor := w.newcomer(old)
	c.Move()
	release()
	w.Plugin("replace", old[0], "--yes").Exits(0).Says("Resuming").Never("someone else")
	w.atRest(2, old[1], successor)
	expect(t, len(records(t, w.Shell, "--all-clusters")) == 0, "a proven end leaves no record")
}

func TestRolloutThatBeginsMidRunLeavesThePoolAtItsSize(t *testing.T) {
	w := newPoolWorld(t).workers(sandbox.ByDeployment, "pool", 2)
	old := w.Members()
	release := w.holdBoots()
	job := w.StartPlugin("replace", old[0], "--yes").Await("Successor")
	w.newcomer(old)
	w.useLargeType(true)
	job.Wait().Exits(4).Says("has begun a rollout")
	release()
	expect(t, w.Size() == 2, "the pool wants %d", w.Size())
	for _, name := range old {
		w.awaitGone(name)
	}
	w.awaitOneSet()
	old = w.atRest(2)

	w.dieAfter(namesSuccessor, "replace", old[0], "--yes")
	w.useLargeType(false)
	w.awaitGone(old[0])
	w.awaitOneSet()
	w.Plugin("replace", old[0], "--yes").Exits(1).Says("has 3 replicas, 1 more than before")
	w.Plugin(scaleDown(w.atRest(3)[0])...).Exits(0)
	w.atRest(2)
}

func (w workers) awaitOneSet() {
	sandbox.Eventually(w.t, "the rollout has ended", func() bool {
		var list clusterv1.MachineSetList
		sandbox.Must(w.t, w.management.Client.List(w.t.Context(), &list))
		return len(list.Items) == 1
	})
}

const forgetGitOps = `{"metadata":{"annotations":{"gitops.kubectl-machine.io/replicas":null}}}`

func TestScaleDownThatGitOpsUndoesFails(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, w workers) {
		name := w.Members()[0]
		w.manageByGitOps()
		decode[report](t, w.Plugin(asJSON(scaleDown(name, "--fail-on", "warning")...)...).Exits(2)).has(t, "autoscaler-conflict", "warning", "Flux manages the replicas")
		proxy, shell := w.proxied()
		reached, release := holdAt(t, proxy, marks("verified"))
		job := shell.StartPlugin(scaleDown(name)...)
		reached()
		sizer := w.Sizer()
		w.management.Exists(sizer)
		stripped := slices.ContainsFunc(sizer.GetManagedFields(), func(f metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(f.Manager, "kubectl") })
		expect(t, !stripped, "Flux would strip the marker: %v", sizer.GetManagedFields())
		w.Resize(3)
		release()
		job.Wait().Exits(1).Says("has put the replicas back")
		w.management.Patch(w.Sizer(), forgetGitOps)
		w.atRest(3)
	})
}

func TestReplaceKeepsRefusingToRaiseACountThatGitOpsManages(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, w workers) {
		first, second := w.Members()[0], w.Members()[1]
		w.manageByGitOps()
		if _, detaches := w.Sizer().(*machinev1.MachineSet); detaches {
			w.Plugin("replace", first, "--dry-run").Exits(0)
			return
		}
		w.Plugin("replace", first, "--yes").Exits(2).Says("Flux manages the replicas")
		w.Plugin("replace", first, "--yes", "--ignore", "autoscaler-conflict").Exits(0)
		w.Plugin("replace", second, "--yes").Exits(2).Says("Flux manages the replicas", "gitops.kubectl-machine.io/replicas-")
		w.management.Patch(w.Sizer(), forgetGitOps)
		w.Plugin("replace", second, "--dry-run").Exits(0)
	})
}

func TestListFitsANarrowTerminalWithNothingOutdated(t *testing.T) {
	name := sandbox.InfraID + "-worker-with-a-name-that-leaves-no-room-for-the-other-columns"
	w := newWorld(t, name)
	w.StartTerminal(80, "kubectl-machine", "list", "--drain").Wait().Exits(0).Says(name, "drain: ok")
}
