package model

import "time"

// RecordState is what is known of a recorded instance.
type RecordState string

// The states of a Record.
const (
	// StatePending is stored before a deletion, and stays for as long as nothing shows how that ended.
	StatePending     RecordState = "pending"
	StateRecorded    RecordState = "recorded"
	StateRunning     RecordState = "running"
	StateUnconfirmed RecordState = "unconfirmed"
	// StateLeftovers is of an instance that is gone, while its Node, disk or ports are not.
	StateLeftovers RecordState = "leftovers"
	// StateUnexplained is of an instance that bears the cluster's mark, while nothing shows that it ever was a Machine's.
	StateUnexplained RecordState = "unexplained"
	StateGone        RecordState = "gone"
	StateTerminated  RecordState = "terminated"
)

// Closed is true once the instance, and all that it left, is known not to exist.
func (s RecordState) Closed() bool { return s == StateGone || s == StateTerminated }

// Orphaned is true of an open record with some sign that its instance has outlived its Machine.
func (s RecordState) Orphaned() bool {
	return !s.Closed() && s != StatePending && s != StateUnexplained
}

// Lookup finds an instance that has no ID.
type Lookup struct {
	Name      string            `json:"name,omitempty"`
	Addresses []string          `json:"addresses"`
	Tags      map[string]string `json:"tags"`
	// Scope is the project, resource group, cloud or vCenter.
	Scope map[string]string `json:"scope"`
}

// Record is the stored identity of an instance that may outlive its Machine. It holds no secret.
type Record struct {
	FormatVersion int       `json:"formatVersion"`
	Machine       Ref       `json:"machine"`
	Provider      string    `json:"provider"`
	ProviderID    string    `json:"providerID"`
	InstanceID    string    `json:"instanceID"`
	Region        string    `json:"region"`
	Zone          string    `json:"zone"`
	InfraID       string    `json:"infraID"`
	ClusterID     string    `json:"clusterID"`
	Node          string    `json:"node"`
	Finalizers    []string  `json:"finalizers"`
	Lookup        Lookup    `json:"lookup"`
	Reason        string    `json:"reason"`
	RecordedAt    time.Time `json:"recordedAt"`
	RecordedBy    string    `json:"recordedBy"`
	// Why is the user's own reason, where Reason is the plugin's.
	Why   string      `json:"why,omitempty"`
	State RecordState `json:"state"`
	// HoldsEtcd is true of an instance whose role was to run a member of etcd.
	HoldsEtcd bool `json:"holdsEtcd,omitempty"`
	// Evidence is what showed a scan that the instance was a Machine's.
	Evidence string `json:"evidence,omitempty"`
	// Doubt is the trouble that a pending record's deletion was in when it was last seen, or why an instance is unexplained.
	Doubt string `json:"doubt,omitempty"`
	// Astray says why its controller may look in the wrong place, and so take a running instance for gone.
	Astray string `json:"astray,omitempty"`
	// UpdatedAt is when State last changed; it decides between two copies.
	UpdatedAt  time.Time `json:"updatedAt,omitzero"`
	UpdatedBy  string    `json:"updatedBy,omitempty"`
	UpdatedWhy string    `json:"updatedWhy,omitempty"`
	// Server and ServerCA (a fingerprint) tell whose record it is when the cluster cannot be asked.
	Server   string `json:"server,omitempty"`
	ServerCA string `json:"serverCA,omitempty"`
	// Leftovers are as last seen. They are only shown: each is looked for and proven afresh before it is removed.
	Leftovers []Leftover `json:"leftovers,omitempty"`
	// Proof says, in a Plan, what shows that the instance is the cluster's. It is empty for one that is gone.
	Proof string `json:"-"`
	// Withheld says why nobody is to be given a command that deletes the instance.
	Withheld string `json:"-"`
}

// Leftover is something that outlasts an instance's termination.
type Leftover struct {
	Kind string `json:"kind"`
	ID   string `json:"id"`
	Name string `json:"name"`
	// Proof says what shows that it is the instance's. Without one, it is left alone.
	Proof string `json:"-"`
	// Attached is true while it is seen to serve the instance.
	Attached bool `json:"-"`
	// Kept is true of a disk that is meant to survive.
	Kept bool `json:"-"`
}
