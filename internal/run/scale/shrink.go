package scale

import (
	"context"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/checkid"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Remove takes the old Machine past the point of no return, on judged evidence.
func (s *scaler) Remove(ctx context.Context, judged setState) error {
	evidence := s.Judge.Basis(judged.Reading, facts.EvidenceSets)
	switch {
	case judged.Detached() || judged.Marker.Step == record.Shrunk: // the set needs no change, or has had it
		return s.deleteOld(ctx, evidence, judged)
	case machineset.WayToShrink(judged.Set, judged.Old) == machineset.ByHook:
		return s.deleteUnderHook(ctx, evidence, judged, judged.Old)
	}
	return s.annotateAndShrink(ctx, evidence, judged, judged.Old, nil)
}

func (s *scaler) deleteOld(ctx context.Context, evidence write.Basis, judged setState) error {
	if err := s.change(ctx, evidence, write.DeleteMachine(judged.Old)); err != nil {
		return err
	}
	s.Report.Position = progress.Position{Point: progress.DeletionAccepted, Machine: s.Machine.Name}
	return s.Conclude(ctx, judged)
}

// Conclude notes that the old Machine has gone, and that the set has the size which was asked for.
func (s *scaler) Conclude(ctx context.Context, state setState) error {
	marker := s.at(ctx, state, record.Verified)
	marker.Replicas = state.Marker.Replicas
	return s.annotateSet(ctx, state, encode(marker))
}

// stepAfter is the marker's step once the set has been made to give up the old Machine, or else its successor.
func (s *scaler) stepAfter(victim *facts.Machine) record.Step {
	if victim.Ref == s.Machine {
		return record.Shrunk
	}
	return record.RollingBack
}

// annotateAndShrink marks the victim, looks once more, and leaves the set one Machine too many. mayGo, if set, has the last word.
func (s *scaler) annotateAndShrink(
	ctx context.Context, evidence write.Basis, judged setState, victim *facts.Machine, mayGo func(setState) error,
) error {
	if err := s.refuseHazards(judged, victim.Ref, machineset.ByAnnotation); err != nil {
		return err
	}
	if err := s.choose(ctx, evidence, victim, machineset.ByAnnotation); err != nil {
		return err
	}
	kube.Sleep(ctx, controllerLead)
	state, err := s.Read(ctx)
	if err != nil {
		return err
	}
	m := state.Machine(victim.Ref)
	unchanged := s.Next(state) == s.Next(judged) && state.Marker.Successor == judged.Marker.Successor
	if !unchanged || !m.Stands() || len(machineset.Annotated(m)) == 0 || atItsSize(state) != atItsSize(judged) {
		return s.stale()
	}
	if mayGo != nil {
		if err := mayGo(state); err != nil {
			return err
		}
	}
	if err := s.refuseHazards(state, victim.Ref, machineset.ByAnnotation); err != nil {
		return err
	}
	s.members = machineset.Members(state.Snapshot, state.Set)
	if state.Detached() {
		return s.reattachBesideSuccessor(ctx, evidence, state)
	}
	return s.resize(ctx, evidence, state, s.at(ctx, state, s.stepAfter(victim)), -1)
}

// refuseHazards refuses for the first one that the confirmed plan did not ignore. A rollout is no reason to keep an added replica.
func (s *scaler) refuseHazards(state setState, victim model.Ref, way machineset.Way) error {
	if state.Set.Rolling && state.Grown() {
		return nil
	}
	interchangeable := machineset.Interchangeable(state.Snapshot, s.Remaining)
	for _, hazard := range machineset.Hazards(state.Snapshot, state.Set, state.Machine(victim), way, interchangeable) {
		related := state.Set.Ref
		if hazard.Sibling != nil {
			related = hazard.Sibling.Ref
		}
		ignored := s.Judge.Accepts(model.Finding{Check: checkid.ScaleDownAmbiguous, Object: victim, Related: []model.Ref{related}})
		willDo := victim != s.Machine && s.isFellowFailure(state.Set, hazard.Sibling)
		if !ignored && !willDo {
			return ending.Refused("MachineSet %s was left as it is, since it might not remove %s: %s", s.Set.Name, victim.Name, hazard.Reason)
		}
	}
	return nil
}
