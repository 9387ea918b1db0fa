package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func TestHealthyDeletion(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	w.Deploy("web", 2, sandbox.NodeOf("a"), func(pod *corev1.PodTemplateSpec) { pod.Annotations[sandbox.StopsAfter] = "1s" })
	w.Protect("web", "web", 1)
	healthy := w.Plugin("doctor", "--fail-on", "unknown").Exits(0).Says("No problems in 5 Machines", "hosts-controller")
	expect(t, strings.Count(healthy.Stdout, "\n") < 24, "a healthy cluster fits on one screen:%s", healthy)

	proxy, shell := w.proxied()
	for _, flag := range []string{"--dry-run", "--dry-run=client", "--dry-run=server"} {
		shell.Plugin("delete", "a", flag).Exits(0).Says(sandbox.InfraID, sandbox.Namespace, "will-be-replaced", "dry-run").Never("WARNING", "ERROR", "UNKNOWN")
	}
	equal(t, decode[report](t, shell.Plugin(asJSON("delete", "a")...).Exits(3).Says("give --yes")).outcomes(), "a skipped")
	shell.Plugin("doctor", "a", "-o", "yaml").Exits(0).Says("kind: Report")
	expect(t, len(proxy.Requests(isWrite)) == 0, "something was written")

	result := w.Plugin(asJSON("delete", "a", "--yes")...).Exits(0).
		Says("Deletion accepted", "cordoned", "Draining, ", "/2 pods", "Node drained (2 pods)", "Terminated instance", "Node removed", "Machine gone").Never("\x1b")
	done := decode[report](t, result)
	equal(t, done.outcomes(), "a deleted")
	expect(t, done.APIVersion == "kubectl-machine/v1" && done.Kind == "Report" && done.Cluster.InfraID == sandbox.InfraID && done.Cluster.ClusterID != "" &&
		done.Cluster.Platform == "AWS" && done.Results[0].InstanceID == standin.InstanceOf(sandbox.Machine("a")).ID && done.Results[0].Machine.UID != "", "%+v", done)
	w.terminated("a")
	expect(t, len(records(t, w.Shell)) == 0, "a healthy deletion makes no record")
}

func TestSelections(t *testing.T) {
	w := newWorld(t, "a", "b")
	failed := sandbox.NewMachine("failed")
	failed.Annotations[standin.CreateError] = "no capacity in this zone"
	w.Create(failed)
	w.AwaitPhase("failed", machinev1.PhaseFailed)
	w.Patch(sandbox.Machine("b"), `{"metadata":{"labels":{"pick":"me"}}}`)
	w.Paste("oc -n openshift-machine-api get machines.machine.openshift.io a b -o yaml > two.yaml")
	for args, want := range map[string]string{
		"machine/a":                        "a",
		"machine.machine.openshift.io/a a": "a",
		"-l pick=me":                       "b",
		"--phase failed":                   "failed",
		"--node " + sandbox.NodeOf("b"):    "b",
		"-f two.yaml":                      "a b",
		"a nobody --ignore-not-found":      "a",
		"-l pick=nobody":                   "",
	} {
		got := decode[report](t, w.Plugin(asJSON(strings.Fields("delete --dry-run "+args)...)...).Exits(0)).outcomes()
		expect(t, strings.ReplaceAll(strings.Join(got, " "), " dry-run", "") == want, "%s selects %v, want %s", args, got, want)
	}
	w.Plugin("delete", "-l", "pick=nobody", "--yes").Exits(0).Says("No Machine", "Nothing to do")
	w.Plugin("delete", "--phase", "Failed", "--yes").Exits(0).Says("machine/failed deleted", "no capacity in this zone")
	w.untouched("a", "b")
}

func TestInterruptThenAttach(t *testing.T) {
	w := newWorld(t, "a")
	w.hook("a", "preDrain")
	job := w.StartPlugin(asJSON("delete", "a", "--yes")...).Await("It waits for pre-drain hook Backup (owner backup-operator)")
	job.Signal(os.Interrupt)
	interrupted := job.Wait().Exits(130).Says("lifecycle-hook", "the deletion goes on")
	equal(t, decode[report](t, interrupted).outcomes(), "a pending")
	decode[report](t, w.Plugin(asJSON("delete", "a", "--timeout", "3s")...).Exits(4)).has(t, "deletion-stuck", "info", "Backup")

	proxy, shell := w.proxied()
	shell.Plugin("delete", "a", "--skip-drain").Exits(2).Says("skip-drain-hooks")
	job = shell.StartPlugin("delete", "a").Await("Attached to the deletion")
	w.liftHooks("a")
	job.Wait().Exits(0).Says("Pre-drain hooks lifted", "machine/a deleted")
	expect(t, len(proxy.Requests(changesCluster)) == 0, "watching must change nothing")
}

