// Package preflight judges a Snapshot. Its checks are pure: no I/O, and no clock but the Snapshot's.
package preflight

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// check is one named check. It sets whichever functions apply.
type check struct {
	id, summary, explanation string
	// refuses is true if it can raise an error, so that evidence which it cannot read stops an unattended run.
	refuses bool
	// machine runs on each Machine in question; target, only on each one to be deleted.
	machine, target func(*scope, *facts.Machine)
	// fleet runs once, for a diagnosis; whole, once for a plan too.
	fleet, whole func(*scope)
}

// Checks describes every check, in the order in which they run.
func Checks() []model.Check {
	var all []model.Check
	for _, group := range groups {
		for _, c := range group.checks {
			all = append(all, model.Check{ID: c.id, Group: group.name, Summary: c.summary, Explanation: c.explanation})
		}
	}
	return all
}

// Run returns every finding, worst first.
func Run(snapshot *facts.Snapshot, intent model.Intent) []model.Finding {
	cached := newCache(snapshot)
	if !intent.Alone {
		return worstFirst(cached.newScope(intent).run())
	}
	findings := []model.Finding{}
	for _, target := range intent.Targets {
		alone := intent
		alone.Targets = []model.Ref{target}
		findings = append(findings, cached.newScope(alone).run()...)
	}
	return worstFirst(findings)
}

func worstFirst(findings []model.Finding) []model.Finding {
	slices.SortStableFunc(findings, func(a, b model.Finding) int { return b.Severity.Compare(a.Severity) })
	return findings
}

func (s *scope) run() []model.Finding {
	if s.intent.Operation == model.Abort {
		s.check = operationAbandoned
		for _, m := range s.targets {
			describeAbort(s, m)
			describeSuccessionAbort(s, m)
		}
		return s.findings
	}
	if s.judging() && s.intent.Targets[0].IsNode() {
		return s.runOnNodes()
	}
	for _, group := range groups {
		for _, s.check = range group.checks {
			for _, m := range s.subjects() {
				if s.check.machine != nil {
					s.check.machine(s, m)
				}
				if s.check.target != nil && s.judging() {
					s.runOnTarget(m)
				}
			}
			if s.check.fleet != nil && s.intent.Diagnose {
				s.check.fleet(s)
			}
			if s.check.whole != nil {
				s.check.whole(s)
			}
		}
	}
	if s.intent.Diagnose {
		s.linkCauses()
	}
	return s.findings
}

// runOnTarget marks what a diagnosis says of a deletion that nobody has asked for.
func (s *scope) runOnTarget(m *facts.Machine) {
	before := len(s.findings)
	s.check.target(s, m)
	if !s.intent.Diagnose || m.Deletion != nil || s.check == controllerDown {
		return
	}
	for i := before; i < len(s.findings); i++ {
		s.findings[i].IfDeleted = s.findings[i].Unread == ""
	}
}

// runOnNodes judges the drain of Nodes that have no Machine.
func (s *scope) runOnNodes() []model.Finding {
	instanceStays := s.intent.Diagnose || s.intent.Alone
	for _, s.check = range drainChecks {
		if s.check == localVolume && instanceStays {
			continue
		}
		for _, m := range s.targets {
			s.runOnTarget(m)
		}
	}
	return s.findings
}
