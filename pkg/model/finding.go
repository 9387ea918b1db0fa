package model

import (
	"cmp"
	"time"
)

// Intent is what the checks judge.
type Intent struct {
	// Targets are the Machines to delete, in order.
	Targets []Ref
	// Steps is the schedule: the targets of one step are in flight together, and a step begins once the one before has ended.
	// Without it, the schedule follows from the order, Together and Parallel.
	Steps [][]Ref
	// Withdrawn are the targets that a replace has brought up, and that go in favour of the Machine which they were to succeed.
	Withdrawn []Ref
	// Diagnose adds what is wrong now: with the targets, or without any, with the whole fleet.
	Diagnose  bool
	SkipDrain bool
	ScaleDown bool
	// Replace brings up each target's successor first.
	Replace bool
	// MoveFirst restarts the Deployments that a drain would take down, or be held by, before each deletion.
	MoveFirst bool
	// Abort backs out of each target's replace.
	Abort bool
	// Together sends every DELETE without waiting in between.
	Together bool
	// Alone judges each target as if it were the only one.
	Alone bool
	// Parallel is how many workers may be in flight at once otherwise.
	Parallel int
	// Unattended means that nobody reads the plan before the first write.
	Unattended bool
	Force      bool
	ForceAfter time.Duration
	// FailOn is the mildest severity that stops it; empty means Error.
	FailOn Severity
	// Reason is the user's own word on why.
	Reason string
}

// Grave is true of a finding that stops the operation, unless it is ignored.
func (i Intent) Grave(f Finding) bool {
	return f.Severity.Compare(cmp.Or(i.FailOn, Error)) >= 0
}

// Severity is how much a Finding matters.
type Severity string

// The severities, mildest first.
const (
	Info    Severity = "info"
	Unknown Severity = "unknown"
	Warning Severity = "warning"
	Error   Severity = "error"
)

var severityRank = map[Severity]int{Info: 1, Unknown: 2, Warning: 3, Error: 4}

// Compare is negative if s is milder than other, and positive if it is worse.
func (s Severity) Compare(other Severity) int { return severityRank[s] - severityRank[other] }

// Finding is one thing that a check has to say about one object.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Object   Ref      `json:"object"`
	Related  []Ref    `json:"related"`
	Message  string   `json:"message"`
	Remedy   Remedy   `json:"remedy"`
	// Ignored marks a finding that the user chose to go on despite.
	Ignored bool `json:"ignored,omitempty"`
	// Unread is set if the finding says no more than that this evidence is missing.
	Unread string `json:"-"`
	// Passing is true if it tells only of a wait that ends by itself.
	Passing bool `json:"-"`
}

// Remedy is what to do.
type Remedy struct {
	// Summary and Commands are the Options in short: their summaries joined, and each one's steps as one line.
	Summary  string   `json:"summary"`
	Commands []string `json:"commands"`
	// Options are alternatives, least risky first.
	Options []Option `json:"options"`
}

// Option is one way out.
type Option struct {
	Summary string `json:"summary"`
	Risk    Risk   `json:"risk"`
	// Commands are its steps, in order. Undo is empty where there is nothing to undo, or no way to.
	Commands []string `json:"commands"`
	Undo     []string `json:"undo"`
}

// Risk is what an Option may cost.
type Risk string

// The risks, mildest first.
const (
	Safe        Risk = "safe"        // nothing stops, and nothing is lost
	Disruptive  Risk = "disruptive"  // something may be down or unprotected for a time
	Destructive Risk = "destructive" // something is lost for good, and the summary says what
)

// Check describes one check.
type Check struct {
	ID          string `json:"id"`
	Group       string `json:"group"`
	Summary     string `json:"summary"`
	Explanation string `json:"explanation"`
}

// Progress is where a deletion stands, and what holds it.
type Progress struct {
	Stage Stage
	// Since is the latest sign of progress, by the cluster's own timestamps.
	Since time.Time
	// Pods counts those that the drain has yet to remove.
	Pods int
	// Halted is true if the controller provably will not finish.
	Halted bool
	// Why is the cause without its age, so it changes only when the cause does.
	Why   string
	Cause Finding
}
