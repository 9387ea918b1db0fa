package scale

import (
	"context"
	"errors"

	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// backOut ends an operation that was left half-way. Like a rollback, it removes only a successor that is seen not to be Ready.
type backOut struct {
	resizing
	// spares is true in a resumed run, and false under --abort.
	spares  bool
	outcome model.Outcome
}

// NewAbort backs out of a replace.
func NewAbort(t Target) removal.Operation { return &backOut{resizing: newResizing(t, model.Replace)} }

// NewSparing backs out of a run's own operation, for a Machine that no longer matches.
func NewSparing(t Target) removal.Operation {
	return &backOut{resizing: newResizing(t, t.Removal.Intent.Operation), spares: true}
}

func (b *backOut) Begin(ctx context.Context) error { return b.drive(ctx, b.move) }

func (b *backOut) Finish(ctx, _ context.Context) (model.Outcome, error) {
	b.seeOffSuccessor(ctx)
	return b.outcome, nil
}

func (b *backOut) move(ctx context.Context, state setState) (more bool, err error) {
	if b.spares {
		b.env.Report.Remark("%s", b.removal.Selection.Mismatch())
	}
	next := b.scaler.Next(state)
	switch {
	case next == moveYield:
		return false, ending.Refused("%s", YieldingTo(state.Marker.Operation))
	case next == moveLower:
		return true, b.scaler.Lower(ctx, state)
	case next == moveVerifyShrink:
		return true, b.verifyShrink(ctx, state)
	case next == moveFollow || next == moveConclude:
		b.outcome = model.Skipped
		b.env.Report.Remark("it has been replaced already")
		return false, b.scaler.Drop(ctx, state)
	case next == moveVerifyRollBack:
		_, err := b.verifyRollBack(ctx, state)
		return true, err
	case b.scaler.Chose(state.Old):
		return true, b.scaler.Unchoose(ctx, state, state.Old)
	case !state.Old.Stands():
		return false, b.tooLate(ctx, state)
	case !state.Marker.Begun() || next == moveSurgeUndone:
		return false, b.end(ctx, state)
	case next == moveSuperseded, state.Successor() == nil && !state.Full():
		return true, b.scaler.Unsurge(ctx, state)
	case state.Successor() == nil:
		return b.findSuccessor(ctx, state)
	case nodes.Ready(nodes.Of(state.Snapshot, state.Successor())):
		return false, b.keepSuccessor(ctx, state)
	}
	return true, b.rollBack(ctx, state)
}

func (b *backOut) rollBack(ctx context.Context, state setState) error {
	err := b.scaler.RollBack(ctx, state)
	switch {
	case err == nil:
		b.env.Report.Remark("its successor %s is removed", state.Successor().Name)
	case state.Detached() && errors.Is(err, ending.ErrRefused):
		return ending.Refused("%s", stranded(state, err))
	}
	return err
}

// verifyShrink never finishes the job, since the user wants the Machine to stay.
func (b *backOut) verifyShrink(ctx context.Context, state setState) error {
	absorbed, err := b.scaler.VerifyShrink(ctx)
	if err != nil || !absorbed {
		return err
	}
	return b.scaler.Requeue(ctx, state)
}

func (b *backOut) findSuccessor(ctx context.Context, state setState) (more bool, err error) {
	if found, err := b.scaler.NameSuccessor(ctx, state); found || err != nil {
		return true, err
	}
	if state.Detached() {
		return false, noRoomInSet(state)
	}
	return false, b.end(ctx, state)
}

func (b *backOut) end(ctx context.Context, state setState) error {
	b.outcome = model.Aborted
	if b.spares {
		b.outcome = model.Skipped
	}
	b.env.Report.Remark("this Machine is untouched")
	b.env.Report.Remark("%s", state.Size())
	return b.scaler.Drop(ctx, state)
}

// tooLate is for a Machine that someone else has removed. It takes no capacity away.
func (b *backOut) tooLate(ctx context.Context, state setState) error {
	size, err := b.abandon(ctx, state)
	if err != nil {
		return err
	}
	if state.Surplus() > 0 && !state.MayGiveBack() {
		return ending.CalledOff("something else has deleted this Machine, and %s", size)
	}
	b.outcome = model.Skipped
	b.env.Report.Remark("someone else has removed it already")
	return nil
}

// keepSuccessor leaves a detached Machine so, since a set that got it back would choose one of its Machines to delete.
func (b *backOut) keepSuccessor(ctx context.Context, state setState) error {
	successor := state.Successor()
	if err := b.scaler.Unchoose(ctx, state, successor); err != nil {
		return err
	}
	remove := state.CLI.Plugin("delete", successor.Name, "-n", successor.Namespace, "--scale-down")
	if state.Detached() {
		if err := b.scaler.Unbatch(ctx, state); err != nil {
			return err
		}
		const message = "this Machine is untouched, but %s is kept, since its node is Ready and may run pods; " +
			"this one stays outside its set until that has gone. To remove it too: %s"
		return ending.CalledOff(message, successor.Name, remove)
	}
	if err := b.scaler.Drop(ctx, state); err != nil {
		return err
	}
	const message = "the replace is called off and this Machine is untouched, " +
		"but %s is kept, since its node is Ready and may run pods; %s. To remove it too: %s"
	return ending.CalledOff(message, successor.Name, state.Size(), remove)
}
