package reclaim

import (
	"context"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/pending"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// review leaves out the pending records whose Machines are still there, and gives the others the state that the cluster shows.
func (r *Reclaimer) review(ctx context.Context, inv *inventory, records []model.Record) []model.Record {
	records = where(records, func(stored model.Record) bool {
		return !slices.ContainsFunc(inv.sites, func(s site) bool { return pending.Dormant(stored, s.Snapshot) })
	})
	for _, s := range inv.sites {
		observe.AddLog(ctx, s.source, s.Snapshot, records)
		for i, stored := range records {
			records[i] = pending.Review(stored, s.Snapshot)
			if records[i].State.Closed() && !stored.State.Closed() {
				r.logged = append(r.logged, stored)
			}
		}
	}
	return records
}

// closeLogged stores what the controller's log has proven, since the log does not last.
func (r *Reclaimer) closeLogged(ctx context.Context, inv *inventory) {
	for _, stored := range r.logged {
		if err := r.setState(ctx, inv, &stored, status{state: model.StateTerminated}); err != nil {
			r.Report.Warn("%s: %v", record.Title(stored), err)
		}
	}
}
