// Package quorum counts etcd's members, from its operator where there is one and from node health otherwise.
package quorum

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
)

// Healthy is true of a member, named as by MemberOf, that counts towards quorum.
func Healthy(s *facts.Snapshot, member string) bool {
	if slices.Contains(s.ControlPlane.Unhealthy, member) {
		return false
	}
	for _, m := range s.Machines {
		if m.Name == member && m.Nodeless && m.Node == "" { // its owner's count has the last word
			return m.Error == ""
		}
	}
	return nodes.Ready(s.Nodes[member])
}

// Vouched is false if nothing shows the health of some member.
func Vouched(s *facts.Snapshot) bool {
	return s.ControlPlane.Members > 0 || !slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return m.Node == "" && MemberOf(s, m) == m.Name })
}

// MemberOf names a Machine's etcd member: by its node, even if the two were never linked, or by the Machine where it needs none.
// It is empty for a Machine that holds no member.
func MemberOf(s *facts.Snapshot, m *facts.Machine) string {
	switch {
	case !m.HoldsEtcd():
		return ""
	case m.Node != "":
		return m.Node
	case m.Nodeless && m.HasInstance():
		return m.Name
	}
	for name, node := range s.Nodes {
		sameAddress := slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return slices.Contains(m.Instance.Lookup.Addresses, a.Address) })
		matches := nodes.HoldsEtcd(node) && (sameAddress || node.Spec.ProviderID != "" && node.Spec.ProviderID == m.Instance.ProviderID)
		if matches && !slices.ContainsFunc(s.Machines, func(other *facts.Machine) bool { return other.Node == name }) {
			return name
		}
	}
	return ""
}

// Managed is true if something will replace a deleted control-plane Machine.
func Managed(s *facts.Snapshot) bool {
	return s.ControlPlane.Manager.Name != "" && s.ControlPlane.Idle == "" && s.ControlPlane.Unknown == ""
}

// Replaced is true if something will replace this control-plane Machine.
func Replaced(s *facts.Snapshot, m *facts.Machine) bool {
	if set := s.Set(m.Owner); set != nil {
		return machineset.Creates(set)
	}
	if IdleOwner(m) != nil || m.Fault(facts.FaultNoInfraCluster) != nil {
		return false
	}
	arbiter := m.Role == facts.EtcdOnly && m.Owner.Name == ""
	return Managed(s) && !arbiter
}

// IdleOwner returns the fault of a Machine whose control plane is paused or gone, or nil.
func IdleOwner(m *facts.Machine) *facts.Fault {
	for i, f := range m.Faults {
		idle := f.Kind == facts.FaultOwnerPaused || f.Kind == facts.FaultNoOwner
		if idle && !slices.Contains([]string{"Cluster", "MachineSet", "MachineDeployment"}, f.Object.Kind) {
			return &m.Faults[i]
		}
	}
	return nil
}

// Count is etcd's strength.
type Count struct {
	// Voters is its size; Survivors, the healthy members that stay.
	Voters, Survivors int
}

// Needed is the size of a majority.
func (c Count) Needed() int { return c.Voters/2 + 1 }

// After counts once the lost Machines and those already deleting are gone, and the replaced ones have healthy successors.
func After(s *facts.Snapshot, lost, replaced []*facts.Machine) Count {
	members := members(s)
	c := Count{Voters: len(members)}
	healthy, retired := 0, 0
	for node, m := range members {
		deleting := m != nil && m.Deletion != nil
		if Healthy(s, node) {
			healthy++
			if deleting && m.Deletion.Stage > facts.StagePreDrainHook {
				retired++
			}
		}
		if slices.Contains(replaced, m) || Healthy(s, node) && !deleting && !slices.Contains(lost, m) {
			c.Survivors++
		}
	}
	if plane := s.ControlPlane; plane.Members > 0 {
		// A healthy node that the operator does not count has left etcd, has yet to join, or is failing unnamed.
		c.Voters, c.Survivors = plane.Members, min(c.Survivors-max(healthy-retired-plane.Available, 0), plane.Members)
	}
	if c.Survivors < 0 || s.ControlPlane.NoQuorum {
		c.Survivors = 0
	}
	return c
}

