package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func TestMasterIsReplacedInEitherOrder(t *testing.T) {
	w := newWorld(t)
	w.watchQuorum()
	healthy, dead := w.Masters[0], w.Masters[1]
	proxy, shell := w.proxied()
	printed := shell.Plugin("replace", healthy, "--print-successor").Exits(0).Says("kind: Machine", "m6i.xlarge").Never("providerID", "status", "uid", "finalizers")
	shell.Plugin("replace", healthy, "--dry-run").Exits(0).Says("once the copy votes", "etcd backup")
	terminal := shell.StartTerminal(200, "kubectl-machine", "replace", healthy)
	terminal.Await("type " + healthy)
	terminal.Type("y\n")
	terminal.Wait().Exits(3)
	expect(t, len(proxy.Requests(isWrite)) == 0, "something was written")
	as(w.Cluster, "without-voters", documentedRoles(t, "rbac-openshift.yaml"), "list configmaps").Plugin(replace(healthy)...).Exits(2).Says("configmaps in namespace openshift-etcd")

	admin := as(w.Cluster, "on-call", documentedRoles(t, "rbac-openshift.yaml"), "").Racing()
	admin.Plugin(replace(healthy)...).Exits(0).Says("Created successor", "votes in etcd", "Deletion accepted", "Machine gone", "etcd is whole", "replaced")
	w.terminated(healthy)
	w.whole()
	printed.Says("name: " + w.master(0))

	w.kill(dead)
	other := decode[report](t, w.Plugin(asJSON(replace(w.master(0), "--ignore", "master-successor,etcd-quorum")...)...).Exits(2))
	other.has(t, "master-successor", "error", "Another member is unhealthy")
	command := other.find("master-successor").option(t, "Replace "+dead).Commands[0]
	expect(t, diagnosis(t, w.Shell, "etcd-degraded").option(t, "Replace "+dead).Commands[0] == command, "doctor advises otherwise")
	w.Paste(command+" --yes").Says("without waiting", "Created successor", "Deletion accepted", "has left etcd", "votes in etcd", "etcd is whole")
	w.terminated(dead)
	w.whole()

	w.fail(w.master(0))
	w.kill(w.master(0))
	equal(t, decode[report](t, w.Plugin(asJSON(replace(w.Masters[2], w.master(0))...)...).Exits(0)).outcomes()[1:], w.Masters[2]+" replaced")
	w.whole()
}

// isProgress leaves out the renewals of a claim, whose number depends on the computer's speed.
func isProgress() func(*http.Request) bool {
	var last atomic.Value
	stakes := patchOf(`claim":"`)
	return func(r *http.Request) bool {
		if !isWrite(r) || strings.Contains(r.URL.Path, "selfsubjectreviews") || informs(r) {
			return false
		}
		staking := stakes(r) || request(http.MethodPost, "/configmaps")(r)
		return last.Swap(staking) != true || !staking
	}
}

func TestLongMasterReplaceResumesAfterEachWrite(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(world, string){"healthy": func(world, string) {}, "dead": world.kill} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.watchQuorum()
			// The copy and the deletion, each between a claim and its release, and the marker's removal.
			for _, n := range size([]int{2, 5}, []int{1, 2, 3, 4, 5, 6, 7}) {
				old := w.master(0)
				prepare(w, old)
				proxy, shell := w.proxied()
				expect(t, killAfter(shell, proxy, replace(old), isProgress(), n, 0), "there was no write %d", n)
				w.expireClaim(controlPlaneAnchor())
				expect(t, len(w.copies()) <= 1, "there are copies %v", w.copies())
				w.colleague().Plugin(replace(old, "--ignore-not-found")...).Exits(0)
				w.terminated(old)
				w.whole()
			}
		})
	}
}

func TestTwoAdminsMakeOneCopy(t *testing.T) {
	w := newWorld(t)
	old := w.Masters[0]
	w.stall(standin.StallAdd)
	proxy, shell := w.proxied()
	reached, release := holdAt(t, proxy, request(http.MethodPost, "/machines"))
	ours := shell.StartPlugin(replace(old)...)
	reached()
	ours.Signal(syscall.SIGSTOP)
	w.expireClaim(controlPlaneAnchor())
	theirs := w.colleague().StartPlugin(replace(old)...).Await("Created successor")
	release()
	ours.Signal(syscall.SIGCONT)
	ours.Await("Waiting until the successor votes")
	w.Plugin(replace(w.Masters[1])...).Exits(2).Says("masters go one at a time", "replace "+old)
	expect(t, len(w.copies()) == 1, "there are copies %v", w.copies())
	w.stall("")
	ours.Wait().Exits(0)
	theirs.Wait().Exits(0)
	w.whole()
}

