package judge

import (
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Placeholder stands in for a Machine of which only a marker is left, since a plan may still change things for it.
func Placeholder(machine model.Ref) *facts.Machine {
	return &facts.Machine{Ref: machine, Phase: "Deleted"}
}

// Row is what a plan shows of a Machine.
func Row(index *drain.Index, m *facts.Machine, schedule rollout.Schedule) model.Target {
	row := model.Target{
		Machine:    &model.Machine{Ref: m.Ref, Node: m.Node, Phase: m.Phase, InstanceID: m.Instance.ID, ControlPlane: m.ControlPlane()},
		Step:       schedule.StepOf(m.Ref) + 1,
		NodeStatus: nodes.Describe(index.Snapshot, m),
		SkipsDrain: m.Node != "" && m.Drain.Skipped != "",
		Leaks:      m.Fault(facts.FaultNoFinalizer, facts.FaultNoInfra) != nil,
	}
	if index.Machine(m.Ref) != nil {
		row.Pods = index.PodCount(m)
	}
	return row
}
