package quorum

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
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

// Unstarted returns the address by which etcd's operator names a member that it has not seen start.
func Unstarted(member string) (address string, ok bool) {
	return strings.CutPrefix(member, "NAME-PENDING-")
}

// Vouched is false if nothing shows the health of some member.
func Vouched(s *facts.Snapshot) bool {
	nodeless := func(m *facts.Machine) bool { return m.Node == "" && MemberOf(s, m) == m.Name }
	return s.ControlPlane.Members > 0 || !slices.ContainsFunc(s.Machines, nodeless)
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
		matches := nodes.HoldsEtcd(node) && runsOn(node, m.Instance)
		if matches && s.MachineOn(name) == nil {
			return name
		}
	}
	return ""
}

// runsOn goes by the providerID, or by any address.
func runsOn(node *corev1.Node, instance facts.Instance) bool {
	if node.Spec.ProviderID != "" && node.Spec.ProviderID == instance.ProviderID {
		return true
	}
	return slices.ContainsFunc(nodes.Addresses(node), func(address string) bool { return slices.Contains(instance.Lookup.Addresses, address) })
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
	for _, stranger := range s.ControlPlane.Strangers {
		if _, known := members[stranger]; !known {
			members[stranger] = nil
		}
	}
	for _, outsider := range s.ControlPlane.NonVoters {
		delete(members, outsider)
	}
	return members
}

// Seen is true if etcd's operator or the Nodes were read, either of which shows the members.
func Seen(s *facts.Snapshot) bool {
	if s.ControlPlane.Members > 0 {
		return true
	}
	return s.Unread(facts.EvidenceNodes, "") == "" && Vouched(s)
}
