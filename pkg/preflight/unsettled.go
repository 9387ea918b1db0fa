package preflight

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/life"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var unsettled = &check{
	id:      "unsettled",
	summary: "An object is neither at rest nor on its way, and no other check says why",
	explanation: "In `doctor`, a warning that quotes the abnormal condition, error or repeated Warning event " +
		"of any object that a Machine depends on, " +
		"of whatever kind, or names the [stage](joining.md#stages) that is overdue. " +
		"Info while a condition that names no failure is under 5 minutes old. " +
		"Where another check has a finding about the object, the quotation is added to that.",
	fleet: func(s *scope) {
		if len(s.Machines) > 0 {
			s.require(nil, facts.EvidenceWitnesses)
			s.require(nil, facts.EvidenceNodeEvents)
		}
		s.require(nil, facts.EvidenceNodePools)
		for _, m := range s.subjects() {
			accountForMachine(s, m)
		}
		accountForRequests(s)
		for _, w := range s.Witnesses {
			accountForShared(s, w)
		}
		if state := s.stateOf(s.ControlPlane.Manager); isProblem(state) {
			addSurplus(s.Snapshot, state[0])
		}
	},
}

// statesChecks are those whose findings say what state an object is in, the most specific first.
var statesChecks = []string{
	deletionStuckID, "baremetal-host", "provider-error", "machine-failed", "node-unlinked", "no-node", "node-missing", "node-unhealthy",
	"missing-reference", "paused", "missing-provider-spec", "missing-labels", "etcd-degraded", "set-short", "unsettled",
}

// longActivity is how long work may be under way with no sign of progress.
const longActivity = 30 * time.Minute

// stateOf returns the findings that say what state an object is in, the worst and most specific first. They are valid until the next report.
func (s *scope) stateOf(object model.Ref) []draft {
	var found []draft
	for i := range s.findings {
		f := &s.findings[i]
		if (f.Object == object || s.subjectOf(*f) == object) && slices.Contains(statesChecks, f.Check) && !f.IfDeleted && f.Unread == "" {
			found = append(found, draft{f})
		}
	}
	slices.SortStableFunc(found, func(a, b draft) int {
		if worse := b.Severity.Compare(a.Severity); worse != 0 {
			return worse
		}
		return slices.Index(statesChecks, a.Check) - slices.Index(statesChecks, b.Check)
	})
	return found
}

// subjectOf is the Machine whose own object a finding quotes, or else the finding's object.
func (s *proposal) subjectOf(f model.Finding) model.Ref {
	if f.Check == "unsettled" && f.Object.Kind != "Machine" && len(f.Related) == 1 && s.Machine(f.Related[0]) != nil {
		return f.Related[0]
	}
	return f.Object
}

func isProblem(state []draft) bool {
	return len(state) > 0 && state[0].Severity.Compare(model.Warning) >= 0
}

// unquoted leaves out what these findings say already.
func unquoted(quotes []quote, state []draft) []quote {
	return slices.DeleteFunc(slices.Clone(quotes), func(q quote) bool {
		return slices.ContainsFunc(state, func(d draft) bool { return q.isIn(d.Message) })
	})
}

// amend adds to a finding the first quotes that tell of an object's own trouble.
func amend(s *facts.Snapshot, finding draft, quotes []quote) {
	const most = 2
	quotes = slices.DeleteFunc(slices.Clone(quotes), func(q quote) bool { return !q.own() })
	added := 0
	for _, q := range quotes {
		if added == most || q.isIn(finding.Message) || added > 0 && !q.Grave {
			continue
		}
		finding.add(q.sentence(finding.Object))
		if added++; added == 1 && (q.advice() != "" || len(finding.Remedy.Options) == 0) {
			finding.alsoOffer(q.followUp(s))
		}
	}
}

