// Package api holds one row of traits for each Machine API, so that no other code has to ask which one it is.
package api

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Traits are those in which the Machine APIs differ. The zero value, of an API that is not known, proves and allows nothing.
type Traits struct {
	Group, Version string
	// CLI is the program that its users type.
	CLI string
	// Providers is whose marks and names its instances bear.
	Providers Providers
	// Proof is what shows that an instance was terminated.
	Proof Proof

	// LabelPrefix begins the labels for the cluster and the role, where the controller rejects a Machine without the former.
	LabelPrefix string

	Finalizer           string
	SkipDrainAnnotation string
	// SkipVolumeWaitAnnotation ends the wait for volumes to detach, where the API has one.
	SkipVolumeWaitAnnotation string
	// LateHookAnnotation is a pre-terminate hook that can still be set on a deleting Machine, where the API allows that.
	LateHookAnnotation string
	// DeleteAnnotations mark a Machine to go first when its set shrinks. There are none where the API lets nobody choose.
	DeleteAnnotations []string
	// HeedsEmptyDeleteAnnotation is true where one counts whatever its value.
	HeedsEmptyDeleteAnnotation bool
	// NodeAnnotation names, on a Node, the Machine that it was linked to: as NAMESPACE/NAME, unless NodeNamespaceAnnotation holds the former.
	NodeAnnotation, NodeNamespaceAnnotation string

	// SkipDrainSkipsHooks is true where no drain also means no pre-drain hooks.
	SkipDrainSkipsHooks bool
	// SerialDrains is true where the controller drains one Machine at a time, with a backoff.
	SerialDrains bool
	// MayLeaveNode is true where a finished deletion can leave the Node behind.
	MayLeaveNode bool
	// FindsByProviderID is true where a provider goes by that, and not by the Machine's label and spec.
	FindsByProviderID bool

	// ReplacesAfterDeletion is true where a set creates the successor only once the old Machine is gone.
	ReplacesAfterDeletion bool
	// NodesResembleSiblings is true where a set does not state the labels and taints of its Nodes.
	NodesResembleSiblings bool
	// UnhealthyTies is true where a set may take an unhealthy Machine as soon as one that is annotated to go.
	UnhealthyTies bool
	// ManualScaling holds the steps to shrink a set by hand, where the plugin does not do it.
	ManualScaling string
	// RemediationStrategies is true where an annotation on a health check chooses how it remediates.
	RemediationStrategies bool

	// OwnCluster is true where the Machines are the nodes of the cluster that holds them, whose name has a random part.
	// Otherwise a namespace may hold several clusters, each named as someone chose, and they can be moved away.
	OwnCluster bool
	// ListsVoters is true where an operator publishes etcd's members, which need have no Machines. Otherwise their owner vouches for them.
	ListsVoters bool
	// CopiesMasters is true where a copy of a master's Machine can take its place.
	CopiesMasters bool
	// MayDetachDisks is true where some releases detach a VM's volumes before they destroy it.
	MayDetachDisks bool
}

// Providers is a family of infrastructure providers.
type Providers int

// The families. The zero value is none that is known.
const (
	OpenShiftProviders Providers = iota + 1
	ClusterAPIProviders
)

// Proof is a source of positive evidence that an instance was terminated.
type Proof int

// The sources. With the zero value, only the cloud can tell.
const (
	ControllerLog Proof = iota + 1
	InfraMachineCondition
)

// Of returns the row of an API group.
func Of(group string) Traits {
	for _, row := range table {
		if row.Group == group {
			return row
		}
	}
	return Traits{Group: group}
}

// Groups lists the API groups, in the order in which they are looked for.
func Groups() []string {
	var groups []string
	for _, row := range table {
		groups = append(groups, row.Group)
	}
	return groups
}

// MachinesOf returns the Machines that a Node names, in any API, without their UIDs.
func MachinesOf(node *corev1.Node) []model.Ref {
	var named []model.Ref
	heard := map[string]bool{} // an API may share its forerunner's annotation
	for _, row := range table {
		if machine := row.machineOf(node); machine.Name != "" && !heard[row.NodeAnnotation] {
			named = append(named, machine)
		}
		heard[row.NodeAnnotation] = true
	}
	return named
}

func (t Traits) machineOf(node *corev1.Node) model.Ref {
	machine := model.Ref{APIGroup: t.Group, Kind: "Machine"}
	if t.NodeNamespaceAnnotation == "" {
		machine.Namespace, machine.Name, _ = strings.Cut(node.Annotations[t.NodeAnnotation], "/")
		return machine
	}
	machine.Namespace = node.Annotations[t.NodeNamespaceAnnotation]
	machine.Name = node.Annotations[t.NodeAnnotation]
	return machine
}
