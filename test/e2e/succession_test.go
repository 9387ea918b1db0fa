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

	cpmsv1 "github.com/openshift/api/machine/v1"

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
		w.awaitWhole()
		w.whole()
	}

	w.stall(standin.StallStart)
	unstarted := w.StartPlugin(replace(old)...)
	w.awaitEtcd("has not started")
	unstarted.Signal(os.Interrupt)
	unstarted.Wait()
	abort := w.StartPlugin(replace(old, "--abort")...).Await("Its learner does not run. That")
	w.removeMember(diagnosis(t, w.Shell, "deletion-stuck", "learner").option(t, "by hand").Commands[0])
	abort.Wait().Exits(0)
	w.stall("")
	w.awaitWhole()

	w.Delete(sandbox.Machine(old)) // the hook would hold it for ever
	command := diagnosis(t, w.Shell, "deletion-stuck", "once a successor has joined").option(t, "with a copy").Commands[0]
	w.stall(standin.StallAdd)
	begun := w.StartPlugin(replace(old)...).Await("Created successor")
	begun.Signal(os.Interrupt)
	begun.Wait().Exits(130)
	w.Plugin(replace(old, "--abort")...).Exits(2).Says("cannot be taken back")
	w.stall("")
	w.Paste(command + " --yes")
	w.whole()
}

// uncountedSuccessor leaves a replace at the moment when etcd's operator lists the new voter, and has yet to count it.
func (w world) uncountedSuccessor(old string) string {
	w.stall(standin.StallCount)
	begun := w.StartPlugin(replace(old)...).Await("votes in etcd").Await("votes, but etcd is not whole yet")
	begun.Signal(os.Interrupt)
	begun.Wait().Exits(130)
	return w.copies()[0]
}

func TestAbortWaitsWhileEtcdsHealthIsInDoubt(t *testing.T) {
	w := newWorld(t)
	w.watchQuorum()
	old, peer := w.Masters[0], sandbox.NodeOf(w.Masters[1])
	successor := w.uncountedSuccessor(old)

	w.Plugin(replace(old, "--abort", "--timeout", "3s")...).Exits(4).Says("timed out").Never("stays, since")
	equal(t, w.copies(), successor)

	abort := w.StartPlugin(replace(old, "--abort")...).Await("has yet to count all members")
	w.Patch(sandbox.Node(peer), `{"metadata":{"annotations":{%q:"true"}}}`, standin.EtcdCrashes)
	sandbox.Eventually(t, "its etcd has stopped", func() bool {
		members, _ := w.Etcd.Members(t.Context())
		return slices.ContainsFunc(members, func(m standin.Member) bool { return m.Node == peer && !m.Healthy })
	})
	w.stall("")
	abort.Await(peer + " is unhealthy")
	w.Patch(sandbox.Node(peer), `{"metadata":{"annotations":null}}`)
	abort.Wait().Exits(0).Says("aborted")
	w.terminated(successor)
	w.untouched(old)
	w.awaitWhole()
	w.whole()
}

