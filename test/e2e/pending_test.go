package e2e

import (
	"net/http"
	"os"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// recordState is empty if a Machine has no open record.
func recordState(t *testing.T, shell *sandbox.Shell, name string) string {
	t.Helper()
	for _, r := range records(t, shell) {
		if r.Machine.Name == name {
			expect(t, r.InstanceID == standin.InstanceOf(sandbox.Machine(name)).ID, "the record lacks its instance: %+v", r)
			return r.State
		}
	}
	return ""
}

func TestInstanceIsOnRecordHoweverTheRunEnds(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, w workers) {
		colleague := sandbox.NewShell(t, w.management.Kubeconfig)
		for ending, cutShort := range map[string]func(name string){
			"Ctrl-C": func(name string) {
				job := w.Follow("delete", name, "--yes").AwaitAlarm()
				job.Signal(os.Interrupt)
				job.Wait().Exits(130)
			},
			"a timeout": func(name string) {
				sandbox.Eventually(t, "a run has timed out on the failure", func() bool {
					return w.Plugin("delete", name, "--yes", "--timeout", "4s").Exits(4).Contains("access denied")
				})
				w.Plugin("delete", name, "--wait=false").Exits(0)
			},
			"no waiting": func(name string) { w.Plugin("delete", name, "--yes", "--wait=false").Exits(0) },
			"SIGKILL":    func(name string) { w.dieAfter(request(http.MethodDelete, "/machines/"+name), "delete", name, "--yes") },
			"a replace that waits": func(name string) {
				defer w.holdBoots()()
				w.dieAfter(namesSuccessor, "replace", name, "--yes")
				w.management.Delete(w.machine(name))
			},
		} {
			name := w.Members()[0]
			sandbox.Eventually(t, name+" is Ready", func() bool { return w.ready(name) })
			w.failTermination(name)
			cutShort(name)
			expect(t, recordState(t, colleague, name) == "", "after %s, a Machine that is still there counts as an orphan", ending)
			w.lose(name)
			state := recordState(t, colleague, name)
			expect(t, state == "recorded" || state == "pending" && ending != "Ctrl-C" && ending != "a timeout", "after %s, the record is %q", ending, state)
			sandbox.Eventually(t, "the set is full", func() bool { return len(w.Members()) == w.Size() })
		}
		colleague.Plugin("orphans", "list", "--fail-on-found").Exits(2)
	})
}

func TestReplaceRecordsAMachineThatIsStrippedWhileItWaits(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, w workers) {
		name := w.Members()[0]
		w.failTermination(name)
		w.holdBoots()
		job := w.StartPlugin("replace", name, "--yes").Await("Successor")
		w.management.Delete(w.machine(name))
		w.lose(name)
		result := job.Wait().Exits(1).Never("Terminated instance")
		// It may see the Machine deleting, or only that it has gone.
		expect(t, result.Contains("something else deleted") || result.Contains("someone else removed"), "got %s", result)
		expect(t, recordState(t, w.Shell, name) != "", "the instance of %s is lost", name)
	})
}

func TestHealthyDeletionThatNobodyWatchedIsNoAlarm(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, w workers) {
		old := w.Members()
		w.Plugin(scaleDown(old[0])...).Exits(0).Says("Terminated instance")
		expect(t, len(records(t, w.Shell, "--all-clusters")) == 0, "a proven end leaves no record")
		w.Plugin(scaleDown(old[1], "--wait=false")...).Exits(0)
		w.awaitGone(old[1])
		w.Plugin("orphans", "list", "--fail-on-found").Exits(0)
		w.Plugin("doctor").Exits(0)
		w.Run("kubectl", "get", "configmaps", "-A", "-l", "kubectl-machine.io/orphan").Exits(0).Says("No resources found")
	})
}

func TestUnwatchedDeletionIsSettledFromTheLog(t *testing.T) {
	w := newWorld(t, "a")
	w.Plugin("delete", "a", "--yes", "--wait=false").Exits(0)
	w.terminated("a")
	proxy, withoutLog := w.proxied()
	proxy.Inject(on(http.MethodGet, "/log", status(http.StatusForbidden)))
	expect(t, recordState(t, withoutLog, "a") == "pending", "without the log, nothing is proven")
	expect(t, recordState(t, w.Shell, "a") == "", "the log proves the termination")
}

func TestNodeThatGoesJustBeforeTheMachineProvesNothing(t *testing.T) {
	w := newWorld(t, "a")
	w.Annotate("a", standin.Lingers, "true")
	proxy, shell := w.proxied()
	proxy.Inject(on(http.MethodGet, "/log", status(http.StatusForbidden)))
	job := shell.Follow("delete", "a", "--yes").AwaitStage(sandbox.Termination)
	w.Delete(sandbox.Node(sandbox.NodeOf("a")))
	w.Patch(sandbox.Machine("a"), noFinalizers)
	job.Wait().Exits(0).Says("is not proven").Never("Terminated instance")
	expect(t, recordState(t, shell, "a") == "pending", "the instance must be on record")
}

func TestMachineLabelledForAnotherClusterIsRecorded(t *testing.T) {
	w := newWorld(t, "a")
	w.Patch(sandbox.Machine("a"), `{"metadata":{"labels":{%q:"other"}}}`, sandbox.ClusterLabel)
	w.Plugin("delete", "a", "--yes").Exits(0).Says("foreign-cluster", "Recorded instance").Never("Terminated instance")
	expect(t, recordState(t, w.Shell, "a") == "recorded", "the controller looks for the instance under the wrong tag")
}

func TestClusterAPIInfraMachineThatMerelyGoesProvesNothing(t *testing.T) {
	w := newCAPIWorld(t, "stripped", "hooked", "silent")
	infra := func(name string) client.Object { return standin.InfraMachine(sandbox.CAPINamespace, name) }
	w.annotate(infra("stripped"), standin.Lingers, `"true"`)
	job := w.Follow("delete", "stripped", "--yes").AwaitStage(sandbox.Termination)
	w.Patch(infra("stripped"), noFinalizers)
	job.Wait().Exits(0).Says("is not proven").Never("Terminated instance")
	expect(t, recordState(t, w.Shell, "stripped") == "pending", "the instance must be on record")

	w.annotate(infra("silent"), standin.Silent, `"true"`)
	w.Plugin(asJSON("delete", "silent", "--yes")...).Exits(0).Says("is not proven", `"pendingRecord"`).Never("Terminated instance", `"record"`)
	w.Plugin("orphans", "list", "--fail-on-found").Exits(0)

	w.annotate(sandbox.CAPIMachine("hooked"), holdsTermination, `"backup"`)
	job = w.Follow("delete", "hooked", "--yes").AwaitStage(sandbox.PreTerminateHooks)
	w.Patch(infra("hooked"), noFinalizers)
	w.Delete(infra("hooked"))
	w.Patch(sandbox.CAPIMachine("hooked"), noFinalizers)
	job.Wait().Exits(0).Says("may still be running").Never("Terminated instance")
	expect(t, recordState(t, w.Shell, "hooked") == "recorded", "the instance must count as an orphan")
	w.Run("kubectl", "get", "configmaps", "-l", "kubectl-machine.io/orphan,!kubectl-machine.io/pending").Exits(0).Says("orphan-")
}
