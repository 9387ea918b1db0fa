package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// fleet is one set, whose Machines have Nodes that have been Ready for a minute.
func fleet(names ...string) *facts.Snapshot {
	set := &facts.Set{Ref: model.Ref{Kind: "MachineSet", UID: "set"}, Selector: labels.Everything()}
	s := &facts.Snapshot{Time: noon, Sets: []*facts.Set{set}, Nodes: map[string]*corev1.Node{}}
	for _, name := range names {
		s.Machines = append(s.Machines, &facts.Machine{Ref: model.Ref{Name: name, UID: name}, Owner: set.Ref, Node: name})
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		node.Status.Conditions = []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(noon.Add(-time.Minute))},
		}
		s.Nodes[name] = node
	}
	return s
}

func TestStepsHoldAsManyAsMayGoTogether(t *testing.T) {
	s := fleet("a", "b", "c", "master", "d", "host")
	s.Machines[3].Role, s.Controller.Node = facts.Master, "host"
	for parallel, want := range []string{"a|b|c|master|d|host", "a|b|c|master|d|host", "ab|c|master|d|host", "abc|master|d|host"} {
		intent := model.Intent{Parallel: parallel}
		for _, m := range s.Machines {
			intent.Targets = append(intent.Targets, m.Ref)
		}
		var steps []string
		for _, step := range Of(s, intent) {
			names := ""
			for _, machine := range step {
				names += machine.Name
			}
			steps = append(steps, names)
		}
		if got := strings.Join(steps, "|"); got != want {
			t.Errorf("%d at a time: got %s", parallel, got)
		}
	}
}

func TestWhatIsLeftKeepsTheFellowsOfAStep(t *testing.T) {
	a, b, c, d := model.Ref{Name: "a"}, model.Ref{Name: "b"}, model.Ref{Name: "c"}, model.Ref{Name: "d"}
	left := Schedule{{a}, {b, c}, {d}}.From(c, model.Intent{})
	if fmt.Sprint(left.Targets, left.Steps) != fmt.Sprint([]model.Ref{c, b, d}, [][]model.Ref{{b, c}, {d}}) {
		t.Errorf("got %+v", left)
	}
}

func TestReadySuccessorTakesOverOnlyOnceItIsUsable(t *testing.T) {
	taint := func(key string, effect corev1.TaintEffect) []corev1.Taint {
		return []corev1.Taint{{Key: key, Effect: effect}}
	}
	configs := func(current, desired, state string) map[string]string {
		return map[string]string{nodes.ConfigKey + "currentConfig": current, nodes.ConfigKey + "desiredConfig": desired, nodes.ConfigKey + "state": state}
	}
	cilium, dedicated := taint("node.cilium.io/agent-not-ready", corev1.TaintEffectNoSchedule), taint("dedicated", corev1.TaintEffectNoSchedule)
	for name, c := range map[string]struct {
		change func(set *facts.Set, old, next *corev1.Node)
		usable bool
	}{
		"plain":                       {func(*facts.Set, *corev1.Node, *corev1.Node) {}, true},
		"a start-up taint":            {func(_ *facts.Set, _, next *corev1.Node) { next.Spec.Taints = cilium }, false},
		"the same, from the template": {func(set *facts.Set, _, next *corev1.Node) { set.NodeTaints, next.Spec.Taints = cilium, cilium }, false},
		"a taint of its own":          {func(_ *facts.Set, _, next *corev1.Node) { next.Spec.Taints = dedicated }, false},
		"the set's taint":             {func(set *facts.Set, _, next *corev1.Node) { set.NodeTaints, next.Spec.Taints = dedicated, dedicated }, true},
		"the old node's taint": {func(_ *facts.Set, old, next *corev1.Node) {
			old.Spec.Taints, next.Spec.Taints = dedicated, dedicated
		}, true},
		"a soft taint": {func(_ *facts.Set, _, next *corev1.Node) {
			next.Spec.Taints = taint("spot", corev1.TaintEffectPreferNoSchedule)
		}, true},
		"configured":                 {func(_ *facts.Set, _, next *corev1.Node) { next.Annotations = configs("a", "a", "Done") }, true},
		"to be configured anew":      {func(_ *facts.Set, _, next *corev1.Node) { next.Annotations = configs("a", "b", "Done") }, false},
		"not yet seen by the daemon": {func(_ *facts.Set, old, _ *corev1.Node) { old.Annotations = configs("a", "a", "Done") }, false},
		"awaiting its pool's update": {func(_ *facts.Set, _, next *corev1.Node) {
			next.Spec.Taints = taint(awaitsUpdate, corev1.TaintEffectPreferNoSchedule)
		}, false},
		"beside a hosted node that was upgraded": {func(_ *facts.Set, old, _ *corev1.Node) {
			old.Annotations, old.Labels = configs("a", "a", "Done"), map[string]string{nodePool: "workers"}
		}, true},
		"not yet seen by its pool": {func(_ *facts.Set, _, next *corev1.Node) {
			next.Annotations, next.Status.Conditions[0].LastTransitionTime.Time = configs("a", "a", "Done"), noon
		}, false},
	} {
		s := fleet("old", "next")
		c.change(s.Sets[0], s.Nodes["old"], s.Nodes["next"])
		if got := CanTakeOver(s, s.Machines[1], s.Machines[0]); got != c.usable {
			t.Errorf("%s: it %s", name, Describe(s, s.Machines[1], s.Machines[0]))
		}
	}
}
