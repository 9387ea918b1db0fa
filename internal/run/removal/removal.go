// Package removal holds what a Machine goes through whichever operation removes it:
// what precedes the point of no return, and the watch after it.
package removal

import (
	"cmp"
	"context"
	"errors"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/run/follow"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Selection is what has picked the Machines of a run.
type Selection interface {
	Matches(*facts.Snapshot, *facts.Machine) bool
	// Mismatch words why a Machine that no longer matches stays.
	Mismatch() string
}

// Order is what the confirmed plan says of one Machine.
type Order struct {
	// Intent has the Machine alone; Remaining has it first, and then the rest of the schedule.
	Intent, Remaining model.Intent
	Selection         Selection
	// LeftOut holds the Deployments at risk that do not move first.
	LeftOut []model.Ref
	// PassOver is true of a deletion that is under way, and that a rotation need not wait for.
	PassOver bool
}

// Removal takes one Machine through its Order.
type Removal struct {
	Order
	// Machine is as last seen; nil if it was gone before this run began.
	Machine *facts.Machine
	// Successor is nil while there is none that stays.
	Successor *model.Ref
	// Holdup is what a master's successor waits for; nil while it waits for nothing.
	Holdup *model.Finding

	env      *Env
	follower *follow.Follower
	moving   *moving
	// view is the last one that holds the Machine's pods; nil if there is none yet.
	view *cluster.View
	// skippedDrain is true once this run has tried to set the annotation.
	skippedDrain bool
	keptSpec     bool
	// unsigned is true of a Machine that was not deleting before this run came to it.
	unsigned bool
}

// New takes the Machine as it was planned, or nil.
func New(env *Env, order Order, planned *facts.Machine) *Removal {
	follower := env.follower(order.Intent, env.Report)
	if order.Intent.Force {
		follower.Forcer = &follow.Forcer{
			Intent: order.Intent, Judge: env.Judge, Reader: env.Reader, Writer: env.Writer, Report: env.Report, Recorder: env.Recorder,
		}
	}
	moving := &moving{env: env, intent: order.Remaining, leftOut: order.LeftOut}
	return &Removal{Order: order, Machine: planned, env: env, follower: follower, moving: moving, unsigned: planned.Stands()}
}

// Observe calls seen with each snapshot while the Machine is deleting.
func (r *Removal) Observe(seen func(*facts.Snapshot)) { r.follower.Seen = seen }

// Attach is for a Machine that someone else has deleted, and whose deletion is therefore not ours to sign.
func (r *Removal) Attach() { r.unsigned = false }

// Cordoned is true once the node has been cordoned for a move, or for its Jobs.
func (r *Removal) Cordoned() bool { return r.moving.cordoned }

// Cause is what held the deletion, or the successor, when it was last seen; nil if nothing did.
func (r *Removal) Cause() *model.Finding { return cmp.Or(r.follower.Cause(), r.Holdup) }

// Rescue says whether the instance can still be saved, and how.
func (r *Removal) Rescue() (verdict string, how *model.Finding) { return r.follower.Rescue() }

// Around repeats an attempt until no question, wait or move is due before it.
func (r *Removal) Around(ctx context.Context, attempt func() error) error {
	for {
		err := r.moving.around(ctx, func() error { return r.env.Consent.Around(ctx, r.env.Report, attempt) })
		if !errors.Is(err, errJobsDue) {
			return err
		}
		if err := r.cordonAndAwaitJobs(ctx); err != nil {
			return err
		}
	}
}

// Unmatched is true of a Machine that is seen to have dropped out of the selection since the plan was made.
func (r *Removal) Unmatched(reading observe.Reading) bool {
	m := reading.Machine(r.Intent.Targets[0])
	return m.Stands() && len(r.env.Judge.NewGaps(reading.Snapshot)) == 0 && !r.Selection.Matches(reading.Snapshot, m)
}

// See keeps a reading that was read for the Machine as a target, and returns the Machine in it, or nil.
func (r *Removal) See(reading observe.Reading) *facts.Machine {
	r.view = reading.View
	m := reading.Machine(r.Intent.Targets[0])
	if m != nil {
		r.Machine = m
	}
	return m
}

// Prepare wants the Jobs ended and the Deployments moved, keeps a master's spec, and records the instance.
// It asks the controller to skip the drain if that is wanted.
func (r *Removal) Prepare(ctx context.Context, reading observe.Reading, m *facts.Machine) error {
	if err := r.jobsDue(reading, m); err != nil {
		return err
	}
	if err := r.moving.due(reading, m); err != nil {
		return err
	}
	if err := r.keepSpec(ctx, reading, m); err != nil {
		return err
	}
	if err := r.record(ctx, m); err != nil {
		return err
	}
	skipsAlready := m.Drain.Skipped != "" && m.Deletion != nil
	if !r.Intent.SkipDrain || skipsAlready {
		return nil
	}
	if _, annotated := m.Annotations[m.API.SkipDrainAnnotation]; annotated {
		return nil
	}
	r.skippedDrain = true
	skip := write.Annotate(kube.MachineObject(m), write.Annotations{m.API.SkipDrainAnnotation: new("")})
	if err := r.env.Writer.Send(ctx, r.env.Judge.Basis(reading), skip); err != nil && !errors.Is(err, write.ErrGone) {
		return err
	}
	if forcer := r.follower.Forcer; forcer != nil {
		forcer.ActedAt = r.env.Client.Now()
	}
	return nil
}

// Undo takes the annotation off a Machine that stays, where it would silently skip the drain of some later deletion.
func (r *Removal) Undo(ctx context.Context) {
	r.moving.undo(ctx)
	if !r.skippedDrain {
		return
	}
	ctx, cancel := write.Tidying(ctx)
	defer cancel()
	key := r.Machine.API.SkipDrainAnnotation
	err := write.Retry(ctx, func() error {
		reading, err := r.env.Reader.Overview(ctx)
		if err != nil {
			return err
		}
		m := reading.Machine(r.Machine.Ref)
		if !m.Stands() {
			return nil
		}
		if _, annotated := m.Annotations[key]; !annotated {
			return nil
		}
		return r.env.Writer.Send(ctx, reading.Basis(), write.Annotate(kube.MachineObject(m), write.Annotations{key: nil}))
	})
	if err != nil {
		r.env.Report.Remark("it may still carry annotation %s", key)
	}
}

// Watch follows the deletion to its end, unless the user does not wait. done is the outcome if the controller finishes it.
func (r *Removal) Watch(ctx context.Context, done model.Outcome) (model.Outcome, error) {
	r.env.Report.Position = progress.Position{Point: progress.Deleting}
	if r.unsigned && r.env.Writer.Changed() {
		r.env.Writer.Sign(ctx, r.Machine)
	}
	if r.Intent.Together {
		return model.Pending, r.recordUnwatched(ctx)
	}
	if r.Machine == nil {
		return done, nil
	}
	if r.PassOver {
		r.env.Report.Remark(`it is already being deleted and has its successor; "doctor" says what holds it`)
		return model.Skipped, r.recordUnwatched(ctx)
	}
	err := r.follow(ctx)
	if r.follower.Forcer.Forced() {
		return model.Forced, err
	}
	return done, err
}

func (r *Removal) follow(ctx context.Context) error {
	if r.view == nil {
		reading, err := r.env.Reader.Read(ctx, r.Intent)
		if err != nil {
			return err
		}
		r.See(reading)
	}
	return r.follower.Follow(ctx, r.Machine, r.view)
}
