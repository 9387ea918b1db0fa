package preflight

import (
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/life"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/testimony"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// newcomer is how long a cluster's new object may say that it is not ready, and its owners may lag behind a new Machine.
const newcomer = 20 * time.Minute

// accountForShared reports an object that belongs to no one Machine.
func accountForShared(s *scope, w *facts.Witness) {
	isUnder := dependsOn(s.Snapshot, w)
	if w.Paused || s.judging() && !slices.ContainsFunc(s.targets, isUnder) {
		return
	}
	state := s.stateOf(w.Ref)
	quotes := unquoted(quotesOf(s.Snapshot, w), state)
	switch {
	case isProblem(state):
		amend(s.Snapshot, state[0], quotes)
		addObstacle(state[0], quotes)
	case !w.DeletedAt.IsZero():
		reportLingering(s, w, isUnder, quotes)
	default:
		explained := w.Oversees && (s.inFlux(s.Machines, isUnder) || s.hasCauseBelow(w, isUnder))
		reportQuotes(s, w.Ref, slices.DeleteFunc(quotes, func(q quote) bool { return isExpectedOfShared(s.Snapshot, q, explained) }))
	}
}

// dependsOn tells the Machines that an object oversees, or that need it.
func dependsOn(s *facts.Snapshot, w *facts.Witness) func(*facts.Machine) bool {
	return func(m *facts.Machine) bool {
		switch set := s.Set(m.Owner); {
		case w.Kind == "MachineSet":
			return m.Owner.Name == w.Name
		case w.Kind == "MachineDeployment":
			return set != nil && set.Deployment == w.Name
		case w.Kind == "NodePool": // which gives its name to its deployment, or else to its set
			return m.Owner.Name == w.Name || set != nil && set.Deployment == w.Name
		case w.Oversees && w.Kind != "Cluster":
			return m.ControlPlane()
		}
		return !w.InWorkload && w.Kind != "BareMetalHost"
	}
}

// isExpectedOfShared is true of what only repeats a state that is explained, or is too young to matter.
func isExpectedOfShared(s *facts.Snapshot, q quote, explained bool) bool {
	young := !q.by.Created.IsZero() && s.Time.Sub(q.by.Created) < newcomer
	switch {
	case q.Kind == facts.Warned && q.by.Oversees && strings.HasPrefix(q.Message, "Waiting for"):
		return explained || s.Time.Sub(q.Since) > 2*life.Brief
	case q.Kind == facts.Activity:
		return explained || young || !hasLasted(s, q, longActivity)
	case q.Kind == facts.Summary && q.by.Oversees:
		return explained || young || !hasLasted(s, q, 2*life.Brief)
	}
	return young && !q.Grave
}

// inFlux is true while one of these Machines comes, goes, restarts, or has only just come.
func (s *proposal) inFlux(machines []*facts.Machine, among func(*facts.Machine) bool) bool {
	return slices.ContainsFunc(machines, func(m *facts.Machine) bool {
		if !among(m) {
			return false
		}
		node := s.Nodes[m.Node]
		restarting := node != nil && (!nodes.Ready(node) || nodes.Updating(node) || s.Time.Sub(nodes.Since(node)) < life.Brief)
		return restarting || s.Time.Sub(m.Created) < newcomer || life.Of(s.Snapshot, m).Stage != life.AtRest
	})
}

// hasCauseBelow is true if something that an overseer sums up has a finding.
func (s *scope) hasCauseBelow(w *facts.Witness, isUnder func(*facts.Machine) bool) bool {
	return slices.ContainsFunc(s.findings, func(f model.Finding) bool {
		if f.Severity.Compare(model.Warning) < 0 || f.IfDeleted || !slices.Contains(statesChecks, f.Check) {
			return false
		}
		if m := s.Machine(s.subjectOf(f)); m != nil {
			return isUnder(m)
		}
		if set := s.Set(f.Object); set != nil && w.Kind == "MachineDeployment" {
			return set.Deployment == w.Name
		}
		return w.Kind == "Cluster"
	})
}

// addObstacle quotes a summary or an activity that says what stands in its way.
func addObstacle(finding draft, quotes []quote) {
	for _, q := range quotes {
		names := testimony.NamesFailure(q.Message) || strings.Contains(q.Message, "blocked")
		if !q.own() && names && !q.isIn(finding.Message) && !strings.HasPrefix(q.Message, "* Machine") {
			finding.add(q.sentence(finding.Object))
			return
		}
	}
}

// reportLingering is for a deletion that no Machine holds.
func reportLingering(s *scope, w *facts.Witness, isUnder func(*facts.Machine) bool, quotes []quote) {
	age := s.Time.Sub(w.DeletedAt)
	awaitsMachines := slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return isUnder(m) && m.Deletion != nil })
	if age < newcomer && !s.Unclocked || awaitsMachines || s.hasCauseBelow(w, isUnder) {
		reportQuotes(s, w.Ref, slices.DeleteFunc(quotes, func(q quote) bool { return !q.own() || !q.Grave }))
		return
	}
	finding := s.report(model.Warning, w.Ref, "This %s has been deleting since %s.", w.Kind, text.Moment(w.DeletedAt))
	if len(w.Finalizers) > 0 {
		finding.add("It has finalizer " + strings.Join(w.Finalizers, ", ") + "; without it, whatever it has made is left behind.")
	}
	finding.offer(remedy.Safe("See what its controller waits for", lookInto(s.Snapshot, w.Ref)...))
	if len(quotes) > 0 {
		finding.add(quotes[0].sentence(w.Ref))
		finding.offer(quotes[0].followUp(s.Snapshot))
	}
}
