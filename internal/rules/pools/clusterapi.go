package pools

import (
	"cmp"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// addRollers takes the control plane first, as an upgrade of Kubernetes has to.
func (plan *Plan) addRollers(s *facts.Snapshot) {
	rolled := map[*facts.Machine]bool{}
	for _, roller := range s.Rollers {
		members := slices.DeleteFunc(slices.Clone(s.Machines), func(m *facts.Machine) bool {
			set := s.Set(m.Owner)
			inDeployment := set != nil && roller.Kind == "MachineDeployment" && set.Deployment == roller.Name
			return !inDeployment && (m.Owner.Kind != roller.Kind || m.Owner.Name != roller.Name)
		})
		for _, m := range members {
			rolled[m] = true
		}
		if len(members) > 0 {
			plan.Pools = append(plan.Pools, rollOf(s, roller, members))
		}
	}
	for _, m := range s.Machines {
		if !rolled[m] && m.Node != "" && m.Deletion == nil {
			plan.Skipped[m.Node] = "no MachineDeployment or control plane owns Machine " + m.Name
		}
	}
}

func rollOf(s *facts.Snapshot, roller facts.Roller, members []*facts.Machine) *Pool {
	pool := &Pool{Ref: roller.Ref, Paused: roller.Paused || s.Paused, ByHand: roller.OnDelete}
	pool.Replaces, pool.Later, pool.Steers = true, roller.Kind == "MachineDeployment", roller.Kind == "MachineDeployment"
	pool.Surge, _ = intstr.GetScaledValueFromIntOrPercent(&roller.MaxSurge, roller.Replicas, true) // what is invalid is 0
	pool.AtOnce, _ = intstr.GetScaledValueFromIntOrPercent(&roller.MaxUnavailable, roller.Replicas, false)
	if roller.OnDelete || pool.Surge+pool.AtOnce == 0 {
		pool.Surge, pool.AtOnce = 0, 1
	}
	pool.Idle = whyIdle(s, roller, members)
	pool.Updating = slices.ContainsFunc(members, func(m *facts.Machine) bool { return len(m.Outdated) > 0 })
	slices.SortStableFunc(members, inDeletionOrder(s, roller))
	for _, m := range members {
		switch {
		case m.Deletion != nil:
			pool.Leaving = append(pool.Leaving, m)
			continue
		case pool.Updating && len(m.Outdated) == 0:
			pool.Updated++
		case s.Nodes[m.Node] != nil:
			pool.Members = append(pool.Members, m)
		}
		pool.Size++
	}
	if roller.Kind != "MachineDeployment" {
		pool.Ties = controlPlaneTies(s, pool.Members)
	}
	return pool
}

func whyIdle(s *facts.Snapshot, roller facts.Roller, members []*facts.Machine) string {
	if roller.Paused || s.Paused {
		return "it is paused"
	}
	if s.Controller.Down != "" {
		return "the Machine controller is down"
	}
	for _, m := range members {
		isNew := len(m.Outdated) == 0 && slices.ContainsFunc(members, func(other *facts.Machine) bool { return len(other.Outdated) > 0 })
		late := m.Error != "" || s.Time.Sub(m.Created) > drain.JoinAllowance(m)
		switch {
		case m.Deletion != nil:
		case m.Node == "" && !m.Nodeless && late && (isNew || m.ControlPlane()):
			return "its new Machine " + m.Name + " has no Node"
		case m.ControlPlane() && len(m.Ailments) > 0:
			return "it does not call " + text.List(m.Ailments) + " of " + m.Name + " healthy"
		case m.ControlPlane() && slices.Contains(quorum.Down(s), m.Node):
			return "the etcd member on " + m.Node + " is down"
		}
	}
	return ""
}

// urgency puts first what is marked for deletion and then the unhealthy, whatever the policy.
func urgency(s *facts.Snapshot, m *facts.Machine) int {
	if len(machineset.Annotated(m)) > 0 {
		return 0
	}
	return 1 + rank(nodes.Ready(s.Nodes[m.Node]) && len(m.Ailments) == 0)
}

// controlPlaneTies leaves the order open between zones: it takes from the fullest, which hangs on where each successor goes.
func controlPlaneTies(s *facts.Snapshot, members []*facts.Machine) map[*facts.Machine]bool {
	ties := map[*facts.Machine]bool{}
	severalZones := slices.ContainsFunc(members, func(m *facts.Machine) bool { return s.ZoneOf(m) != s.ZoneOf(members[0]) })
	for i := 1; i < len(members); i++ {
		ties[members[i]] = severalZones && urgency(s, members[i-1]) == urgency(s, members[i])
	}
	return ties
}

func inDeletionOrder(s *facts.Snapshot, roller facts.Roller) func(a, b *facts.Machine) int {
	return func(a, b *facts.Machine) int {
		byAge := map[string]int{"Oldest": 1, "Newest": -1}[roller.Order] * a.Created.Compare(b.Created)
		return cmp.Or(urgency(s, a)-urgency(s, b), byAge, cmp.Compare(a.Name, b.Name))
	}
}
