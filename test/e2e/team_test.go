package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

// informs matches the writes that only tell the team.
func informs(r *http.Request) bool {
	return request(http.MethodPost, "/events")(r) || signs(r)
}

// told returns the plugin's Events about an object.
func (w world) told(name string) (messages []string) {
	var events corev1.EventList
	sandbox.Must(w.t, w.Client.List(w.t.Context(), &events, client.MatchingFields{"source": "kubectl-machine", "involvedObject.name": name}))
	for _, event := range events.Items {
		messages = append(messages, event.Reason+" "+event.Message)
	}
	slices.Sort(messages)
	return messages
}

func TestTheNextAdminSeesWhoAndWhy(t *testing.T) {
	w := newWorld(t, "forced", "quiet")
	w.AddSet("workers", "a", "b")
	w.pin("a")
	alice := as(w.Cluster, "alice", documentedRoles(t, "rbac-openshift.yaml"), "")
	alice.Plugin("delete", "a", "--yes", "--reason", strings.Repeat("x", 201)).Exits(1).Says("may have 200")
	alice.Plugin("delete", "a", "--dry-run", "--reason", "OPS-1").Exits(2)
	equal(t, w.told("a"))
	alice.Plugin("delete", "a", "--yes", "--wait=false", "--ignore", "pdb-blocks-drain", "--reason", "OPS-1 bad disk").Exits(0)
	const said = `DeleteRequested Deletion of a requested by alice: "OPS-1 bad disk". Ignored: pdb-blocks-drain.`
	const ended = "OperationEnded Deletion of a ended: pending (the deletion was accepted)."
	equal(t, w.told("workers"), said, ended)
	w.Plugin("delete", "a", "--timeout", "3s").Exits(4).Says(`Requested by alice: "OPS-1 bad disk".`)
	equal(t, w.told("a"), said, ended)
	w.Run("kubectl", "-n", sandbox.Namespace, "describe", "machineset", "workers").Exits(0).Says("OPS-1 bad disk")

	w.successor("a", "b")
	w.dieAfter(detaches, "replace", "b", "--yes", "--reason", "OPS-2")
	diagnosis(t, w.Shell, "operation-abandoned", `Requested by admin: "OPS-2".`)
	w.Plugin("doctor").Says("replace b", "--reason=OPS-2")

	w.removeLabel("forced")
	alice.Plugin(append(force("forced"), "--reason", "OPS-3")...).Exits(0)
	diagnosis(t, w.Shell, "open-orphan", `Recorded by alice: "OPS-3".`)
	w.Plugin("orphans", "forget", "forced", "--yes", "--reason", "OPS-4").Exits(0)
	told := w.told("forced")
	expect(t, len(told) == 3 && strings.Contains(told[0], "finalizers may be removed") && strings.HasSuffix(told[2], `forgotten by admin: "OPS-4".`), "%v", told)

	as(w.Cluster, "bob", documentedRoles(t, "rbac-openshift.yaml"), "create events").
		Plugin("delete", "quiet", "--yes", "--reason", "OPS-5").Exits(0).Says("No Event was left: you lack the right to create events")
}

// progressLines fails the test unless all of stderr is JSON, and returns the kinds in order, without repeats.
func progressLines(t *testing.T, result sandbox.Result) (kinds []string) {
	t.Helper()
	for line := range strings.Lines(result.Stderr) {
		var event struct {
			Time time.Time
			Kind string
		}
		expect(t, json.Unmarshal([]byte(line), &event) == nil && !event.Time.IsZero(), "%q is no event:%s", line, result)
		kinds = append(kinds, event.Kind)
	}
	return slices.Compact(kinds)
}

func TestScriptsGetEventsTimesAndStricterRefusals(t *testing.T) {
	w := newWorld(t, "held")
	w.AddSet("workers", "a", "b")
	w.Deploy("cache", 1, sandbox.NodeOf("a"))
	strict := []string{"replace", "a", "--yes", "--fail-on", "warning", "--progress=json"}
	refused := w.Plugin(strict...).Exits(2).Says("refused by last-replica", "--ignore last-replica")
	equal(t, progressLines(t, refused), "plan", "error")
	w.Plugin("delete", "a", "--fail-on", "never").Exits(1).Says("choose from")
	w.untouched("a")

	replaced := w.Plugin(asJSON(append(strict, "--move-first")...)...).Exits(0)
	kinds, result := progressLines(t, replaced), decode[report](t, replaced).Results[0]
	expect(t, kinds[0] == "plan" && slices.Contains(kinds, "step-done") && kinds[len(kinds)-1] == "end", "%v", kinds)
	expect(t, result.Successor.Name == w.successor("b") && !result.StartedAt.IsZero() && result.FinishedAt.After(result.StartedAt), "%+v", result)

	equal(t, progressLines(t, w.Plugin("delete", "nobody", "--progress=json").Exits(1)), "error")
	equal(t, progressLines(t, w.Plugin("delete", "b", "--progress=json").Exits(3)), "plan", "error")

	// A warning that arises after the plan stops it too.
	w.Delete(sandbox.NewDeployment(sandbox.AppNamespace, "cache", 1))
	sandbox.Eventually(t, "no pod is left to warn of", func() bool { return len(w.Pods(client.InNamespace(sandbox.AppNamespace))) == 0 })
	terminal := w.StartTerminal(200, "kubectl-machine", "delete", "held", "--fail-on", "warning")
	terminal.Await("[y/N]")
	w.Deploy("late", 1, sandbox.NodeOf("held"))
	terminal.Type("y\n")
	terminal.Wait().Exits(2).Says("arose after the plan")

	w.hook("held", "preTerminate")
	held := w.StartPlugin("delete", "held", "--yes", "--progress=json", "--fail-on", "warning", "--ignore", "last-replica,lifecycle-hook").Await(`"waiting"`)
	held.Signal(os.Interrupt)
	kinds = progressLines(t, held.Wait().Exits(130))
	expect(t, slices.Contains(kinds, "waiting") && kinds[len(kinds)-1] == "resume", "%v", kinds)
}

func TestAdminWhoOnlyJoinsADeletionDoesNotSignIt(t *testing.T) {
	w := newWorld(t, "held")
	w.hook("held", "preTerminate")
	late := w.StartTerminal(200, "kubectl-machine", "delete", "held", "--wait=false", "--reason", "second")
	late.Await("[y/N]")
	w.Plugin("delete", "held", "--yes", "--wait=false", "--reason", "first").Exits(0)
	late.Type("y\n")
	late.Wait().Exits(0)
	diagnosis(t, w.Shell, "deletion-stuck", `Requested by admin: "first".`)
	equal(t, w.told("held"), `DeleteRequested Deletion of held requested by admin: "first".`,
		"OperationEnded Deletion of held ended: pending (the deletion was accepted).")
}