// LeavesFirst is true if a Machine's healthy member will be taken out of a working etcd before its instance goes.
func LeavesFirst(s *facts.Snapshot, m *facts.Machine) bool {
	hooked := slices.ContainsFunc(m.Hooks, func(h facts.Hook) bool { return h.Etcd })
	now := Now(s)
	return s.ControlPlane.LeavesFirst && hooked && Healthy(s, MemberOf(s, m)) && now.Survivors >= now.Needed()
}

// Wanted is the size that etcd is meant to have.
func Wanted(s *facts.Snapshot) int {
	if s.ControlPlane.Replicas > 0 {
		return s.ControlPlane.Replicas
	}
	voters := After(s, nil, nil).Voters
	return max(voters-1+voters%2, 3)
}

// Whole is true once etcd has this many healthy members again, and no other.
func Whole(s *facts.Snapshot, size int) bool {
	c := After(s, nil, nil)
	// Without an operator's count, only a member's Machine tells of its health. Its Node may be there first.
	unclaimed := s.ControlPlane.Members == 0 && slices.Contains(slices.Collect(maps.Values(members(s))), nil)
	return !unclaimed && c.Survivors >= size && c.Survivors == c.Voters && !s.ControlPlane.Changing
}

// Now is etcd's strength as it stands, with the members of deleting Machines for as long as they vote.
func Now(s *facts.Snapshot) Count {
	var c Count
	for node, m := range members(s) {
		if m != nil && m.Deletion != nil && (s.Nodes[node] == nil || !slices.ContainsFunc(m.Hooks, func(h facts.Hook) bool { return h.Etcd })) {
			continue
		}
		c.Voters++
		if Healthy(s, node) {
			c.Survivors++
		}
	}
	if plane := s.ControlPlane; plane.Members > 0 && s.Unread(facts.EvidenceNodes, "") != "" {
		c = Count{Voters: plane.Members, Survivors: plane.Available}
	} else if plane.Members > 0 {
		// The operator's count lags behind a node's death.
		c = Count{Voters: plane.Members, Survivors: min(plane.Available, max(plane.Members-(c.Voters-c.Survivors), c.Survivors))}
	}
	return c
}

// Down names the nodes whose members are not healthy.
func Down(s *facts.Snapshot) []string {
	down := slices.Clone(s.ControlPlane.Unhealthy)
	for node := range members(s) {
		if !Healthy(s, node) && s.Unread(facts.EvidenceNodes, "") == "" {
			down = append(down, node)
		}
	}
	slices.Sort(down)
	return slices.Compact(down)
}

// members maps each voter to its Machine, if it has one.
func members(s *facts.Snapshot) map[string]*facts.Machine {
	members := map[string]*facts.Machine{}
	for name, node := range s.Nodes {
		if nodes.HoldsEtcd(node) && !s.ControlPlane.External {
			members[name] = nil
		}
	}
	for _, m := range s.Machines {
		if member := MemberOf(s, m); member != "" {
			members[member] = m
		}
	}
	for _, learner := range s.ControlPlane.Learners {
		delete(members, learner)
	}
	return members
}

// Seen is true if etcd's operator or the Nodes were read, either of which shows the members.
func Seen(s *facts.Snapshot) bool {
	return s.ControlPlane.Members > 0 || s.Unread(facts.EvidenceNodes, "") == "" && Vouched(s)
}

// Missing is how many members etcd lacks. Where nothing states its size, only a pair is known to be short.
func Missing(s *facts.Snapshot) int {
	plane := s.ControlPlane
	if plane.Replicas == 0 && plane.Members != 2 || plane.Members == 0 && s.Unread(facts.EvidenceMachines, "") != "" {
		return 0
	}
	return max(Wanted(s)-Now(s).Voters, 0)
}
