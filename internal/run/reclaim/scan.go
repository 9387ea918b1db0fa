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
	before, err := r.completeCensus(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := r.records(ctx, before); err != nil {
		return nil, err
	}
	sightings, err := r.survey(ctx, before)
	if err != nil {
		return nil, err
	}
	// A Machine may have come or gone while the cloud was answering, so both counts matter.
	after, err := r.completeCensus(ctx)
	if err != nil {
		return nil, err
	}
	var found []model.Record
	for _, seen := range sightings {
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

// completeCensus insists on having seen every Machine.
func (r *Reclaimer) completeCensus(ctx context.Context) (*census, error) {
	c, err := r.takeCensus(ctx)
	if err != nil {
		return c, err
	}
	if !c.reached() || c.incomplete != "" {
		return c, errors.New("cannot tell which instances are claimed: " + cmp.Or(c.incomplete, "the Machines cannot be read"))
	}
	return c, nil
}

// judge returns a sighting's record, which is an earlier one if there is any, and stores it if asked to.
func (r *Reclaimer) judge(ctx context.Context, c *census, seen sighting) (model.Record, error) {
	stored, isKnown := r.recordOf(seen)
	if !isKnown {
		author := recorder.Author{Client: r.live(c), ServerCA: r.ServerCA, Why: r.Options.Reason}
		stored = author.Stamp(ctx, seen.record, record.ScanReason)
	}
	now := standing{state: seen.record.State, leftovers: seen.record.Leftovers}
	origin, err := r.refreshed(seen.account, c).originOf(ctx, stored, r.known, seen.instance)
	if err != nil {
		return stored, err
	}
	now = now.given(stored, origin)
	worthStoring := isKnown || now.state != model.StateUnexplained
	if r.Options.Record && worthStoring {
		err = r.setState(ctx, c, &stored, now)
	} else {
		now.applyTo(&stored)
	}
	if home := c.siteOf(stored); home != nil && stored.State == model.StateRunning {
		stored.Withheld = home.mayVote(stored, seen.instance)
	}
	return stored, err
}

// recordOf prefers a record that was made of a Machine.
func (r *Reclaimer) recordOf(seen sighting) (model.Record, bool) {
	own := where(r.known, func(stored model.Record) bool {
		return record.Of(stored, seen.account.home.Cluster) && isOf(stored, seen.instance)
	})
	if len(own) == 0 {
		return model.Record{}, false
	}
	return own[max(slices.IndexFunc(own, record.OfMachine), 0)], true
}

// refreshed is an account with what it has listed, beside a later census: a Machine may have come that does not know its instance yet.
func (r *Reclaimer) refreshed(a *account, later *census) *account {
	i := slices.IndexFunc(later.sites, func(s site) bool { return s.Cluster == a.home.Cluster && s.Namespace == a.home.Namespace })
	if i < 0 {
		return a
	}
	fresh := r.newAccount(later, &later.sites[i], a.provider)
	fresh.Cloud, fresh.listing = a.Cloud, a.listing
	return fresh
}
