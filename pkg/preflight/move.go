package preflight

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/move"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var moveFirst = &check{
	id:          "move-first",
	summary:     "What `--move-first` restarts, and what it leaves out",
	explanation: "Info, for each Deployment that the drain would take down or be held by. One that is left out keeps its other findings.",
	// Without its evidence nothing would move, and the outage that the flag is to prevent would happen.
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		if !s.intent.MoveFirst {
			return
		}
		s.require(m, facts.EvidenceWorkloads, facts.EvidenceDeployments)
		for _, planned := range s.movesFirst() {
			switch name := planned.Ref.Path(); {
			case planned.Machine != m:
			case planned.Obstacle != "":
				s.report(model.Info, m.Ref, "Deployment %s is not moved first: %s.", name, planned.Obstacle).about(planned.Ref)
			case !planned.Along:
				s.report(model.Info, m.Ref, "Deployment %s moves first: the node is cordoned, and a rolling restart starts its pods elsewhere.",
					name).about(planned.Ref)
			}
		}
	},
}

// moveInstead applies where --move-first would take some of these pods off the node.
func moveInstead(s *proposal, m *facts.Machine, pods ...*drain.Displaced) remedy.Option {
	if s.intent.MoveFirst || m.IsNode() {
		return remedy.Option{}
	}
	moved := move.Moved(s.movesFirst())
	if !slices.ContainsFunc(pods, func(d *drain.Displaced) bool { return slices.Contains(moved, d.Pod) }) {
		return remedy.Option{}
	}
	const summary = "Add --move-first, which has the Deployment ready on another node before the drain. To preview it"
	return remedy.Safe(summary, planWith(s, m, "--move-first"))
}

// planWith is the dry run of the same operation on one Machine, with one more flag.
func planWith(s *proposal, m *facts.Machine, flag string) string {
	var flags []string
	if s.intent.MoveFirst {
		flags = append(flags, "--move-first")
	}
	if s.intent.WaitForJobs {
		flags = append(flags, "--wait-for-jobs")
	}
	return operationCommand(s.Snapshot, s.intent.Operation, append(flags, flag, "--dry-run"), m.Ref)
}
