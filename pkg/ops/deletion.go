package ops

import (
	"context"
	"errors"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/handover"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/run/scale"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// deletion sends one DELETE and watches. It also replaces a control-plane Machine, whose owner makes the successor.
type deletion struct {
	kit       *kit
	departure *departure
	// planned is the plan's own evidence, where that can stand in for the last check; else nil.
	planned *observe.Look
	// etcd is nil unless the Machine is part of the control plane.
	etcd *etcdWatch
}

func newDeletion(k *kit, departure *departure, p *plan, t *target) *deletion {
	d := &deletion{kit: k, departure: departure}
	m := t.machine
	// Without a prompt no time has passed since the plan; and deletions that are sent together were judged together.
	noPrompt := p.options.Unattended || !p.writes()
	if noPrompt && (t == p.targets[0] || p.options.NoWait && !p.options.MoveFirst) {
		d.planned = &p.look
	}
	if m != nil && m.ControlPlane {
		d.etcd = newEtcdWatch(k, p.look.Snapshot, m, departure.remaining)
		departure.follower.Seen = d.etcd.showSuccessors
	}
	return d
}

func (d *deletion) begin(ctx context.Context) error {
	return d.departure.around(ctx, func() error { return d.send(ctx) })
}

func (d *deletion) send(ctx context.Context) error {
	if d.etcd != nil {
		d.etcd.began = d.kit.client.Now().Add(-2 * time.Second) // timestamps are in whole seconds
	}
	attempt := func() error { return d.attempt(ctx) }
	if m := d.departure.machine; scale.Standing(m) && m.ControlPlane {
		d.planned = nil // the last check has to follow the claim
		return d.kit.writer.Under(ctx, write.ControlPlane(m), attempt)
	}
	return write.Retry(ctx, attempt)
}

func (d *deletion) attempt(ctx context.Context) error {
	look, err := d.lastCheck(ctx)
	if err != nil {
		return err
	}
	m := d.departure.see(look)
	if d.etcd != nil {
		d.etcd.notePresent(look.Snapshot)
	}
	if m == nil {
		d.kit.report.Remark("someone else deleted it first")
		return nil
	}
	if err := d.departure.prepare(ctx, look, m); err != nil {
		return err
	}
	if m.Deletion != nil {
		d.departure.unsigned = false
		d.kit.report.Done("Attached to the deletion requested at %s", m.Deletion.RequestedAt.Local().Format(time.DateTime))
		if signed := handover.Of(m).Sentence("Requested"); signed != "" {
			d.kit.report.Note("%s", signed)
		}
		if d.departure.intent.ScaleDown {
			d.kit.report.Remark("it was already being deleted, so its set was not shrunk now")
		}
		return nil
	}
	err = d.kit.writer.Send(ctx, d.kit.judge.Evidence(look), write.DeleteMachine(m))
	if errors.Is(err, write.ErrGone) {
		d.kit.report.Remark("someone else deleted it first; any Machine that now has its name was left alone")
		return nil
	}
	if err == nil {
		d.kit.report.Done("Deletion accepted")
	}
	return err
}

func (d *deletion) lastCheck(ctx context.Context) (observe.Look, error) {
	if planned := d.planned; planned != nil {
		d.planned = nil
		return *planned, nil
	}
	remaining := d.departure.remaining
	look, err := d.kit.judge.Look(ctx, d.kit.reader, remaining)
	switch {
	case err != nil || !judge.Changes(remaining, look.Machine(remaining.Targets[0])):
		return look, err
	case d.departure.unmatched(look):
		return look, ending.Skipped("%s", d.departure.selection.unmatched())
	}
	return look, d.kit.judge.LastCheck(look.Snapshot, remaining)
}

func (d *deletion) finish(ctx, _ context.Context) (model.Outcome, error) {
	awaitsEtcd := d.etcd != nil && d.etcd.needed()
	done := model.Deleted
	if awaitsEtcd && d.departure.intent.Replace {
		done = model.Replaced
	}
	outcome, err := d.departure.watch(ctx, done)
	if !awaitsEtcd {
		return outcome, err
	}
	if err == nil {
		err = d.etcd.awaitWhole(ctx)
	}
	d.departure.successor = d.etcd.successor
	return outcome, err
}

func (d *deletion) tidy(ctx context.Context) { d.departure.undo(ctx) }
