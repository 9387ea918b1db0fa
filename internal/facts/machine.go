package facts

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Machine is a Machine of any API.
type Machine struct {
	model.Ref
	API             api.Traits
	ResourceVersion string
	Created         time.Time
	Labels          map[string]string
	Annotations     map[string]string
	Finalizers      []string
	// Cluster is the cluster that the Machine says it belongs to.
	Cluster string
	Phase   string
	// Error is set once its controller has given up on it.
	Error string
	Role  Role
	Node  string
	// Nodeless is true of a Machine that need never have a Node.
	Nodeless bool
	// Owner is the controlling owner; zero for a standalone Machine.
	Owner model.Ref
	// OtherOwners do not control it.
	OtherOwners []metav1.OwnerReference
	// Detached is true while a replace has taken it out of its set, which Owner still names.
	Detached bool
	Instance Instance
	// Infra is the separate object that stands for the instance, where the API has one.
	Infra *Infra
	// Hosts selects the bare-metal hosts that could carry it; nil on other platforms.
	Hosts    labels.Selector
	Hooks    []Hook
	Faults   []Fault
	Drain    DrainPolicy
	Deletion *Deletion
	// Complaint is nil unless the provider reports an error that it keeps trying to get past.
	Complaint *Complaint
	// Outdated is empty unless it is seen to differ from its set's template.
	Outdated []model.Drift
	Joining  Joining
	// Chain holds the objects that are its own, the most specific first and the Machine last. Only a diagnosis reads it.
	Chain []*Witness
	// Marked is true if its status bears an error, also one that is still being retried.
	Marked bool
	// Ailments are the components of a control-plane Machine that its owner does not call healthy.
	Ailments []string
	// Unreported is true if its owner has yet to say how some of them are.
	Unreported bool
	// Unbalanced is nil unless it is a master whose successor would get no traffic.
	Unbalanced *Unbalanced
}

// Complaint is a provider's error, in its own words.
type Complaint struct {
	Source, Message string
	// Creating is true of a failure to create the instance, and false of one to reach it.
	Creating bool
}

// Role is what a Machine runs of the control plane.
type Role int

// The roles. One that is not known to lack an API server or an etcd member is a Master.
const (
	Worker Role = iota
	Master
	EtcdOnly
	APIOnly
)

// ControlPlane is true of a Machine that runs an API server, an etcd member or both.
func (m *Machine) ControlPlane() bool { return m.Role != Worker }

// HoldsEtcd is true whether or not the member has a Node.
func (m *Machine) HoldsEtcd() bool { return m.Role == Master || m.Role == EtcdOnly }

// ServesAPI is true of a Machine that runs an API server.
func (m *Machine) ServesAPI() bool { return m.Role == Master || m.Role == APIOnly }

// Instance identifies the cloud instance or host behind a Machine.
type Instance struct {
	Provider, ProviderID, ID string
	Region, Zone, State      string
	Lookup                   model.Lookup
	// Type is the instance's size, as its provider names it.
	Type string
	// Pinned names the field of its spec that gives it a static address; empty if none does.
	Pinned string
	// Misplaced says where its spec has the controller look for it, if its providerID puts it elsewhere.
	Misplaced string
}

// Infra is a Cluster API InfraMachine.
type Infra struct {
	model.Ref
	Version, Resource string
	ResourceVersion   string
	Finalizers        []string
	DeletedAt         time.Time
	Error             string
	// Stuck is true if Error is about its deletion, not an earlier failure.
	Stuck bool
	// Terminated is true once its provider has reported that it has deleted the instance.
	Terminated bool
	// PausedBy is the annotation that makes its provider ignore it, if it has one.
	PausedBy string
}

// Hook holds a deletion at one stage until its owner removes it.
type Hook struct {
	Name, Owner string
	Stage       Stage
	// Etcd marks the platform's own hook, which takes the member out of etcd.
	Etcd bool
	// Suspect marks a hook of an unknown control plane, which may do the same.
	Suspect bool
	// Ours marks the hook with which this plugin holds a Machine until its set has shrunk.
	Ours bool
	// Annotation is the hook's key, where hooks are annotations.
	Annotation string
}

