// Package machineset knows how the MachineSet controller picks its victim, and the marker that makes scaling resumable.
package machineset

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Members returns the Machines that the controller counts towards the set's replicas.
func Members(s *model.Snapshot, set *model.Set) []*model.Machine {
	var members []*model.Machine
	for _, m := range s.Machines {
		if m.Deletion == nil && (m.Owner.UID == set.UID || m.Owner.Name == "") && set.Selector.Matches(labels.Set(m.Labels)) {
			members = append(members, m)
		}
	}
	return members
}

// Annotated returns the delete annotations that a Machine carries. Only Cluster API heeds an empty one.
func Annotated(m *model.Machine) []string {
	return slices.DeleteFunc(api.DeleteAnnotations(m), func(key string) bool {
		value, present := m.Annotations[key]
		return !present || value == "" && m.APIGroup != api.ClusterAPIGroup
	})
}

// OurAnnotations returns the delete annotations that this plugin put on a Machine.
func OurAnnotations(m *model.Machine) []string {
	var ours []string
	for _, key := range Annotated(m) {
		if value := m.Annotations[key]; value == ScaleDown.Signature() || value == Replace.Signature() {
			ours = append(ours, key)
		}
	}
	return ours
}

// ChosenBy is true if a Machine is annotated to go first by this kind of operation.
func ChosenBy(m *model.Machine, operation Operation) bool {
	keys := api.DeleteAnnotations(m)
	return len(keys) > 0 && m.Annotations[keys[0]] == operation.Signature()
}

// Working counts a set's Machines that are not deleting and have a ready Node.
func Working(s *model.Snapshot, set *model.Set) int {
	return len(slices.DeleteFunc(Members(s, set), func(m *model.Machine) bool { return !nodes.Ready(s.Nodes[m.Node]) }))
}

// Creates is false of a set that is seen to make no Machine now. set may be nil.
func Creates(set *model.Set) bool { return set != nil && set.Idle == "" && set.Trouble == "" }

// Counted returns the deleting Machines that a set still counts as replicas. It makes no successor while there are any.
func Counted(s *model.Snapshot, set *model.Set) []*model.Machine {
	var deleting []*model.Machine
	for _, m := range s.Machines {
		if set.CountsDeleting && m.Deletion != nil && m.Owner.UID == set.UID {
			deleting = append(deleting, m)
		}
	}
	return deleting
}

// Sizer names what owns a set's count.
func Sizer(set *model.Set) string {
	switch {
	case set.Sizer == nil:
		return "MachineSet " + set.Name
	case set.Sizer.Kind == "Cluster":
		return "MachineDeployment " + set.Deployment + " in the topology of Cluster " + set.Sizer.Name
	}
	return set.Sizer.Kind + " " + set.Sizer.Name
}
