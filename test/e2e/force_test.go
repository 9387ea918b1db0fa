package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func force(name string) []string { return []string{"delete", name, "--yes", "--force-finalizers"} }

func (w world) stateFiles() []string {
	files, _ := filepath.Glob(filepath.Join(w.Home, "state", "kubectl-machine", "*.json"))
	return files
}

func (w world) recordMaps() []corev1.ConfigMap {
	var list corev1.ConfigMapList
	sandbox.Must(w.t, w.Client.List(w.t.Context(), &list, client.InNamespace(sandbox.Namespace)))
	return slices.DeleteFunc(list.Items, func(stored corev1.ConfigMap) bool { return stored.Data["record.json"] == "" })
}

func TestForceGivesTheControllerItsChance(t *testing.T) {
	w := newWorld(t, "healthy", "hooked", "stuck")
	w.Plugin(force("healthy")...).Exits(0).Says("machine/healthy deleted")
	expect(t, len(records(t, w.Shell)) == 0, "the controller finished first, so there is no record")

	w.hook("hooked", "preTerminate")
	unsafe := decode[report](t, w.Plugin(asJSON(force("hooked")...)...).Exits(2)).has(t, "force-unsafe", "error", "Backup")
	w.untouched("hooked")
	w.Paste(unsafe.Remedy.Commands[0])
	w.Plugin(append(force("hooked"), "--dry-run")...).Exits(0)

	w.Annotate("stuck", standin.DeleteError, "access denied")
	patient := w.StartPlugin(force("stuck")...).Await("Forcing waits for 5m without progress").Await("access denied")
	patient.Signal(os.Interrupt)
	patient.Wait().Exits(130).Never("Recorded", "Force the removal")
	// The cluster's clock and timestamps count, not the time since this command began.
	proxy, anHourLater := w.proxied()
	proxy.Inject(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		rw.Header().Set("Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
		next.ServeHTTP(rw, r)
	})
	anHourLater.Plugin(append(force("stuck"), "--force-after", "50m")...).Exits(0).Says("Recorded instance", "Removed the finalizers", "forced")
	r := onlyRecord(t, sandbox.NewShell(t, w.Kubeconfig))
	instance := standin.InstanceOf(sandbox.Machine("stuck"))
	expect(t, r.FormatVersion == 1 && r.ProviderID == instance.ProviderID && r.Node == instance.Node && r.InfraID == sandbox.InfraID &&
		r.RecordedBy == "admin" && r.State == "recorded" && r.Finalizers[0] == machinev1.MachineFinalizer, "a colleague sees: %+v", r)

	w.Plugin("orphans", "forget", "stuck").Exits(3)
	w.Plugin("orphans", "forget", instance.ID, "--yes").Exits(0).Says("forgotten")
	expect(t, len(w.stateFiles())+len(w.recordMaps()) == 0, "forget removes both copies")
}

func TestForcedMasterGetsNoDeleteCommand(t *testing.T) {
	w := newWorld(t, "worker")
	w.ManageControlPlane()
	forceStuck := func(name string) sandbox.Result {
		w.Annotate(name, standin.DeleteError, "access denied")
		watching := w.StartPlugin("delete", name, "--yes").Await("access denied")
		watching.Signal(os.Interrupt)
		watching.Wait().Exits(130)
		return w.Plugin(append(force(name), "--force-after", "0")...).Exits(0)
	}
	forceStuck("worker").Says("terminate-instances").Never("etcd")
	forceStuck(w.Masters[0]).Never("terminate-instances").Says("describe-instances", "member of etcd")
}

func TestForceJudgesAgainAfterAConflict(t *testing.T) {
	w := newWorld(t, "a")
	w.removeLabel("a")
	proxy, shell := w.proxied()
	proxy.Inject(on(http.MethodPatch, "/machines/a", once(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		w.hook("a", "preTerminate")
		next.ServeHTTP(rw, r)
	})))
	shell.Plugin(force("a")...).Exits(2).Says("force-unsafe")
	m := sandbox.Machine("a")
	expect(t, w.Exists(m) && len(m.Finalizers) == 1, "the hook that came in between must keep the finalizer")
}

func TestIgnoringOneHookDoesNotCoverTheNext(t *testing.T) {
	w := newWorld(t, "a")
	w.hook("a", "preDrain")
	job := w.Follow(append(force("a"), "--force-after", "8s", "--ignore", "force-unsafe")...).AwaitStage(sandbox.PreDrainHooks)
	w.hook("a", "preTerminate")
	job.Wait().Exits(2).Says("bypass pre-terminate hook")
}

func TestFinalizerStrippedByHandIsNoticed(t *testing.T) {
	w := newWorld(t, "a")
	w.Annotate("a", standin.DeleteError, "access denied")
	job := w.Follow("delete", "a", "--yes").AwaitStage(sandbox.Termination)
	w.Patch(sandbox.Machine("a"), noFinalizers)
	job.Wait().Exits(0).Says("is still there", "removed by someone else", "may still be running").Never("Terminated instance")
	onlyRecord(t, w.Shell)
}

