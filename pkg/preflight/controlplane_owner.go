package preflight

import (
	"cmp"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/distribution"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// obstacleTo leaves out the ailing and the deleting Machines that go in the same run, since their owner waits only until they are gone.
func obstacleTo(s *proposal, m *facts.Machine) *quorum.Obstacle {
	going := slices.DeleteFunc(slices.Clone(s.targets), func(other *facts.Machine) bool {
		return other.Stands() && !quorum.Ailing(s.Snapshot, other)
	})
	return quorum.ObstacleTo(s.Snapshot, m, going...)
}

// unreportedPeers names the Machines on whose health a successor depends, and of which their owner has said nothing.
func unreportedPeers(s *facts.Snapshot, m *facts.Machine) []string {
	var names []string
	if owner := distribution.OfKind(m.Owner.Kind); owner != nil && owner.WantsHealthyPeers && !quorum.Surplus(s, m) {
		for _, peer := range quorum.Peers(s, m) {
			if peer.Stands() && peer.Unreported {
				names = append(names, peer.Name)
			}
		}
	}
	return names
}

// successorIsSure is true if the owner of a control-plane Machine is seen to be able to replace it.
func successorIsSure(s *proposal, m *facts.Machine) bool {
	seen := s.Unread(facts.EvidenceControlPlane, "") == "" && len(unreportedPeers(s.Snapshot, m)) == 0
	return seen && quorum.Replaced(s.Snapshot, m) && obstacleTo(s, m) == nil
}

// reportPreconditions is false if nothing is seen against an owner that works.
func reportPreconditions(s *scope, m *facts.Machine) bool {
	owner := cmp.Or(m.Owner, s.ControlPlane.Manager)
	if obstacle := obstacleTo(s.proposal, m); obstacle != nil {
		// To delete a Machine that is broken anyway takes nothing away.
		harmless := quorum.Ailing(s.Snapshot, m) && s.intent.Operation != model.Replace
		options := answerToDeath(s.Snapshot, m)
		if options == nil || !harmless {
			options = clearObstacle(s.Snapshot, obstacle)
		}
		s.report(either(harmless, model.Warning, model.Error), m.Ref, "%s %s would make no successor: %s.", owner.Kind, owner.Name, obstacle.Reason).
			about(refsOf(obstacle.Machines)...).offer(options...)
		return true
	}
	if silent := unreportedPeers(s.Snapshot, m); len(silent) > 0 && quorum.Replaced(s.Snapshot, m) {
		s.report(model.Unknown, m.Ref, "%s %s makes a successor only while the other Machines are healthy, and does not report %s as healthy.",
			owner.Kind, owner.Name, text.List(silent))
		return true
	}
	return false
}

func refsOf(machines []*facts.Machine) []model.Ref {
	_, refs := listMachines(machines)
	return refs
}

func clearObstacle(s *facts.Snapshot, obstacle *quorum.Obstacle) []remedy.Option {
	var options []remedy.Option
	for _, peer := range obstacle.Machines {
		if answer := answerToDeath(s, peer); answer != nil {
			return answer
		}
		options = append(options, remedy.Safe("See what is wrong with "+peer.Name, s.CLI.On("describe", peer.Ref)))
	}
	return append(options, remedy.Safe("Read what the owner reports", s.CLI.On("describe", s.ControlPlane.Manager)))
}

func obstacleWait(s *facts.Snapshot, obstacle *quorum.Obstacle) *cause {
	manager := s.ControlPlane.Manager
	return &cause{
		message: manager.Kind + " " + manager.Name + " makes no successor yet: " + obstacle.Reason + ".",
		related: refsOf(obstacle.Machines), options: clearObstacle(s, obstacle),
		lasting: slices.ContainsFunc(obstacle.Machines, func(m *facts.Machine) bool { return m.Error != "" || quorum.Dead(s, m) }),
	}
}

// promiseMaster says when a control-plane Machine's successor comes, if it does.
func promiseMaster(s *scope, m *facts.Machine) {
	owner, when := cmp.Or(m.Owner, s.ControlPlane.Manager), "at once"
	halts := slices.Contains(s.ControlPlane.HaltedBy, m.Name)
	if m.API.ReplacesAfterDeletion || halts || quorum.SurgeHolder(s.Snapshot, m) != nil {
		when = "only after this deletion has ended"
	}
	if successorIsSure(s.proposal, m) && !quorum.Surplus(s.Snapshot, m) {
		s.report(model.Info, m.Ref, "%s %s will create a successor %s.", owner.Kind, owner.Name, when).about(owner)
	}
}
