package write

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Annotations are those to set, and as nil those to remove.
type Annotations map[string]*string

// Each gives all of these keys one value; nil removes them.
func Each(keys []string, value *string) Annotations {
	annotations := Annotations{}
	for _, key := range keys {
		annotations[key] = value
	}
	return annotations
}

// Change is one write. The server rejects it unless the object still has the UID and the resourceVersion that were seen.
type Change struct {
	object kube.Object
	// patch is nil for a deletion.
	patch *patch
	// field is where the patch's replicas go, if they lie in a list, which a merge patch would replace whole.
	field string
	// needsClaim is true where another admin's write, to another object, could make this one unsafe.
	needsClaim bool
	warrant    warrant
}

// DeleteMachine needs the claim on the control plane, for a Machine that is part of it.
func DeleteMachine(m *facts.Machine) Change {
	return Change{object: kube.MachineObject(m), needsClaim: m.ControlPlane(), warrant: removes(m.Ref)}
}

// Withdraw deletes the successor of a Machine that is to stay.
func Withdraw(successor *facts.Machine, of model.Ref) Change {
	return Change{object: kube.MachineObject(successor), needsClaim: true, warrant: succeeds(successor.Ref, of)}
}

// DeleteInfra deletes the InfraMachine of a Machine that is being forced.
func DeleteInfra(m *facts.Machine) Change {
	return Change{object: kube.InfraObject(m.Infra), warrant: forces(m.Ref)}
}

// DeleteNode deletes the Node that an orphan has left.
func DeleteNode(node *corev1.Node) Change {
	return Change{object: kube.NodeObject(node), warrant: clears("Node", node.Name)}
}

// Annotate sets and removes annotations.
func Annotate(object kube.Object, annotations Annotations) Change {
	return Change{object: object, patch: &patch{Metadata: patchMetadata{Annotations: annotations}}, warrant: names(object.Ref)}
}

// AnnotateSuccessor is Annotate for the successor of a Machine.
func AnnotateSuccessor(successor *facts.Machine, of model.Ref, annotations Annotations) Change {
	change := Annotate(kube.MachineObject(successor), annotations)
	change.warrant = succeeds(successor.Ref, of)
	return change
}

// Resize sets the replicas for a Machine's sake, and in the same patch the markers that record why. It needs the claim on the set.
func Resize(count kube.Count, machine model.Ref, replicas int, markers Annotations) Change {
	change := Annotate(count.Object, markers)
	change.patch.Spec = &patchSpec{Replicas: &replicas}
	change.needsClaim, change.warrant = true, resizes(count.Ref, machine)
	if count.Field != kube.ReplicasField {
		change.field = count.Field
	}
	return change
}

// Detach takes a Machine out of its set, and in the same patch notes the way back. It needs the claim on the set.
// With its owner left on, the autoscaler could shrink the set for a Machine that the set no longer counts.
func Detach(m *facts.Machine, detachment record.Detachment) Change {
	change := Annotate(kube.MachineObject(m), Annotations{record.DetachedKey: new(detachment.Encode())})
	change.patch.Metadata.Labels = map[string]*string{detachment.Label: nil}
	change.patch.Metadata.OwnerReferences = new(append([]metav1.OwnerReference{}, m.OtherOwners...))
	change.needsClaim, change.warrant = true, replaces(m.Ref)
	return change
}

// Reattach gives a detached Machine its label again, and its set then adopts it. It needs the claim on the set.
func Reattach(m *facts.Machine) Change {
	detachment := record.DetachmentOf(m)
	change := Annotate(kube.MachineObject(m), Annotations{record.DetachedKey: nil})
	change.patch.Metadata.Labels = map[string]*string{detachment.Label: &detachment.Value}
	change.needsClaim = true
	return change
}

// Schedule gives a Node the taints and the cordon of wanted, and in the same patch the annotations that record why.
func Schedule(wanted *corev1.Node, why Annotations) Change {
	change := Annotate(kube.NodeObject(wanted), why)
	change.patch.Spec = &patchSpec{Taints: &wanted.Spec.Taints, Unschedulable: &wanted.Spec.Unschedulable}
	return change
}

// Restart changes the annotations of a Deployment's pods, which rolls them. Sending it twice does no more than sending it once.
func Restart(deployment kube.Object, annotations Annotations) Change {
	change := Annotate(deployment, nil)
	change.patch.Spec = &patchSpec{Template: &patchTemplate{}}
	change.patch.Spec.Template.Metadata.Annotations = annotations
	change.warrant = restarts(deployment.Ref)
	return change
}

// RemoveFinalizers changes nothing else: the validating webhook exempts only such a patch.
// The object is the Machine or its InfraMachine.
func RemoveFinalizers(machine model.Ref, object kube.Object) Change {
	return Change{object: object, warrant: forces(machine), patch: &patch{Metadata: patchMetadata{Finalizers: new([]string)}}}
}
