package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func (w world) colleague() *sandbox.Shell { return sandbox.NewShell(w.t, w.Kubeconfig) }

func controlPlaneAnchor() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: sandbox.Meta(sandbox.Namespace, "kubectl-machine-control-plane")}
}

func TestTwoAdminsDeleteDifferentMasters(t *testing.T) {
	w := newWorld(t)
	first, second := w.Masters[0], w.Masters[1]
	despite := []string{"--yes", "--wait=false", "--ignore", "control-plane-replacement"} // with no successor, the first stays deleting
	proxy, shell := w.proxied()
	reached, release := holdAt(t, proxy, request(http.MethodDelete, first))
	ours := shell.StartPlugin(append([]string{"delete", first}, despite...)...)
	reached()
	theirs := w.colleague().StartPlugin(append([]string{"delete", second}, despite...)...).Await("Waiting for admin on ").Await("the control plane for " + first)
	release()
	ours.Wait().Exits(0)
	theirs.Wait().Exits(2).Says("etcd-quorum", "arose after the plan was made")
	w.untouched(second)
}

func TestClaimOfADeadRunExpiresAndItsDeleteIsFencedOff(t *testing.T) {
	w := newWorld(t)
	first, second := w.Masters[0], w.Masters[1]
	despite := []string{"--yes", "--wait=false", "--ignore", "control-plane-replacement"}
	proxy, shell := w.proxied()
	reached, release := holdAt(t, proxy, request(http.MethodDelete, first))
	ours := shell.StartPlugin(append([]string{"delete", first}, despite...)...)
	reached()
	ours.Signal(syscall.SIGSTOP)
	w.colleague().Plugin(append([]string{"delete", second}, despite...)...).Exits(0).Says("Waiting for admin", "Deletion accepted")
	release()
	ours.Signal(syscall.SIGCONT)
	ours.Wait().Exits(2).Says("etcd-quorum")
	w.untouched(first)
}

func TestTwoScaleDownsOfOneSet(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b", "c", "d", "e")
	for _, c := range []struct {
		heldAt       func(*http.Request) bool
		ours, theirs string
	}{{choosesVictim, "a", "b"}, {resizes, "c", "d"}} {
		proxy, shell := w.proxied()
		reached, release := holdAt(t, proxy, c.heldAt)
		ours := shell.StartPlugin(scaleDown(c.ours)...)
		reached()
		theirs := w.colleague().StartPlugin(scaleDown(c.theirs)...).Await("who has claimed MachineSet workers for " + c.ours)
		release()
		ours.Wait().Exits(0)
		theirs.Wait().Exits(0)
	}
	w.settled("workers", "e")
}

func TestScaleDownDoesNotAdoptAReplace(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	w.hook("a", "preTerminate")
	terminal := w.StartTerminal(200, "kubectl-machine", "delete", "a", "--scale-down")
	terminal.Await("[y/N]")
	w.dieAfter(namesSuccessor, "replace", "a", "--yes")
	terminal.Type("y\n")
	terminal.Wait().Exits(2).Says("a replace of it")

	replace := w.Follow("replace", "a", "--yes").AwaitStage(sandbox.PreTerminateHooks)
	w.colleague().Plugin(scaleDown("a")...).Exits(2).Says("a replace of it")
	replace.Signal(os.Interrupt)
	replace.Wait().Exits(130)
	w.colleague().Plugin(scaleDown("a")...).Exits(2).Says("already being deleted")
	w.settled("workers", "b", w.successor("a", "b"))
}

func TestReplaceDoesNotAdoptAScaleDown(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	w.hook("a", "preTerminate")
	w.Plugin(scaleDown("a", "--wait=false")...).Exits(0)
	w.Plugin("replace", "a", "--yes").Exits(2).Says("no successor will come")
	w.Plugin(scaleDown("a", "--wait=false")...).Exits(0).Says("already being deleted")
	w.settled("workers", "b")
}

func TestWaitForAColleagueTimesOut(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b", "c")
	proxy, shell := w.proxied()
	reached, _ := holdAt(t, proxy, choosesVictim)
	shell.StartPlugin(scaleDown("a")...)
	reached()
	w.colleague().Plugin(scaleDown("b", "--timeout", "5s")...).Exits(4).Says("timed out after 5s", "it was waiting for admin")
	w.untouched("b")
}

func TestRollbackKeepsASuccessorWhoseNodeCannotBeRead(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	proxy, shell := w.proxied()
	var named atomic.Bool
	proxy.Inject(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if namesSuccessor(r) {
			named.Store(true)
		}
		if named.Load() && strings.HasSuffix(r.URL.Path, "/nodes") {
			next = http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { status(http.StatusForbidden)(rw, r, nil) })
		}
		next.ServeHTTP(rw, r)
	})
	shell.Plugin("replace", "a", "--yes", "--timeout", "15s").Exits(4).Says("may or may not be Ready", "is kept").Never("back at its size")
	w.untouched("a", "b", w.successor("a", "b"))
}

func TestRunThatWakesLateRemovesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile func(world)
		exit      int
		says      string
	}{
		"a colleague has finished": {func(w world) { w.colleague().Plugin("replace", "a", "--yes").Exits(0) }, 0, "someone else finished"},
		"the old Machine was deleted by hand": {func(w world) {
			w.readySuccessor("a", "b")
			w.Delete(sandbox.Machine("a"))
		}, 0, "its successor is"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.AddSet("workers", "a", "b")
			w.Create(standin.BootHold())
			const timeout = 10 * time.Second
			proxy, shell := w.proxied()
			jobs := make(chan sandbox.Job, 1)
			var stopped atomic.Bool
			proxy.Inject(when(isWatchOfSuccessor(), once(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				(<-jobs).Signal(syscall.SIGSTOP)
				stopped.Store(true)
				next.ServeHTTP(rw, r)
			})))
			job := shell.StartPlugin("replace", "a", "--yes", "--timeout", timeout.String())
			jobs <- job
			sandbox.Eventually(t, "the run is suspended", stopped.Load)
			w.Delete(standin.BootHold())
			wakes := time.After(timeout)
			w.expireClaim(sandbox.Set("workers"))
			c.meanwhile(w)
			w.terminated("a")
			<-wakes
			job.Signal(syscall.SIGCONT)
			job.Wait().Exits(c.exit).Says(c.says).Never("untouched", "back at its size")
			w.settled("workers", "b", w.successor("b"))
		})
	}
}

// isWatchOfSuccessor matches the watches that follow the naming of a successor.
func isWatchOfSuccessor() func(*http.Request) bool {
	var named atomic.Bool
	return func(r *http.Request) bool {
		if namesSuccessor(r) {
			named.Store(true)
		}
		return named.Load() && isWatch(r)
	}
}

func TestLeftoverMarkerIsNotActedOnWithoutConfirmation(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	w.successorsHave(standin.CreateError)
	w.dieAfter(namesSuccessor, "replace", "a", "--yes")
	w.AwaitPhase(w.successor("a", "b"), machinev1.PhaseFailed)
	w.successorsHave("")
	w.Delete(sandbox.Machine("a"))
	w.terminated("a")

	proxy, shell := w.proxied()
	shell.Plugin("replace", "a").Exits(3).Says("give --yes")
	terminal := shell.StartTerminal(200, "kubectl-machine", "replace", "a")
	terminal.Await("[y/N]")
	terminal.Type("n\n")
	terminal.Wait().Exits(3)
	expect(t, len(proxy.Requests(isWrite)) == 0, "something was written")
	shell.Plugin("replace", "a", "--yes").Exits(1).Says("something else deleted a first", "has 2 replicas", "has failed")
}

func TestRotationComesBackToAMachineWhoseSuccessorWasScaledAway(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	command := []string{"replace", "-l", sandbox.SetLabel + "=workers", "--yes"}
	w.dieAfter(namesSuccessor, command...)
	w.Plugin(scaleDown(w.readySuccessor("a", "b"))...).Exits(0)
	equal(t, w.Members("workers"), "a", "b")

	equal(t, decode[report](t, w.Plugin(asJSON(command...)...).Exits(0)).outcomes(), "a replaced", "b replaced")
	w.terminated("a", "b")
	w.settled("workers", w.Members("workers")...)
}

// The earlier releases grew a set for a replace. The first wrote its markers with no claim and fewer fields.
func TestReleasedMarkersAreResumed(t *testing.T) {
	t.Parallel()
	for form, added := range map[string]string{"first": "", "second": `,"started":"2026-01-01T11:54:00Z","by":"kim","why":"new image"`} {
		t.Run(form+" form", func(t *testing.T) { resumeReleasedMarkers(t, newWorld(t), added) })
	}
}

func resumeReleasedMarkers(t *testing.T, w world, added string) {
	for _, c := range []struct {
		operation, step string
		// replicas is the set's size after the marker's write; want, at the end.
		replicas, want int
	}{
		{"replace", "queued", 2, 2},
		{"replace", "grown", 3, 2},
		{"replace", "shrunk", 1, 1},
		{"scale-down", "shrunk", 1, 1},
		{"scale-down", "verified", 1, 1},
	} {
		set := c.operation + "-" + c.step
		old, sibling := sandbox.Machine(set+"-a"), set+"-b"
		w.AddSet(set, old.Name, sibling)
		w.Exists(old)
		fields := added
		if added != "" && c.step == "grown" {
			fields += `,"replicas":3`
		}
		if c.replicas < 2 {
			w.Annotate(old.Name, "machine.openshift.io/delete-machine", "kubectl-machine")
			time.Sleep(200 * time.Millisecond) // the controller watches Machines and sets apart
		}
		marker := fmt.Sprintf(`{"operation":%q,"step":%q,"machine":{"apiGroup":"machine.openshift.io","kind":"Machine","namespace":%q,"name":%q,"uid":%q},`+
			`"members":[%q,%q],"at":"2026-01-01T11:55:00Z"%s}`, c.operation, c.step, old.Namespace, old.Name, old.UID, old.Name, sibling, fields)
		w.Patch(sandbox.Set(set), `{"metadata":{"annotations":{%q:%q}},"spec":{"replicas":%d}}`, markerPrefix+string(old.UID), marker, c.replicas)

		command := []string{"replace", old.Name, "--yes"}
		if c.operation == "scale-down" {
			command = scaleDown(old.Name)
		}
		w.Plugin(command...).Exits(0).Says("Resuming")
		w.terminated(old.Name)
		w.untouched(sibling)
		expect(t, len(w.Members(set)) == c.want, "%s has %v", set, w.Members(set))
		w.settled(set, w.Members(set)...)
	}
}