func TestBlockedDrainIsRefusedThenExplainedThenSkipped(t *testing.T) {
	w := newWorld(t, "a", "b")
	pod := w.pin("a")
	blocked := decode[report](t, w.Plugin(asJSON("delete", "a", "--yes")...).Exits(2)).has(t, "pdb-blocks-drain", "error", "shop/postgres", pod)
	w.Plugin("delete", "a", "--yes", "--ignore", "pdb-blocks-drain=shop/another").Exits(2)
	w.untouched("a")
	paste(w.Shell, blocked.option(t, "Run 2 replicas").Commands)
	sandbox.Eventually(t, "the second replica clears the finding", func() bool { return w.Plugin("delete", "a", "--dry-run").Code == 0 })
	w.Protect("twice", "postgres", 1)
	overlap := decode[report](t, w.Plugin(asJSON("delete", "a", "--dry-run")...).Exits(2)).has(t, "pdb-overlap", "error")
	paste(w.Shell, overlap.option(t, "Delete budget").Commands)
	w.Patch(sandbox.NewBudget(sandbox.AppNamespace, "postgres", "", 0), `{"spec":{"minAvailable":2}}`)
	diagnosis(t, w.Shell, "pdb-blocks-drain")

	job := w.StartPlugin("delete", "a", "--yes", "--ignore", "pdb-blocks-drain=shop/postgres").Await("Stuck at the drain").Await("--force-finalizers")
	job.Signal(os.Interrupt)
	job.Wait().Exits(130).Says("Stuck at the drain", "Budget shop/postgres will never let pod shop/postgres-", "--skip-drain")
	w.Plugin("delete", "a", "--yes", "--force-finalizers", "--force-after", "0").Exits(2).Says("force-unsafe", "--skip-drain")
	w.Plugin("delete", "a", "--skip-drain").Exits(3)
	w.Plugin("delete", "a", "--skip-drain", "--yes").Exits(0).Says("will die without eviction", "machine/a deleted")
	w.terminated("a")
}

func TestBatchStopsAtAnErrorThatAroseMeanwhile(t *testing.T) {
	w := newWorld(t, "a", "b", "c")
	w.hook("a", "preTerminate")
	job := w.Follow(asJSON("delete", "a", "b", "c", "--yes", "--ignore", "pdb-blocks-drain")...).AwaitStage(sandbox.PreTerminateHooks)
	w.untouched("b", "c")
	w.pin("b")
	w.liftHooks("a")
	equal(t, decode[report](t, job.Wait().Exits(2).Says("arose after the plan was made")).outcomes(), "a deleted", "b refused", "c skipped")
	w.untouched("b", "c")
}

func TestBatchStopsWhenEvidenceBecomesUnreadable(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.hook("a", "preTerminate")
	proxy, shell := w.proxied()
	job := shell.Follow(asJSON("delete", "a", "b", "--yes")...).AwaitStage(sandbox.PreTerminateHooks)
	proxy.Inject(on(http.MethodGet, "/poddisruptionbudgets", status(http.StatusForbidden)))
	w.liftHooks("a")
	equal(t, decode[report](t, job.Wait().Exits(2).Says("become unreadable")).outcomes(), "a deleted", "b refused")
	w.untouched("b")
}

func TestParallelAndNoWait(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d", "e")
	for _, name := range []string{"a", "b", "d"} {
		w.hook(name, "preTerminate")
	}
	job := w.Racing().Follow("delete", "a", "b", "c", "--yes", "--parallel", "2").AwaitStageOf("b", sandbox.PreTerminateHooks).AwaitStageOf("a", sandbox.PreTerminateHooks)
	w.untouched("c")
	w.liftHooks("b")
	job.AwaitEndOf("b")
	w.untouched("c")
	w.liftHooks("a")
	job.Wait().Exits(0)
	equal(t, decode[report](t, w.Plugin(asJSON("delete", "d", "e", "--yes", "--wait=false")...).Exits(0)).outcomes(), "d pending", "e pending")
	w.terminated("a", "b", "c", "e")
}

