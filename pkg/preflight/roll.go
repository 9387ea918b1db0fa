package preflight

import (
	"fmt"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// reportRoll gives one finding for all the markers of a command.
func reportRoll(s *scope, roll machineset.Roll) {
	left := roll.Left(s.Snapshot)
	concerned := !s.judging() || slices.ContainsFunc(left, func(e machineset.Entry) bool { return slices.Contains(s.intent.Targets, e.Machine) })
	switch {
	case !concerned:
	case len(left) == 0:
		s.report(model.Info, roll[0].Set.Ref, "A %s of %s has finished. The next delete or replace removes its notes from this set.",
			roll[0].Operation, text.Count(len(roll), "Machine"))
	case len(roll) == 1:
		reportMarker(s, roll[0])
	default:
		reportUnfinishedRoll(s, roll, left)
	}
}

func reportUnfinishedRoll(s *scope, roll, left machineset.Roll) {
	latest := roll.Latest()
	state, severity := describeRun(s.proposal, roll, left)
	message := fmt.Sprintf("A %s of %s %s: %d of %d done.", latest.Operation, text.Count(len(roll), "Machine"), state, len(roll)-len(left), len(roll))
	finding := s.report(severity, left[0].Set.Ref, "%s", latest.After(message, "Requested"))
	var names []model.Ref
	for _, e := range left {
		names = append(names, e.Machine)
		if e.Begun() {
			finding.add(fmt.Sprintf("Its current Machine is %s: it %s.", e.Machine.Name, stepWords[e.Step]))
		}
		if m := s.Machine(e.Machine); m.Stands() && severity == model.Warning && isOurCordon(s.Snapshot, m) {
			finding.add(fmt.Sprintf("It has left Node %s cordoned.", m.Node))
		}
	}
	finding.about(names...)
	selection := latest.SelectionFlags()
	if len(selection) > 0 {
		names = nil
	}
	summary := "Resume it"
	if severity == model.Info {
		summary = "Should it stop, resume it"
	}
	resume := operationCommand(s.Snapshot, latest.Operation, append(selection, latest.ResumeFlags()...), names...)
	finding.offer(remedy.Destructive(summary+" (it asks first); the remaining Machines are deleted, with their local data", resume))
	if latest.Operation == model.Replace && severity == model.Warning {
		abort := operationCommand(s.Snapshot, latest.Operation, append(latest.SelectionFlags(), "--abort"), names...)
		finding.offerLast(remedy.Destructive("Or call it off; a successor that is not Ready is deleted, with its local data", abort))
	}
}

func isOurCordon(s *facts.Snapshot, m *facts.Machine) bool {
	mark := record.SteeringOf(s.Nodes[m.Node])
	return mark != nil && mark.Cordoned
}

// describeRun goes by the run's heartbeat, which is on the Nodes that wait for their turn. Without those, it goes by what the run may wait for.
func describeRun(s *proposal, roll, left machineset.Roll) (string, model.Severity) {
	alive, waiting := nodes.LiveRuns(s.Snapshot), false
	for _, e := range left {
		m := s.Machine(e.Machine)
		if !m.Stands() || s.Nodes[m.Node] == nil || machineset.AwaitsVerdict(s.Snapshot, m) {
			continue
		}
		waiting = true
		if mark := record.SteeringOf(s.Nodes[m.Node]); mark != nil && alive[mark.Run] {
			return "is still running", model.Info
		}
	}
	claimed := slices.ContainsFunc(left, func(e machineset.Entry) bool { return record.Claimed(e.Set.Annotations, s.Time) })
	unheard := !waiting || roll.Latest().NoHeartbeat
	mayWait := unheard && slices.ContainsFunc(roll, func(e machineset.Entry) bool { return s.inProgress(e.Marker) })
	if claimed || mayWait {
		return "may still be running", model.Info
	}
	return "is not running any more (its last step was " + text.Duration(s.Time.Sub(roll.Latest().At)) + " ago)", model.Warning
}