func TestFailedSuccessorOfAMaster(t *testing.T) {
	w := newWorld(t)
	w.watchQuorum()
	old := w.Masters[0]
	failing := w.withFailingCopies()
	failing.Plugin(replace(old)...).Exits(4).Says("Rolling back", "this Machine is untouched", "InsufficientInstanceCapacity")
	w.untouched(old)
	w.whole()

	// The copy fails only after the dead master has been deleted.
	w.kill(old)
	w.StopController()
	job := failing.StartPlugin(replace(old, "--ignore", "controller-down", "-o", "json")...).Await("Deletion accepted")
	w.Patch(sandbox.Controller(), `{"spec":{"replicas":1}}`)
	failed := decode[report](t, job.Wait().Exits(4))
	w.terminated(old)
	last := failed.Findings[len(failed.Findings)-1]
	w.Paste(last.option(t, "replace it in turn").Commands[0] + " --yes")
	w.whole()
}

func TestAbortOfAMasterReplace(t *testing.T) {
	w := newWorld(t)
	w.watchQuorum()
	old := w.Masters[0]
	w.Plugin(replace(old, "--abort")...).Exits(0).Says("no replace of it is under way")
	for _, c := range []struct{ stall, says string }{{standin.StallAdd, "3 members"}, {standin.StallPromote, "4 members"}, {"", "4 members"}} {
		w.stall(c.stall)
		proxy, shell := w.proxied()
		killAfter(shell, proxy, replace(old), request(http.MethodPost, "/machines"), 1, 0)
		w.expireClaim(controlPlaneAnchor())
		successor := w.copies()[0]
		w.AwaitRunning(successor)
		w.awaitEtcd(c.says)
		w.Paste(diagnosis(t, w.Shell, "master-successor").option(t, "Back out").Commands[0] + " --yes").Says("aborted")
		w.terminated(successor)
		w.untouched(old)
		w.whole()
	}

	w.Delete(sandbox.Machine(old)) // the hook would hold it for ever
	command := diagnosis(t, w.Shell, "deletion-stuck", "once a successor has joined").option(t, "with a copy").Commands[0]
	w.stall(standin.StallAdd)
	w.Plugin(replace(old, "--timeout", "3s")...).Exits(4)
	w.Plugin(replace(old, "--abort")...).Exits(2).Says("cannot be taken back")
	w.stall("")
	w.Paste(command + " --yes")
	w.whole()
}

// stalled runs a replace until it says something, interrupts it, and returns what it then says holds it.
func (w world) stalled(old, says string) finding {
	w.t.Helper()
	progressLine := "Z " + old + ": " // the plan may say it too, before there is anything to interrupt
	job := w.StartPlugin(asJSON(replace(old)...)...).Await(progressLine).Await(says)
	job.Signal(os.Interrupt)
	findings := decode[report](w.t, job.Wait().Exits(130).Says("To resume")).Findings
	i := slices.IndexFunc(findings, func(f finding) bool { return strings.Contains(f.Message, says) })
	expect(w.t, i >= 0, "no finding says %q: %+v", says, findings)
	return findings[i]
}

// removeMember does what the printed etcdctl command would.
func (w world) removeMember(command string) {
	list := standin.MembersObject()
	w.Exists(list)
	standin.SetMembers(list, slices.DeleteFunc(standin.Members(list), func(m standin.Member) bool { return strings.HasSuffix(command, "member remove "+m.ID) }))
	sandbox.Must(w.t, w.Client.Update(w.t.Context(), list))
}

func TestStallsOfAHealthyMastersReplace(t *testing.T) {
	w := newWorld(t)
	w.watchQuorum()
	old, peer := w.Masters[0], sandbox.Node(sandbox.NodeOf(w.Masters[1]))
	w.stall(standin.StallAdd)
	unadded := w.stalled(old, "has yet to add its member. etcd's operator says: 3 members are available")
	paste(w.Shell, unadded.option(t, "force a redeployment").Commands)
	expect(t, !strings.Contains(fmt.Sprint(unadded), "guard off"), "the guard holds nothing back: %+v", unadded)

	w.PatchStatus(sandbox.Node(sandbox.NodeOf(w.copies()[0])), `{"status":{"conditions":[{"type":"Ready","status":"True","lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`)
	w.Plugin(replace(old, "--timeout", "3s")...).Exits(4).Says("Stuck:", "force a redeployment", "timed out after 3s: this Machine is untouched")
	w.Plugin("doctor").Exits(2).Says("master-successor", "Requested by admin", "has yet to add its member")

	w.stall(standin.StallPromote)
	w.stalled(old, "is a learner").option(t, "log")
	job := w.StartPlugin(replace(old)...).Await("is a learner")
	w.Patch(peer, `{"metadata":{"annotations":{%q:"true"}}}`, standin.EtcdCrashes)
	w.stall(standin.StallRemove)
	job.Await("votes in etcd").Await("while another member is unhealthy")
	w.untouched(old)
	w.Patch(peer, `{"metadata":{"annotations":null}}`)
	job.Await("Deletion accepted").Signal(os.Kill)
	w.expireClaim(controlPlaneAnchor())

	w.removeMember(w.stalled(old, "NodeInstallerProgressing").option(t, "remove it by hand").Commands[0])
	w.Plugin(replace(old)...).Exits(0)
	w.whole()
}

