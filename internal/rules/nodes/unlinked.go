package nodes

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// GoesBy is true if a Machine's Node would have this name.
func GoesBy(m *facts.Machine, node string) bool {
	if node == "" {
		return false
	}
	host, _, _ := strings.Cut(node, ".")
	return slices.ContainsFunc(append([]string{m.Name}, m.Instance.Lookup.Addresses...), func(name string) bool {
		own, _, _ := strings.Cut(name, ".")
		isHostName := strings.ContainsFunc(own, func(r rune) bool { return r < '0' || r > '9' })
		return strings.EqualFold(name, node) || isHostName && strings.EqualFold(own, host)
	})
}

// Unlinked is the Node that runs on a Machine's instance, by its name or an address, although nothing links the two; or nil.
func Unlinked(s *facts.Snapshot, m *facts.Machine) *corev1.Node {
	if m.Node != "" || m.Nodeless {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		node := s.Nodes[name]
		// A dead Node that is older than the Machine is what an earlier instance has left of that name or address.
		current := Ready(node) || !node.CreationTimestamp.Time.Before(m.Created)
		if current && resembles(m, node) && !isLinked(s, node) {
			return node
		}
	}
	return nil
}

func resembles(m *facts.Machine, node *corev1.Node) bool {
	sameID := node.Spec.ProviderID != "" && strings.EqualFold(node.Spec.ProviderID, m.Instance.ProviderID)
	sharesAddress := slices.ContainsFunc(Addresses(node), func(address string) bool { return slices.Contains(m.Instance.Lookup.Addresses, address) })
	return sameID || sharesAddress || GoesBy(m, node.Name)
}

func isLinked(s *facts.Snapshot, node *corev1.Node) bool {
	return s.MachineOn(node.Name) != nil
}
