package scale

import (
	"context"
	"fmt"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// resizing is what a scale-down and a replacement share: a set that has to give up exactly one Machine.
type resizing struct {
	env     *removal.Env
	removal *removal.Removal
	scaler  *scaler
}

// Target is a Machine whose set is to give it up.
type Target struct {
	Env     *removal.Env
	Removal *removal.Removal
	Set     *facts.Set
	// Marker is what an earlier run has left on the set, or nil.
	Marker *record.Marker
}

func newResizing(t Target, operation model.Operation) resizing {
	env := t.Env
	count, _ := kube.CountOf(t.Set) // the plan has refused a set without one
	scaler := &scaler{
		Operation: operation, Machine: t.Removal.Intent.Targets[0], Set: t.Set.Ref, Count: count, Remaining: t.Removal.Remaining,
		Judge: env.Judge, Reader: env.Reader, Writer: env.Writer, Recorder: env.Recorder, Report: env.Report,
	}
	if t.Marker != nil && t.Marker.Begun() {
		scaler.Machine, scaler.Begun, scaler.Successor = t.Marker.Machine, true, t.Marker.Successor
	}
	return resizing{env: env, removal: t.Removal, scaler: scaler}
}

// drive makes moves under the claim on the set, each on a fresh state, until move says that none is left for now.
func (r resizing) drive(ctx context.Context, move func(context.Context, setState) (more bool, err error)) error {
	moves := func() error {
		for {
			state, err := r.scaler.Read(ctx)
			if err != nil {
				return err
			}
			more, err := r.scaler.Rekey(ctx, state)
			if !more {
				more, err = move(ctx, state)
			}
			if err != nil || !more {
				return err
			}
		}
	}
	return r.removal.Around(ctx, func() error { return r.scaler.Under(ctx, moves) })
}

// lastCheck reads and judges afresh.
func (r resizing) lastCheck(ctx context.Context, overview setState) (setState, error) {
	judged, err := r.scaler.Judged(ctx, overview, r.removal.Remaining)
	if err != nil {
		return judged, err
	}
	if r.removal.Unmatched(judged.Reading) && !judged.Marker.Removed() {
		return judged, r.spare(ctx, judged)
	}
	return judged, r.env.Judge.LastCheck(judged.Snapshot, r.removal.Remaining)
}

// spare ends the operation on a Machine that no longer matches. What becomes of a successor takes a plan of its own.
func (r resizing) spare(ctx context.Context, state setState) error {
	unmatched := r.removal.Selection.Mismatch()
	if state.Marker.Begun() {
		return ending.Pending("%s, so it is untouched; run the command again to see what becomes of the successor", unmatched)
	}
	if err := r.scaler.Drop(ctx, state); err != nil {
		return err
	}
	return ending.Skipped("%s", unmatched)
}

// cleared is the state on which the target may pass the point of no return.
func (r resizing) cleared(ctx context.Context, overview setState) (setState, error) {
	judged, err := r.lastCheck(ctx, overview)
	if err != nil {
		return judged, err
	}
	m := r.removal.See(judged.Reading)
	if m == nil {
		return judged, write.ErrStale
	}
	return judged, r.removal.Prepare(ctx, judged.Reading, m)
}

func (r resizing) remove(ctx context.Context, overview setState) error {
	judged, err := r.cleared(ctx, overview)
	if err != nil {
		return err
	}
	if !judged.Old.Stands() {
		return write.ErrStale
	}
	return r.scaler.Remove(ctx, judged)
}

// verifyShrink finishes the job if a sibling has absorbed the shrink: the set then replaces the Machine, in that sibling's place.
func (r resizing) verifyShrink(ctx context.Context, overview setState) error {
	absorbed, err := r.scaler.VerifyShrink(ctx)
	if err != nil || !absorbed {
		return err
	}
	r.env.Report.Position = progress.Position{Point: progress.ShrunkByOther}
	return r.remove(ctx, overview)
}

// verifyRollBack is true once the successor has gone. If a sibling has gone instead, it removes the successor too.
func (r resizing) verifyRollBack(ctx context.Context, overview setState) (done bool, err error) {
	absorbed, err := r.scaler.VerifyRollBack(ctx, overview.Marker.Successor)
	if err != nil || !absorbed {
		return err == nil, err
	}
	state, err := r.scaler.Read(ctx)
	if err != nil {
		return false, err
	}
	if successor := state.Successor(); successor != nil && nodes.Ready(nodes.Of(state.Snapshot, successor)) {
		return false, r.keepInSiblingsPlace(ctx, state)
	}
	return false, r.scaler.RollBack(ctx, overview)
}

func (r resizing) keepInSiblingsPlace(ctx context.Context, state setState) error {
	if err := r.scaler.Unchoose(ctx, state, state.Successor()); err != nil {
		return err
	}
	if err := r.scaler.Requeue(ctx, state); err != nil {
		return err
	}
	const message = "its successor %s has become Ready, and stays in the place of the Machine that went; %s"
	return ending.CalledOff(message, state.Successor().Name, state.Size())
}

// seeOffSuccessor follows the one that a rollback has removed. Should that take too long, its record stays pending.
func (r resizing) seeOffSuccessor(ctx context.Context) {
	if successor := r.scaler.Withdrawn; successor != nil && removal.SeeOff(ctx, r.env, successor) != nil {
		r.env.Report.Remark("the deletion of %s goes on in the cluster", successor.Name)
	}
}

// givenUp hands over to the watch. A run that resumes may have been given --skip-drain only now.
func (r resizing) givenUp(ctx context.Context, state setState) error {
	detached := state.Old != nil && state.Old.Detached
	if r.scaler.Absorbed || detached {
		r.env.Report.Done("Deletion accepted")
	} else {
		r.env.Report.Done("MachineSet %s shrank by this Machine", state.Set.Name)
	}
	if !r.removal.Intent.SkipDrain || !judge.Changes(r.removal.Intent, state.Old) {
		return nil
	}
	_, err := r.cleared(ctx, state)
	return err
}

// preempted ends an operation whose Machine something else has deleted. It removes no Machine that would stay.
func (r resizing) preempted(ctx context.Context, state setState) error {
	size, err := r.abandon(ctx, state)
	if err != nil {
		return err
	}
	return fmt.Errorf("something else deleted %s first; %s", r.scaler.Machine.Name, size)
}

// abandon takes back all that it can of an operation whose Machine has gone, and says what size that leaves the set.
func (r resizing) abandon(ctx context.Context, state setState) (size string, err error) {
	for _, m := range []*facts.Machine{state.Old, state.Successor()} {
		if err := r.scaler.Unchoose(ctx, state, m); err != nil {
			return "", err
		}
	}
	size = state.Size()
	if state.MayGiveBack() {
		if err := r.scaler.Unsurge(ctx, state); err != nil {
			return "", err
		}
		size = machineset.DescribeCountOwner(state.Set) + " is back at its size"
	} else if surplus := state.Surplus(); surplus > 0 {
		size += fmt.Sprintf(", %d more than before; remove the extra Machines with delete --scale-down", surplus)
	}
	return size, r.scaler.Drop(ctx, state)
}

func (r resizing) Tidy(ctx context.Context) {
	r.scaler.Tidy(ctx)
	r.removal.Undo(ctx)
}

// YieldingTo words the refusal to work on a Machine on which another operation has begun.
func YieldingTo(other model.Operation) string {
	return fmt.Sprintf(`a %s of it was left half-way or is still running; finish that first, as "doctor" shows`, other)
}
