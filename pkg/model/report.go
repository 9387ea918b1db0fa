package model

import (
	"slices"
	"time"
)

// Outcome is how an operation on one Machine ended.
type Outcome string

// The outcomes.
const (
	Deleted      Outcome = "deleted"
	Forced       Outcome = "forced"
	Replaced     Outcome = "replaced"
	Pending      Outcome = "pending"
	Refused      Outcome = "refused"
	Skipped      Outcome = "skipped"
	Failed       Outcome = "failed"
	WrongMachine Outcome = "wrong-machine"
	DryRun       Outcome = "dry-run"
	Terminated   Outcome = "terminated"
	Forgotten    Outcome = "forgotten"
	Aborted      Outcome = "aborted"
)

// Result is what became of one Machine.
type Result struct {
	Machine    Ref     `json:"machine"`
	InstanceID string  `json:"instanceID"`
	Message    string  `json:"message"`
	Outcome    Outcome `json:"outcome"`
	// Successor is set once a replace has seen one.
	Successor *Ref `json:"successor,omitempty"`
	// StartedAt and FinishedAt are by this computer's clock, and zero where no work began.
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	// Record is set if an instance may have been left behind.
	Record *Record `json:"record,omitempty"`
	// PendingRecord is set if nothing speaks against the instance's termination, and nothing proves it.
	PendingRecord *Record `json:"pendingRecord,omitempty"`
	// RefusedBy holds the IDs of the checks whose findings have refused it.
	RefusedBy []string `json:"-"`
	// TimedOut is true if its time ran out, also where that has rolled it back.
	TimedOut bool `json:"-"`
}

// Report is the result of a command.
type Report struct {
	Cluster  Cluster   `json:"cluster"`
	Findings []Finding `json:"findings"`
	Results  []Result  `json:"results"`
	// Machines counts the Machines that were examined.
	Machines int `json:"machines"`
	// Nodes counts the Nodes that were examined in their place, where there were none.
	Nodes int `json:"nodes,omitempty"`
	// Pools is the forecast of an upgrade.
	Pools []PoolOutlook `json:"pools,omitempty"`
	// Survey is what a diagnosis saw.
	Survey *Survey `json:"survey,omitempty"`
	// Timeline is what has lately happened to the Machines that a diagnosis was given by name.
	Timeline []Moment `json:"timeline,omitempty"`
	// Plan is what was judged, if the command got that far.
	Plan *Plan `json:"-"`
}

// PoolOutlook is whether a pool's update would get through every Node.
type PoolOutlook struct {
	Pool    Ref     `json:"pool"`
	Verdict Verdict `json:"verdict"`
	Nodes   int     `json:"nodes"`
	// Updated counts the Nodes that an update under way is done with.
	Updated int    `json:"updated"`
	AtOnce  int    `json:"atOnce"`
	StopsAt string `json:"stopsAt,omitempty"`
}

// Moment is something that happened to a Machine, or to its object of this Kind.
type Moment struct {
	Time    time.Time `json:"time"`
	Machine string    `json:"machine"`
	Kind    string    `json:"kind"`
	What    string    `json:"what"`
}

// Survey is the positive evidence behind a diagnosis. A tally is nil where its evidence could not be read.
type Survey struct {
	// CapturedAt is zero for a live cluster.
	CapturedAt time.Time `json:"capturedAt,omitzero"`
	Machines   *Tally    `json:"machines"`
	Nodes      *Tally    `json:"nodes"`
	Etcd       *Tally    `json:"etcd"`
	Sets       *Tally    `json:"sets"`
}

// Tally counts the Machines that run, the Nodes that are ready, etcd's healthy members, or the sets that are full.
type Tally struct {
	Good  int `json:"good"`
	Total int `json:"total"`
}

// Plan is what a person is asked to confirm.
type Plan struct {
	Cluster   Cluster
	Namespace string
	Intent    Intent
	Targets   []Target
	Findings  []Finding
	// Spared are the Machines that an interrupted run had queued, and that no longer match. They lose only their markers.
	Spared []Ref
	// Touches are the other objects that it may change: what sizes the sets, Nodes, and the Deployments that move first.
	Touches []Ref
	// Repeatable is true if its selection, given again, would take no successor of its targets.
	Repeatable bool
	// Amends is true of a plan that holds only what has arisen since the first was confirmed, for the Machine whose turn it is.
	Amends bool
	// Instances are to be terminated; a plan has these or Targets.
	Instances []Record
}

// Left returns the targets that no earlier run has finished with.
func (p Plan) Left() []Target {
	return slices.DeleteFunc(slices.Clone(p.Targets), func(t Target) bool { return t.Done })
}

// Target is one row of a Plan.
type Target struct {
	Machine *Machine
	// Step is its place in the schedule, from 1.
	Step int
	// Pods counts those to be evicted; negative if unknown.
	Pods int
	// NodeStatus is as kubectl shows it; empty if there is no Node.
	NodeStatus string
	// SkipsDrain is true if its controller will not drain its node.
	SkipsDrain bool
	// Leaks is true if its deletion will terminate no instance.
	Leaks bool
	// Done is true if an earlier run has finished with it.
	Done bool
	// ForcedIn is how long a deletion that is under way may yet stand still before it is forced; nil for any other.
	ForcedIn *time.Duration
}

// Machine is what a Plan shows of one.
type Machine struct {
	Ref
	Node, Phase, InstanceID string
	ControlPlane            bool
}

// EventKind says how to show an Event.
type EventKind string

// The kinds of Event.
const (
	EventStep     EventKind = "step"      // the step now under way, or a change in it
	EventStepDone EventKind = "step-done" // a finished step
	EventWaiting  EventKind = "waiting"   // what holds the step under way
	EventNote     EventKind = "note"
	EventWarning  EventKind = "warning"
	EventEnd      EventKind = "end" // nothing more follows for this Machine
)

// Event is one change in a running operation.
type Event struct {
	Time    time.Time
	Kind    EventKind
	Machine Ref
	Message string
	// Stage is where a deletion stands, in its steps and in what holds them; empty in any other event.
	Stage string
	// Place and Of say which Machine of a batch it is about, as in "3 of 8"; zero outside a batch.
	Place, Of int
	// Outcome is set on the last event of an operation, whose Message is then the result's.
	Outcome Outcome
	// Done and Total count pods during a drain.
	Done, Total int
	Cause       *Finding
	// Gap is set on a warning that names something which could not be read.
	Gap *Gap
}

// Gap is something that could not be read.
type Gap struct{ Reason string }
