package e2e

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

var (
	firstSeed = flag.Int("seed", 50000, "the first seed of the generated clusters")
	drains    = flag.Int("drains", 2000, "how many clusters a long run generates")
)

// trial is what was predicted of one generated cluster, and what then happened.
type trial struct{ reality, plugin, oc string }

// tryEach runs a subtest for each seed, some at a time, and logs and returns how often each outcome came.
func tryEach[Outcome comparable](t *testing.T, cases, atOnce int, try func(t *testing.T, seed int) Outcome) map[Outcome]int {
	var mu sync.Mutex
	tally, seeds := map[Outcome]int{}, make(chan int, cases)
	for i := range cases {
		seeds <- *firstSeed + i
	}
	close(seeds)
	var workers sync.WaitGroup
	for range atOnce {
		workers.Go(func() {
			for seed := range seeds {
				t.Run(fmt.Sprint(seed), func(t *testing.T) {
					outcome := try(t, seed)
					mu.Lock()
					defer mu.Unlock()
					tally[outcome]++
				})
			}
		})
	}
	workers.Wait()
	for _, outcome := range slices.SortedFunc(maps.Keys(tally), func(a, b Outcome) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }) {
		t.Logf("%4d %+v", tally[outcome], outcome)
	}
	return tally
}

func TestLongPredictionMatchesReality(t *testing.T) {
	t.Parallel()
	plane, cases := openShiftPlanes.borrow(t), size(6, *drains)
	tally := tryEach(t, cases, 6, func(t *testing.T, seed int) trial { return generate(seed).try(t, sandbox.Cluster{Plane: plane, T: t}) })

	count := func(keep func(trial) bool) (n int) {
		for outcome, times := range tally {
			if keep(outcome) {
				n += times
			}
		}
		return n
	}
	blocked := count(func(o trial) bool { return o.reality == "blocks" })
	refused := count(func(o trial) bool { return o.reality == "finishes" && o.plugin == "refused" })
	unknown := count(func(o trial) bool { return o.plugin == "unknown" })
	expect(t, blocked >= max(cases/4, 1), "only %d of %d drains block", blocked, cases)
	expect(t, refused <= (cases-blocked)/100, "%d finishing drains were refused", refused)
	expect(t, unknown <= cases*3/100, "%d drains are unknown", unknown)
}

func (s *scenario) try(t *testing.T, c sandbox.Cluster) (outcome trial) {
	targets := s.targets
	s.build(c)
	defer s.remove(c)
	shell := sandbox.NewShell(t, c.Kubeconfig)
	result := shell.Plugin(asJSON(append([]string{"delete", "--dry-run", "--ignore", "local-volume,unmanaged-pod", "-n", s.namespace}, targets...)...)...)
	found := decode[report](t, result)
	switch {
	case result.Code == 2:
		outcome.plugin = "refused"
	case slices.ContainsFunc(found.Findings, func(f finding) bool { return f.Check == "pdb-blocks-drain" && f.Severity == "unknown" }):
		outcome.plugin = "unknown"
	default:
		outcome.plugin = "clean"
	}
	listAgreesWithDryRuns(t, shell, s.namespace)
	if *long && sandbox.HaveOC() {
		outcome.oc = dryRunDrain(shell, targets)
	}

	before := s.describe(c)
	outcome.reality = "finishes"
	if slices.ContainsFunc(targets, func(node string) bool { return !s.drain(c, node) }) {
		outcome.reality = "blocks"
	}
	if missed := outcome.reality == "blocks" && outcome.plugin == "clean"; missed || outcome.reality == "finishes" && outcome.plugin == "refused" || outcome.plugin == "unknown" {
		t.Logf("%+v for %v, replaced %v, unplugged %q\nbefore:\n%safter:\n%s%+v", outcome, targets, s.replaced, s.unplugged, before, s.describe(c), found.find("pdb-blocks-drain").Message)
		if missed {
			t.Error("a blocked drain was reported clean")
		}
	}
	return outcome
}

func dryRunDrain(shell *sandbox.Shell, nodes []string) string {
	job := shell.Start(shell.Command("oc", append([]string{"adm", "drain", "--dry-run=server", "--force", "--ignore-daemonsets"}, nodes...)...))
	defer job.Kill()
	retries := func() bool { return strings.Contains(job.Stderr.String(), "will retry") }
	sandbox.Eventually(shell.T, "oc has an answer", func() bool { return job.Ended() || retries() })
	if retries() {
		return "retries for ever"
	} else if job.Wait().Code != 0 {
		return "fails"
	}
	return "passes"
}

func describePods(pods []corev1.Pod) (text string) {
	for _, pod := range pods {
		text += fmt.Sprintf("  %s on %q, ready %q, %s CPU\n", pod.Name, pod.Spec.NodeName, condition(pod, corev1.PodReady), pod.Spec.Containers[0].Resources.Requests.Cpu())
	}
	return text
}

func (s *scenario) describe(c sandbox.Cluster) string {
	text := describePods(c.Pods(client.InNamespace(s.namespace)))
	for _, object := range s.objects {
		if budget, ok := object.(*policyv1.PodDisruptionBudget); ok && c.Exists(budget) {
			text += fmt.Sprintf("  budget %s has %d and needs %d\n", budget.Name, budget.Status.CurrentHealthy, budget.Status.DesiredHealthy)
		}
	}
	return text
}
