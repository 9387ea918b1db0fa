// Package facts holds what has been read of a cluster, as plain data that is the same for every Machine API.
package facts

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Snapshot is the evidence about the Machines of one API, namespace and workload cluster.
// Treat it as read-only: later snapshots share its objects.
type Snapshot struct {
	// Time is the server's time, or the capture's.
	Time    time.Time
	Offline bool
	// Unclocked is true of files that do not show when they were made: whatever seems young in them may be old.
	Unclocked bool
	Cluster   model.Cluster
	Namespace string
	// Paused is true of a Cluster API Cluster that is, as it is during a move.
	Paused bool
	// CLI starts a command that reaches the Machines; WorkloadCLI, one that reaches nodes and pods.
	CLI, WorkloadCLI shell.CLI

	Machines     []*Machine
	Sets         []*Set
	HealthChecks []HealthCheck
	Hosts        []Host
	Controller   Controller
	ControlPlane ControlPlane
	Events       []Event
	// Witnesses are those that belong to no one Machine, the most specific first. Only a diagnosis reads them, and the Providers.
	Witnesses []*Witness
	Providers []ProviderController
	BootImage BootImage
	Records   []model.Record
	// SavedSuccessors are on this computer.
	SavedSuccessors []SavedSuccessor

	// Places are where the cluster's own configuration puts instances, whether or not it has any there now.
	Places []Instance

	Nodes map[string]*corev1.Node
	// Machineless stand for the Nodes without a Machine whose drain is in question. Each has its Node's Ref.
	Machineless []*Machine
	// NodeManagers names, by Node, what manages it in place of any of these Machines.
	NodeManagers map[string]NodeManager
	// Pods holds the pods that PodQueries select, which is seldom all of them.
	Pods       []*corev1.Pod
	PodQueries []PodQuery
	Budgets    []*policyv1.PodDisruptionBudget
	Workloads  []Workload
	Volumes    []*corev1.PersistentVolume
	// Jobs are read only where one has a pod on a node that is to be drained.
	Jobs []*batchv1.Job
	// Deployments are read only where moving one first might help.
	Deployments []*appsv1.Deployment
	// Quotas and AttachLimits, by Node and CSI driver, are read only where a node is to be drained.
	Quotas       []Quota
	AttachLimits map[string]map[string]int
	// Webhooks and VirtualMachines are read only where a node is to be drained.
	Webhooks        []EvictionWebhook
	VirtualMachines []VirtualMachine

	// ConfigPools are read for a diagnosis, and while a Node is being updated. DrainErrors are their operator's, by Node.
	ConfigPools []ConfigPool
	DrainErrors map[string]string
	Rollers     []Roller

	// JoinRequests are read for a diagnosis, and while some instance has yet to join.
	JoinRequests []JoinRequest

	Gaps []Gap
	// Fetch is a command that collects what files lack; empty for a live cluster.
	Fetch string

	hints hints
}

// SavedSuccessor is a file that holds the manifest of a master's successor.
type SavedSuccessor struct {
	Name, Path string
	SavedAt    time.Time
}

// NodeManager is what manages a Node.
type NodeManager struct {
	Name string
	// Unseen is true of a Machine that the Node names, and that was not looked for.
	Unseen bool
}

// JoinRequest is a kubelet's pending request for the certificate with which it joins, or serves.
type JoinRequest struct {
	Name    string
	Created time.Time
	// Node is the name that it asks for; empty if that cannot be read.
	Node string
	User string
	// Serving is true of a request to serve under DNSNames and IPs.
	Serving       bool
	DNSNames, IPs []string
}

// ZoneOf is empty if neither a Machine nor its Node says.
func (s *Snapshot) ZoneOf(m *Machine) string {
	if node := s.Nodes[m.Node]; node != nil && m.Instance.Zone == "" {
		return node.Labels[corev1.LabelTopologyZone]
	}
	return m.Instance.Zone
}

// HealthCheck is a MachineHealthCheck.
type HealthCheck struct {
	model.Ref
	Annotations  map[string]string
	Selector     labels.Selector
	MaxUnhealthy intstr.IntOrString
	// LimitField is the path of MaxUnhealthy in its object; empty where that is the top of a range, which starts at MinUnhealthy.
	LimitField   string
	MinUnhealthy int
	Conditions   []UnhealthyCondition
	HasTemplate  bool
	Paused       bool
	// Stock is true of one that the platform or a managed service ships, and that is not the admin's to change.
	Stock bool
	// Expected and Healthy are the controller's counts, if Counted.
	Counted           bool
	Expected, Healthy int
}

// UnhealthyCondition makes a Node unhealthy once it has lasted for Timeout.
type UnhealthyCondition struct {
	Type    corev1.NodeConditionType
	Status  corev1.ConditionStatus
	Timeout time.Duration
}

// Host is a BareMetalHost.
type Host struct {
	model.Ref
	Labels map[string]string
	// Consumer names the Machine that has claimed it.
	Consumer     string
	State, Error string
	// ErrorType is the step that has failed, in the operator's words.
	ErrorType string
	// Wipes is true if deprovisioning cleans its disks; Spare, if a new Machine could claim it.
	Wipes, Spare bool
	// StaysOn is true of an externally provisioned host whose deletion waits until someone powers it off.
	StaysOn bool
}

// Controller is the process that deletes Machines.
type Controller struct {
	Namespace, Deployment, Container string
	// Pod is the leader's pod, or else the likeliest to lead.
	Pod *corev1.Pod
	// Node is Pod's node, if that is in the Machines' own cluster.
	Node string
	// Down says why no controller is working; Handover, that a ready pod waits for the lease.
	Down     string
	Handover bool
	// Leased is true if its Lease was seen.
	Leased bool
	// Log holds a bounded choice of recent lines, oldest first.
	Log []string
}

// Event is a Kubernetes event in the Machines' namespace.
type Event struct {
	Object          model.Ref
	Reason, Message string
	Warning         bool
	Time            time.Time
	// Count is how often it has happened.
	Count int
}

// Workload is a ReplicaSet or StatefulSet.
type Workload struct {
	model.Ref
	Owner           model.Ref
	Replicas, Ready int
	// Node is the nodeName in its pod template.
	Node string
	// Short is true if some of its pods have not been created.
	Short bool
	// Ordered is true if it makes a pod only while all those before it are ready.
	Ordered bool
}
