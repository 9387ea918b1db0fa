package ops

import (
	"context"
	"fmt"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/run/scale"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// resizing is what a scale-down and a replacement share: a set that has to give up exactly one Machine.
type resizing struct {
	kit       *kit
	departure *departure
	scaler    *scale.Scaler
}

func newResizing(d *departure, t *target, operation machineset.Operation) resizing {
	k := d.kit
	count, _ := api.Scalable(t.set) // the plan has refused a set without one
	scaler := &scale.Scaler{
		Operation: operation, Machine: t.ref, Set: t.set.Ref, Count: count, Remaining: d.remaining,
		Judge: k.judge, Reader: k.reader, Writer: k.writer, Recorder: k.recorder, Report: k.report,
	}
	if t.marker != nil && t.marker.Begun() {
		scaler.Machine, scaler.Begun, scaler.Successor = t.marker.Machine, true, t.marker.Successor
	}
	return resizing{kit: k, departure: d, scaler: scaler}
}

// drive makes moves under the claim on the set, each on a fresh state, until move says that none is left for now.
func (r resizing) drive(ctx context.Context, move func(context.Context, scale.State) (more bool, err error)) error {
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
	return r.departure.around(ctx, func() error { return r.scaler.Under(ctx, moves) })
}

// lastCheck reads and judges afresh.
func (r resizing) lastCheck(ctx context.Context, outline scale.State) (scale.State, error) {
	judged, err := r.scaler.Judged(ctx, outline, r.departure.remaining)
	if err != nil {
		return judged, err
	}
	if r.departure.unmatched(judged.Look) && !judged.Marker.Removed() {
		return judged, r.spare(ctx, judged)
	}
	return judged, r.kit.judge.LastCheck(judged.Snapshot, r.departure.remaining)
}

// spare ends the operation on a Machine that no longer matches. What becomes of a successor takes a plan of its own.
func (r resizing) spare(ctx context.Context, state scale.State) error {
	unmatched := r.departure.selection.unmatched()
	if state.Marker.Begun() {
		return ending.Pending("%s, so it is untouched; run the command again to see what becomes of the successor", unmatched)
	}
	if err := r.scaler.Drop(ctx, state); err != nil {
		return err
	}
	return ending.Skipped("%s", unmatched)
}

// cleared is the state on which the target may pass the point of no return.
func (r resizing) cleared(ctx context.Context, outline scale.State) (scale.State, error) {
	judged, err := r.lastCheck(ctx, outline)
	if err != nil {
		return judged, err
	}
	m := r.departure.see(judged.Look)
	if m == nil {
		return judged, write.ErrStale
	}
	return judged, r.departure.prepare(ctx, judged.Look, m)
}

func (r resizing) remove(ctx context.Context, outline scale.State) error {
	judged, err := r.cleared(ctx, outline)
	if err != nil {
		return err
	}
	if !scale.Standing(judged.Old) {
		return write.ErrStale
	}
	return r.scaler.Remove(ctx, judged)
}

// verifyShrink finishes the job if a sibling has absorbed the shrink: the set then replaces the Machine, in that sibling's place.
func (r resizing) verifyShrink(ctx context.Context, outline scale.State) error {
	absorbed, err := r.scaler.VerifyShrink(ctx)
	if err != nil || !absorbed {
		return err
	}
	r.kit.report.Standing = "its set has shrunk, and this Machine has yet to be deleted"
	return r.remove(ctx, outline)
}

// verifyRollBack is true once the successor has gone. If a sibling has gone instead, it removes the successor too.
func (r resizing) verifyRollBack(ctx context.Context, outline scale.State) (done bool, err error) {
	absorbed, err := r.scaler.VerifyRollBack(ctx, outline.Marker.Successor)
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
	return false, r.scaler.RollBack(ctx, outline)
}

func (r resizing) keepInSiblingsPlace(ctx context.Context, state scale.State) error {
	if err := r.scaler.Unchoose(ctx, state, state.Successor()); err != nil {
		return err
	}
	if err := r.scaler.Requeue(ctx, state); err != nil {
		return err
	}
	return ending.CalledOff("its successor %s has become Ready, and stays in the place of the Machine that went; %s", state.Successor().Name, state.Size())
}

// seeOffSuccessor follows the one that a rollback has removed. Should that take too long, its record stays pending.
func (r resizing) seeOffSuccessor(ctx context.Context) {
	if successor := r.scaler.Withdrawn; successor != nil && seeOff(ctx, r.kit, successor) != nil {
		r.kit.report.Remark("the deletion of %s goes on in the cluster", successor.Name)
	}
}

// givenUp hands over to the watch. A run that resumes may have been given --skip-drain only now.
func (r resizing) givenUp(ctx context.Context, state scale.State) error {
	if r.scaler.Absorbed || state.Old != nil && state.Old.Detached {
		r.kit.report.Done("Deletion accepted")
	} else {
		r.kit.report.Done("MachineSet %s shrank by this Machine", state.Set.Name)
	}
	if !r.departure.intent.SkipDrain || !judge.Changes(r.departure.intent, state.Old) {
		return nil
	}
	_, err := r.cleared(ctx, state)
	return err
}

// preempted ends an operation whose Machine something else has deleted. It removes no Machine that would stay.
func (r resizing) preempted(ctx context.Context, state scale.State) error {
	size, err := r.abandon(ctx, state)
	if err != nil {
		return err
	}
	return fmt.Errorf("something else deleted %s first; %s", r.scaler.Machine.Name, size)
}

// abandon takes back all that it can of an operation whose Machine has gone, and says what size that leaves the set.
func (r resizing) abandon(ctx context.Context, state scale.State) (size string, err error) {
	for _, m := range []*model.Machine{state.Old, state.Successor()} {
		if err := r.scaler.Unchoose(ctx, state, m); err != nil {
			return "", err
		}
	}
	size = state.Size()
	if state.MayGiveBack() {
		if err := r.scaler.Unsurge(ctx, state); err != nil {
			return "", err
		}
		size = machineset.Sizer(state.Set) + " is back at its size"
	} else if surplus := state.Surplus(); surplus > 0 {
		size += fmt.Sprintf(", %d more than before; choose what to give up, with delete --scale-down", surplus)
	}
	return size, r.scaler.Drop(ctx, state)
}

func (r resizing) tidy(ctx context.Context) {
	r.scaler.Tidy(ctx)
	r.departure.undo(ctx)
}
