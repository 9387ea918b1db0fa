package facts

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Set is a MachineSet.
type Set struct {
	model.Ref
	// Annotations are those of its CountOwner, without the markers of other sets.
	Annotations map[string]string
	Replicas    int
	Selector    labels.Selector
	// Settled is true once the controller has acted on the current spec.
	Settled bool
	// Owed is how many more replicas its deployment wants, and has not passed on.
	Owed int
	// Trouble is the controller's word on why it cannot make Machines.
	Trouble string
	// OldestFirst is true of the delete policy Oldest.
	OldestFirst bool
	// Idle says why the controller does not act on the set; empty if it does.
	Idle string
	// Labels are those that it gives its Machines.
	Labels     map[string]string
	NodeLabels map[string]string
	NodeTaints []corev1.Taint
	Autoscaler *Autoscaler
	// Deployment names the MachineDeployment that owns it, if one does.
	Deployment string
	// CountOwner is nil where that is not known, or the plugin may not resize the set.
	CountOwner *CountOwner
	// Unscalable says why changing its count now could remove another Machine, or none; empty if nothing speaks against it.
	Unscalable string
	// Rolling is true while its deployment replaces it by another set.
	Rolling bool
	// GitOps names the tool that owns its count, and would put a change back; empty if none is seen to.
	GitOps string
	// Heirs holds, by a UID that a marker names, the same Machine as a move or a restore has made it anew.
	Heirs map[string]model.Ref
	// CountsDeleting is true where a Machine counts as a replica until it is gone.
	CountsDeleting bool
	// Capacity is that of the instances which it makes now, as far as it says.
	Capacity corev1.ResourceList
}

// Size is the count that the set has, or is about to be given.
func (s *Set) Size() int {
	if s.CountOwner != nil {
		return s.CountOwner.Replicas
	}
	return s.Replicas
}

// CountOwner is the object that owns a set's count: the set, its deployment, the Cluster or a NodePool.
type CountOwner struct {
	model.Ref
	Version, ResourceVersion string
	// Field is the count's place, as a JSON pointer.
	Field string
	// Pool names the entry of a Cluster's topology that has the field; empty in any other owner.
	Pool     string
	Replicas int
	// Shared is true where it may size other sets too.
	Shared bool
}

// Autoscaler is whatever else drives a set's size.
type Autoscaler struct {
	Name     string
	Min, Max int
	// Fixed is true if it puts back any change; Instead then says what to do.
	Fixed   bool
	Instead string
	// Clamps is true if it puts back any change that leaves its range.
	Clamps bool
}
