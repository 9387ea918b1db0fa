package model

import (
	"cmp"
	"time"
)

// Operation is what is to become of an Intent's targets.
type Operation string

// The operations.
const (
	Delete Operation = ""
	// ScaleDown shrinks each target's set.
	ScaleDown Operation = "scale-down"
	// Replace brings up each target's successor first.
	Replace Operation = "replace"
	// Abort backs out of each target's replace.
	Abort Operation = "abort"
)

// Intent is what the checks judge.
type Intent struct {
	Operation Operation
	// Targets are the Machines to delete, in order.
	Targets []Ref
	// Steps is the schedule: the targets of one step are in flight together, and a step begins once the one before has ended.
	// Without it, the schedule follows from the order, Together and Parallel.
	Steps [][]Ref
	// Withdrawn are the targets that a replace has brought up, and that go in favour of the Machine which they were to succeed.
	Withdrawn []Ref
	// Diagnose adds what is wrong now: with the targets, or without any, with the whole fleet.
	Diagnose bool
	// Upgrade has a diagnosis forecast the update of every pool instead, or of those that Pools names.
	Upgrade   bool
	Pools     []string
	SkipDrain bool
	// MoveFirst restarts the Deployments that a drain would take down, or be held by, before each deletion.
	MoveFirst bool
	// WaitForJobs cordons each target's node, and lets its Jobs end before the deletion.
	WaitForJobs bool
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
