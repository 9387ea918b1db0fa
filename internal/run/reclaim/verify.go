package reclaim

import (
	"context"
	"errors"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/cloud/clouds"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Verify asks the cloud about each open record, and stores the answer. It returns every record that it looked at.
func (r *Reclaimer) Verify(ctx context.Context) ([]model.Record, error) {
	inv, err := r.takeInventory(ctx)
	if err != nil {
		return nil, err
	}
	records, err := r.chosen(ctx, inv)
	r.closeLogged(ctx, inv)
	var said []string
	for i, stored := range records {
		if slices.ContainsFunc(r.logged, func(proven model.Record) bool { return record.Same(proven, stored) }) {
			continue
		}
		found, failure := r.ask(ctx, inv, stored)
		if failure == nil {
			failure = r.settle(ctx, inv, &records[i], found)
		}
		title := record.Title(stored)
		switch {
		case ctx.Err() != nil:
			return records, ctx.Err()
		case errors.Is(failure, clouds.ErrUnsupported):
			r.Report.Note("%s, on %s: %v; check by hand, and forget the record once the instance is gone.", title, stored.Provider, failure)
		case errors.As(failure, &elsewhereError{}):
			r.Report.Warn("%s: not verified, since %v.", title, failure)
		case failure != nil:
			err = ending.ErrFailed
			if !slices.Contains(said, failure.Error()) { // missing credentials fail them all
				said = append(said, failure.Error())
				r.Report.Warn("%s: %v", title, failure)
			}
		case found.state == model.StateUnconfirmed:
			r.Report.Note("%s: %s.", title, found.doubt)
		}
	}
	return inv.withhold(records), err
}

// settle stores an answer. The record stays open for as long as anything of its instance is left.
func (r *Reclaimer) settle(ctx context.Context, inv *inventory, stored *model.Record, found answer) error {
	for _, part := range found.parts {
		if found.state.Closed() && !isProven(part) && !part.Kept {
			r.Report.Warn("%s: %s %s is left, and nothing shows whether it is this cluster's.", record.Title(*stored), part.Kind, part.Name)
		}
	}
	if len(found.passedOver) > 0 {
		r.Report.Warn("%s: %v.", record.Title(*stored), found.passedOver)
	}
	left := where(inv.leftovers(*stored, found), isUnwanted)
	if stored.State.Closed() { // whoever closed it was told of the doubtful ones
		left = where(left, isProven)
	}
	now := status{state: found.state}
	switch {
	case found.state.Closed() && len(left) > 0:
		now = status{state: model.StateLeftovers, leftovers: left}
	case found.state.Closed():
	case stored.State == model.StatePending && !inv.showsGone(*stored):
		stored.Withheld, stored.State = inv.withholdReason(*stored), found.state // not stored, since its Machine may still be there
		return nil
	case found.state == model.StateUnconfirmed && !stored.State.Orphaned():
		return nil // no news makes no orphan, and reopens none
	case found.state == model.StateUnconfirmed && stored.State == model.StateLeftovers:
		return nil // what was last seen says where to look next time
	case found.state == model.StateRunning && !record.OfMachine(*stored):
		origin, err := r.reconsider(ctx, *stored, found.account, found.live()[0])
		if err != nil {
			return err
		}
		now = now.given(*stored, origin)
	case slices.ContainsFunc(found.live(), func(instance cloud.Instance) bool { return instance.Foreign }):
		stored.Withheld = "it bears another cluster's mark"
	}
	return r.setState(ctx, inv, stored, now)
}

// reconsider judges the instance of a record that has no evidence of a Machine, as a scan would.
func (r *Reclaimer) reconsider(ctx context.Context, stored model.Record, a *account, instance cloud.Instance) (origin, error) {
	if other := otherOwner(instance, a.owner.APIGroup, a.owner.Namespace); other != "" {
		return origin{doubt: "it belongs to " + other}, nil
	}
	if a.home != nil && a.home.Paused {
		return origin{doubt: a.home.moving()}, nil
	}
	if _, err := a.ownership(ctx, stored, instance); errors.Is(err, ending.ErrRefused) {
		return origin{doubt: "nothing shows that it is this cluster's"}, nil
	} else if err != nil {
		return origin{}, err
	}
	return a.originOf(ctx, stored, r.known, instance)
}
