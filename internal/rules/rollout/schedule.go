// Package rollout says in which steps Machines go, and when a successor can take over. It does no I/O.
package rollout

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Schedule holds the steps. The Machines of one are in flight together, and each begins once the one before has ended.
type Schedule [][]model.Ref

// Of is an intent's own schedule, or else the one that follows from its order.
func Of(s *facts.Snapshot, intent model.Intent) Schedule {
	switch {
	case intent.Steps != nil || len(intent.Targets) == 0:
		return intent.Steps
	case intent.Together:
		return Schedule{intent.Targets}
	}
	var steps Schedule
	for _, target := range intent.Targets {
		last := len(steps) - 1
		if last >= 0 && len(steps[last]) < intent.Parallel && mayJoin(s, steps[last], target) {
			steps[last] = append(steps[last], target)
		} else {
			steps = append(steps, []model.Ref{target})
		}
	}
	return steps
}

func mayJoin(s *facts.Snapshot, step []model.Ref, target model.Ref) bool {
	return !goesAlone(s, target) && !slices.ContainsFunc(step, func(other model.Ref) bool {
		return goesAlone(s, other) || succeeds(s, target, other) || succeeds(s, other, target)
	})
}

// goesAlone is true of the control plane, and of the Machine that runs the controller.
func goesAlone(s *facts.Snapshot, target model.Ref) bool {
	m := s.Machine(target)
	if m == nil {
		return succession.Of(s, target).Successor != nil
	}
	hostsController := m.Node != "" && m.Node == s.Controller.Node
	return m.ControlPlane() || hostsController
}

func succeeds(s *facts.Snapshot, successor, old model.Ref) bool {
	m := Successor(s, s.Machine(old))
	return m != nil && m.Ref == successor
}

// StepOf counts from zero. It is negative for a Machine that the schedule lacks.
func (steps Schedule) StepOf(machine model.Ref) int {
	return slices.IndexFunc(steps, func(step []model.Ref) bool { return slices.Contains(step, machine) })
}

// From is what is left of an intent once a Machine's step has come: that Machine first, the others of its step, and the later steps.
func (steps Schedule) From(machine model.Ref, intent model.Intent) model.Intent {
	intent.Steps = steps[steps.StepOf(machine):]
	intent.Targets = []model.Ref{machine}
	for _, target := range slices.Concat(intent.Steps...) {
		if target != machine {
			intent.Targets = append(intent.Targets, target)
		}
	}
	return intent
}
