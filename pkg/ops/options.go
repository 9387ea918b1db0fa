package ops

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Options shape a deletion.
type Options struct {
	Selection
	DryRun bool
	Ignore []Ignore
	// Unattended means that Confirm asks nobody.
	Unattended bool
	SkipDrain  bool
	// Force removes the finalizers after ForceAfter without progress.
	Force      bool
	ForceAfter time.Duration
	// ScaleDown shrinks each Machine's set; Replace brings up its successor first.
	ScaleDown, Replace bool
	// MoveFirst restarts the Deployments that a drain would take down, or be held by, before each deletion.
	MoveFirst bool
	// WaitForJobs cordons each node, and lets its Jobs end first. Only a Timeout that is set bounds that wait.
	WaitForJobs bool
	// Abort, with Replace, backs out of one that was left half-way.
	Abort    bool
	Parallel int
	// Timeout is per Machine. nil is 30 minutes; 90 for the control plane, and 2 hours to replace bare metal. Zero is none.
	Timeout *time.Duration
	NoWait  bool
	// FailOn is the mildest severity that refuses: Unknown, Warning, or by default Error.
	FailOn model.Severity
	// Reason goes into the Events, markers and records.
	Reason string
}

func (o Options) validate() error {
	shapesDeletion := o.MoveFirst || o.WaitForJobs || o.SkipDrain || o.Force
	switch {
	case o.empty():
		return errors.New("name a Machine, or select some with -l, --machineset, --zone, --phase, --node, --older-than or -f")
	case o.NoWait && o.Force:
		return errors.New("--force-finalizers has to watch the deletion, so it cannot go with --wait=false")
	case o.NoWait && o.Replace:
		return errors.New("replace has to wait for the successor, so it cannot go with --wait=false")
	case o.ScaleDown && o.Replace:
		return errors.New("a Machine cannot be both replaced and scaled down")
	case o.Abort && !o.Replace, o.Abort && shapesDeletion:
		return errors.New("--abort only backs out of a replace; leave out --move-first, --wait-for-jobs, --skip-drain or --force-finalizers")
	case o.ForceAfter < 0, o.Timeout != nil && *o.Timeout < 0:
		return errors.New("--timeout and --force-after cannot be negative")
	case !slices.Contains([]model.Severity{"", model.Unknown, model.Warning, model.Error}, o.FailOn):
		return fmt.Errorf("--fail-on is %q; choose from unknown, warning, error", o.FailOn)
	}
	return record.ValidateReason(o.Reason)
}

func (o Options) operation() model.Operation {
	switch {
	case o.Abort:
		return model.Abort
	case o.Replace:
		return model.Replace
	case o.ScaleDown:
		return model.ScaleDown
	}
	return model.Delete
}

func (o Options) intent(targets ...model.Ref) model.Intent {
	return model.Intent{
		Operation: o.operation(), Targets: targets, Together: o.NoWait, Parallel: o.Parallel, Unattended: o.Unattended,
		SkipDrain: o.SkipDrain, Force: o.Force, ForceAfter: o.ForceAfter, MoveFirst: o.MoveFirst, WaitForJobs: o.WaitForJobs,
		FailOn: o.FailOn, Reason: o.Reason,
	}
}

// shapingFlags spells the options that a run which resumes this one should have too.
func (o Options) shapingFlags() []string {
	var flags []string
	add := func(given bool, flag string) {
		if given {
			flags = append(flags, flag)
		}
	}
	add(o.MoveFirst, "--move-first")
	add(o.WaitForJobs, "--wait-for-jobs")
	add(o.SkipDrain, "--skip-drain")
	add(o.Force, "--force-finalizers")
	add(o.Force, "--force-after="+o.ForceAfter.String())
	add(o.Parallel > 1, fmt.Sprint("--parallel=", o.Parallel))
	add(cmp.Or(o.FailOn, model.Error) != model.Error, "--fail-on="+string(o.FailOn))
	if o.Timeout != nil {
		add(true, "--timeout="+o.Timeout.String())
	}
	for _, ignore := range o.Ignore {
		add(true, "--ignore="+strings.TrimSuffix(ignore.Check+"="+ignore.Object, "="))
	}
	return flags
}

// ignores is true of a finding that the user has named as known, and that can be ignored.
func (o Options) ignores(f model.Finding) bool { return !succession.Binding(f) && ignores(o.Ignore, f) }

// scaling is the operation whose markers a run writes, or backs out of.
func (o Options) scaling() model.Operation {
	if o.operation() == model.Abort {
		return model.Replace
	}
	return o.operation()
}
