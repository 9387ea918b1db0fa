package scale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// VerifyShrink waits until the controller has acted, and notes that the old Machine is the one that went.
// absorbed is true if a sibling has gone instead, so that the old Machine has yet to be removed.
func (s *scaler) VerifyShrink(ctx context.Context) (absorbed bool, err error) {
	state, err := s.awaitVictim(ctx, s.Machine, record.Shrunk)
	if err != nil {
		return false, err
	}
	if !state.Old.Stands() {
		return false, s.Conclude(ctx, state)
	}
	if fellow := s.fellowTaken(state); fellow != nil {
		return false, s.trade(ctx, state, *fellow)
	}
	return s.missed(ctx, state, state.Old)
}

// fellowTaken returns the marker of the later target that the controller took in the old Machine's place, or nil.
func (s *scaler) fellowTaken(state setState) *record.Marker {
	gone := othersGone(state)
	for _, ref := range machineset.Interchangeable(state.Snapshot, s.Remaining) {
		marker := machineset.MarkerOf(state.Set, ref)
		if marker != nil && marker.Operation == s.Operation && !marker.Begun() && slices.Equal(gone, []string{ref.Name}) {
			return marker
		}
	}
	return nil
}

// trade credits a shrink to the target that it took, and leaves the old Machine to the next one.
func (s *scaler) trade(ctx context.Context, state setState, fellow record.Marker) error {
	if m := s.formerMember(state, fellow.Machine.Name); m != nil {
		if err := s.Recorder.Ahead(ctx, m); err != nil {
			return err
		}
	}
	fellow.Step, fellow.At = record.Verified, state.Time.UTC()
	if err := s.annotateSet(ctx, state, encode(fellow, s.at(ctx, state, record.Queued))); err != nil {
		return err
	}
	s.Begun = false
	s.Report.Position = progress.Position{Point: progress.ShrunkByFellow, Set: s.Set.Name, Machine: fellow.Machine.Name}
	s.Report.Done("MachineSet %s removed %s first, which was also selected", s.Set.Name, fellow.Machine.Name)
	return nil
}

// awaitVictim returns the state once the controller has acted on a shrink, whichever Machine it took.
func (s *scaler) awaitVictim(ctx context.Context, victim model.Ref, step record.Step) (setState, error) {
	s.Report.Position = progress.Position{Point: progress.Shrunk, Set: s.Set.Name}
	which := "the successor"
	if victim == s.Machine {
		which = "this Machine"
	}
	s.Report.Step("Waiting for its MachineSet to remove %s", which)
	acted := func(now setState) bool {
		settled := passedOn(now.Set) && len(machineset.Members(now.Snapshot, now.Set)) <= now.Set.Size()
		return settled || !now.Machine(victim).Stands()
	}
	// Sets and Machines are read apart, so bad news counts only when a later reading repeats it.
	for round := 1; ; round++ {
		if err := s.awaitSet(ctx, acted); err != nil {
			return setState{}, err
		}
		state, err := s.Read(ctx)
		switch {
		case err != nil:
			return state, err
		case state.Marker.Step != step:
			return state, s.stale()
		case state.held() != nil:
			if err := s.release(ctx, victim); err != nil {
				return state, err
			}
			return s.Read(ctx)
		case !state.Machine(victim).Stands():
			s.remarkOnOthersGone(state)
			return state, nil
		case round > 1 && acted(state):
			return state, nil
		}
		kube.Sleep(ctx, time.Second)
	}
}

func (s *scaler) remarkOnOthersGone(state setState) {
	if others := strings.Join(othersGone(state), ", "); others != "" && !s.Absorbed {
		s.Report.Remark("the set also lost %s, which was not asked for here", others)
		s.Report.Warn("MachineSet %s also lost %s; something else scaled it or deleted that", s.Set.Name, others)
	}
}

// missed is for a shrink that has left the victim standing. While that is annotated, only a sibling that had failed or was doomed can have
// outranked it, and the job can be finished. Anything else ends the operation.
func (s *scaler) missed(ctx context.Context, state setState, victim *facts.Machine) (absorbed bool, err error) {
	gone := othersGone(state)
	for _, name := range gone {
		if m := s.formerMember(state, name); m != nil {
			if err := s.Recorder.Ahead(ctx, m); err != nil {
				return false, err
			}
		}
	}
	others := strings.Join(gone, ", ")
	if others != "" && len(machineset.Annotated(victim)) > 0 {
		s.tellAbsorbed(others, victim)
		return true, nil
	}
	if err := s.Unchoose(ctx, state, victim); errors.Is(err, write.ErrStale) {
		return false, err
	} else if err != nil {
		s.Report.Remark("it is still annotated for deletion: %v", err)
	}
	if err := s.Requeue(ctx, state); errors.Is(err, write.ErrStale) {
		return false, err
	}
	if others == "" {
		return false, fmt.Errorf("no Machine was removed: %s again, so something else drives its size", state.Size())
	}
	const message = "WRONG MACHINE: MachineSet %s removed %s instead of %s, which still exists; something removed its delete annotation"
	return false, &ending.Error{Kind: ending.ErrFailed, Outcome: model.WrongMachine, Message: fmt.Sprintf(message, s.Set.Name, others, victim.Name)}
}

func (s *scaler) tellAbsorbed(others string, victim *facts.Machine) {
	if s.Absorbed {
		return
	}
	s.Absorbed = true
	const message = "MachineSet %s removed %s, which had just failed or been marked for deletion. Checking again, to delete %s itself"
	s.Report.Warn(message, s.Set.Name, others, victim.Name)
	s.Report.Remark("the set first removed %s, which had just failed or been marked for deletion, and makes another in its place", others)
}

// formerMember is nil for a Machine that is gone, and that this run has never seen.
func (s *scaler) formerMember(state setState, name string) *facts.Machine {
	for _, m := range slices.Concat(s.members, state.Machines) {
		if m.Name == name {
			return m
		}
	}
	return nil
}

// ShrunkTo is the size that a shrunk marker gave the set. The earlier releases stored only who its members were.
func (s setState) ShrunkTo() int { return max(s.Marker.Replicas, len(s.Marker.Members)-1) }

// Regrown says that something has raised the set since this operation shrank it; empty if nothing has.
func (s setState) Regrown(wanted int) string {
	if machineset.SizeAtRest(s.Set) <= wanted {
		return ""
	}
	return fmt.Sprintf("%s has put the replicas back: %s, not %d", cmp.Or(s.Set.GitOps, "something"), s.Size(), wanted)
}

// othersGone names the members that have left the set since it was shrunk, other than by this plugin's hand.
func othersGone(state setState) []string {
	var accounted []string
	for _, m := range state.Machines {
		if m.Stands() {
			accounted = append(accounted, m.Name)
		}
	}
	for _, marker := range record.Markers(state.Set) {
		if marker.Removed() {
			accounted = append(accounted, marker.Machine.Name)
		} else if marker.Step == record.RollingBack {
			accounted = append(accounted, marker.Successor.Name)
		}
	}
	var gone []string
	for _, name := range state.Marker.Members {
		if !slices.Contains(accounted, name) {
			gone = append(gone, name)
		}
	}
	return gone
}