func TestFailingStores(t *testing.T) {
	w := newWorld(t, "neither", "no-file", "no-map")
	proxy, noMaps := w.proxied()
	proxy.Inject(on(http.MethodPost, "/configmaps", status(http.StatusForbidden)))
	notAFolder := "XDG_STATE_HOME=" + w.Kubeconfig
	for _, name := range []string{"neither", "no-file", "no-map"} {
		w.removeLabel(name)
	}
	noMaps.With(notAFolder).Plugin(force("neither")...).Exits(1).Says("could not be recorded")
	expect(t, w.Exists(sandbox.Machine("neither")), "with no record, the finalizers must stay")
	w.With(notAFolder).Plugin(force("no-file")...).Exits(0).Says("in the cluster only")
	noMaps.Plugin(force("no-map")...).Exits(0).Says("on this computer only")
	expect(t, len(records(t, w.Shell)) == 2, "either store alone must do")
}

func TestTwoAdminsLeaveOneRecord(t *testing.T) {
	w := newWorld(t, "a")
	w.removeLabel("a")
	proxy, first := w.proxied()
	var arrived atomic.Int32
	proxy.Inject(on(http.MethodPost, "/configmaps", func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		for arrived.Add(1); arrived.Load() < 2 && r.Context().Err() == nil; {
			time.Sleep(time.Millisecond)
		}
		next.ServeHTTP(rw, r)
	}))
	second := first.With("XDG_STATE_HOME=" + t.TempDir())
	for _, job := range []sandbox.Job{first.StartPlugin(force("a")...), second.StartPlugin(force("a")...)} {
		job.Wait().Exits(0)
	}
	expect(t, len(w.recordMaps()) == 1 && len(records(t, first)) == 1 && len(records(t, second)) == 1, "want one record")
}

// Each kill comes a random moment after a random request, so that all of the run is covered on a computer of any speed.
func TestLongKilledAtRandomLosesNothing(t *testing.T) {
	w := newWorld(t)
	proxy, shell := w.proxied()
	random := rand.New(rand.NewPCG(1, 2))
	add := func(name string) {
		w.AddWorkers(name)
		w.removeLabel(name)
	}
	add("measure")
	shell.Plugin(force("measure")...).Exits(0)
	requests, writes := len(proxy.Requests(anyRequest)), len(proxy.Requests(isWrite))

	seen := map[string]int{}
	for i := range size(10, 200) {
		name := fmt.Sprint("victim-", i)
		add(name)
		counts, n, delay := anyRequest, 1+random.IntN(requests), time.Duration(random.IntN(8000))*time.Microsecond
		if i < writes { // first the moment after each write, which matters most
			counts, n, delay = isWrite, i+1, 0
		} else if i%2 == 0 {
			counts, n = isWrite, 1+random.IntN(writes)
		}
		shell.Env = append(shell.Env, "XDG_STATE_HOME="+t.TempDir())
		killAfter(shell, proxy, force(name), counts, n, delay)
		exists, recorded := w.Exists(sandbox.Machine(name)), recordFor(t, shell, name)
		expect(t, exists || recorded, "%s is gone without a record", name)
		seen[fmt.Sprintf("Machine %v, record %v", exists, recorded)]++

		shell.Plugin(append(force(name), "--ignore-not-found")...).Exits(0).Never("damaged")
		expect(t, !w.Exists(sandbox.Machine(name)) && recordFor(t, shell, name), "the second run must finish %s", name)
		w.Delete(sandbox.Node(sandbox.NodeOf(name)))
	}
	t.Log(seen)
	expect(t, len(seen) == 3, "the kills must fall before the record, after it, and after the patch: %v", seen)
}

func recordFor(t *testing.T, shell *sandbox.Shell, name string) bool {
	for _, r := range records(t, shell) {
		if r.Machine.Name == name {
			return true
		}
	}
	return false
}

func TestRecordsOutliveTheClusterAndStayApart(t *testing.T) {
	w := newWorld(t, "a")
	w.removeLabel("a")
	proxy, shell := w.proxied()
	shell.Plugin(force("a")...).Exits(0)
	folder := filepath.Dir(w.stateFiles()[0])
	foreign := map[string]string{
		"namesake.json": `{"formatVersion":1,"machine":{"name":"theirs","uid":"1"},"infraID":"shop-q4m9d","clusterID":"another","state":"recorded"}`,
		"damaged.json":  `{"formatVersion":1,"mach`,
		"newer.json":    `{"formatVersion":2,"machine":{"name":"a","uid":"2"}}`,
	}
	for name, content := range foreign {
		sandbox.Must(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	shell.Plugin("orphans", "list").Exits(0).Says("damaged.json", "newer.json", "newer format", "1 open record of other clusters").Never("theirs")
	expect(t, len(records(t, shell, "--all-clusters")) == 2, "--all-clusters shows the namesake's")

	proxy.Inject(when(func(r *http.Request) bool { return r.URL.Path != "/apis" }, status(http.StatusInternalServerError)))
	expect(t, onlyRecord(t, shell).Machine.Name == "a", "the local store must do without etcd")
	proxy.Inject(sandbox.HangUp)
	expect(t, onlyRecord(t, shell).Machine.Name == "a", "the local store must do without the API")
	shell.Plugin("orphans", "terminate", "a", "--yes").Exits(2).Says("--cluster-gone")
	shell.Plugin("orphans", "forget", "a", "--yes").Exits(0).Says("only on this computer")
	for name, content := range foreign {
		data, _ := os.ReadFile(filepath.Join(folder, name))
		expect(t, string(data) == content, "%s was changed", name)
	}
}
