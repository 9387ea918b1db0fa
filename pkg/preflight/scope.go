package preflight

import (
	"fmt"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// scope is a proposal under judgement, and where the check that is running puts its findings.
// A helper takes the least that it needs: a *facts.Snapshot, a *proposal, or a *scope if it reports.
type scope struct {
	*proposal
	check    *check
	findings []model.Finding
	skipped  []skippedCheck
}

// skippedCheck is a check that lacked evidence about a Machine, which is nil in a survey.
type skippedCheck struct {
	check   *check
	machine *facts.Machine
	reason  string
}

func (c *cache) newScope(intent model.Intent) *scope {
	return &scope{proposal: c.propose(intent), findings: []model.Finding{}}
}

// require is true if all this evidence was read. If not, it reports the check as unknown. m may be nil.
func (s *scope) require(m *facts.Machine, evidence ...facts.Evidence) bool {
	for _, e := range evidence {
		reason := s.Unread(e, "")
		if reason == "" {
			continue
		}
		object := namespaceRef(s.Snapshot)
		if m != nil && s.judging() {
			object = m.Ref
		} else {
			m = nil
		}
		if skip := (skippedCheck{s.check, m, reason}); !slices.Contains(s.skipped, skip) {
			s.skipped = append(s.skipped, skip)
			s.reportUnread(object, reason)
		}
		return false
	}
	return true
}

// hasRefused is true if the running check has raised an error about m.
func (s *scope) hasRefused(m *facts.Machine) bool {
	return slices.ContainsFunc(s.findings, func(f model.Finding) bool {
		return f.Check == s.check.id && f.Object == m.Ref && f.Severity == model.Error
	})
}

// skip notes that the running check could not judge m in full, for the check "unchecked" to weigh.
func (s *scope) skip(m *facts.Machine, reason string) {
	s.skipped = append(s.skipped, skippedCheck{s.check, m, reason})
}

// relyOn is skip for evidence that could change the running check's verdict, and whose lack other checks report.
func (s *scope) relyOn(m *facts.Machine, evidence facts.Evidence) {
	if reason := s.Unread(evidence, ""); reason != "" {
		s.skip(m, reason)
	}
}

func (s *scope) reportUnread(object model.Ref, reason string) {
	finding := s.report(model.Unknown, object, "Not checked: %s.", reason)
	finding.Unread = reason
	if s.Fetch != "" {
		finding.fix("Fetch what is missing, and add -f missing.json", s.Fetch)
	}
}

func (s *scope) report(severity model.Severity, object model.Ref, format string, args ...any) draft {
	s.findings = append(s.findings, newFinding(s.check.id, severity, object, fmt.Sprintf(format, args...)))
	return draft{&s.findings[len(s.findings)-1]}
}
