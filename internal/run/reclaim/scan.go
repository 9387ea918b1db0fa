package reclaim

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/run/recorder"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Scan returns this cluster's instances that no Machine claims, and the Nodes that have lost both Machine and instance.
// An instance that nothing shows to have been a Machine's is unexplained, and gets no record.
func (r *Reclaimer) Scan(ctx context.Context) ([]model.Record, error) {
	if r.offline() {
		return nil, errOffline
	}
	before, err := r.completeInventory(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := r.records(ctx, before); err != nil {
		return nil, err
	}
	results, err := r.scanClusters(ctx, before)
	if err != nil {
		return nil, err
	}
	// A Machine may have come or gone while the cloud was answering, so both counts matter.
	after, err := r.completeInventory(ctx)
	if err != nil {
		return nil, err
	}
	var found []model.Record
	for _, seen := range results {
		if before.isClaimed(seen.instance) || after.isClaimed(seen.instance) {
			continue
		}
		judged, err := r.judge(ctx, after, seen)
		if err != nil {
			return found, err
		}
		found = append(found, judged)
	}
	return after.withhold(found), nil
}

// completeInventory insists on having seen every Machine.
func (r *Reclaimer) completeInventory(ctx context.Context) (*inventory, error) {
	inv, err := r.takeInventory(ctx)
	if err != nil {
		return inv, err
	}
	if !inv.reached() || inv.incomplete != "" {
		return inv, errors.New("cannot tell which instances are claimed: " + cmp.Or(inv.incomplete, "the Machines cannot be read"))
	}
	return inv, nil
}

// judge returns a scan result's record, which is an earlier one if there is any, and stores it if asked to.
func (r *Reclaimer) judge(ctx context.Context, inv *inventory, seen scanResult) (model.Record, error) {
	stored, isKnown := r.recordOf(seen)
	if !isKnown {
		author := recorder.Author{Client: r.live(inv), ServerCA: r.ServerCA, Why: r.Options.Reason}
		stored = author.Stamp(ctx, seen.record, record.ScanReason)
	}
	now := status{state: seen.record.State, leftovers: seen.record.Leftovers}
	origin, err := r.refreshed(seen.account, inv).originOf(ctx, stored, r.known, seen.instance)
	if err != nil {
		return stored, err
	}
	now = now.given(stored, origin)
	worthStoring := isKnown || now.state != model.StateUnexplained
	if r.Options.Record && worthStoring {
		err = r.setState(ctx, inv, &stored, now)
	} else {
		now.applyTo(&stored)
	}
	if home := inv.siteOf(stored); home != nil && stored.State == model.StateRunning {
		stored.Withheld = home.mayVote(stored, seen.instance)
	}
	return stored, err
}

// recordOf prefers a record that was made of a Machine.
func (r *Reclaimer) recordOf(seen scanResult) (model.Record, bool) {
	own := where(r.known, func(stored model.Record) bool {
		return record.Of(stored, seen.account.home.Cluster) && isOf(stored, seen.instance)
	})
	if len(own) == 0 {
		return model.Record{}, false
	}
	return own[max(slices.IndexFunc(own, record.OfMachine), 0)], true
}

// refreshed is an account with what it has listed, beside a later inventory: a Machine may have come that does not know its instance yet.
func (r *Reclaimer) refreshed(a *account, later *inventory) *account {
	i := slices.IndexFunc(later.sites, func(s site) bool { return s.Cluster == a.home.Cluster && s.Namespace == a.home.Namespace })
	if i < 0 {
		return a
	}
	fresh := r.newAccount(later, &later.sites[i], a.provider)
	fresh.Cloud, fresh.listing = a.Cloud, a.listing
	return fresh
}