func accountForMachine(s *scope, m *facts.Machine) {
	state, place := s.stateOf(m.Ref), life.Of(s.Snapshot, m)
	quotes := unquoted(quotesAbout(s.Snapshot, m), state)
	switch {
	case m.Fault(facts.FaultMirror) != nil && m.Deletion == nil:
	case m.Deletion != nil && len(state) > 0: // what it was waiting for before no longer matters
		amend(s.Snapshot, state[0], slices.DeleteFunc(quotes, func(q quote) bool { return !q.Grave && !q.Since.After(m.Deletion.RequestedAt) }))
	case isProblem(state):
		amend(s.Snapshot, state[0], quotes)
	case place.Overdue() && m.Node != "":
		reportOverdueStage(s, m, place, quotes)
	default:
		moving := place.OnItsWay() || len(state) > 0 || m.ControlPlane() && s.inFlux(s.Machines, isControlPlane)
		reportQuotes(s, m.Ref, slices.DeleteFunc(quotes, func(q quote) bool { return isExpected(s.Snapshot, q, moving) }))
	}
}

// isExpected is true of what a Machine says on its way, or for a moment while it is at rest.
func isExpected(s *facts.Snapshot, q quote, moving bool) bool {
	switch q.Kind {
	case facts.Activity:
		return moving || !hasLasted(s, q, longActivity)
	case facts.Summary:
		return moving || !hasLasted(s, q, life.Brief)
	default:
		return moving && !q.Grave && !isOlderThanItsStart(s, q)
	}
}

// isOlderThanItsStart is true of a condition that has lasted longer than any start.
func isOlderThanItsStart(s *facts.Snapshot, q quote) bool {
	return !q.Since.IsZero() && s.Time.Sub(q.Since) > 2*time.Hour
}

// hasLasted is also true of a statement without a time: nothing shows that it is young.
func hasLasted(s *facts.Snapshot, q quote, allowance time.Duration) bool {
	return q.Since.IsZero() || s.Time.Sub(q.Since) >= allowance
}

// alarms is false of a statement that may yet pass by itself.
func alarms(s *facts.Snapshot, q quote) bool {
	if q.Kind == facts.Warned {
		return q.Count > fewRetries
	}
	// A new Node has faults until its network is up.
	return q.Grave && !q.by.InWorkload || hasLasted(s, q, life.Brief)
}

// reportQuotes makes one finding of the most telling quote that alarms, or else of the first.
func reportQuotes(s *scope, object model.Ref, quotes []quote) {
	if len(quotes) == 0 {
		return
	}
	alarming := slices.DeleteFunc(slices.Clone(quotes), func(q quote) bool { return !alarms(s.Snapshot, q) })
	if len(alarming) == 0 {
		s.report(model.Info, object, "%s", quotes[0].sentence(object))
		return
	}
	first := alarming[0]
	finding := s.report(model.Warning, first.by.Ref, "%s", first.sentence(first.by.Ref))
	if first.by.Ref != object {
		finding.about(object)
	}
	amend(s.Snapshot, finding, alarming[1:])
	finding.offer(first.followUp(s.Snapshot))
}

func reportOverdueStage(s *scope, m *facts.Machine, place life.Place, quotes []quote) {
	node := model.NodeRef(m.Node)
	message := fmt.Sprintf("This Machine has Node %s, and is still in phase %s after %s.", m.Node, m.Phase, text.Duration(place.Age))
	look := remedy.Safe("See what it waits for", lookInto(s.Snapshot, m.Ref)...)
	wake := remedy.Safe("If nothing is wrong now, its controller may be sitting out a long backoff; an update wakes it", nudge(s.Snapshot, m))
	if place.Stage == life.Configured {
		taint := life.StartUpTaint(s.Nodes[m.Node])
		message = fmt.Sprintf("Node %s still has taint %s after %s, so it takes no workload.", m.Node, taint, text.Duration(place.Age))
		look, wake = remedy.Safe("See to the controller that lifts it", lookInto(s.Snapshot, m.Ref)...), remedy.Option{}
		if taint == cloudTaint {
			look = findCloudController(s.Snapshot)
		}
	}
	finding := s.report(model.Warning, m.Ref, "%s", message).about(node)
	finding.offer(look, wake)
	if len(quotes) > 0 && !quotes[0].own() {
		finding.add(quotes[0].sentence(m.Ref))
	}
	amend(s.Snapshot, finding, quotes)
}
