package scale

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// RollBack ends a surge by removing a successor that is seen not to be Ready, where preflight allows that.
func (s *scaler) RollBack(ctx context.Context, overview setState) error {
	judged, err := s.judgeSuccessor(ctx, overview)
	if err != nil {
		return err
	}
	return s.withdraw(ctx, judged, successorMayGo)
}

// Discard deletes a detached Machine's successor on the same terms, and so has the set make another.
func (s *scaler) Discard(ctx context.Context, overview setState) error {
	judged, err := s.judgeSuccessor(ctx, overview)
	if err != nil {
		return err
	}
	if err := s.Recorder.Ahead(ctx, judged.Successor()); err != nil {
		return err
	}
	evidence := s.Judge.Basis(judged.Reading, facts.EvidenceSets, facts.EvidenceNodes)
	s.discarded = judged.Successor().Ref
	return s.change(ctx, evidence, write.Withdraw(judged.Successor(), s.Machine))
}

// Stranded is true of a detached Machine that cannot go back, since its set might then give up another than the successor.
func (s *scaler) Stranded(state setState) bool {
	return state.Detached() && s.refuseHazards(state, state.Marker.Successor, machineset.ByAnnotation) != nil
}

func (s *scaler) judgeSuccessor(ctx context.Context, overview setState) (setState, error) {
	successor := overview.Marker.Successor
	intent := model.Intent{Targets: []model.Ref{successor}}
	judged, err := s.Judged(ctx, overview, intent)
	if err != nil {
		return judged, err
	}
	if judged.Marker.Successor != successor || judged.Successor() == nil {
		return judged, s.stale()
	}
	if err := successorMayGo(judged); err != nil {
		return judged, err
	}
	if errs := judge.Blocking(model.Intent{}, preflight.Run(judged.Snapshot, intent), successor); len(errs) > 0 {
		return judged, fmt.Errorf("%s is kept, since %s refuses its removal", successor.Name, errs[0].Check)
	}
	return judged, nil
}

// Withdraw removes a successor that is itself a confirmed target, and so may be Ready, on judged evidence.
func (s *scaler) Withdraw(ctx context.Context, judged setState) error {
	return s.withdraw(ctx, judged, nil)
}

func (s *scaler) withdraw(ctx context.Context, judged setState, mayGo func(setState) error) error {
	successor := judged.Successor()
	evidence := s.Judge.Basis(judged.Reading, facts.EvidenceSets, facts.EvidenceNodes)
	if err := s.Recorder.Ahead(ctx, successor); err != nil {
		return err
	}
	s.Withdrawn = successor
	switch {
	case judged.Marker.Step == record.RollingBack: // a sibling has absorbed the shrink
		return s.change(ctx, evidence, write.Withdraw(successor, s.Machine))
	case machineset.WayToShrink(judged.Set, successor) == machineset.ByHook:
		return s.deleteUnderHook(ctx, evidence, judged, successor)
	}
	return s.annotateAndShrink(ctx, evidence, judged, successor, mayGo)
}

// reattachBesideSuccessor leaves the set one Machine too many. The marker comes first, and counts only once the Machine is back.
func (s *scaler) reattachBesideSuccessor(ctx context.Context, evidence write.Basis, state setState) error {
	marker := withMembers(s.at(ctx, state, record.RollingBack), state)
	marker.Members = append(marker.Members, s.Machine.Name)
	s.members = append(s.members, state.Old)
	if err := s.annotateSet(ctx, state, encode(marker)); err != nil {
		return err
	}
	return s.change(ctx, evidence, write.Reattach(state.Old))
}

// successorMayGo wants to see that the successor's Node is not Ready.
func successorMayGo(state setState) error {
	successor := state.Successor()
	if reason := state.Unread(facts.EvidenceNodes, ""); reason != "" {
		return fmt.Errorf("%s is kept, since its node may be Ready: %s", successor.Name, reason)
	}
	if nodes.Ready(nodes.Of(state.Snapshot, successor)) {
		return fmt.Errorf("%s is kept, since its node is Ready", successor.Name)
	}
	return nil
}

// VerifyRollBack waits until the controller has acted, and queues the Machine again once the successor has gone.
// absorbed is true if a sibling has gone instead, so that the successor has yet to be removed.
func (s *scaler) VerifyRollBack(ctx context.Context, withdrawn model.Ref) (absorbed bool, err error) {
	state, err := s.awaitVictim(ctx, withdrawn, record.RollingBack)
	if err != nil {
		return false, err
	}
	successor := state.Successor()
	if successor == nil {
		s.Withdrawn = cmp.Or(state.Machine(state.Marker.Successor), s.Withdrawn)
		return false, s.Requeue(ctx, state)
	}
	// Where the controller took another replace's failed successor instead, that replace gets ours.
	for _, other := range record.Markers(state.Set) {
		if other.Surged() && slices.Equal(othersGone(state), []string{other.Successor.Name}) {
			s.Withdrawn = s.formerMember(state, other.Successor.Name)
			other.Successor = successor.Ref
			return false, s.annotateSet(ctx, state, encode(other, s.at(ctx, state, record.Queued)))
		}
	}
	return s.missed(ctx, state, successor)
}

// isFellowFailure is true if m is the failed successor of another replace. In a rollback, m will do as well as our own.
func (s *scaler) isFellowFailure(set *facts.Set, m *facts.Machine) bool {
	if m == nil || m.Error == "" {
		return false
	}
	marker := machineset.GrownBy(set, m.Ref)
	return marker != nil && marker.Surged() && marker.Machine != s.Machine
}