func TestAbortInDoubtLeavesASuccessorThatIsUnseenOrUnmarked(t *testing.T) {
	w := newWorld(t)
	old := w.Masters[0]
	successor := w.uncountedSuccessor(old)
	operatorFails := func(fails bool) {
		w.Patch(sandbox.EtcdOperator(), `{"metadata":{"annotations":{%q:"%t"}}}`, standin.CountFails, fails)
	}

	blinded := w.StartPlugin(replace(old, "--abort")...).Await("has yet to count all members")
	operatorFails(true)
	blinded.Wait().Exits(2).Says("fails to count the members")
	equal(t, w.copies(), successor)
	operatorFails(false)
	w.awaitEtcd("EtcdMembersControllerDegraded False")

	overtaken := w.StartPlugin(replace(old, "--abort")...).Await("has yet to count all members")
	w.Patch(sandbox.Machine(successor), `{"metadata":{"annotations":{%q:null}}}`, successorMarker)
	overtaken.Wait().Exits(4).Says("someone else called this replace off", successor+" stays")
	w.untouched(old)
	w.untouched(successor)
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

func TestStallsOfAHealthyMastersReplace(t *testing.T) {
	w := newWorld(t)
	w.watchQuorum()
	old, peer := w.Masters[0], sandbox.Node(sandbox.NodeOf(w.Masters[1]))
	w.stall(standin.StallAdd)
	unadded := w.stalled(old, "has yet to add its member. etcd's operator says: 3 members are available")
	paste(w.Shell, unadded.option(t, "force a redeployment").Commands)
	expect(t, !strings.Contains(fmt.Sprint(unadded), "guard off"), "the guard holds nothing back: %+v", unadded)

	w.PatchStatus(sandbox.Node(sandbox.NodeOf(w.copies()[0])), `{"status":{"conditions":[{"type":"Ready","status":"True","lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`)
	w.Plugin(replace(old, "--timeout", "10s")...).Exits(4).Says("Stuck:", "force a redeployment", "timed out after 10s: this Machine is untouched", "3 of 3 members healthy")
	w.Plugin("doctor").Exits(2).Says("master-successor", "Requested by admin", "has yet to add its member")

	w.stall(standin.StallPromote)
	w.stalled(old, "is a learner").option(t, "log")
	job := w.StartPlugin(replace(old)...).Await("is a learner")
	w.Patch(peer, `{"metadata":{"annotations":{%q:"true"}}}`, standin.EtcdCrashes)
	job.Await("while another member is unhealthy")
	w.stall(standin.StallRollout)
	w.Patch(peer, `{"metadata":{"annotations":null}}`)
	job.Await("votes. etcd's revision")
	w.untouched(old)

	// Deleted during the rollout, it waits for that, and nobody is told to remove it by hand.
	w.Delete(sandbox.Machine(old))
	job.Await("It removes none during a rollout")
	w.Plugin("doctor").Exits(0).Says("revision").Never("member remove")
	w.stall("")
	job.Wait().Exits(0).Never("member remove")
	w.whole()
}

func TestCopyThatJoinsBesideADeadMember(t *testing.T) {
	w := newWorld(t)
	w.watchQuorum()
	old := w.Masters[0]
	w.kill(old)
	proxy, shell := w.proxied()
	killAfter(shell, proxy, replace(old), request(http.MethodPost, "/machines"), 1, 0)
	w.expireClaim(controlPlaneAnchor())
	w.awaitEtcd("at revision 0")
	w.Plugin(replace(old)...).Exits(2).Says("will never remove member")
	w.untouched(old)
	steps := oneAnswer(t, w.Shell, old)
	expect(t, strings.Contains(steps[0], "pods/etcd-"+sandbox.NodeOf(w.Masters[1])), "%v", steps)
	masters{w}.clearTheWay(steps)
	w.Paste(steps[1] + " --yes")
	w.whole()
}

func TestMasterDeletedByHandInMidRollout(t *testing.T) {
	m := newMasters(t, cpmsv1.ControlPlaneMachineSetStateActive, cpmsv1.OnDelete)
	old := m.Masters[0]
	m.stopInRollout(old)
	m.Delete(sandbox.Machine(old))
	m.awaitEtcd("at revision 0")
	expect(t, m.Exists(sandbox.Machine(old)), "the operator has removed the member after all")
	job := m.StartPlugin(replace(old)...).Await("will never remove member")
	m.removeMember(diagnosis(t, m.Shell, "deletion-stuck", "revision").option(t, "by hand").Commands[0])
	job.Wait().Exits(0)
	m.whole()

	// Under OnDelete, the set is Degraded during every replacement of a healthy master.
	m.stall(standin.StallAdd)
	job = m.StartPlugin(replace(m.Masters[1])...)
	m.awaitSet("ExcessUpdatedReplicas")
	m.Plugin("doctor").Exits(0).Never("Create a successor")
	m.stall("")
	job.Wait().Exits(0)
	m.whole()
}

func TestGuardIsSwitchedOnWithoutATrace(t *testing.T) {
	w := newWorld(t)
	const off = `"useUnsupportedUnsafeNonHANonProductionUnstableEtcd":true`
	for _, c := range []struct{ overrides, says, left string }{
		{"{" + off + "}", "guard is off", ""},
		{"{}", "blocks upgrades", ""},
		{`{"theirs":1,` + off + "}", "guard is off", `{"theirs":1}`},
	} {
		etcd := sandbox.EtcdOperator()
		w.Patch(etcd, `{"spec":{"unsupportedConfigOverrides":%s}}`, c.overrides)
		paste(w.Shell, diagnosis(t, w.Shell, "master-successor", c.says).Remedy.Commands)
		etcd = sandbox.EtcdOperator()
		w.Exists(etcd)
		equal(t, []string{string(etcd.Spec.UnsupportedConfigOverrides.Raw)}, c.left)
		w.Plugin("doctor").Exits(0)
	}
}

func TestNewAPIServerIsAwaited(t *testing.T) {
	w := newWorld(t)
	old := w.Masters[0]
	w.stall(standin.StallAdd)
	job := w.StartPlugin(replace(old)...).Await("Created successor")
	node := sandbox.Node(sandbox.NodeOf(w.copies()[0]))
	sandbox.Eventually(t, "its Node has joined", func() bool { return w.Exists(node) })
	w.Patch(node, `{"metadata":{"annotations":{%q:"kube-apiserver"}}}`, standin.ComponentCrashes)
	w.stall("")
	job.Await("The API server on " + node.Name + " is not ready")
	w.untouched(old)
	w.Patch(node, `{"metadata":{"annotations":{%q:null}}}`, standin.ComponentCrashes)
	job.Wait().Exits(0)
	w.whole()
}

func TestAnotherMasterDiesDuringOrAfterAReplace(t *testing.T) {
	w := newWorld(t)
	w.watchQuorum()
	proxy, shell := w.proxied()
	killAfter(shell, proxy, replace(w.Masters[0]), request(http.MethodDelete, w.Masters[0]), 1, 0)
	w.expireClaim(controlPlaneAnchor())
	w.terminated(w.Masters[0])
	w.awaitWhole()
	peer := sandbox.NodeOf(w.Masters[1])
	w.Patch(sandbox.Node(peer), `{"metadata":{"annotations":{%q:"true"}}}`, standin.EtcdCrashes) // so far, it may be a restart
	w.awaitEtcd(peer + " is unhealthy")
	resumed := w.StartPlugin(replace(w.Masters[0])...).Await("Waiting until etcd is whole")
	w.kill(w.Masters[1])
	w.Plugin(replace(w.Masters[1], "--dry-run")...).Exits(0)
	resumed.Wait().Exits(0).Says("another member has failed since").Never(": etcd is whole")
	w.Plugin(replace(w.Masters[1])...).Exits(0)

	old, lost, before := w.master(0), w.master(1), w.latestRevision()
	killAfter(shell, proxy, replace(old), request(http.MethodPost, "/machines"), 1, 0)
	w.expireClaim(controlPlaneAnchor())
	sandbox.Eventually(t, "the successor votes", func() bool { return w.Plugin("doctor").Contains("votes in etcd") })
	sandbox.Eventually(t, "its revision has rolled out", func() bool { return w.latestRevision() > before && w.settledRevisions() })
	w.kill(lost)
	w.Plugin(replace(old, "--abort")...).Exits(4).Says("stays, since etcd has only 2 other")
	w.Plugin("delete", lost, "--yes").Exits(0).Never("to give it a successor")
	w.awaitWhole()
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
	w.awaitWhole()
	w.Plugin("orphans", "list").Exits(0).Says("No open orphan records")
}
