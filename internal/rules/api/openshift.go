package api

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// OpenShiftNodeAnnotation holds NAMESPACE/NAME of a Node's Machine.
const OpenShiftNodeAnnotation = "machine.openshift.io/machine"

var openShiftSets = kube.ResourceOf[metav1.PartialObjectMetadata](OpenShiftGroup, "v1beta1", "machinesets", "MachineSet")

type openShift struct{}

func (openShift) Scalable(set *model.Set) (Count, bool) {
	return Count{Object{set.Ref, openShiftSets, set.ResourceVersion}, ReplicasField}, true
}

// DeleteAnnotations has two, since controllers before 4.12 know only the second.
func (openShift) DeleteAnnotations() []string {
	return []string{"machine.openshift.io/delete-machine", "machine.openshift.io/cluster-api-delete-machine"}
}

func (openShift) MachineOf(node *corev1.Node) (model.Ref, bool) {
	namespace, name, found := strings.Cut(node.Annotations[OpenShiftNodeAnnotation], "/")
	return model.Ref{APIGroup: OpenShiftGroup, Kind: "Machine", Namespace: namespace, Name: name}, found
}