// MayGuardEtcd is true of a hook that takes, or may take, the member out of etcd.
func (h Hook) MayGuardEtcd() bool { return h.Etcd || h.Suspect }

// HasHook is true if a hook holds the Machine's deletion at this stage.
func (m *Machine) HasHook(stage Stage) bool {
	return slices.ContainsFunc(m.Hooks, func(h Hook) bool { return h.Stage == stage })
}

// FaultKind is a defect of a Machine, by its own API's rules.
type FaultKind string

// The kinds of Fault.
const (
	FaultNoClusterLabel FaultKind = "no-cluster-label"
	FaultNoProviderSpec FaultKind = "no-provider-spec"
	FaultNoFinalizer    FaultKind = "no-finalizer"
	FaultNoOwner        FaultKind = "no-owner" // the Cluster or an owner is gone
	FaultNoInfra        FaultKind = "no-infra"
	FaultPaused         FaultKind = "paused"
	FaultMirror         FaultKind = "mirror" // another API is authoritative
	FaultNoInfraCluster FaultKind = "no-infra-cluster"
	FaultInfraPaused    FaultKind = "infra-paused" // its InfraMachine or InfraCluster
	FaultOwnerPaused    FaultKind = "owner-paused"
)

// Fault is one defect, with the label, annotation, field or object concerned.
type Fault struct {
	Kind   FaultKind
	Key    string
	Object model.Ref
}

// Fault returns the Machine's first fault of one of these kinds, or nil.
func (m *Machine) Fault(kinds ...FaultKind) *Fault {
	for i := range m.Faults {
		for _, kind := range kinds {
			if m.Faults[i].Kind == kind {
				return &m.Faults[i]
			}
		}
	}
	return nil
}

// DrainPolicy is how the controller will drain a Machine's node.
type DrainPolicy struct {
	// Skipped says why there will be no drain; empty if there will be one.
	Skipped string
	// MayBeSkipped says why the newer releases of the controller will not drain.
	MayBeSkipped string
	// Label on a pod names its action, ahead of the Rules.
	Label string
	// Timeout is when the controller gives up and goes on; zero is never.
	Timeout time.Duration
	// AwaitsVolumes is true if the instance is kept until the node's volumes detach.
	AwaitsVolumes bool
	// Rules are tried in order; a pod that matches none is evicted.
	Rules []DrainRule
}

// DrainAction is what a drain does with a pod.
type DrainAction string

// The drain actions.
const (
	DrainEvict DrainAction = "Drain"
	DrainSkip  DrainAction = "Skip"
	DrainAwait DrainAction = "WaitCompleted"
)

// DrainRule gives matching pods an action.
type DrainRule struct {
	Action DrainAction
	Pods   labels.Selector
	// Order holds its pods back until those of every lower order are gone.
	Order int
	// Namespaces limits the rule; nil is every namespace.
	Namespaces map[string]bool
}

// Stage is where a deletion stands. Compare stages by order; their numbers may change.
type Stage int

// The stages, in order.
const (
	StageAccepted Stage = iota
	StagePreDrainHook
	StageDrain
	StageVolumes
	StagePreTerminateHook
	StageInstance
	StageBootstrap
	StageNode
	StageFinalizers
)

// Deletion is what a deleting Machine's own status says.
type Deletion struct {
	RequestedAt time.Time
	Stage       Stage
	// Since is the Machine's latest sign of progress.
	Since   time.Time
	Message string
}

// Stands is true of a Machine that exists and is not being deleted. m may be nil.
func (m *Machine) Stands() bool { return m != nil && m.Deletion == nil }

// HasInstance is true once the provider has named an instance.
func (m *Machine) HasInstance() bool {
	i := m.Instance
	return i.ProviderID != "" || i.ID != "" || len(i.Lookup.Addresses) > 0 || m.Node != ""
}

// MayHaveInstance is false only of a Machine that no controller has begun to provision: an empty providerID proves nothing.
func (m *Machine) MayHaveInstance() bool {
	provisioningBegun := m.Phase != "" && m.Phase != "Pending"
	return m.HasInstance() || provisioningBegun
}
