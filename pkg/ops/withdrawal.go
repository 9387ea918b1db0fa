package ops

import (
	"context"
	"fmt"

	"github.com/kubectl-machine/kubectl-machine/internal/run/scale"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// withdrawal removes the successor of an unfinished replace, as a target in its own right, and keeps the Machine that it was to succeed.
type withdrawal struct{ resizing }

func (w *withdrawal) begin(ctx context.Context) error { return w.drive(ctx, w.move) }

func (w *withdrawal) move(ctx context.Context, state scale.State) (more bool, err error) {
	switch next := w.scaler.Next(state); {
	case next == scale.Lower:
		return true, w.scaler.Lower(ctx, state)
	case next == scale.VerifyRollBack:
		return w.verify(ctx, state)
	case !state.Marker.Surged() || !scale.Standing(state.Old) || next == scale.SurgeUndone:
		return false, w.overtaken(state)
	case state.Successor() == nil && state.Full():
		if found, err := w.scaler.NameSuccessor(ctx, state); found || err != nil {
			return true, err
		}
		return false, w.overtaken(state)
	}
	return true, w.withdraw(ctx, state)
}

func (w *withdrawal) withdraw(ctx context.Context, outline scale.State) error {
	judged, err := w.cleared(ctx, outline)
	if err != nil {
		return err
	}
	if successor := judged.Successor(); successor == nil || successor.Ref != w.departure.machine.Ref {
		return w.overtaken(judged)
	}
	return w.scaler.Withdraw(ctx, judged)
}

// verify leaves the old Machine queued only for a selection that may still want it.
func (w *withdrawal) verify(ctx context.Context, state scale.State) (more bool, err error) {
	absorbed, err := w.scaler.VerifyRollBack(ctx, state.Marker.Successor)
	if err != nil {
		return false, err
	}
	if absorbed {
		return true, w.withdraw(ctx, state)
	}
	w.kit.report.Done("MachineSet %s keeps %s instead", state.Set.Name, w.scaler.Machine.Name)
	w.kit.report.Remark("the replace of %s is called off, and that Machine stays in its place", w.scaler.Machine.Name)
	if state.Old != nil {
		w.kit.recorder.TakeBack(ctx, state.Old)
	}
	if w.departure.intent.ScaleDown && state.Marker.Selection != "" {
		return false, nil
	}
	return false, write.Retry(ctx, func() error { return w.drop(ctx) })
}

func (w *withdrawal) drop(ctx context.Context) error {
	state, err := w.scaler.Read(ctx)
	if err != nil {
		return err
	}
	return w.scaler.Drop(ctx, state)
}

func (w *withdrawal) overtaken(state scale.State) error {
	return fmt.Errorf("the replace of %s, which this Machine was to succeed, has moved on since the plan was made; %s; run the command again", w.scaler.Machine.Name, state.Size())
}

func (w *withdrawal) finish(ctx, _ context.Context) (model.Outcome, error) {
	if w.departure.intent.Replace {
		w.departure.successor = &w.scaler.Machine
		return w.departure.watch(ctx, model.Replaced)
	}
	return w.departure.watch(ctx, model.Deleted)
}