func TestMastersGoOneAtATimeWithTheControllersHostLast(t *testing.T) {
	w := newWorld(t)
	host, other := w.Masters[2], w.Masters[0]
	decode[report](t, w.Plugin(asJSON("delete", other, "--yes")...).Exits(2)).has(t, "control-plane-replacement", "error", "wait for ever")
	w.ManageControlPlane()
	w.Plugin("delete", other, "--dry-run").Exits(0).Never("WARNING", "UNKNOWN")
	w.Plugin("delete", host, other, "--yes", "--wait=false").Exits(2).Says("etcd-quorum")

	w.Racing().Plugin("delete", host, other, "--yes", "--parallel", "2").Exits(0).Says(
		"1 of 2: Machine "+other, "1 of 2: Deletion accepted", "Successor "+sandbox.InfraID+"-master-", "1 of 2: Machine gone", "etcd has 3 healthy members",
		"2 of 2: Machine "+host, "2 of 2: Deletion accepted", "2 of 2: Machine gone")
	w.terminated(host, other)
	replaced := w.Plugin(asJSON("replace", w.Masters[1], "--yes")...).Exits(0).Says("Successor", "etcd has 3 healthy members", "replaced")
	expect(t, decode[report](t, replaced).Results[0].Successor.Name == w.master(1), "it must name the successor:%s", replaced)
}

func TestOnlyTheFailedMasterMayGo(t *testing.T) {
	w := newWorld(t)
	dead, healthy := w.Masters[0], w.Masters[1]
	w.ManageControlPlane()
	w.Unplug(sandbox.NodeOf(dead))
	decode[report](t, w.Plugin(asJSON("delete", healthy, "--yes")...).Exits(2)).has(t, "etcd-quorum", "error", dead+" is unhealthy")
	sandbox.Eventually(t, "the guard budget has noticed", func() bool { return w.Plugin("delete", dead, "--dry-run").Code == 0 })
	w.Plugin("delete", dead, "--yes").Exits(0)
	w.terminated(dead)
}

func TestControllerWithNowhereToGo(t *testing.T) {
	w := newWorld(t)
	w.ManageControlPlane()
	moved := decode[report](t, w.Plugin(asJSON("delete", w.Masters[2], "--dry-run")...).Exits(0)).has(t, "hosts-controller", "warning")
	w.Paste(moved.Remedy.Commands[0])
	sandbox.Eventually(t, "the controller has moved", func() bool {
		found := decode[report](t, w.Plugin(asJSON("doctor")...))
		host := found.find("hosts-controller").Object.Name
		return host != "" && host != w.Masters[2] && found.find("controller-down").Check == ""
	})
	cordoned := decode[report](t, w.Plugin(asJSON("delete", w.Masters[0], "--dry-run")...).Exits(2)).has(t, "control-plane-cordoned", "error", sandbox.NodeOf(w.Masters[2]))
	w.Paste(cordoned.Remedy.Commands[0])
	w.Plugin("delete", w.Masters[0], "--dry-run").Exits(0)
}

func TestMachineWithoutFinalizerIsRecordedFirst(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.StopController()
	for _, name := range []string{"a", "b"} {
		w.Patch(sandbox.Machine(name), noFinalizers)
	}
	w.Plugin("delete", "a", "--yes").Exits(0).Says("missing-finalizer", "Recorded instance", "Deletion accepted", "may still be running").Never("Terminated instance")
	expect(t, w.Running("a") && onlyRecord(t, w.Shell).Machine.Name == "a", "the instance must be on record")

	found := decode[report](t, w.Plugin(asJSON("doctor")...).Exits(2))
	found.has(t, "open-orphan", "warning")
	w.Paste(found.has(t, "missing-finalizer", "warning").Remedy.Commands[0])
	w.Plugin("doctor").Exits(2).Says("orphans terminate a").Never("missing-finalizer", "node-without-machine")
}

func TestNamesakeIsNeverTouched(t *testing.T) {
	w := newWorld(t, "a")
	proxy, shell := w.proxied()
	reached, release := holdAt(t, proxy, request(http.MethodDelete, "/machines/a"))
	job := shell.StartPlugin("delete", "a", "--yes")
	reached()
	w.Delete(sandbox.Machine("a"))
	w.recreate("a")
	release()
	job.Wait().Exits(0).Says("left alone")
	w.untouched("a")
	expect(t, len(records(t, w.Shell)) == 0, "the namesake's Node is no orphan")
}
