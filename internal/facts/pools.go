package facts

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// ConfigPool is a MachineConfigPool.
type ConfigPool struct {
	model.Ref
	Selector       labels.Selector
	Paused         bool
	MaxUnavailable intstr.IntOrString
	// Target is the configuration that its Nodes are to have.
	Target string
	// UpdatingSince is zero unless it says that it is updating.
	UpdatingSince time.Time
	// Trouble is its word on a fault that is no Node's, and that keeps it from starting any.
	Trouble string
}

// Roller is what replaces a group of Cluster API's Machines when their template changes.
type Roller struct {
	model.Ref
	Replicas                 int
	MaxSurge, MaxUnavailable intstr.IntOrString
	Paused                   bool
	// OnDelete is true if it replaces only what someone deletes.
	OnDelete bool
	// Order is its deletion order: Oldest, Newest, or else by name.
	Order string
}

// Quota bounds what the pods of some namespaces may use.
type Quota struct {
	model.Ref
	Namespaces []string
	// Scopes must all match a pod for it to count.
	Scopes     []corev1.ScopedResourceSelectorRequirement
	Hard, Used corev1.ResourceList
}
