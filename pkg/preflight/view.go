package preflight

import (
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Narrow keeps the findings of a survey that concern these Machines or Nodes, or the whole cluster.
func Narrow(s *facts.Snapshot, findings []model.Finding, chosen []model.Ref) []model.Finding {
	inView := func(m *facts.Machine) bool { return slices.Contains(chosen, m.Ref) }
	concerns := func(object model.Ref) bool {
		if slices.Contains(chosen, object) {
			return true
		}
		var affected func(*facts.Machine) bool
		witness := slices.IndexFunc(s.Witnesses, func(w *facts.Witness) bool { return w.Kind == object.Kind && w.Name == object.Name })
		check := slices.IndexFunc(s.HealthChecks, func(hc facts.HealthCheck) bool { return hc.Ref == object })
		switch {
		case object.IsNode():
			return slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return inView(m) && m.Node == object.Name })
		case object.Kind == "Machine":
			return false
		case witness >= 0:
			affected = dependsOn(s, s.Witnesses[witness])
		case check >= 0:
			return slices.ContainsFunc(selected(s.HealthChecks[check], s.Machines), inView)
		default:
			return true
		}
		return slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return inView(m) && affected(m) })
	}
	return slices.DeleteFunc(findings, func(f model.Finding) bool {
		if slices.ContainsFunc(f.Related, func(ref model.Ref) bool { return slices.Contains(chosen, ref) }) {
			return false
		}
		ofAnotherMachine := f.Check == unsettled.id && len(f.Related) == 1 && f.Related[0].Kind == "Machine"
		return ofAnotherMachine || !concerns(f.Object)
	})
}

// Timeline is the latest that has happened to a Machine and its own objects, oldest first.
func Timeline(s *facts.Snapshot, ref model.Ref) []model.Moment {
	const most = 8
	m := s.Machine(ref)
	if m == nil {
		return nil
	}
	var changes []model.Moment
	note := func(at time.Time, object model.Ref, what string) {
		moment := model.Moment{Time: at, Machine: ref.Name, Kind: object.Kind, What: what}
		if !at.IsZero() && !slices.Contains(changes, moment) {
			changes = append(changes, moment)
		}
	}
	for _, w := range slices.Backward(m.Chain) {
		note(w.Created, w.Ref, "created")
		note(w.DeletedAt, w.Ref, "deletion requested")
		for _, change := range w.Changes {
			if change.Time.Sub(w.Created) > time.Minute { // what an object is born with is no news
				note(change.Time, w.Ref, change.What)
			}
		}
		for _, event := range s.Events {
			if event.Object.Kind == w.Kind && event.Object.Name == w.Name && !event.Time.Before(w.Created) {
				note(event.Time, w.Ref, event.Reason+": "+text.Clip(event.Message))
			}
		}
	}
	slices.SortStableFunc(changes, func(a, b model.Moment) int { return a.Time.Compare(b.Time) })
	return changes[max(len(changes)-most, 0):]
}
