package facts

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Witness is an object that a Machine depends on, of whatever kind, with what it says of itself.
type Witness struct {
	model.Ref
	// Owner is the object that controls it; zero if none does.
	Owner              model.Ref
	Created, DeletedAt time.Time
	Finalizers         []string
	// InWorkload is true of what lives in the cluster of the Nodes.
	InWorkload bool
	// Oversees is true of an object whose conditions sum up those of Machines.
	Oversees bool
	Paused   bool
	// Statements hold only what is not normal, the most telling first.
	Statements []Statement
	// Changes are its conditions' last transitions, normal or not.
	Changes []Change
}

// Statement is one condition, error or event.
type Statement struct {
	Kind StatementKind
	// Subject begins its quotation: "Ready is False", "failureMessage" or "event FailedCreate".
	Subject, Reason, Message string
	// Since is when a condition began, or an event was last seen. It is zero where that is not said.
	Since time.Time
	// Count is how often an event has happened.
	Count int
	// Grave is true if it tells of an error, and not of a wait.
	Grave bool
}

// StatementKind says how much a Statement tells.
type StatementKind int

// The kinds of Statement, the most telling first.
const (
	// Specific is an object's own trouble.
	Specific StatementKind = iota
	Warned
	// Summary repeats or adds up what other conditions or objects say.
	Summary
	// Activity is work under way.
	Activity
)

// Change is something that happened to an object.
type Change struct {
	Time time.Time
	What string
}

// ProviderController is the Deployment of one of Cluster API's providers.
type ProviderController struct {
	// Label is its own name for itself, such as infrastructure-aws.
	Label      string
	Deployment model.Ref
	Pod        *corev1.Pod
	// Down says why none of its pods works; empty if one does.
	Down string
}

// Joining is what shows how far a new Machine has come.
type Joining struct {
	// Bootstrap is its bootstrap configuration; zero if it has none.
	Bootstrap model.Ref
	// LacksData is true while it has no data to boot with.
	LacksData bool
	// DataAt and InstanceAt are when it got those; zero if nothing says.
	DataAt, InstanceAt time.Time
	// UpdatingSince is when an update in place began.
	UpdatingSince time.Time
	// Addresses are as its status lists them.
	Addresses []corev1.NodeAddress
}

// BootImage is what is known of the age of the image that OpenShift's new instances boot from.
type BootImage struct {
	Release string
	// Recorded is false where Release is only the one that the cluster was installed with.
	Recorded bool
}
