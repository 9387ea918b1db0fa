package quorum

import (
	"maps"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
)

// Addresses are a Machine's and its Node's, since a VM that is off reports none.
func Addresses(s *facts.Snapshot, m *facts.Machine) []string {
	addresses := slices.Clone(m.Instance.Lookup.Addresses)
	if node := s.Nodes[m.Node]; node != nil {
		addresses = append(addresses, nodes.Addresses(node)...)
	}
	return addresses
}

// AddressesOfMember are those of the Node with a member's name, and of the Machines that name that Node.
func AddressesOfMember(s *facts.Snapshot, member string) []string {
	var addresses []string
	if node := s.Nodes[member]; node != nil {
		addresses = nodes.Addresses(node)
	}
	for _, m := range s.Machines {
		if m.Node == member {
			addresses = append(addresses, m.Instance.Lookup.Addresses...)
		}
	}
	return addresses
}

// Outside is true of a master that is seen to have no vote.
func Outside(s *facts.Snapshot, m *facts.Machine) bool {
	return slices.Contains(s.ControlPlane.NonVoters, MemberOf(s, m))
}

// Votes is true of a Machine whose address is a voter's.
func Votes(s *facts.Snapshot, m *facts.Machine) bool { return VoterOf(s, m, "") != "" }

// VoterOf is the ID of the voter at a Machine's address, other than except; empty if there is none.
func VoterOf(s *facts.Snapshot, m *facts.Machine, except string) string {
	addresses := Addresses(s, m)
	for _, id := range slices.Sorted(maps.Keys(s.ControlPlane.Voters)) {
		if id != except && slices.Contains(addresses, s.ControlPlane.Voters[id]) {
			return id
		}
	}
	return ""
}

// Unclaimed returns the IDs of the voters whose address is no Node's and no Machine's.
func Unclaimed(s *facts.Snapshot, voters map[string]string) []string {
	var known []string
	for _, node := range s.Nodes {
		if nodes.HoldsEtcd(node) {
			known = append(known, nodes.Addresses(node)...)
		}
	}
	for _, m := range s.Machines {
		if m.HoldsEtcd() {
			known = append(known, m.Instance.Lookup.Addresses...)
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(voters)), func(id string) bool { return slices.Contains(known, voters[id]) })
}

// LostVoter is the ID of the one unhealthy member, where all that is left of its address is the one voter that nothing claims; or empty.
func LostVoter(s *facts.Snapshot, member string) string {
	if !slices.Equal(s.ControlPlane.Unhealthy, []string{member}) || s.Nodes[member] != nil {
		return ""
	}
	if unclaimed := Unclaimed(s, s.ControlPlane.Voters); len(unclaimed) == 1 {
		return unclaimed[0]
	}
	return ""
}
