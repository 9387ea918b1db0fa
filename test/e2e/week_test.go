package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// longSet gives its Machines names of 46 characters.
const longSet = "prod-payments-k7x2p-worker-eu-central-1a"

func (w world) addLongSet(size int) (names []string) {
	for i := range size {
		names = append(names, fmt.Sprintf("%s-old%02d", longSet, i+1))
	}
	w.AddSet(longSet, names...)
	return names
}

func (r report) problems() (all []finding) {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f finding) bool { return f.Severity == "info" && f.Check != "machine-outdated" })
}

func TestRollIsOneThingThatAColleagueResumes(t *testing.T) {
	w := newWorld(t)
	old := w.addLongSet(8)
	w.setInstanceType(longSet, "m7i.2xlarge")
	w.RunJob("ledger", sandbox.NodeOf(old[2]), time.Hour, noRetry)
	alice := as(w.Cluster, "alice", documentedRoles(t, "rbac-openshift.yaml"), "")
	roll := alice.StartPlugin("replace", "--machineset", longSet, "--outdated", "--move-first", "--wait-for-jobs", "--reason", "OPS-7 bigger", "--yes").
		Await("3 of 8: Waiting for Job")
	w.Plugin("doctor").Exits(0).Says("is still running: 2 of 8 done")
	roll.Signal(os.Interrupt)
	roll.Wait().Exits(130).Says("To resume:", "Total: 2 of 8 replaced, 1 pending, 5 not started")

	problems := decode[report](t, w.Plugin(asJSON("doctor")...).Exits(2)).problems()
	expect(t, len(problems) == 1 && len(problems[0].Remedy.Commands) > 0, "want one finding with a command: %+v", problems)
	expect(t, strings.Contains(problems[0].Message, `2 of 8 done. Requested by alice: "OPS-7 bigger".`), "got %s", problems[0].Message)
	resume := problems[0].Remedy.Commands[0]
	equal(t, []string{resume}, "oc machine replace -n "+sandbox.Namespace+" --machineset "+longSet+" --outdated --move-first --wait-for-jobs '--reason=OPS-7 bigger'")

	w.Plugin("replace", "--machineset", longSet, "--outdated", "--wait-for-jobs", "--dry-run").Says("It was started with --move-first, which this run lacks")

	w.FinishJob("ledger")
	terminal := w.StartTerminal(80, "bash", "-c", resume)
	terminal.Await("Replace the remaining 6 of 8 Machines?")
	terminal.Type("y\n")
	screen := sandbox.Screen(sandbox.Colour.ReplaceAllString(terminal.Wait().Exits(0).Says("3 of 8: "+old[2], "8 of 8: "+old[7], "Total: 8 of 8 replaced").Stdout, ""))
	fits(t, screen)
	// The plan, the heading and the result.
	expect(t, strings.Count(strings.Join(screen, "\n"), old[7]) <= 3, "the name is repeated:\n%s", strings.Join(screen, "\n"))
	equal(t, w.markers(longSet))
	told := w.told(old[7])
	expect(t, len(told) == 2 && strings.HasPrefix(told[0], "OperationEnded Replace of "+old[7]+" ended: replaced"), "got %q", told)
}

func TestRollResumesAfterAWaitingMachineHasGone(t *testing.T) {
	w := newWorld(t)
	old := w.addLongSet(3)
	w.setInstanceType(longSet, "m7i.2xlarge")
	w.RunJob("ledger", sandbox.NodeOf(old[1]), time.Hour, noRetry)
	command := []string{"replace", "--machineset", longSet, "--outdated", "--wait-for-jobs", "--yes"}
	roll := w.StartPlugin(command...).Await("2 of 3: Waiting for Job")
	expect(t, w.cordoned(old[1]) && !w.cordoned(old[2]), "each node is cordoned only in its turn")
	roll.Signal(os.Interrupt)
	roll.Wait().Exits(130)
	w.Delete(sandbox.Machine(old[2]))
	w.terminated(old[2])
	w.FinishJob("ledger")
	w.Plugin("doctor").Says("2 of 3 done")

	w.Plugin(command...).Exits(0)
	w.terminated(old...)
	equal(t, w.markers(longSet))
	expect(t, len(w.Members(longSet)) == 3, "the set has %v", w.Members(longSet))
}

// fits leaves out commands, which must stay in one piece.
func fits(t *testing.T, screen []string) {
	t.Helper()
	for _, line := range screen {
		isCommand := strings.HasPrefix(strings.TrimSpace(line), "oc ") || strings.Contains(line, "# undo:")
		expect(t, isCommand || utf8.RuneCountInString(line) < 80, "a line does not fit: %q", line)
	}
}

