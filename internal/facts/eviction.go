package facts

import "github.com/kubectl-machine/kubectl-machine/pkg/model"

// EvictionWebhook is an admission webhook that is asked about evictions.
type EvictionWebhook struct {
	Name string
	// Configuration is the object that registers it.
	Configuration model.Ref
	// Exempt holds the namespaces that it is seen to leave out.
	Exempt map[string]bool
	// FailsClosed is true if evictions fail while it cannot be reached.
	FailsClosed bool
	// Conditional is true if it has match conditions, which are not evaluated.
	Conditional bool
}

// VirtualMachine is a KubeVirt VirtualMachineInstance.
type VirtualMachine struct {
	model.Ref
	EvictionStrategy string
	// Immovable says why it cannot be migrated live; empty if nothing is known against that.
	Immovable string
}