func TestStallsOfADeadMastersReplace(t *testing.T) {
	w := newWorld(t)
	w.watchQuorum()
	old := w.Masters[0]
	w.kill(old)
	w.stall(standin.StallRemove)
	removal := w.stalled(old, "has yet to remove member "+sandbox.NodeOf(old)).option(t, "remove it by hand")
	w.stall(standin.StallGuard)
	sandbox.Eventually(t, "the member is removed", func() bool { return !w.Exists(sandbox.Machine(old)) })
	expect(t, strings.Contains(removal.Commands[0], "pods/etcd-"+sandbox.NodeOf(w.Masters[1])), "%v", removal)

	w.Patch(etcdCluster(), `{"spec":{"unsupportedConfigOverrides":{"theirs":1}}}`)
	guarded := w.stalled(old, "not fault tolerant")
	paste(w.Shell, guarded.option(t, "certificates").Commands)
	off := guarded.option(t, "quorum guard off")
	paste(w.Shell, off.Commands)
	w.Plugin(replace(old)...).Exits(0).Says("quorum guard is off", off.Undo[0])
	diagnosis(t, w.Shell, "master-successor", "guard is off")
	paste(w.Shell, off.Undo)
	etcd := etcdCluster()
	expect(t, w.Exists(etcd) && string(etcd.Spec.UnsupportedConfigOverrides.Raw) == `{"theirs":1}`, "the overrides are %s", etcd.Spec.UnsupportedConfigOverrides.Raw)
	w.whole()
}

func TestAnotherMasterDiesDuringOrAfterAReplace(t *testing.T) {
	w := newWorld(t)
	w.watchQuorum()
	proxy, shell := w.proxied()
	killAfter(shell, proxy, replace(w.Masters[0]), request(http.MethodDelete, w.Masters[0]), 1, 0)
	w.expireClaim(controlPlaneAnchor())
	w.terminated(w.Masters[0])
	w.kill(w.Masters[1])
	w.Plugin(replace(w.Masters[1], "--dry-run")...).Exits(0)
	w.Plugin(replace(w.Masters[0])...).Exits(0).Says("another member has failed since").Never("etcd is whole")
	w.Plugin(replace(w.Masters[1])...).Exits(0)

	old, lost := w.master(0), w.master(1)
	killAfter(shell, proxy, replace(old), request(http.MethodPost, "/machines"), 1, 0)
	w.expireClaim(controlPlaneAnchor())
	sandbox.Eventually(t, "the successor votes", func() bool { return w.Plugin("doctor").Contains("votes in etcd") })
	w.kill(lost)
	w.Plugin(replace(old, "--abort")...).Exits(4).Says("stays, since etcd has only 2 other")
	w.Plugin("delete", lost, "--yes").Exits(0).Never("to give it a successor")
	w.whole()
}

func TestDeletedMastersSuccessorIsSaved(t *testing.T) {
	w := newWorld(t)
	old := w.Masters[0]
	w.SetVersion("4.11.9")
	w.Plugin(replace(old)...).Exits(2).Says("before 4.12", "Replacing an unhealthy etcd member", "--print-successor").Never("--ignore")
	w.SetVersion("4.20.2")
	w.kill(old)
	deleted := w.Plugin("delete", old, "--yes").Exits(0).Says("Saved the manifest", "Deletion accepted")
	diagnosis(t, w.colleague(), "etcd-degraded", "meant to have 3").option(t, "peer's copy")
	w.Plugin(replace(w.Masters[1])...).Exits(2).Says("meant to have 3 members")
	create := diagnosis(t, w.Shell, "etcd-degraded", "meant to have 3").option(t, "was saved").Commands[0]
	deleted.Says(create)
	w.Paste(create)
	w.awaitEtcd("3 members are available")
	w.Plugin("orphans", "list").Exits(0).Says("No open orphan records")
}
