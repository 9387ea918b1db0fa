package ops

import (
	"context"
	"errors"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/run/manifest"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/run/scale"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// errNotYet sends a succession back to its wait.
var errNotYet = errors.New("the successor cannot take over yet")

// masterReplacement replaces a master by a copy of its Machine, where no ControlPlaneMachineSet would.
type masterReplacement struct {
	kit       *kit
	departure *departure
	old       model.Ref
	// deletesFirst is true if the confirmed plan found the member down. No run switches to that order by itself.
	deletesFirst bool
	// onlyUnmarks is true of a replace that had ended before some other member failed.
	onlyUnmarks bool
	watch       *successorWatch
}

func newMasterReplacement(k *kit, departure *departure, planned succession.Pair) *masterReplacement {
	watch := &successorWatch{kit: k, departure: departure, old: planned.Machine, known: planned}
	departure.follower.Seen = func(s *model.Snapshot) { watch.see(s) }
	return &masterReplacement{
		kit: k, departure: departure, old: planned.Machine, watch: watch,
		deletesFirst: planned.OldIsDown(), onlyUnmarks: planned.Finished() && len(planned.OthersDown()) > 0,
	}
}

func (r *masterReplacement) begin(ctx context.Context) error {
	if r.departure.machine == nil {
		return nil
	}
	return r.underClaim(ctx, r.createSuccessor)
}

func (r *masterReplacement) underClaim(ctx context.Context, attempt func(context.Context) error) error {
	return r.departure.around(ctx, func() error {
		return r.kit.writer.Under(ctx, write.ControlPlane(r.departure.machine), func() error { return attempt(ctx) })
	})
}

func (r *masterReplacement) createSuccessor(ctx context.Context) error {
	look, pair, err := r.read(ctx)
	switch {
	case err != nil || pair.Successor != nil || pair.Old == nil && r.watch.known.Successor != nil:
		return err
	case pair.Old == nil:
		return errors.New(`something else removed it before it could be copied; "doctor" says what the control plane lacks`)
	case !succession.Takes(look.Snapshot, pair.Old):
		return ending.Refused("something else now provides its successor; run the command again")
	}
	if r.departure.unmatched(look) {
		return ending.Skipped("%s", r.departure.selection.unmatched())
	}
	if err := r.lastCheck(look); err != nil {
		return err
	}
	if err := r.kit.recorder.Ahead(ctx, pair.Old); err != nil {
		return err
	}
	successor, err := manifest.Successor(ctx, r.kit.client, look.Cluster, pair.Old)
	if err != nil {
		return err
	}
	successor.Annotations = map[string]string{succession.MarkerKey: succession.Mark(look.Snapshot, pair.Old, r.kit.writer.Signature(ctx))}
	r.kit.report.Standing = "its successor " + successor.Name + " may have been created"
	if err := r.kit.writer.CreateSuccessor(ctx, r.evidence(look), pair.Old, successor); err != nil {
		return err
	}
	r.kit.report.Done("Created successor %s", successor.Name)
	return nil
}

func (r *masterReplacement) read(ctx context.Context) (observe.Look, succession.Pair, error) {
	look, err := r.kit.judge.Look(ctx, r.kit.reader, r.departure.remaining)
	if err != nil {
		return look, succession.Pair{}, err
	}
	r.departure.see(look)
	return look, succession.Of(look.Snapshot, r.old), nil
}

func (r *masterReplacement) evidence(look observe.Look) observe.Evidence {
	return r.kit.judge.Evidence(look, model.EvidenceNodes, model.EvidenceEtcd, model.EvidenceVoters)
}

func (r *masterReplacement) lastCheck(look observe.Look) error {
	return r.kit.judge.LastCheck(look.Snapshot, r.departure.remaining)
}

func (r *masterReplacement) finish(ctx, _ context.Context) (model.Outcome, error) {
	if err := r.retireWhenDue(ctx); err != nil {
		return "", err
	}
	outcome, err := r.departure.watch(ctx, model.Replaced)
	if err != nil {
		return outcome, err
	}
	if r.onlyUnmarks {
		r.kit.report.Remark(`another member has failed since, as "doctor" shows`)
		return outcome, r.conclude(ctx, r.watch.known.Successor)
	}
	r.kit.report.Standing = "the Machine is gone, but etcd is not whole yet"
	pair, err := r.watch.await(ctx, "Waiting until etcd is whole", succession.Pair.Done)
	if err != nil {
		return outcome, err
	}
	if !pair.Done() {
		return outcome, r.lostSuccessor(ctx, pair)
	}
	r.kit.report.Done("etcd is whole")
	return outcome, r.conclude(ctx, pair.Successor)
}

func (r *masterReplacement) mayRetire(pair succession.Pair) bool {
	unhealthy := r.deletesFirst && pair.OldIsDown() || !pair.OldStands() && !pair.OldIsHealthy()
	return pair.Old == nil || pair.Viable() && (unhealthy || pair.Relieved())
}

func (r *masterReplacement) retireWhenDue(ctx context.Context) error {
	for r.departure.machine != nil {
		r.kit.report.Standing = "its successor has yet to join etcd"
		if scale.Standing(r.departure.machine) {
			r.kit.report.Standing = "this Machine is untouched, and its successor stays; to remove that, add --abort"
		}
		pair, err := r.watch.await(ctx, "Waiting until the successor votes in etcd", r.mayRetire)
		if err != nil {
			return err
		}
		if !r.mayRetire(pair) {
			return r.lostSuccessor(ctx, pair)
		}
		err = r.underClaim(ctx, r.retire)
		if errors.Is(err, ErrRefused) || errors.Is(err, ErrNotConfirmed) {
			r.kit.report.Remark("%s", r.kit.report.Standing)
		}
		if !errors.Is(err, errNotYet) {
			return err
		}
		kube.Sleep(ctx, time.Second)
	}
	return nil
}

// retire is the point of no return.
func (r *masterReplacement) retire(ctx context.Context) error {
	look, pair, err := r.read(ctx)
	switch {
	case err != nil || pair.Old == nil:
		return err
	case !r.mayRetire(pair):
		return errNotYet
	case r.departure.unmatched(look):
		return ending.Pending("%s, so it is untouched; its successor stays, and to remove that, name this Machine with --abort", r.departure.selection.unmatched())
	}
	if judge.Changes(r.departure.remaining, pair.Old) {
		if err := r.lastCheck(look); err != nil {
			return err
		}
	}
	if err := r.departure.prepare(ctx, look, pair.Old); err != nil || !pair.OldStands() {
		return err
	}
	if err := r.kit.writer.Send(ctx, r.evidence(look), write.DeleteMachine(pair.Old)); err != nil && !errors.Is(err, write.ErrGone) {
		return err
	}
	r.kit.report.Done("Deletion accepted")
	return nil
}

// lostSuccessor removes a failed one only while the old Machine stands, since afterwards it alone holds the spec.
func (r *masterReplacement) lostSuccessor(ctx context.Context, pair succession.Pair) error {
	switch {
	case !scale.Standing(pair.Successor) && pair.OldStands():
		return ending.CalledOff("someone else removed its successor; this Machine is untouched")
	case !scale.Standing(pair.Successor):
		return errors.New(`something else removed its successor; "doctor" says what the control plane lacks`)
	}
	failure := "its successor " + pair.Successor.Name + " has failed: " + text.Clip(pair.Successor.Error)
	if !pair.OldStands() {
		return ending.Pending("%s", failure)
	}
	r.kit.report.Warn("Rolling back: %s", failure)
	r.kit.report.Remark("%s", failure)
	if err := withdraw(ctx, r.kit, pair); err != nil {
		return err
	}
	r.departure.successor = nil
	return ending.CalledOff("this Machine is untouched, and the successor is removed")
}

// conclude takes the marker off the successor.
func (r *masterReplacement) conclude(ctx context.Context, successor *model.Machine) error {
	report := r.kit.report
	report.Remark("its successor is %s", successor.Name)
	report.Standing = "it is replaced, and only the marker on its successor is left"
	return write.Retry(ctx, func() error {
		look, err := r.kit.reader.Outline(ctx)
		if err != nil || look.Machine(successor.Ref) == nil {
			return err
		}
		if look.ControlPlane.GuardOff {
			report.Remark("etcd's quorum guard is off; switch it on: %s", succession.SetGuard(look.CLI, true))
		}
		return r.kit.writer.Send(ctx, look.Evidence(), unmark(look.Machine(successor.Ref), r.old))
	})
}

func unmark(successor *model.Machine, of model.Ref) write.Change {
	return write.AnnotateSuccessor(successor, of, write.Annotations{succession.MarkerKey: nil})
}

func (r *masterReplacement) tidy(ctx context.Context) { r.departure.undo(ctx) }
