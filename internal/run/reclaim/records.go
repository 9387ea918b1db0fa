package reclaim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/orphan"
)

func (r *Reclaimer) store(inv *inventory) *orphan.Store {
	if !inv.reached() {
		return r.Records.Local()
	}
	return r.Records
}

// unread warns of a store or a record that could not be read, so that a short list is not taken for a complete one.
func (r *Reclaimer) unread(message string, cause error) {
	gap := &model.Gap{Reason: cause.Error()}
	r.Report.Emit(model.Event{Kind: model.EventWarning, Message: message, Gap: gap})
}

// records returns this cluster's records, or every cluster's if asked.
func (r *Reclaimer) records(ctx context.Context, inv *inventory) ([]model.Record, error) {
	gone, store := r.Options.ClusterGone, r.store(inv)
	if gone != "" && !inv.hasCluster(gone) {
		store = store.Local()
	}
	all, problems := store.List(ctx, inv.namespaces()...)
	for _, problem := range problems {
		r.unread(problem.Error(), problem)
	}
	all = r.review(ctx, inv, all)
	r.known = all
	switch {
	case gone != "":
		return where(all, func(stored model.Record) bool { return stored.InfraID == gone }), nil
	case r.Options.AllClusters:
		return all, nil
	}
	ours := where(all, inv.owns)
	if i := slices.IndexFunc(ours, func(stored model.Record) bool { return stored.InfraID != ours[0].InfraID }); i > 0 && !inv.reached() {
		return nil, fmt.Errorf("clusters %s and %s have both used %s, and it cannot be asked which it is now; give --all-clusters",
			ours[0].InfraID, ours[i].InfraID, r.Server)
	}
	if others := len(openAmong(all)) - len(openAmong(ours)); others > 0 {
		r.Report.Note("Leaving out %s of other clusters; see --all-clusters.", text.Count(others, "open record"))
	}
	return ours, nil
}

// chosen narrows the records to the names given, all of which must be found.
func (r *Reclaimer) chosen(ctx context.Context, inv *inventory) ([]model.Record, error) {
	records, err := r.records(ctx, inv)
	if err != nil {
		return nil, err
	}
	if len(r.Options.Names) == 0 {
		return r.unnamed(records), nil
	}
	var chosen []model.Record
	for _, word := range r.Options.Names {
		matching := where(records, func(stored model.Record) bool { return isNamed(stored, word) })
		if len(matching) == 0 {
			return nil, fmt.Errorf(`no orphan record of this cluster is for %q; "orphans list" shows them, `+
				`and "orphans scan --record" records an instance that has none`, word)
		}
		chosen = append(chosen, matching...)
	}
	return record.Merge(chosen), nil
}

// unnamed returns what a command takes when it is given no names. --all leaves out what only a scan has found, and says so;
// and a pending record that no cloud can settle, which is no sign of a leak.
func (r *Reclaimer) unnamed(records []model.Record) []model.Record {
	var taken []model.Record
	var scanned []string
	for _, stored := range records {
		switch {
		case stored.State.Closed() && !r.Options.Closed:
		case r.Options.All && stored.State == model.StatePending && !provider.CanBeAsked(stored.Provider):
		case r.Options.All && stored.Reason == record.ScanReason:
			scanned = append(scanned, stored.InstanceID)
		default:
			taken = append(taken, stored)
		}
	}
	if len(scanned) > 0 {
		r.Report.Note("--all leaves out %s that only a scan found; name each one to take it: %s",
			text.Count(len(scanned), "instance"), strings.Join(scanned, " "))
	}
	return taken
}

func isNamed(stored model.Record, word string) bool {
	name := word[strings.LastIndex(word, "/")+1:]
	if name == "" {
		return false
	}
	isMachine := name == stored.Machine.Name || name == stored.Machine.UID
	return isMachine || strings.EqualFold(word, stored.InstanceID) || word == stored.Lookup.Name
}

func openAmong(records []model.Record) []model.Record {
	return where(records, func(stored model.Record) bool { return !stored.State.Closed() })
}

// status is the part of a record that changes.
type status struct {
	state     model.RecordState
	leftovers []model.Leftover
	// origin is empty where it was not judged.
	origin origin
}

// given adds what shows whether an instance was a Machine's, for a record that was not made of one.
func (s status) given(stored model.Record, judged origin) status {
	if stored.Reason != record.ScanReason && stored.Machine.Name != "" {
		return s
	}
	s.origin = judged
	if judged.doubt != "" {
		s.state = model.StateUnexplained
	}
	return s
}

func (s status) applyTo(stored *model.Record) {
	if s.origin != (origin{}) {
		stored.Evidence, stored.Doubt = s.origin.evidence, s.origin.doubt
	}
	stored.State, stored.Leftovers = s.state, s.leftovers
}

func (s status) isThatOf(stored model.Record) bool {
	sameOrigin := s.origin == origin{} || s.origin == origin{stored.Evidence, stored.Doubt}
	sameLeftovers := slices.EqualFunc(stored.Leftovers, s.leftovers, func(a, b model.Leftover) bool { return a.ID == b.ID })
	return stored.State == s.state && sameOrigin && sameLeftovers
}

// setState leaves the ConfigMaps out of it for another cluster's record.
func (r *Reclaimer) setState(ctx context.Context, inv *inventory, stored *model.Record, now status) error {
	if now.isThatOf(*stored) {
		return nil
	}
	now.applyTo(stored)
	// The change has to win over the other copy, whatever this computer's clock says.
	stored.UpdatedAt = slices.MaxFunc([]time.Time{time.Now().UTC(), stored.UpdatedAt.Add(time.Millisecond)}, time.Time.Compare)
	stored.UpdatedBy, stored.UpdatedWhy = r.user(ctx, inv), r.Options.Reason
	store := r.store(inv)
	if !inv.owns(*stored) {
		store = store.Local()
	}
	warning, err := store.Save(ctx, *stored)
	if warning != nil {
		r.Report.Warn("%s: %v", record.Title(*stored), warning)
	}
	return err
}
