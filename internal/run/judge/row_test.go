package judge

import (
	"reflect"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestRow(t *testing.T) {
	fault := func(kind facts.FaultKind) change {
		return func(s *facts.Snapshot) { s.Machines[0].Faults = []facts.Fault{{Kind: kind}} }
	}
	noNode := func(s *facts.Snapshot) { s.Machines[0].Node = "" }
	for name, c := range map[string]struct {
		changes []change
		want    model.Target
	}{
		"as it runs":          {nil, model.Target{Pods: 1, NodeStatus: "Ready"}},
		"one more pod":        {[]change{barePod}, model.Target{Pods: 2, NodeStatus: "Ready"}},
		"the pods are unread": {[]change{unread(facts.EvidencePods)}, model.Target{Pods: -1, NodeStatus: "Ready"}},
		"no drain":            {[]change{skipsDrain}, model.Target{Pods: 1, NodeStatus: "Ready", SkipsDrain: true}},
		"no Node to drain":    {[]change{skipsDrain, noNode}, model.Target{}},
		"no finalizer":        {[]change{fault(facts.FaultNoFinalizer)}, model.Target{Pods: 1, NodeStatus: "Ready", Leaks: true}},
		"no InfraMachine":     {[]change{fault(facts.FaultNoInfra)}, model.Target{Pods: 1, NodeStatus: "Ready", Leaks: true}},
		"another fault":       {[]change{fault(facts.FaultPaused)}, model.Target{Pods: 1, NodeStatus: "Ready"}},
	} {
		s := shop(c.changes...)
		m := s.Machines[0]
		want := c.want
		want.Step, want.Machine = 2, &model.Machine{Ref: m.Ref, Node: m.Node, Phase: "Running", InstanceID: "i-a"}
		if got := Row(drain.NewIndex(s), m, rollout.Schedule{{s.Machines[1].Ref}, {m.Ref}}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v of %+v, want %+v", name, got, got.Machine, want)
		}
	}
}

func TestRowOfAMachineThatIsGone(t *testing.T) {
	gone := model.Ref{Kind: "Machine", Name: "gone", UID: "gone"}
	want := model.Target{Machine: &model.Machine{Ref: gone, Phase: "Deleted"}, Step: 1}
	if got := Row(drain.NewIndex(shop()), Placeholder(gone), rollout.Schedule{{gone}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v of %+v, want %+v", got, got.Machine, want)
	}
}
