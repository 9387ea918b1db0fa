package preflight

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/move"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/pools"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// proposal is an intent held against a snapshot. Whatever is handed one can ask what would happen, and can report nothing.
type proposal struct {
	*facts.Snapshot
	*cache
	intent  model.Intent
	targets []*facts.Machine

	planned *drain.Prediction
	// moves is nil until movesFirst has been asked.
	moves []move.Move
}

func (c *cache) propose(intent model.Intent) *proposal {
	s := &proposal{Snapshot: c.index.Snapshot, cache: c, intent: intent}
	for _, ref := range intent.Targets {
		if m := s.Machine(ref); m != nil {
			s.targets = append(s.targets, m)
		}
	}
	return s
}

// cache is what is worked out once for a snapshot, whatever the intent.
type cache struct {
	index      *drain.Index
	underWay   *drain.Prediction
	byInstance map[string][]*facts.Machine
	pools      *pools.Plan
}

func (c *cache) poolPlan() *pools.Plan {
	if c.pools == nil {
		c.pools = new(pools.Of(c.index.Snapshot))
	}
	return c.pools
}

func newCache(snapshot *facts.Snapshot) *cache { return &cache{index: drain.NewIndex(snapshot)} }

// judging is true if a deletion is being judged, and false for a survey of the fleet.
func (s *proposal) judging() bool { return len(s.intent.Targets) > 0 }

// subjects returns the Machines in question.
func (s *proposal) subjects() []*facts.Machine {
	if s.judging() {
		return s.targets
	}
	return s.Machines
}

// concerns is true of every Machine in a survey, and otherwise of those that are leaving.
func (s *proposal) concerns(m *facts.Machine) bool { return !s.judging() || s.leaving(m) }

// resizesSet is true if the operation sees to the set's size itself, so that the set makes no successor of its own accord.
func (s *proposal) resizesSet() bool {
	return s.intent.Operation == model.ScaleDown || s.intent.Operation == model.Replace
}

// ifDeleting is words about a Machine's deletion, or nothing if nobody has asked for one.
func (s *proposal) ifDeleting(m *facts.Machine, words string) string {
	if s.leaving(m) {
		return words
	}
	return ""
}

// earlier returns the targets that go before m.
func (s *proposal) earlier(m *facts.Machine) []*facts.Machine {
	return s.targets[:max(slices.Index(s.targets, m), 0)]
}

// inFlight returns the targets of m's step, up to m itself.
func (s *proposal) inFlight(m *facts.Machine) []*facts.Machine {
	schedule := rollout.Of(s.Snapshot, s.intent)
	machines := []*facts.Machine{m}
	for _, earlier := range s.earlier(m) {
		if schedule.StepOf(earlier.Ref) == schedule.StepOf(m.Ref) {
			machines = append(machines, earlier)
		}
	}
	return machines
}

func (s *proposal) leaving(m *facts.Machine) bool {
	return m.Deletion != nil || slices.Contains(s.targets, m)
}

// prediction covers the targets and the deletions under way.
func (s *proposal) prediction() *drain.Prediction {
	if s.planned == nil {
		s.planned = s.index.Predict(s.intent)
		if s.intent.MoveFirst && len(move.Moved(s.movesFirst())) > 0 {
			s.planned = s.index.Predict(s.intent, move.Moved(s.moves)...)
		}
	}
	return s.planned
}

// movesFirst returns what --move-first does, or would do.
func (s *proposal) movesFirst() []move.Move {
	if p := s.prediction(); s.moves == nil {
		s.moves = append([]move.Move{}, move.Plan(s.index, p, s.intent)...)
	}
	return s.moves
}

// currentDrains predicts only the deletions under way, without the targets.
func (s *proposal) currentDrains() *drain.Prediction {
	if !s.judging() {
		return s.prediction()
	}
	if s.underWay == nil {
		s.underWay = s.index.Predict(model.Intent{})
	}
	return s.underWay
}