func TestRotationThatIsKilledTakesNoSuccessor(t *testing.T) {
	w := newWorld(t, "other")
	w.AddSet("workers", "a", "b", "c")
	w.Plugin("list", "--older-than", "30d").Exits(0).Says("No Machine", "--older-than 30d")
	time.Sleep(2 * time.Second)
	rotate := []string{"replace", "--machineset", "workers", "--older-than", "1s", "--yes"}
	w.dieAfter(detachesB, rotate...)
	w.expireSteering("b", "c")
	problems := decode[report](t, w.Plugin(asJSON("doctor")...).Exits(2)).problems()
	expect(t, len(problems) == 1 && strings.Contains(problems[0].Message, "1 of 3 done"), "want one finding: %+v", problems)

	// It dies again, with nothing left to do but to remove its markers.
	w.dieAfter(func(r *http.Request) bool { return informs(r) && !w.Exists(sandbox.Machine("c")) }, rotate...)
	w.terminated("a", "b", "c")
	expect(t, len(w.Members("workers")) == 3 && len(w.markers("workers")) == 3, "got %v with markers %v", w.Members("workers"), w.markers("workers"))
	w.Plugin("doctor").Exits(0).Says("has finished")
	w.Plugin("delete", "other", "--yes").Exits(0)
	equal(t, w.markers("workers"))
}

func TestTimeoutThatRollsBackPrintsTheResumeCommand(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a")
	w.successorsHave(standin.NeverJoins)
	w.Plugin("replace", "a", "--yes", "--timeout", "8s").Exits(4).Says("To resume:", "replace a", "timed out after 8s").Never("deadline exceeded")
}

func TestMissingRightIsNamedBeforeThePrompt(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a")
	roles := documentedRoles(t, "rbac-openshift.yaml")
	for without, args := range map[string][]string{
		"delete machines":   {"replace", "a"},
		"patch machinesets": {"delete", "a", "--scale-down"},
		"patch machines":    {"delete", "a", "--force-finalizers"},
		"patch nodes":       {"delete", "a", "--wait-for-jobs"},
	} {
		shell := as(w.Cluster, strings.ReplaceAll(without, " ", "-"), roles, without)
		shell.StartTerminal(80, "kubectl-machine", args...).Wait().Exits(1).Says("you lack the right to "+without, "Nothing was changed").Never("[y/N]", "type a")
	}
	w.untouched("a")
	equal(t, w.markers("workers"))
}

func TestTablesFitWithLongNamesAndACordon(t *testing.T) {
	w := newWorld(t)
	old := w.addLongSet(2)
	w.setInstanceType(longSet, "m7i.2xlarge")
	w.pin(old[0])
	w.Patch(sandbox.Node(sandbox.NodeOf(old[0])), `{"spec":{"unschedulable":true}}`)
	for _, line := range []string{"list", "list -o wide", "list -A --drain", "delete --dry-run " + old[0], "doctor --upgrade", "doctor"} {
		result := w.StartTerminal(80, "kubectl-machine", strings.Fields(line)...).Wait()
		fits(t, sandbox.Screen(sandbox.Colour.ReplaceAllString(result.Stdout, "")))
	}
	equal(t, strings.Fields(w.Plugin("list", "--outdated", "--phase", "running", "-o", "jsonpath={.items[*].machine.name}").Exits(0).Stdout), old...)
}

func TestFleetViewOffersTheSafeRemediesOfOneMachine(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.pin("a")
	options := func(args ...string) []string {
		return decode[report](t, w.Plugin(asJSON(args...)...).Exits(2)).find("pdb-blocks-drain").Remedy.Commands
	}
	fleet := options("doctor")
	expect(t, strings.Contains(fleet[0], "--move-first") && strings.Contains(fleet[1], "--replicas=2"), "got %q", fleet)
	equal(t, fleet, options("doctor", "a")...)
}

func TestListWatchFollowsADeletion(t *testing.T) {
	w := newWorld(t, "other")
	w.AddSet("workers", "old")
	w.hook("old", "preTerminate")
	watch := w.StartPlugin("list", "--machineset", "workers", "--watch").Await("old")
	w.Delete(sandbox.Machine("old"))
	watch.Await("Deleting").Await(w.successor("old"))
	w.liftHooks("old")
	watch.Await("Deleted").Signal(os.Interrupt)
	watch.Wait().Exits(130).Never("other")
}
