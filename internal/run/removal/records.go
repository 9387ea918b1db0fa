package removal

import (
	"cmp"
	"context"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// record stores an instance before its Machine is deleted: as an orphan if the deletion will not terminate it, and else as pending.
func (r *Removal) record(ctx context.Context, m *facts.Machine) error {
	if reason := whyLeftBehind(m, r.env.Recorder.Cluster); reason != "" && m.MayHaveInstance() {
		return r.env.Recorder.Record(ctx, m, reason)
	}
	return r.env.Recorder.Ahead(ctx, m)
}

func whyLeftBehind(m *facts.Machine, c model.Cluster) string {
	if fault := m.Fault(facts.FaultNoInfra); fault != nil {
		return "its " + fault.Object.Kind + " was missing"
	}
	if fault := m.Fault(facts.FaultNoFinalizer); fault != nil {
		return "its " + fault.Object.Kind + " had no finalizer"
	}
	return provider.Astray(m, c)
}

// recordUnwatched is for a deletion that this run leaves to itself, and may not have sent.
func (r *Removal) recordUnwatched(ctx context.Context) error {
	if r.Machine == nil || r.env.Recorder.Orphan != nil {
		return nil
	}
	return r.env.Recorder.Ahead(ctx, r.Machine)
}

// Account settles the record of a Machine whose job has ended without following a deletion.
func (r *Removal) Account(ctx context.Context) {
	if r.Machine == nil || r.follower.Began() {
		return
	}
	ctx, cancel := write.Tidying(ctx)
	defer cancel()
	reading, err := r.env.Reader.Overview(ctx)
	if err != nil {
		return // a pending record stays
	}
	switch m := reading.Machine(r.Machine.Ref); {
	case m == nil:
		err = r.follow(ctx)
	case m.Deletion != nil:
		err = r.env.Recorder.Ahead(ctx, m)
	case !r.env.Writer.InDoubt() && !machineset.UnderWay(reading.Snapshot, m) && succession.Of(reading.Snapshot, m.Ref).Successor == nil:
		r.env.Recorder.TakeBack(ctx, m)
	}
	if err != nil {
		r.env.Report.Remark("%v", err)
	}
}

// SeeOff follows a successor that is being withdrawn, until its instance is accounted for.
func SeeOff(ctx context.Context, env *Env, successor *facts.Machine) error {
	intent := model.Intent{Targets: []model.Ref{successor.Ref}}
	env.Report.Note("Removing successor %s", successor.Name)
	env.Report.Emit(model.Event{Kind: model.EventEnd})
	report := env.Report.About(successor.Ref)
	defer report.Emit(model.Event{Kind: model.EventEnd})
	reading, err := env.Reader.Read(ctx, intent)
	if err != nil {
		return err
	}
	follower := env.follower(intent, report)
	return follower.Follow(ctx, cmp.Or(reading.Machine(successor.Ref), successor), reading.View)
}
