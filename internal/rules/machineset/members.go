// Package machineset knows how the MachineSet controller picks its victim, and the marker that makes scaling resumable.
package machineset

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Members returns the Machines that the controller counts towards the set's replicas.
func Members(s *facts.Snapshot, set *facts.Set) []*facts.Machine {
	var members []*facts.Machine
	for _, m := range s.Machines {
		ownedOrAdoptable := m.Owner.UID == set.UID || m.Owner.Name == ""
		if m.Deletion == nil && ownedOrAdoptable && set.Selector.Matches(labels.Set(m.Labels)) {
			members = append(members, m)
		}
	}
	return members
}

// Annotated returns the delete annotations that a Machine carries, and that its set heeds.
func Annotated(m *facts.Machine) []string {
	var keys []string
	for _, key := range m.API.DeleteAnnotations {
		value, present := m.Annotations[key]
		heeded := value != "" || m.API.HeedsEmptyDeleteAnnotation
		if present && heeded {
			keys = append(keys, key)
		}
	}
	return keys
}

// OurAnnotations returns the delete annotations that this plugin put on a Machine.
func OurAnnotations(m *facts.Machine) []string {
	var ours []string
	for _, key := range Annotated(m) {
		switch m.Annotations[key] {
		case record.DeleteAnnotationValue(model.ScaleDown), record.DeleteAnnotationValue(model.Replace):
			ours = append(ours, key)
		}
	}
	return ours
}

// ChosenBy is true if a Machine is annotated to go first by this kind of operation.
func ChosenBy(m *facts.Machine, operation model.Operation) bool {
	keys := m.API.DeleteAnnotations
	return len(keys) > 0 && m.Annotations[keys[0]] == record.DeleteAnnotationValue(operation)
}

// Working counts a set's Machines that are not deleting and have a ready Node.
func Working(s *facts.Snapshot, set *facts.Set) int {
	return len(slices.DeleteFunc(Members(s, set), func(m *facts.Machine) bool { return !nodes.Ready(s.Nodes[m.Node]) }))
}

// Creates is false of a set that is seen to make no Machine now. set may be nil.
func Creates(set *facts.Set) bool { return set != nil && set.Idle == "" && set.Trouble == "" }

// Counted returns the deleting Machines that a set still counts as replicas. It makes no successor while there are any.
func Counted(s *facts.Snapshot, set *facts.Set) []*facts.Machine {
	var deleting []*facts.Machine
	for _, m := range s.Machines {
		if set.CountsDeleting && m.Deletion != nil && m.Owner.UID == set.UID {
			deleting = append(deleting, m)
		}
	}
	return deleting
}

// DescribeCountOwner names what owns a set's count.
func DescribeCountOwner(set *facts.Set) string {
	switch {
	case set.CountOwner == nil:
		return "MachineSet " + set.Name
	case set.CountOwner.Kind == "Cluster":
		return "MachineDeployment " + set.Deployment + " in the topology of Cluster " + set.CountOwner.Name
	}
	return set.CountOwner.Kind + " " + set.CountOwner.Name
}
