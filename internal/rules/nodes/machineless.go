package nodes

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// StandIn is what the rules of a drain take for a Node's Machine, where it has none.
func StandIn(node *corev1.Node) *facts.Machine {
	return &facts.Machine{Ref: model.NodeRef(node.Name), Node: node.Name, Created: node.CreationTimestamp.Time}
}

// WithoutMachine returns the Nodes that none of these Machines runs, and no Machine of another API.
func WithoutMachine(s *facts.Snapshot) []*corev1.Node {
	claimed := map[string]bool{}
	for _, m := range s.Machines {
		claimed[m.Node] = true
		if node := Unlinked(s, m); node != nil {
			claimed[node.Name] = true
		}
	}
	var all []*corev1.Node
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		_, managed := s.NodeManagers[name]
		if ofTwin := managed && Manager(s.Nodes[name]) == ""; !claimed[name] && !ofTwin {
			all = append(all, s.Nodes[name])
		}
	}
	return all
}

// Former is the Machine that a Node says it belongs to, as this API writes it; empty if it names none.
func Former(s *facts.Snapshot, node *corev1.Node) string {
	if len(s.Machines) == 0 {
		return ""
	}
	return node.Annotations[s.Machines[0].API.NodeAnnotation]
}

// Strays returns the Nodes that should have one of these Machines, and have none. Something else may keep them.
func Strays(s *facts.Snapshot) []*corev1.Node {
	claimed, managedRole := map[string]bool{}, map[bool]bool{}
	named := map[string]*facts.Machine{}
	for _, m := range s.Machines {
		claimed[m.Node], claimed[m.Instance.ProviderID] = true, true
		if node := Unlinked(s, m); node != nil {
			claimed[node.Name] = true
		}
		named[m.Name], named[m.Path()] = m, m
		managedRole[m.ControlPlane()] = managedRole[m.ControlPlane()] || m.Node != ""
	}
	delete(claimed, "")
	var strays []*corev1.Node
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		node := s.Nodes[name]
		former := Former(s, node)
		likeManagedOnes := node.Spec.ProviderID != "" && managedRole[ControlPlane(node)]
		switch {
		case former == "" && !likeManagedOnes, node.DeletionTimestamp != nil:
		case claimed[name], claimed[node.Spec.ProviderID], mayRunOn(named[name], node), mayRunOn(named[former], node):
		default:
			strays = append(strays, node)
		}
	}
	return strays
}

// mayRunOn is false of nil, and of a Machine that is seen to have another instance than the Node.
func mayRunOn(m *facts.Machine, node *corev1.Node) bool {
	if m == nil {
		return false
	}
	return m.Node == "" || m.Instance.ProviderID == "" || node.Spec.ProviderID == ""
}

// Addresses returns all that a Node reports.
func Addresses(node *corev1.Node) []string {
	var all []string
	for _, address := range node.Status.Addresses {
		all = append(all, address.Address)
	}
	return all
}
