package preflight

import (
	"maps"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var controlPlaneCordoned = &check{
	id:      "control-plane-cordoned",
	summary: "Another control-plane node is cordoned, so the controller will not start this drain",
	explanation: "An error, since someone has to uncordon it; a warning if that node's own Machine is being deleted. " +
		"The controller names the other node only in its log.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		if !m.ControlPlane() || !drain.Drains(m, s.intent) || !s.require(m, facts.EvidenceNodes) {
			return
		}
		for _, other := range cordonedPeers(s.Snapshot, m) {
			goesFirst := slices.ContainsFunc(s.earlier(m), func(e *facts.Machine) bool { return e.Node == other })
			switch {
			case goesFirst:
			case s.currentDrains().Leaving(other):
				s.report(model.Warning, m.Ref, "This drain will not start until control-plane node %s, which is being deleted, is gone.", other).
					about(model.NodeRef(other))
			default:
				s.report(model.Error, m.Ref, "Control-plane node %s is cordoned, and the controller will not start this drain while it is.", other).
					about(model.NodeRef(other)).offer(uncordonOption(s.Snapshot, other))
			}
		}
	},
}

func uncordonOption(s *facts.Snapshot, node string) remedy.Option {
	return remedy.Disruptive("Find out why it is cordoned, and uncordon it unless an upgrade or a repair is under way", setCordon(s, node, false)).
		UndoneBy(setCordon(s, node, true))
}

// cordonedPeers names the control-plane nodes that keep m's drain from starting.
func cordonedPeers(s *facts.Snapshot, m *facts.Machine) []string {
	own := s.Nodes[m.Node]
	if own == nil || own.Spec.Unschedulable || !nodes.ControlPlane(own) || !m.API.SerialDrains {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Nodes)), func(name string) bool {
		return !s.Nodes[name].Spec.Unschedulable || !nodes.ControlPlane(s.Nodes[name])
	})
}
