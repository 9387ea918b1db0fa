package scale

import (
	"context"
	"fmt"

	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// scaleDown shrinks a set by exactly one chosen Machine, and watches it go.
type scaleDown struct {
	resizing
	// shrunkTo is nil unless this run has seen the size that the set was given.
	shrunkTo *int
}

// NewScaleDown shrinks the set by its target.
func NewScaleDown(t Target) removal.Operation {
	return &scaleDown{resizing: newResizing(t, model.ScaleDown)}
}

func (d *scaleDown) Begin(ctx context.Context) error { return d.drive(ctx, d.move) }

func (d *scaleDown) move(ctx context.Context, state setState) (more bool, err error) {
	switch d.scaler.Next(state) {
	case moveRemove:
		return true, d.remove(ctx, state)
	case moveLower:
		return true, d.scaler.Lower(ctx, state)
	case moveVerifyShrink:
		d.shrunkTo = new(state.ShrunkTo())
		return true, d.verifyShrink(ctx, state)
	case moveFollow:
		if d.shrunkTo == nil && state.Marker.Replicas > 0 {
			d.shrunkTo = &state.Marker.Replicas
		}
		if !d.scaler.Absorbed {
			d.env.Report.Remark("MachineSet %s is one smaller, and lost no other Machine", state.Set.Name)
		}
		return false, d.givenUp(ctx, state)
	case moveYield:
		return false, ending.Refused("%s", YieldingTo(state.Marker.Operation))
	case moveOvertaken:
		// The set was shrunk, and whoever resumed the operation has removed its marker.
		if state.Old.Stands() {
			return false, fmt.Errorf("someone else took this scale-down over, and the Machine is still there; %s", state.Size())
		}
		d.env.Report.Remark("someone else finished this scale-down")
		return false, nil
	default: // movePreempted
		return false, d.preempted(ctx, state)
	}
}

func (d *scaleDown) Finish(ctx, _ context.Context) (model.Outcome, error) {
	outcome, err := d.removal.Watch(ctx, model.Deleted)
	if err != nil || d.shrunkTo == nil {
		return outcome, err
	}
	return outcome, write.Retry(ctx, func() error { return d.checkSize(ctx, outcome) })
}

// checkSize fails if the set has not kept the size that was asked for. Running the command again would not mend that, so the marker goes.
func (d *scaleDown) checkSize(ctx context.Context, outcome model.Outcome) error {
	state, err := d.scaler.Read(ctx)
	if err != nil {
		d.env.Report.Remark("whether its set has kept its new size is not known: %v", err)
		return nil
	}
	regrown := state.Regrown(*d.shrunkTo)
	if regrown == "" {
		return nil
	}
	if err := d.scaler.Drop(ctx, state); err != nil {
		return err
	}
	return &ending.Error{Kind: ending.ErrFailed, Outcome: outcome, Message: "the set has not shrunk, since " + regrown}
}
