package ops

import (
	"context"
	"errors"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/run/follow"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/internal/run/scale"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const goesOn = "the deletion goes on in the cluster"

// departure is what a Machine goes through whichever operation removes it: what precedes the point of no return, and the watch after it.
type departure struct {
	kit *kit
	// intent has the Machine alone; remaining has it first, and then the rest of the schedule.
	intent, remaining model.Intent
	selection         Selection
	follower          *follow.Follower
	// machine is as last seen; nil if it was gone before this run began.
	machine *model.Machine
	// view is the last one that holds the Machine's pods; nil if there is none yet.
	view *cluster.View
	// skippedDrain is true once this run has tried to set the annotation.
	skippedDrain bool
	moving       *moving
	// passOver is true of a deletion that is under way, and that a rotation need not wait for.
	passOver bool
	keptSpec bool
	// unsigned is true of a Machine that was not deleting before this run came to it.
	unsigned bool
	// successor is nil while there is none that stays.
	successor *model.Ref
	// holdup is what a master's successor waits for; nil while it waits for nothing.
	holdup *model.Finding
}

func newDeparture(k *kit, p *plan, t *target) *departure {
	options := p.options
	intent := options.intent(t.ref)
	follower := &follow.Follower{Intent: intent, Reader: k.reader, Client: k.client, Report: k.report, Recorder: k.recorder}
	if options.Force {
		follower.Forcer = &follow.Forcer{Intent: intent, Judge: k.judge, Reader: k.reader, Writer: k.writer, Report: k.report, Recorder: k.recorder}
	}
	remaining := intent
	if !t.spared {
		remaining = rollout.Schedule(p.Intent.Steps).From(t.ref, p.Intent)
	}
	return &departure{
		kit: k, intent: intent, remaining: remaining, selection: options.Selection, follower: follower, machine: t.machine,
		moving: &moving{kit: k, intent: remaining, leftOut: p.leftOut}, passOver: p.passesOver(t), unsigned: scale.Standing(t.machine),
	}
}

// around repeats an attempt until no question, wait or move is due before it.
func (d *departure) around(ctx context.Context, attempt func() error) error {
	return d.moving.around(ctx, func() error { return d.kit.consent.around(ctx, d.kit.report, attempt) })
}

// unmatched is true of a Machine that is seen to have dropped out of the selection since the plan was made.
func (d *departure) unmatched(look observe.Look) bool {
	m := look.Machine(d.intent.Targets[0])
	return scale.Standing(m) && len(d.kit.judge.NewGaps(look.Snapshot)) == 0 && !d.selection.matches(look.Snapshot, m)
}

// see keeps a look that was read for the Machine as a target, and returns the Machine in it, or nil.
func (d *departure) see(look observe.Look) *model.Machine {
	d.view = look.View
	m := look.Machine(d.intent.Targets[0])
	if m != nil {
		d.machine = m
	}
	return m
}

// prepare wants the Deployments moved, keeps a master's spec, records the instance, and asks the controller to skip the drain if that is wanted.
func (d *departure) prepare(ctx context.Context, look observe.Look, m *model.Machine) error {
	if err := d.moving.due(look, m); err != nil {
		return err
	}
	if err := d.keepSpec(ctx, look, m); err != nil {
		return err
	}
	if err := d.record(ctx, m); err != nil {
		return err
	}
	if !d.intent.SkipDrain || m.Drain.Skipped != "" && m.Deletion != nil {
		return nil
	}
	if _, annotated := m.Annotations[m.API.SkipDrainAnnotation]; annotated {
		return nil
	}
	d.skippedDrain = true
	skip := write.Annotate(api.Machine(m), write.Annotations{m.API.SkipDrainAnnotation: new("")})
	if err := d.kit.writer.Send(ctx, d.kit.judge.Evidence(look), skip); err != nil && !errors.Is(err, write.ErrGone) {
		return err
	}
	if forcer := d.follower.Forcer; forcer != nil {
		forcer.ActedAt = d.kit.client.Now()
	}
	return nil
}

// undo takes the annotation off a Machine that stays, where it would silently skip the drain of some later deletion.
func (d *departure) undo(ctx context.Context) {
	d.moving.undo(ctx)
	if !d.skippedDrain {
		return
	}
	ctx, cancel := write.Tidying(ctx)
	defer cancel()
	key := d.machine.API.SkipDrainAnnotation
	err := write.Retry(ctx, func() error {
		look, err := d.kit.reader.Outline(ctx)
		if err != nil {
			return err
		}
		m := look.Machine(d.machine.Ref)
		if !scale.Standing(m) {
			return nil
		}
		if _, annotated := m.Annotations[key]; !annotated {
			return nil
		}
		return d.kit.writer.Send(ctx, look.Evidence(), write.Annotate(api.Machine(m), write.Annotations{key: nil}))
	})
	if err != nil {
		d.kit.report.Remark("it may still carry annotation %s", key)
	}
}

// watch follows the deletion to its end, unless the user does not wait. done is the outcome if the controller finishes it.
func (d *departure) watch(ctx context.Context, done model.Outcome) (model.Outcome, error) {
	d.kit.report.Standing = goesOn
	if d.unsigned && d.kit.writer.Changed() {
		d.kit.writer.Sign(ctx, d.machine)
	}
	if d.intent.Together {
		return model.Pending, d.recordUnwatched(ctx)
	}
	if d.machine == nil {
		return done, nil
	}
	if d.passOver {
		d.kit.report.Remark(`it is already being deleted and has its successor; "doctor" says what holds it`)
		return model.Skipped, d.recordUnwatched(ctx)
	}
	err := d.follow(ctx)
	if d.follower.Forcer.Forced() {
		return model.Forced, err
	}
	return done, err
}

func (d *departure) follow(ctx context.Context) error {
	if d.view == nil {
		look, err := d.kit.reader.Look(ctx, d.intent)
		if err != nil {
			return err
		}
		d.see(look)
	}
	return d.follower.Follow(ctx, d.machine, d.view)
}
