package api

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

type clusterAPI struct{}

func (clusterAPI) Scalable(set *model.Set) (Count, bool) {
	sizer := set.Sizer
	if sizer == nil {
		return Count{}, false
	}
	resource := kube.ResourceOf[metav1.PartialObjectMetadata](sizer.APIGroup, sizer.Version, strings.ToLower(sizer.Kind)+"s", sizer.Kind)
	return Count{Object{sizer.Ref, resource, set.ResourceVersion}, sizer.Field}, true
}

func (clusterAPI) DeleteAnnotations() []string { return []string{clusterv1.DeleteMachineAnnotation} }

func (clusterAPI) MachineOf(node *corev1.Node) (model.Ref, bool) {
	machine := model.Ref{
		APIGroup:  ClusterAPIGroup,
		Kind:      "Machine",
		Namespace: node.Annotations[clusterv1.ClusterNamespaceAnnotation],
		Name:      node.Annotations[clusterv1.MachineAnnotation],
	}
	return machine, machine.Name != ""
}
