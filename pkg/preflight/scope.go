package preflight

import (
	"fmt"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/move"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// scope is what a check sees, and where it puts its findings.
type scope struct {
	*facts.Snapshot
	*shared
	intent  model.Intent
	targets []*facts.Machine
	check   *check

	findings []model.Finding
	blind    []blindSpot

	planned *drain.Prediction
	// moves is nil until movesFirst has been asked.
	moves []move.Move
}

// shared is what is worked out once for a snapshot, whatever the intent.
type shared struct {
	index      *drain.Index
	underWay   *drain.Prediction
	byInstance map[string][]*facts.Machine
}

func newShared(snapshot *facts.Snapshot) *shared { return &shared{index: drain.NewIndex(snapshot)} }

// blindSpot is evidence that a check could not read.
type blindSpot struct {
	check   *check
	machine *facts.Machine
	reason  string
}

func (c *shared) newScope(intent model.Intent) *scope {
	s := &scope{Snapshot: c.index.Snapshot, shared: c, intent: intent, findings: []model.Finding{}}
	for _, ref := range intent.Targets {
		if m := s.Machine(ref); m != nil {
			s.targets = append(s.targets, m)
		}
	}
	return s
}

// judging is true if a deletion is being judged, and false for a survey of the fleet.
func (s *scope) judging() bool { return len(s.intent.Targets) > 0 }

// subjects returns the Machines in question.
func (s *scope) subjects() []*facts.Machine {
	if s.judging() {
		return s.targets
	}
	return s.Machines
}

// ifDeleting is words about a Machine's deletion, or nothing if nobody has asked for one.
func (s *scope) ifDeleting(m *facts.Machine, words string) string {
	if s.leaving(m) {
		return words
	}
	return ""
}

// earlier returns the targets that go before m.
func (s *scope) earlier(m *facts.Machine) []*facts.Machine {
	return s.targets[:max(slices.Index(s.targets, m), 0)]
}

// inFlight returns the targets of m's step, up to m itself.
func (s *scope) inFlight(m *facts.Machine) []*facts.Machine {
	schedule := rollout.Of(s.Snapshot, s.intent)
	machines := []*facts.Machine{m}
	for _, earlier := range s.earlier(m) {
		if schedule.StepOf(earlier.Ref) == schedule.StepOf(m.Ref) {
			machines = append(machines, earlier)
		}
	}
	return machines
}

func (s *scope) leaving(m *facts.Machine) bool {
	return m.Deletion != nil || slices.Contains(s.targets, m)
}

// prediction covers the targets and the deletions under way.
func (s *scope) prediction() *drain.Prediction {
	if s.planned == nil {
		s.planned = s.index.Predict(s.intent)
		if s.intent.MoveFirst && len(move.Moved(s.movesFirst())) > 0 {
			s.planned = s.index.Predict(s.intent, move.Moved(s.moves)...)
		}
	}
	return s.planned
}

// movesFirst returns what --move-first does, or would do.
func (s *scope) movesFirst() []move.Move {
	if p := s.prediction(); s.moves == nil {
		s.moves = append([]move.Move{}, move.Plan(s.index, p, s.intent)...)
	}
	return s.moves
}

// current covers only the deletions under way.
func (s *scope) current() *drain.Prediction {
	if !s.judging() {
		return s.prediction()
	}
	if s.underWay == nil {
		s.underWay = s.index.Predict(model.Intent{})
	}
	return s.underWay
}

// can is true if all this evidence was read. If not, it reports the check as unknown. m may be nil.
func (s *scope) can(m *facts.Machine, evidence ...facts.Evidence) bool {
	for _, e := range evidence {
		reason := s.Unread(e, "")
		if reason == "" {
			continue
		}
		object := s.namespaceRef()
		if m != nil && s.judging() {
			object = m.Ref
		} else {
			m = nil
		}
		if spot := (blindSpot{s.check, m, reason}); !slices.Contains(s.blind, spot) {
			s.blind = append(s.blind, spot)
			s.reportUnread(object, reason)
		}
		return false
	}
	return true
}

func (s *scope) reportUnread(object model.Ref, reason string) {
	finding := s.report(model.Unknown, object, "Not checked: %s.", reason)
	finding.Unread = reason
	if s.Fetch != "" {
		finding.fix("Fetch what is missing, and add -f missing.json", s.Fetch)
	}
}

func (s *scope) namespaceRef() model.Ref { return model.Ref{Kind: "Namespace", Name: s.Namespace} }

// draft is a finding to which more can be added, until the next one is reported.
type draft struct{ *model.Finding }

func newFinding(id string, severity model.Severity, object model.Ref, message string) model.Finding {
	return model.Finding{Check: id, Severity: severity, Object: object, Message: message, Related: []model.Ref{}, Remedy: remedy.Of()}
}

func (s *scope) report(severity model.Severity, object model.Ref, format string, args ...any) draft {
	s.findings = append(s.findings, newFinding(s.check.id, severity, object, fmt.Sprintf(format, args...)))
	return draft{&s.findings[len(s.findings)-1]}
}

func (d draft) about(related ...model.Ref) draft {
	d.Related = append(d.Related, related...)
	return d
}

// guardingEtcd marks an error that has a better way out than to ignore it.
func (d draft) guardingEtcd(guards bool) draft {
	d.GuardsEtcd = guards
	return d
}

// fix offers one safe option.
func (d draft) fix(summary string, steps ...string) { d.offer(remedy.Safe(summary, steps...)) }

func (d draft) offer(options ...remedy.Option) { d.Remedy = remedy.Of(options...) }

// either picks a severity.
func either(condition bool, ifSo, ifNot model.Severity) model.Severity {
	if condition {
		return ifSo
	}
	return ifNot
}
