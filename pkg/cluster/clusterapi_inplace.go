package cluster

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// HyperShift keeps these on the set of a NodePool that is upgraded in place.
const (
	currentPoolConfig = "hypershift.openshift.io/nodePoolCurrentConfigVersion"
	targetPoolConfig  = "hypershift.openshift.io/nodePoolTargetConfigVersion"
)

// upgradesInPlace is true of the set of such a NodePool, which has no deployment. Its Machines keep the version that they began with.
func upgradesInPlace(set *owner) bool {
	return set.Annotations[nodePoolAnnotation] != "" && ownerOf(set).Kind != "MachineDeployment"
}

// updatingInPlace goes by a Machine's annotations, which Cluster API has written since v1.12.
func updatingInPlace(annotations map[string]string) bool {
	_, inProgress := annotations[clusterv1.UpdateInProgressAnnotation]
	return inProgress || slices.Contains(strings.Split(annotations[runtimev1.PendingHooksAnnotation], ","), "UpdateMachine")
}

// updateInPlace says why a set's size has to wait for an update of its Machines; empty if none is under way.
func (r *references) updateInPlace(set *owner) string {
	const consequence = " is being updated in place; wait until that has ended"
	if target := set.Annotations[targetPoolConfig]; upgradesInPlace(set) && target != "" && target != set.Annotations[currentPoolConfig] {
		return "NodePool " + set.Annotations[nodePoolAnnotation] + consequence
	}
	for _, machine := range r.updating {
		if ownerOf(machine).UID == string(set.UID) {
			return "Machine " + machine.GetName() + " of its set" + consequence
		}
	}
	return ""
}

// addUpdating finds the Machines that are being updated in place.
func (r *references) addUpdating() {
	for _, machine := range objects[metav1.Object](r.view, facts.EvidenceMachines) {
		if updatingInPlace(machine.GetAnnotations()) {
			r.updating = append(r.updating, machine)
		}
	}
}
