package judge

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

func web(ready int, at time.Time) *facts.Snapshot {
	owner := metav1.OwnerReference{Kind: "ReplicaSet", UID: "web", Controller: new(true)}
	pod := runningPod("web", "a")
	pod.OwnerReferences = []metav1.OwnerReference{owner}
	return &facts.Snapshot{
		Time:      at,
		Machines:  []*facts.Machine{{Ref: model.Ref{Name: "a"}, Node: "a"}, {Ref: model.Ref{Name: "b"}, Node: "b"}},
		Pods:      []*corev1.Pod{pod},
		Workloads: []facts.Workload{{Ref: model.Ref{UID: "web"}, Replicas: 2, Ready: ready}},
	}
}

func TestAStepWaitsForAWorkloadThatAnEarlierOneLeftShort(t *testing.T) {
	for name, c := range map[string]struct {
		machine      string
		planned, now int
		after        time.Duration
		want         bool
	}{
		"short since the plan": {"a", 2, 1, time.Minute, true},
		"for too long":         {"a", 2, 1, recovery, false},
		"whole again":          {"a", 2, 2, time.Minute, false},
		"short all along":      {"a", 1, 1, time.Minute, false},
		"on another node":      {"b", 2, 1, time.Minute, false},
	} {
		start, machine := time.Now(), model.Ref{Name: c.machine}
		j := New(model.Plan{}, web(c.planned, start), nil)
		j.recovering(web(c.now, start), machine)
		if got := j.recovering(web(c.now, start.Add(c.after)), machine) != nil; got != c.want {
			t.Errorf("%s: waits is %v", name, got)
		}
	}
}

type change func(*facts.Snapshot)

// shop has the Machines a and b, each with one pod of the same ReplicaSet.
func shop(changes ...change) *facts.Snapshot {
	s := &facts.Snapshot{Time: time.Now(), CLI: []string{"oc"}, WorkloadCLI: []string{"oc"}, Nodes: map[string]*corev1.Node{}}
	s.PodQueries = []facts.PodQuery{{}}
	s.Workloads = []facts.Workload{{Ref: model.Ref{Kind: "ReplicaSet", Namespace: "shop", Name: "web", UID: "web"}, Replicas: 2, Ready: 2}}
	for _, name := range []string{"a", "b"} {
		ref := model.Ref{Kind: "Machine", Name: name, UID: name}
		s.Machines = append(s.Machines, &facts.Machine{Ref: ref, Node: name, Phase: "Running", Instance: facts.Instance{ID: "i-" + name}})
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		node.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("100")}
		s.Nodes[name] = node
		pod := runningPod("web-"+name, name)
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "web", Controller: new(true)}}
		s.Pods = append(s.Pods, pod)
	}
	for _, change := range changes {
		change(s)
	}
	return s
}

func runningPod(name, node string) *corev1.Pod {
	ready := []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
		Spec:       corev1.PodSpec{NodeName: node},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: ready},
	}
}

func barePod(s *facts.Snapshot)     { s.Pods = append(s.Pods, runningPod("debug", "a")) }
func skipsDrain(s *facts.Snapshot)  { s.Machines[0].Drain.Skipped = "it is annotated" }
func shortOfPods(s *facts.Snapshot) { s.Workloads[0].Ready = 1 }

func hooked(s *facts.Snapshot) {
	s.Machines[0].Hooks = []facts.Hook{{Name: "backup", Owner: "backup", Stage: facts.StagePreDrainHook}}
}

func strictBudget(s *facts.Snapshot) {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	budget.Spec = policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MaxUnavailable: new(intstr.FromInt32(0))}
	budget.Status = policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 2, DesiredHealthy: 2, ExpectedPods: 2}
	s.Budgets = append(s.Budgets, budget)
}

func unread(evidence facts.Evidence) change {
	return func(s *facts.Snapshot) {
		s.Gaps = append(s.Gaps, facts.Gap{Evidence: evidence, Reason: "forbidden", Advisory: evidence == facts.EvidenceLog})
	}
}

// verdictOf words what a last check calls for.
func verdictOf(err error) string {
	var news *NewsError
	var recovering *recoveringError
	switch {
	case err == nil:
		return "go on"
	case errors.As(err, &recovering):
		return "wait for " + recovering.Workload.Name
	case errors.As(err, &news):
		var checks []string
		for _, f := range news.Findings {
			checks = append(checks, f.Check)
		}
		return "confirm " + strings.Join(checks, ", ")
	case errors.Is(err, ending.ErrRefused):
		return "refuse for " + strings.Join(ending.Of(err).RefusedBy, ", ")
	}
	return err.Error()
}

func TestLastCheck(t *testing.T) {
	unattended, strict := model.Intent{Unattended: true}, model.Intent{FailOn: model.Warning}
	noBudgets := unread(facts.EvidenceBudgets)
	const pdb = "pdb-blocks-drain"
	for name, c := range map[string]struct {
		// before holds at the plan and afterwards; since, only afterwards.
		before, since []change
		intent        model.Intent
		ignore, want  string
	}{
		"nothing new":              {want: "go on"},
		"a warning that was shown": {before: []change{hooked}, want: "go on"},
		"an error that was shown":  {before: []change{barePod}, ignore: "unmanaged-pod", want: "go on"},
		"a new warning":            {since: []change{hooked}, want: "confirm lifecycle-hook"},
		"a new warning, --fail-on": {since: []change{hooked}, intent: strict, want: "refuse for lifecycle-hook"},
		"a new error":              {since: []change{barePod}, want: "refuse for unmanaged-pod"},
		"another check is ignored": {since: []change{barePod}, ignore: pdb, want: "refuse for unmanaged-pod"},

		"an ignored pod, attended":      {since: []change{barePod}, ignore: "unmanaged-pod", want: "confirm unmanaged-pod"},
		"an ignored pod, unattended":    {since: []change{barePod}, intent: unattended, ignore: "unmanaged-pod", want: "confirm unmanaged-pod"},
		"an ignored budget, attended":   {since: []change{strictBudget}, ignore: pdb, want: "confirm " + pdb},
		"an ignored budget, unattended": {since: []change{strictBudget}, intent: unattended, ignore: pdb, want: "refuse for " + pdb},

		"evidence has become unreadable": {since: []change{noBudgets}, want: "refuse for unchecked"},
		"which no --ignore covers":       {since: []change{noBudgets}, ignore: "unchecked", want: "refuse for unchecked"},
		"it was unreadable all along":    {before: []change{noBudgets}, want: "go on"},
		"it could raise no error":        {since: []change{unread(facts.EvidenceLog)}, want: "go on"},

		"a warning while a workload recovers": {since: []change{hooked, shortOfPods}, want: "wait for web"},
		"an error while a workload recovers":  {since: []change{barePod, shortOfPods}, want: "refuse for unmanaged-pod"},
		"a workload that was short all along": {before: []change{shortOfPods}, since: []change{hooked}, want: "confirm lifecycle-hook"},
	} {
		planned := shop(c.before...)
		ignores := func(f model.Finding) bool { return f.Check == c.ignore }
		plan := model.Plan{Intent: c.intent}
		plan.Intent.Targets = []model.Ref{planned.Machines[0].Ref}
		for _, f := range preflight.Run(planned, plan.Intent) {
			f.Ignored = ignores(f)
			plan.Findings = append(plan.Findings, f)
		}
		err := New(plan, planned, ignores).LastCheck(shop(slices.Concat(c.before, c.since)...), plan.Intent)
		if got := verdictOf(err); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
