package scale

import (
	"context"
	"fmt"

	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// withdrawal removes the successor of an unfinished replace, as a target in its own right, and keeps the Machine that it was to succeed.
type withdrawal struct{ resizing }

// NewWithdrawal takes the successor as its target, with the marker of the Machine that stays.
func NewWithdrawal(t Target) removal.Operation { return &withdrawal{newResizing(t, model.Replace)} }

func (w *withdrawal) Begin(ctx context.Context) error { return w.drive(ctx, w.move) }

func (w *withdrawal) move(ctx context.Context, state setState) (more bool, err error) {
	switch next := w.scaler.Next(state); {
	case next == moveLower:
		return true, w.scaler.Lower(ctx, state)
	case next == moveVerifyRollBack:
		return w.verify(ctx, state)
	case !state.Marker.Surged() || !state.Old.Stands() || next == moveSurgeUndone:
		return false, w.overtaken(state)
	case state.Successor() == nil && state.Full():
		if found, err := w.scaler.NameSuccessor(ctx, state); found || err != nil {
			return true, err
		}
		return false, w.overtaken(state)
	}
	return true, w.withdraw(ctx, state)
}

func (w *withdrawal) withdraw(ctx context.Context, overview setState) error {
	judged, err := w.cleared(ctx, overview)
	if err != nil {
		return err
	}
	if successor := judged.Successor(); successor == nil || successor.Ref != w.removal.Machine.Ref {
		return w.overtaken(judged)
	}
	return w.scaler.Withdraw(ctx, judged)
}

// verify leaves the old Machine queued only for a selection that may still want it.
func (w *withdrawal) verify(ctx context.Context, state setState) (more bool, err error) {
	absorbed, err := w.scaler.VerifyRollBack(ctx, state.Marker.Successor)
	if err != nil {
		return false, err
	}
	if absorbed {
		return true, w.withdraw(ctx, state)
	}
	w.env.Report.Done("MachineSet %s keeps %s instead", state.Set.Name, w.scaler.Machine.Name)
	w.env.Report.Remark("the replace of %s is called off, and that Machine stays in its place", w.scaler.Machine.Name)
	if state.Old != nil {
		w.env.Recorder.TakeBack(ctx, state.Old)
	}
	if w.removal.Intent.Operation == model.ScaleDown && state.Marker.Selection != "" {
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

func (w *withdrawal) overtaken(state setState) error {
	const message = "the replace of %s, which this Machine was to succeed, has moved on since the plan was made; %s; run the command again"
	return fmt.Errorf(message, w.scaler.Machine.Name, state.Size())
}

func (w *withdrawal) Finish(ctx, _ context.Context) (model.Outcome, error) {
	if w.removal.Intent.Operation == model.Replace {
		w.removal.Successor = &w.scaler.Machine
		return w.removal.Watch(ctx, model.Replaced)
	}
	return w.removal.Watch(ctx, model.Deleted)
}
