package kube

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Object is the address of something to write to, and the version of it that was seen.
type Object struct {
	model.Ref
	Resource        Resource
	ResourceVersion string
}

// Count is where a set's size is written.
type Count struct {
	Object
	// Field is a JSON pointer.
	Field string
}

// ReplicasField is where most objects keep their count.
const ReplicasField = "/spec/replicas"

// CountOf addresses what owns a set's size. It is false where that is not known.
func CountOf(set *facts.Set) (Count, bool) {
	owner := set.CountOwner
	if owner == nil {
		return Count{}, false
	}
	resource := ResourceOf[metav1.PartialObjectMetadata](owner.APIGroup, owner.Version, strings.ToLower(owner.Kind)+"s", owner.Kind)
	return Count{Object{owner.Ref, resource, owner.ResourceVersion}, owner.Field}, true
}

// MachineObject addresses a Machine, at the version in which it was read.
func MachineObject(m *facts.Machine) Object {
	return Object{m.Ref, Resource{Group: m.API.Group, Version: m.API.Version, Name: "machines"}, m.ResourceVersion}
}

// InfraObject addresses an InfraMachine.
func InfraObject(infra *facts.Infra) Object {
	return Object{infra.Ref, Resource{Group: infra.APIGroup, Version: infra.Version, Name: infra.Resource}, infra.ResourceVersion}
}

// NodeObject addresses a Node.
func NodeObject(node *corev1.Node) Object {
	return Object{model.Ref{Kind: "Node", Name: node.Name, UID: string(node.UID)}, Nodes, node.ResourceVersion}
}

// DeploymentObject addresses a Deployment.
func DeploymentObject(d *appsv1.Deployment) Object {
	ref := model.Ref{APIGroup: appsv1.GroupName, Kind: "Deployment", Namespace: d.Namespace, Name: d.Name, UID: string(d.UID)}
	return Object{ref, Deployments, d.ResourceVersion}
}
