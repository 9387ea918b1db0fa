package quorum

import (
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
)

// Lasting is longer than a reboot, or a member's restart for a new revision.
const Lasting = 10 * time.Minute

// Dead is true only of a member whose fault the operator sees too, and that will not pass as a restart does.
func Dead(s *facts.Snapshot, m *facts.Machine) bool {
	member := MemberOf(s, m)
	if member == "" || s.Unread(facts.EvidenceNodes, "") != "" || Healthy(s, member) || CountedHealthy(s, m) {
		return false
	}
	node := s.Nodes[member]
	switch {
	case m.Error != "":
		return true
	case node == nil:
		return m.Node != ""
	case nodes.Ready(node):
		return s.Time.Sub(s.ControlPlane.Since) > Lasting && s.Time.Sub(nodes.Since(node)) > Lasting
	}
	return provider.Stopped(m.Instance.State) || s.Time.Sub(nodes.Since(node)) > Lasting
}

// Restarting is true of a member that is down, but for no longer than a restart takes.
func Restarting(s *facts.Snapshot, member string) bool {
	node, m := s.Nodes[member], members(s)[member]
	if node == nil || Healthy(s, member) || m != nil && Dead(s, m) {
		return false
	}
	newlyNamed := nodes.Ready(node) && s.Time.Sub(s.ControlPlane.Since) <= Lasting
	return newlyNamed || s.Time.Sub(nodes.Since(node)) <= Lasting
}

// AtBest counts the members that stay without lost, once those that restart are back and the operator's count has caught up.
func AtBest(s *facts.Snapshot, lost *facts.Machine) int {
	count := 0
	for member, m := range members(s) {
		leaves := m != nil && (m == lost || m.Deletion != nil)
		if !leaves && (Healthy(s, member) || Restarting(s, member)) {
			count++
		}
	}
	return count
}

// Ailing is true of a control-plane Machine whose member, or any other component, is not healthy.
func Ailing(s *facts.Snapshot, m *facts.Machine) bool {
	return len(m.Ailments) > 0 || m.HoldsEtcd() && !Healthy(s, MemberOf(s, m))
}

// CountedHealthy is true if etcd's operator has a Machine's member among its healthy voters, whatever its Node says.
func CountedHealthy(s *facts.Snapshot, m *facts.Machine) bool {
	plane, own := s.ControlPlane, MemberOf(s, m)
	if !m.API.ListsVoters || own == "" || Outside(s, m) || slices.Contains(plane.Unhealthy, own) {
		return false
	}
	others := 0
	for member, other := range members(s) {
		votes := other == nil || len(plane.Voters) == 0 || Votes(s, other)
		if member != own && votes && Healthy(s, member) {
			others++
		}
	}
	return plane.Available > others
}
