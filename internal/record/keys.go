// Package record holds every key and format that the plugin stores, in a cluster or in its state folder.
// Every later release must still find and read them, so a field that is added must be optional.
package record

import (
	"cmp"
	"encoding/json"
)

// On the ConfigMap of an orphan record.
const (
	orphanLabel = "kubectl-machine.io/orphan"
	// PendingLabel stands in its place on a pending record, which whatever looks for orphans must not find.
	PendingLabel = "kubectl-machine.io/pending"
	DataKey      = "record.json"
)

// On a Machine.
const (
	// RequestedKey holds the Requester of a deletion, since an Event expires long before a stuck one ends.
	RequestedKey = "kubectl-machine.io/requested"
	// DetachedKey holds a Detachment.
	DetachedKey = "kubectl-machine.io/detached"
	// SuccessionKey holds a Succession, from a successor's creation until etcd is whole.
	SuccessionKey = "kubectl-machine.io/replaces"
	// HookKey is a pre-terminate hook, since one before the drain is skipped for a Machine without a Node.
	HookKey = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kubectl-machine"
	// RetryKey means nothing. Changing it wakes the controller, and fails any request that is still on its way.
	RetryKey = "kubectl-machine.io/retry"
)

// On whatever owns a set's count, or stands for the control plane.
const (
	// markerPrefix and a Machine's UID hold a Marker.
	markerPrefix = "operation.kubectl-machine.io/"
	// gitOpsPrefix and a count's name hold the GitOps tool that managed it, until the plugin's write took that field over.
	gitOpsPrefix = "gitops.kubectl-machine.io/"
	// ClaimKey holds a Claim.
	ClaimKey = "kubectl-machine.io/claim"
	// ControlPlaneClaimName names the ConfigMap that stands for the control plane.
	ControlPlaneClaimName = "kubectl-machine-control-plane"
)

// GitOpsKey takes the name of a pool in a Cluster's topology, or "" for an object's own replicas.
func GitOpsKey(pool string) string { return gitOpsPrefix + cmp.Or(pool, "replicas") }

// UnguardedKey lets anything past the admission policy: as "true" on a Machine or an InfraMachine, or as its name on its namespace.
const UnguardedKey = "kubectl-machine.io/unguarded"

// FieldManager is the name under which the plugin writes, and by which policies that are in force know it.
// It must not begin with "kubectl": Flux takes over the fields of such a manager, and drops those that Git lacks.
const FieldManager = "machine-plugin"

// SteeringKey holds a Node's Steering.
const SteeringKey = "kubectl-machine.io/steering"

// On a Deployment's pod template. The second tells this plugin's restart from a person's.
const (
	KubectlRestartedAtKey = "kubectl.kubernetes.io/restartedAt"
	RestartedAtKey        = "kubectl-machine.io/restartedAt"
)

// ConsolesFolder, in the state folder, holds the consoles of successors that never joined.
const ConsolesFolder = "consoles"

// SuccessorsFolder, in the state folder, holds the manifests of masters' successors.
const SuccessorsFolder = "successors"

func encode[T Requester | Detachment | Succession | Marker | Claim | Steering](value T) string {
	data, _ := json.Marshal(value) // these hold only strings, numbers and times
	return string(data)
}
