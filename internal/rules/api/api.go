// Package api holds what a write needs to know of each Machine API: where its objects are served, and which one owns a set's size.
package api

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// The API groups of Machines.
const (
	OpenShiftGroup  = "machine.openshift.io"
	ClusterAPIGroup = "cluster.x-k8s.io"
)

// Object is the address of something to write to, and the version of it that was seen.
type Object struct {
	model.Ref
	Resource        kube.Resource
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

// Adapter is one API's part in writes.
type Adapter interface {
	// Scalable returns the object whose replicas size a set, or false where that is not known.
	Scalable(set *model.Set) (Count, bool)
	// DeleteAnnotations mark a Machine to go first when its set shrinks.
	DeleteAnnotations() []string
	// MachineOf returns the Machine that a Node names as its own, without a UID, or false.
	MachineOf(node *corev1.Node) (model.Ref, bool)
}

var adapters = map[string]Adapter{OpenShiftGroup: openShift{}, ClusterAPIGroup: clusterAPI{}}

// Scalable asks the set's own API for the object to resize.
func Scalable(set *model.Set) (Count, bool) {
	if adapter, known := adapters[set.APIGroup]; known {
		return adapter.Scalable(set)
	}
	return Count{}, false
}

// DeleteAnnotations are those of a Machine's own API; none where it lets nobody choose.
func DeleteAnnotations(m *model.Machine) []string {
	if adapter, known := adapters[m.APIGroup]; known {
		return adapter.DeleteAnnotations()
	}
	return nil
}

// MachinesOf returns the Machines that a Node names, in any API.
func MachinesOf(node *corev1.Node) []model.Ref {
	var named []model.Ref
	for _, group := range []string{OpenShiftGroup, ClusterAPIGroup} {
		if machine, ok := adapters[group].MachineOf(node); ok {
			named = append(named, machine)
		}
	}
	return named
}

// Machine addresses a Machine, at the version in which it was read.
func Machine(m *model.Machine) Object {
	return Object{m.Ref, kube.Resource{Group: m.API.Group, Version: m.API.Version, Name: "machines"}, m.ResourceVersion}
}

// Infra addresses an InfraMachine.
func Infra(infra *model.Infra) Object {
	return Object{infra.Ref, kube.Resource{Group: infra.APIGroup, Version: infra.Version, Name: infra.Resource}, infra.ResourceVersion}
}

// Node addresses a Node.
func Node(node *corev1.Node) Object {
	return Object{model.Ref{Kind: "Node", Name: node.Name, UID: string(node.UID)}, kube.Nodes, node.ResourceVersion}
}

// Deployment addresses a Deployment.
func Deployment(d *appsv1.Deployment) Object {
	ref := model.Ref{APIGroup: appsv1.GroupName, Kind: "Deployment", Namespace: d.Namespace, Name: d.Name, UID: string(d.UID)}
	return Object{ref, kube.Deployments, d.ResourceVersion}
}
