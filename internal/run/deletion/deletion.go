// Package deletion deletes one Machine, and changes no set.
package deletion

import (
	"context"
	"errors"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// deletion sends one DELETE and watches. It also replaces a control-plane Machine, whose owner makes the successor.
type deletion struct {
	env     *removal.Env
	removal *removal.Removal
	// planned is the plan's own evidence, where that can stand in for the last check; else nil.
	planned *observe.Reading
	// etcd is nil unless the Machine is part of the control plane.
	etcd *etcdWatch
}

// New takes the plan's evidence. If that is current, it stands in for the last check.
func New(env *removal.Env, target *removal.Removal, planned observe.Reading, current bool) removal.Operation {
	d := &deletion{env: env, removal: target}
	if current {
		d.planned = &planned
	}
	if m := target.Machine; m != nil && m.ControlPlane() {
		d.etcd = newEtcdWatch(env, target, planned.Snapshot)
		target.Observe(d.etcd.showSuccessors)
	}
	return d
}

func (d *deletion) Begin(ctx context.Context) error {
	return d.removal.Around(ctx, func() error { return d.send(ctx) })
}

func (d *deletion) send(ctx context.Context) error {
	started := time.Now()
	attempt := func() error { return d.attempt(ctx, started) }
	if m := d.removal.Machine; m.Stands() && m.ControlPlane() {
		d.planned = nil // the last check has to follow the claim
		return d.env.Writer.Under(ctx, write.ControlPlane(m), attempt)
	}
	return write.Retry(ctx, attempt)
}

func (d *deletion) attempt(ctx context.Context, started time.Time) error {
	reading, err := d.lastCheck(ctx)
	if err != nil {
		return err
	}
	m := d.removal.See(reading)
	if d.etcd != nil {
		d.etcd.noteTurn(reading.Snapshot, time.Since(started))
	}
	if m == nil {
		d.env.Report.Remark("someone else deleted it first")
		return nil
	}
	if err := d.removal.Prepare(ctx, reading, m); err != nil {
		return err
	}
	if m.Deletion != nil {
		d.removal.Attach()
		d.env.Report.Done("Attached to the deletion requested at %s", m.Deletion.RequestedAt.Local().Format(time.DateTime))
		if signed := record.RequesterOf(m).Sentence("Requested"); signed != "" {
			d.env.Report.Note("%s", signed)
		}
		if d.removal.Intent.Operation == model.ScaleDown {
			d.env.Report.Remark("it was already being deleted, so its set was not shrunk now")
		}
		return nil
	}
	err = d.env.Writer.Send(ctx, d.env.Judge.Basis(reading), write.DeleteMachine(m))
	if errors.Is(err, write.ErrGone) {
		d.env.Report.Remark("someone else deleted it first; any Machine that now has its name was left alone")
		return nil
	}
	if err == nil {
		d.env.Report.Done("Deletion accepted")
	}
	return err
}

func (d *deletion) lastCheck(ctx context.Context) (observe.Reading, error) {
	if planned := d.planned; planned != nil {
		d.planned = nil
		return *planned, nil
	}
	remaining := d.removal.Remaining
	reading, err := d.env.Judge.Read(ctx, d.env.Reader, remaining)
	switch {
	case err != nil || !judge.Changes(remaining, reading.Machine(remaining.Targets[0])):
		return reading, err
	case d.removal.Unmatched(reading):
		return reading, ending.Skipped("%s", d.removal.Selection.Mismatch())
	}
	return reading, d.env.Judge.LastCheck(reading.Snapshot, remaining)
}

func (d *deletion) Finish(ctx, _ context.Context) (model.Outcome, error) {
	awaitsEtcd := d.etcd != nil && d.etcd.needed()
	done := model.Deleted
	if awaitsEtcd && d.removal.Intent.Operation == model.Replace {
		done = model.Replaced
	}
	outcome, err := d.removal.Watch(ctx, done)
	if !awaitsEtcd {
		return outcome, err
	}
	if err == nil {
		err = d.etcd.awaitWhole(ctx)
	}
	d.removal.Successor = d.etcd.successor
	return outcome, err
}

func (d *deletion) Tidy(ctx context.Context) { d.removal.Undo(ctx) }
