package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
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
	shapesDeletion := o.MoveFirst || o.SkipDrain || o.Force
	switch {
	case o.empty():
		return errors.New("name a Machine, or select some with -l, --machineset, --zone, --phase, --node or -f")
	case o.NoWait && o.Force:
		return errors.New("--force-finalizers has to watch the deletion, so it cannot go with --wait=false")
	case o.NoWait && o.Replace:
		return errors.New("replace has to wait for the successor, so it cannot go with --wait=false")
	case o.ScaleDown && o.Replace:
		return errors.New("a Machine cannot be both replaced and scaled down")
	case o.Abort && !o.Replace, o.Abort && shapesDeletion:
		return errors.New("--abort only backs out of a replace, so it cannot go with --move-first, --skip-drain or --force-finalizers")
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
		SkipDrain: o.SkipDrain, Force: o.Force, ForceAfter: o.ForceAfter, MoveFirst: o.MoveFirst,
		FailOn: o.FailOn, Reason: o.Reason,
	}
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

// Delete checks, confirms, deletes and watches. The report says what became of every target.
func (o *Operator) Delete(ctx context.Context, options Options) (model.Report, error) {
	ctx = o.noticingDelays(ctx)
	if err := options.validate(); err != nil {
		return newReport(), err
	}
	client, err := o.clientFor(options)
	if err != nil {
		return newReport(), err
	}
	started := time.Now()
	chosen, err := o.choose(ctx, options)
	if err != nil || chosen.empty() {
		return newReport(), err
	}
	reading, cutShort, err := o.readAtRest(ctx, chosen, client, options)
	if err != nil {
		return newReport(), err
	}
	reading.Since = started // a site's first reading reuses the list that the targets were chosen from
	p := newPlan(reading, options, chosen)
	if cutShort != nil {
		p.targets[0].end(cutShort, p.targets[0].reporter(nil))
		return p.report(), cutShort.Kind
	}
	if p.refuse() {
		return p.report(), ErrRefused
	}
	if options.DryRun {
		p.passDryRun()
		return p.report(), nil
	}
	var gate *write.Gate
	if p.writes() {
		if gate, err = write.Confirm(ctx, p.Plan, o.Confirm); err != nil {
			return p.report(), err
		}
	}
	b, err := newBatch(o, p, chosen.site, client, gate)
	if err == nil {
		err = b.run(ctx)
	}
	return p.report(), err
}

// clientFor returns the way to write; nil for a dry run, which needs none.
func (o *Operator) clientFor(options Options) (*kube.Client, error) {
	switch {
	case o.Cluster == nil:
		return nil, errNoCluster
	case options.DryRun:
		return nil, nil
	case o.Cluster.REST() == nil:
		return nil, errOffline
	case o.Records == nil:
		return nil, errNoRecords
	}
	return kube.New(o.Cluster.REST())
}

// readAtRest reads the evidence for a plan. It waits for any run that is resizing a target's set, which would look ambiguous half-way.
// cutShort says how that wait ended, if it did so before the other run.
func (o *Operator) readAtRest(
	ctx context.Context, chosen choice, client *kube.Client, options Options,
) (reading observe.Reading, cutShort *ending.Error, err error) {
	timeout := timeoutFor(options, nil)
	waiting, cancel := within(ctx, timeout)
	defer cancel()
	intent := options.intent(chosen.targets...)
	intent.Withdrawn = chosen.withdrawn
	for {
		view, err := chosen.site.Read(ctx, intent)
		if err != nil {
			return reading, nil, err
		}
		reading = observe.Reading{Snapshot: view.Snapshot(), View: view}
		machine, set := claimedSet(reading.Snapshot, slices.Concat(chosen.targets, chosen.spared))
		if set == nil || options.DryRun || options.operation() == model.Delete {
			return reading, nil, nil
		}
		scalable, _ := kube.CountOf(set)
		report := progress.New(o.Emit, machine)
		lapsed, err := write.AwaitUnclaimed(waiting, client, report, write.Set(scalable, machine))
		report.Emit(model.Event{Kind: model.EventEnd})
		if err != nil {
			return reading, endingOf(waiting, err, timeout, report.Position), nil
		}
		if lapsed {
			return reading, nil, nil
		}
	}
}

func claimedSet(s *facts.Snapshot, targets []model.Ref) (model.Ref, *facts.Set) {
	for _, ref := range targets {
		if m := s.Machine(ref); m != nil {
			if set := s.Set(m.Owner); set != nil && write.Claimed(set.Annotations, s.Time) {
				return ref, set
			}
		}
	}
	return model.Ref{}, nil
}
