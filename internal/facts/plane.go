package facts

import (
	"time"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// ControlPlane is the state of etcd and of whatever replaces control-plane Machines.
type ControlPlane struct {
	// Members and Available count voters, and are zero where no operator counts them.
	Members, Available int
	// Strangers names the members that Manager finds no Machine for.
	Strangers []string
	// Unhealthy names the nodes whose etcd members are reported unhealthy.
	Unhealthy []string
	// Since is when the operator found a member unhealthy; zero if it does not say.
	Since time.Time
	// Changing is true while etcd adds a member.
	Changing bool
	NoQuorum bool
	// Learners names the nodes whose members do not vote yet.
	Learners []string
	// NonVoters names those, and the master Nodes that are seen to hold no member at all.
	NonVoters []string
	// DownLearners holds the addresses of the learners that do not run.
	DownLearners []string
	Rollout      Rollout
	// APIServers says, by Node, whether its API server is ready. It is empty where nothing was seen of any.
	APIServers map[string]bool
	// Voters holds each voter's address by its member ID, where an operator publishes that.
	Voters map[string]string
	// MembersMatch is true if Manager reports that each member belongs to one of the Machines that are there now.
	MembersMatch bool
	// Complaints are the operator's conditions that tell of a fault or of work under way.
	Complaints []string
	// GuardOff is true while OpenShift's quorum guard is overridden.
	GuardOff  bool
	Overrides Overrides
	// LeavesFirst is true where etcd's hook takes any deleted Machine's member out before the instance goes.
	LeavesFirst bool
	// SingleReplica is true of OpenShift's topology of that name.
	SingleReplica bool
	// Fenced is true of two members of which either carries on alone, once it has fenced the other.
	Fenced bool
	// External is true where etcd runs on no Node of the cluster.
	External bool
	// Unknown names a provider of which nothing is known, so that the worst is assumed.
	Unknown string
	// Message is what etcd's operator says of the members.
	Message string
	// Operator is the object that reports on the members; zero where there is none.
	Operator model.Ref
	// Manager is zero where nothing could replace a control-plane Machine.
	Manager model.Ref
	// Replicas is the wanted size; zero if unknown.
	Replicas int
	// Idle says why Manager will not act; empty if it will.
	Idle string
	// Ailing is true if that is for a fault, and not by choice.
	Ailing bool
	// HaltedBy names the Machines that keep Manager from doing anything, until they are gone.
	HaltedBy []string
	// OneSurge is true if Manager makes a successor only while it has no Machine beyond Replicas.
	OneSurge bool
	// Blocked says why it would make no Machine, however healthy the others are; Scaling is its own word on the one that it is to make now.
	Blocked, Scaling string
}

// Rollout is where etcd's latest revision stands. It is zero where no operator keeps revisions.
type Rollout struct {
	Latest int
	// Behind names the master Nodes that do not run it yet; Bare, those of them that have never run etcd.
	Behind, Bare []string
	// Since is when the rollout began, or when it ended; zero if the operator does not say.
	Since time.Time
}

// Overrides is what spec.unsupportedConfigOverrides of etcd's operator holds. Anything at all blocks upgrades.
type Overrides int

// The kinds of Overrides.
const (
	NoOverrides Overrides = iota
	// OnlyTheGuard is the quorum guard's switch, or the empty object that is left without it.
	OnlyTheGuard
	OtherOverrides
)

// Unbalanced says why nothing would enter a master's successor in the API's load balancer.
type Unbalanced struct {
	Reason string
	// Doubtful is true where the cluster may need no such entry.
	Doubtful bool
}
