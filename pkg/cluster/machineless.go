package cluster

import (
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// addMachineless stands in for the Machines of the Nodes that are targets and, in a diagnosis of the fleet, of those that have lost theirs.
// A Node that an update drains gets one too, since that drain is not its Machine's.
func (v *View) addMachineless(s *facts.Snapshot) {
	for _, target := range v.intent.Targets {
		if node := s.Nodes[target.Name]; target.IsNode() && node != nil {
			s.Machineless = append(s.Machineless, nodes.StandIn(node))
		}
	}
	if !v.intent.Diagnose {
		return
	}
	for _, name := range drainedByUpdate(s) {
		if s.Machine(model.NodeRef(name)) == nil {
			s.Machineless = append(s.Machineless, nodes.StandIn(s.Nodes[name]))
		}
	}
	if len(v.intent.Targets) > 0 {
		return
	}
	for _, node := range nodes.Strays(s) {
		if _, managed := s.NodeManagers[node.Name]; !managed && s.Machine(model.NodeRef(node.Name)) == nil {
			s.Machineless = append(s.Machineless, nodes.StandIn(node))
		}
	}
}

// machinelessNeeds are those of each Node's drain, taken alone.
func machinelessNeeds(s *facts.Snapshot) []facts.PodQuery {
	var needs []facts.PodQuery
	for _, m := range s.Machineless {
		needs = append(needs, drain.Needs(s, model.Intent{Targets: []model.Ref{m.Ref}})...)
	}
	return needs
}
