package scale

import (
	"context"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
)

// Surge has the set make one more Machine, on judged evidence.
func (s *scaler) Surge(ctx context.Context, judged setState) error {
	evidence := s.Judge.Basis(judged.Reading, facts.EvidenceSets)
	if machineset.WayOf(judged.Snapshot, judged.Set, judged.Old, s.Operation) == machineset.ByDetaching {
		return s.detach(ctx, evidence, judged)
	}
	if err := s.resize(ctx, evidence, judged, s.at(ctx, judged, record.Grown), +1); err != nil {
		return err
	}
	s.Report.Done("%s grown to %s", machineset.DescribeCountOwner(judged.Set), text.Count(judged.Set.Size()+1, "replica"))
	return nil
}

func (s *scaler) detach(ctx context.Context, evidence write.Basis, judged setState) error {
	label := machineset.LabelToDetach(judged.Snapshot, judged.Old)
	marker := withMembers(s.at(ctx, judged, record.Detached), judged)
	detachment := record.Detachment{Set: s.Set, Label: label, Value: judged.Old.Labels[label], Marker: marker}
	if err := s.change(ctx, evidence, write.Detach(judged.Old, detachment)); err != nil {
		return err
	}
	s.Begun = true
	s.Report.Done("Taken out of its MachineSet, which makes a successor")
	return nil
}

// Unsurge ends a surge for which no Machine has to go: none has come of it, or the state may give the replica back.
func (s *scaler) Unsurge(ctx context.Context, state setState) error {
	if state.Detached() {
		return s.reattach(ctx, state)
	}
	if old := state.Old; old != nil && old.Deletion != nil && !seenDeleting(old) && !state.Set.Rolling {
		return s.stale() // the set might not know yet which Machine is leaving
	}
	if reason := state.Set.Unscalable; reason != "" && !state.Set.Rolling {
		return ending.Refused("the added replica stays for now, since taking it back might remove a working Machine: %s", reason)
	}
	return s.resize(ctx, state.Basis(facts.EvidenceSets), state, s.at(ctx, state, record.Queued), -1)
}

// reattach first gives the set time for a Machine that it is about to make: with both, it would choose one to delete.
func (s *scaler) reattach(ctx context.Context, overview setState) error {
	state, err := s.settled(ctx, overview)
	if err != nil {
		return err
	}
	if state.Full() || !state.Detached() {
		return s.stale()
	}
	if err := s.change(ctx, state.Basis(facts.EvidenceSets), write.Reattach(state.Old)); err != nil {
		return err
	}
	return s.Requeue(ctx, state)
}

// MayGiveBack is true where the added replica can go, after something else has deleted the old Machine, at the cost of no Machine
// that would stay: the set still counts the deleting one, or a rollout has yet to replace some of its Machines.
func (s setState) MayGiveBack() bool {
	counted := s.Set.CountsDeleting && s.Old != nil && s.Set.Unscalable == "" && !s.Full()
	stillRolling := s.Set.Rolling && len(machineset.Members(s.Snapshot, s.Set)) > 0
	harmless := counted || stillRolling
	return s.Grown() && harmless
}

// NameSuccessor notes which Machine came of the surge, or waits until the set has created one.
// It returns false if the set is at its size and none did.
func (s *scaler) NameSuccessor(ctx context.Context, state setState) (bool, error) {
	if !state.Full() {
		s.Report.Step("Waiting for its MachineSet to create the successor")
		return true, s.awaitSet(ctx, func(now setState) bool { return now.Full() || s.Next(now) != moveNameSuccessor })
	}
	successor := machineset.SuccessorOf(state.Snapshot, state.Set, state.Marker)
	if successor == nil {
		return false, nil
	}
	marker := state.Marker
	if marker.Successor.Name != "" && marker.Successor != s.discarded {
		s.Report.Warn("Something else deleted successor %s; the set has made another", marker.Successor.Name)
	}
	marker.Successor = successor.Ref
	return true, s.annotateSet(ctx, state, encode(marker))
}

// AwaitSuccessor shows the successor's progress, and returns once there is another move to make.
// It holds no claim. The result says how far the successor had come.
func (s *scaler) AwaitSuccessor(ctx context.Context) (string, error) {
	var shown string
	err := s.awaitSet(ctx, func(now setState) bool {
		progress, status := "", ""
		switch s.Next(now) {
		case moveAwaitSuccessor:
			status = now.SuccessorStatus()
			progress = now.Successor().Name + " " + status
			s.introduce(now.Successor())
		case moveAwaitCreation:
			status = "cannot be made yet: " + whyNoCreation(now)
			progress = status
		default:
			return true
		}
		if progress != shown {
			shown = progress
			s.Report.Step("Successor %s", status)
		}
		return false
	})
	return shown, err
}

// introduce names a successor once, so that its steps have room for their words.
func (s *scaler) introduce(successor *facts.Machine) {
	if s.introduced != successor.Ref {
		s.introduced = successor.Ref
		s.Report.Done("Successor %s created", successor.Name)
	}
}

// whyNoCreation is empty if the set would make a Machine now.
func whyNoCreation(state setState) string {
	if counted := machineset.Counted(state.Snapshot, state.Set); len(counted) > 0 {
		return "the set counts " + counted[0].Name + " until it is gone"
	}
	return text.Clip(state.Set.Trouble)
}

// awaitSet watches until done is true, or the set can no longer be read.
func (s *scaler) awaitSet(ctx context.Context, done func(setState) bool) error {
	return s.Reader.Await(ctx, func(snapshot *facts.Snapshot) bool {
		now, err := s.note(observe.Reading{Snapshot: snapshot})
		return err != nil || done(now)
	})
}
