package ops

import (
	"cmp"
	"context"

	"github.com/kubectl-machine/kubectl-machine/internal/run/follow"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// record stores an instance before its Machine is deleted: as an orphan if the deletion will not terminate it, and else as pending.
func (d *departure) record(ctx context.Context, m *model.Machine) error {
	if reason := whyLeftBehind(m, d.kit.recorder.Cluster); reason != "" && m.MayHaveInstance() {
		return d.kit.recorder.Record(ctx, m, reason)
	}
	return d.kit.recorder.Ahead(ctx, m)
}

func whyLeftBehind(m *model.Machine, c model.Cluster) string {
	if fault := m.Fault(model.FaultNoInfra); fault != nil {
		return "its " + fault.Object.Kind + " was missing"
	}
	if fault := m.Fault(model.FaultNoFinalizer); fault != nil {
		return "its " + fault.Object.Kind + " had no finalizer"
	}
	return provider.Astray(m, c)
}

// recordUnwatched is for a deletion that this run leaves to itself, and may not have sent.
func (d *departure) recordUnwatched(ctx context.Context) error {
	if d.machine == nil || d.kit.recorder.Orphan != nil {
		return nil
	}
	return d.kit.recorder.Ahead(ctx, d.machine)
}

// account settles the record of a Machine whose job has ended without following a deletion.
func (d *departure) account(ctx context.Context) {
	if d.machine == nil || d.follower.Began() {
		return
	}
	ctx, cancel := write.Tidying(ctx)
	defer cancel()
	look, err := d.kit.reader.Outline(ctx)
	if err != nil {
		return // a pending record stays
	}
	switch m := look.Machine(d.machine.Ref); {
	case m == nil:
		err = d.follow(ctx)
	case m.Deletion != nil:
		err = d.kit.recorder.Ahead(ctx, m)
	case !d.kit.writer.InDoubt() && !underWay(look.Snapshot, m) && succession.Of(look.Snapshot, m.Ref).Successor == nil:
		d.kit.recorder.TakeBack(ctx, m)
	}
	if err != nil {
		d.kit.report.Remark("%v", err)
	}
}

// seeOff follows a successor that is being withdrawn, until its instance is accounted for.
func seeOff(ctx context.Context, k *kit, successor *model.Machine) error {
	intent := model.Intent{Targets: []model.Ref{successor.Ref}}
	k.report.Note("Removing successor %s", successor.Name)
	k.report.Emit(model.Event{Kind: model.EventEnd})
	report := k.report.About(successor.Ref)
	defer report.Emit(model.Event{Kind: model.EventEnd})
	look, err := k.reader.Look(ctx, intent)
	if err != nil {
		return err
	}
	follower := &follow.Follower{Intent: intent, Reader: k.reader, Client: k.client, Report: report, Recorder: k.recorder}
	return follower.Follow(ctx, cmp.Or(look.Machine(successor.Ref), successor), look.View)
}
