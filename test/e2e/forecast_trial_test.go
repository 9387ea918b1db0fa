package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

var (
	updates = flag.Int("updates", 300, "how many clusters a long run updates in place")
	rolls   = flag.Int("rolls", 100, "how many it rolls under Cluster API")
)

// prophecy is what the plugin and a simple rule said of one generated cluster's update, and what then happened.
type prophecy struct{ reality, plugin, rule string }

// holdToTargets is for a trial that is large enough to have rates.
func holdToTargets(t *testing.T, cases int, tally map[prophecy]int) {
	blocked, refused, unknown := 0, 0, 0
	for outcome := range tally {
		switch {
		case outcome.reality == "blocks":
			blocked += tally[outcome]
		case outcome.plugin == "refused":
			refused += tally[outcome]
		}
		if outcome.plugin == "unknown" {
			unknown += tally[outcome]
		}
	}
	expect(t, blocked >= cases/3, "%d of %d updates block", blocked, cases)
	expect(t, refused <= (cases-blocked)*2/100, "%d finishing updates were refused", refused)
	expect(t, unknown <= cases*5/100, "%d forecasts are unknown", unknown)
}

// prophesy asks the plugin, has update begin, and waits until that has finished or stands still.
func (s *scenario) prophesy(t *testing.T, shell *sandbox.Shell, c sandbox.Cluster, pools []string, begin func(), finished func() bool) prophecy {
	result := shell.Plugin(asJSON("doctor", "--upgrade", "--pool", strings.Join(pools, ","))...)
	found := decode[struct {
		Pools    []struct{ Verdict string }
		Findings []finding
	}](t, result)
	outcome := prophecy{reality: "blocks", plugin: "clean", rule: "passes"}
	for _, verdict := range []string{"unknown", "refused"} {
		if slices.ContainsFunc(found.Pools, func(pool struct{ Verdict string }) bool { return pool.Verdict == verdict }) {
			outcome.plugin = verdict
		}
	}
	expect(t, len(found.Pools) == len(pools) && (result.Code == 0) == (outcome.plugin == "clean"), "got %s", result)
	var budgets policyv1.PodDisruptionBudgetList
	sandbox.Must(t, c.Client.List(t.Context(), &budgets, client.InNamespace(s.namespace)))
	if slices.ContainsFunc(budgets.Items, func(b policyv1.PodDisruptionBudget) bool { return b.Status.DisruptionsAllowed == 0 }) {
		outcome.rule = "refuses"
	}
	before := s.describeNodes(c) + s.describe(c)
	begin()
	// A busy computer can pause an update for longer than most are given, so a miss has to last.
	if s.awaitUpdate(c, finished, 8*time.Second) || outcome.plugin == "clean" && s.awaitUpdate(c, finished, 40*time.Second) {
		outcome.reality = "finishes"
	}
	missed := outcome.reality == "blocks" && outcome.plugin == "clean"
	if missed || outcome.reality == "finishes" && outcome.plugin == "refused" || outcome.plugin == "unknown" {
		said := ""
		for _, f := range found.Findings {
			said += "\n  " + f.Message
		}
		t.Logf("%+v\nbefore:\n%safter:\n%s%s", outcome, before, s.describeNodes(c)+s.describe(c), said)
	}
	expect(t, !missed, "a blocked update was called clean")
	return outcome
}

func (s *scenario) liveNodes(c sandbox.Cluster) []corev1.Node {
	var nodes corev1.NodeList
	sandbox.Must(c.T, c.Client.List(c.T.Context(), &nodes, client.MatchingLabels{"case": s.namespace}))
	return nodes.Items
}

func (s *scenario) describeNodes(c sandbox.Cluster) (text string) {
	for _, node := range s.liveNodes(c) {
		text += fmt.Sprintf("  %s in %s, zone %q, %s CPU, cordoned %t, updated %t, ready %s\n", node.Name, node.Labels["sandbox.test/pool"],
			node.Labels[corev1.LabelTopologyZone], node.Status.Allocatable.Cpu(), node.Spec.Unschedulable, sandbox.IsUpdated(node), node.Status.Conditions[0].Status)
	}
	return text
}

// awaitUpdate gives up once nothing has changed for a while, and the API would still evict no pod from a cordoned Node.
func (s *scenario) awaitUpdate(c sandbox.Cluster, finished func() bool, quiet time.Duration) bool {
	last, since := "", time.Now()
	for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); time.Sleep(700 * time.Millisecond) {
		if finished() {
			return true
		}
		pods := c.Pods(client.InNamespace(s.namespace))
		if now := s.describeNodes(c) + describePods(pods); !s.atRest(c, pods) || now != last {
			last, since = now, time.Now()
		}
		if s.controllersHaveWork != nil && s.controllersHaveWork() {
			since = time.Now()
		}
		// A Node that someone else has cordoned keeps its pods, so those only buy some more time.
		waited := time.Since(since)
		stands := waited > 4*quiet || waited > quiet && !s.couldDrain(c, pods)
		// The time may have gone on these very requests, so the state has to be the same after them.
		if stands && last == s.describeNodes(c)+describePods(c.Pods(client.InNamespace(s.namespace))) {
			return finished()
		}
	}
	c.T.Fatalf("the update neither ends nor rests:\n%s", last)
	return false
}

// couldDrain is true if a cordoned Node is empty, or has a pod that could be evicted now.
func (s *scenario) couldDrain(c sandbox.Cluster, pods []corev1.Pod) bool {
	evictable := func(pod corev1.Pod) bool {
		eviction := &policyv1.Eviction{ObjectMeta: sandbox.Meta(s.namespace, pod.Name), DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}}
		return c.Clientset.CoreV1().RESTClient().Post().Namespace(s.namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
			Body(eviction).MaxRetries(0).Do(c.T.Context()).Error() == nil
	}
	return slices.ContainsFunc(s.liveNodes(c), func(node corev1.Node) bool {
		left := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node.Name })
		return node.Spec.Unschedulable && (len(left) == 0 || slices.ContainsFunc(left, evictable))
	})
}
