package scale

import (
	"context"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// deleteUnderHook begins the way machineset.ByHook. The point of no return comes before the shrink, so that is tried first.
func (s *scaler) deleteUnderHook(ctx context.Context, evidence write.Basis, judged setState, victim *facts.Machine) error {
	if err := s.refuseHazards(judged, victim.Ref, machineset.ByHook); err != nil {
		return err
	}
	if err := s.Writer.Try(ctx, evidence, s.resizing(judged, s.at(ctx, judged, s.stepAfter(victim)), -1)); err != nil {
		return err
	}
	if err := s.choose(ctx, evidence, victim, machineset.ByHook); err != nil {
		return err
	}
	deletion := write.DeleteMachine(victim)
	if victim.Ref != s.Machine {
		deletion = write.Withdraw(victim, s.Machine)
	}
	if err := s.change(ctx, evidence, deletion); err != nil {
		return err
	}
	s.Report.Position = progress.Position{Point: progress.DeletionAccepted, Machine: victim.Name}
	return nil
}

// Lower shrinks the set by the Machine that is deleting under our hook, or waits until it may.
func (s *scaler) Lower(ctx context.Context, state setState) error {
	victim := state.held()
	if !seenDeleting(victim) {
		s.Report.Step("Waiting for the controller to see the deletion")
		return s.awaitSet(ctx, func(now setState) bool { return s.Next(now) != moveLower || seenDeleting(now.held()) })
	}
	marker := s.at(ctx, state, s.stepAfter(victim))
	growthUndone := state.Marker.Step == record.Grown && !state.Grown()
	shrunkAlready := state.Full() || growthUndone
	if shrunkAlready { // by something else, and once more would take a Machine that is to stay
		marker.Replicas = state.Set.Size()
		return s.annotateSet(ctx, state, encode(marker))
	}
	return s.resize(ctx, state.Basis(facts.EvidenceSets), state, marker, -1)
}

// seenDeleting shows that the cache which the set's controller shares with the Machine's has the deletion.
func seenDeleting(m *facts.Machine) bool { return m.Phase == "Deleting" }

// release lifts our hook once the set has seen its new count, and so will make no successor. A rollout makes its own anyway.
func (s *scaler) release(ctx context.Context, victim model.Ref) error {
	mayRelease := func(now setState) bool { return !s.holds(now.Machine(victim)) || passedOn(now.Set) || now.Set.Rolling }
	s.Report.Step("Waiting for its MachineSet to see its new size")
	if err := s.awaitSet(ctx, mayRelease); err != nil {
		return err
	}
	state, err := s.Read(ctx)
	if err != nil || !s.holds(state.Machine(victim)) {
		return err
	}
	return s.unannotate(ctx, state, state.Machine(victim), record.HookKey)
}

func passedOn(set *facts.Set) bool { return set.Settled && set.Replicas == set.Size() }
