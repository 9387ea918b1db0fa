// Package master replaces an OpenShift master by a copy of its Machine, and backs out of that.
package master

import (
	"context"
	"errors"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/manifest"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// errNotYet sends a step back to its wait.
var errNotYet = errors.New("etcd is not ready for this step")

// replacement replaces a master by a copy of its Machine, where no ControlPlaneMachineSet would.
type replacement struct {
	env     *removal.Env
	removal *removal.Removal
	old     model.Ref
	// deletesFirst is true if the confirmed plan found the member down. No run switches to that order by itself.
	deletesFirst bool
	// wasFinished is true if the plan found the successor in its place. Another member's loss is then not this replace's to wait for.
	wasFinished bool
	watch       *successorWatch
}

// NewReplacement takes the pair as the plan saw it.
func NewReplacement(env *removal.Env, target *removal.Removal, planned succession.Pair) removal.Operation {
	watch := &successorWatch{env: env, removal: target, old: planned.Machine, known: planned}
	target.Observe(func(s *facts.Snapshot) { watch.see(s) })
	return &replacement{
		env: env, removal: target, old: planned.Machine, watch: watch,
		deletesFirst: planned.OldIsDown(), wasFinished: planned.Finished(),
	}
}

func (r *replacement) Begin(ctx context.Context) error {
	if r.removal.Machine == nil {
		return nil
	}
	return r.underClaim(ctx, r.createSuccessor)
}

func (r *replacement) underClaim(ctx context.Context, attempt func(context.Context) error) error {
	return r.removal.Around(ctx, func() error {
		return r.env.Writer.Under(ctx, write.ControlPlane(r.removal.Machine), func() error { return attempt(ctx) })
	})
}

func (r *replacement) createSuccessor(ctx context.Context) error {
	reading, pair, err := r.read(ctx)
	switch {
	case err != nil, pair.Successor != nil, pair.Old == nil && r.watch.known.Successor != nil:
		return err
	case pair.Old == nil:
		return errors.New(`something else removed it before it could be copied; "doctor" says what the control plane lacks`)
	case !succession.Takes(reading.Snapshot, pair.Old):
		return ending.Refused("something else now provides its successor; run the command again")
	}
	if r.removal.Unmatched(reading) {
		return ending.Skipped("%s", r.removal.Selection.Mismatch())
	}
	if err := r.lastCheck(reading); err != nil {
		return err
	}
	if err := r.env.Recorder.Ahead(ctx, pair.Old); err != nil {
		return err
	}
	successor, err := manifest.Successor(ctx, r.env.Client, reading.Cluster, pair.Old)
	if err != nil {
		return err
	}
	successor.Annotations = map[string]string{record.SuccessionKey: succession.Mark(reading.Snapshot, pair.Old, r.env.Writer.Requester(ctx))}
	r.env.Report.Position = progress.Position{Point: progress.SuccessorRequested, Machine: successor.Name}
	if err := r.env.Writer.CreateSuccessor(ctx, etcdBasis(r.env, reading), pair.Old, successor); err != nil {
		return err
	}
	r.env.Report.Done("Created successor %s", successor.Name)
	return nil
}

func (r *replacement) read(ctx context.Context) (observe.Reading, succession.Pair, error) {
	reading, err := r.env.Judge.Read(ctx, r.env.Reader, r.removal.Remaining)
	if err != nil {
		return reading, succession.Pair{}, err
	}
	r.removal.See(reading)
	return reading, succession.Of(reading.Snapshot, r.old), nil
}

// etcdBasis is what a write needs that bears on etcd's members.
func etcdBasis(env *removal.Env, reading observe.Reading) write.Basis {
	return env.Judge.Basis(reading, facts.EvidenceNodes, facts.EvidenceEtcd, facts.EvidenceVoters)
}

func (r *replacement) lastCheck(reading observe.Reading) error {
	return r.env.Judge.LastCheck(reading.Snapshot, r.removal.Remaining)
}

func (r *replacement) Finish(ctx, _ context.Context) (model.Outcome, error) {
	if err := r.retireWhenDue(ctx); err != nil {
		return "", err
	}
	outcome, err := r.removal.Watch(ctx, model.Replaced)
	if err != nil {
		return outcome, err
	}
	r.env.Report.Position = progress.Position{Point: progress.AwaitingEtcd}
	lostAnother := func(pair succession.Pair) bool { return r.wasFinished && pair.Finished() && pair.OtherLost() }
	ended := func(pair succession.Pair) bool { return pair.Done() || lostAnother(pair) }
	pair, err := r.watch.await(ctx, r.env.Reader.AwaitSteady, "Waiting until etcd is whole", ended)
	if err != nil {
		return outcome, err
	}
	if lostAnother(pair) {
		r.env.Report.Remark(`another member has failed since, as "doctor" shows`)
		return outcome, r.conclude(ctx, pair.Successor)
	}
	if !pair.Done() {
		return outcome, r.lostSuccessor(ctx, pair)
	}
	r.env.Report.Done("etcd is whole")
	return outcome, r.conclude(ctx, pair.Successor)
}

func (r *replacement) mayRetire(pair succession.Pair) bool {
	switch {
	case pair.Old == nil:
		return true
	case !pair.Viable():
		return false
	}
	if !pair.OldStands() { // there is only its deletion to follow
		return !pair.OldIsHealthy() || pair.Relieved()
	}
	downAsPlanned := r.deletesFirst && pair.OldIsDown()
	return downAsPlanned || pair.HandedOver()
}

func (r *replacement) retireWhenDue(ctx context.Context) error {
	for r.removal.Machine != nil {
		r.env.Report.Position = progress.Position{Point: progress.SuccessorJoining}
		if r.removal.Machine.Stands() {
			r.env.Report.Position = progress.Position{Point: progress.SuccessorBesideOld}
		}
		pair, err := r.watch.await(ctx, r.retirementWaiter(), "Waiting until the successor votes in etcd", r.mayRetire)
		if err != nil {
			return err
		}
		if !r.mayRetire(pair) {
			return r.lostSuccessor(ctx, pair)
		}
		err = r.underClaim(ctx, r.retire)
		if errors.Is(err, ending.ErrRefused) || errors.Is(err, ending.ErrNotConfirmed) {
			r.env.Report.Remark("%s", r.env.Report.Position)
		}
		if !errors.Is(err, errNotYet) {
			return err
		}
		kube.Sleep(ctx, time.Second)
	}
	return nil
}

// retirementWaiter waits for the revision that follows a new voter. A dead master has to go before its successor's Node comes.
func (r *replacement) retirementWaiter() waiter {
	if r.deletesFirst || !r.removal.Machine.Stands() {
		return r.env.Reader.Await
	}
	return r.env.Reader.AwaitSteady
}

// retire is the point of no return.
func (r *replacement) retire(ctx context.Context) error {
	reading, pair, err := r.read(ctx)
	switch {
	case err != nil || pair.Old == nil:
		return err
	case !r.mayRetire(pair):
		return errNotYet
	case r.removal.Unmatched(reading):
		const message = "%s, so it is untouched; its successor stays, and to remove that, name this Machine with --abort"
		return ending.Pending(message, r.removal.Selection.Mismatch())
	}
	if judge.Changes(r.removal.Remaining, pair.Old) {
		if err := r.lastCheck(reading); err != nil {
			return err
		}
	}
	if err := r.removal.Prepare(ctx, reading, pair.Old); err != nil || !pair.OldStands() {
		return err
	}
	if err := r.env.Writer.Send(ctx, etcdBasis(r.env, reading), write.DeleteMachine(pair.Old)); err != nil && !errors.Is(err, write.ErrGone) {
		return err
	}
	r.env.Report.Done("Deletion accepted")
	return nil
}

// lostSuccessor removes a failed one only while the old Machine stands, since afterwards it alone holds the spec.
func (r *replacement) lostSuccessor(ctx context.Context, pair succession.Pair) error {
	switch {
	case !pair.Successor.Stands() && pair.OldStands():
		return ending.CalledOff("someone else removed its successor; this Machine is untouched")
	case !pair.Successor.Stands():
		return errors.New(`something else removed its successor; "doctor" says what the control plane lacks`)
	}
	failure := "its successor " + pair.Successor.Name + " has failed: " + text.Clip(pair.Successor.Error)
	if !pair.OldStands() {
		return ending.Pending("%s", failure)
	}
	r.env.Report.Warn("Rolling back: %s", failure)
	r.env.Report.Remark("%s", failure)
	if err := withdraw(ctx, r.env, pair); err != nil {
		return err
	}
	r.removal.Successor = nil
	return ending.CalledOff("this Machine is untouched, and the successor is removed")
}

// conclude takes the marker off the successor.
func (r *replacement) conclude(ctx context.Context, successor *facts.Machine) error {
	report := r.env.Report
	report.Remark("its successor is %s", successor.Name)
	report.Position = progress.Position{Point: progress.OnlyMarkerLeft}
	return write.Retry(ctx, func() error {
		reading, err := r.env.Reader.Overview(ctx)
		if err != nil || reading.Machine(successor.Ref) == nil {
			return err
		}
		if reading.ControlPlane.GuardOff {
			report.Remark("etcd's quorum guard is off; switch it on: %s", succession.GuardOn(reading.Snapshot))
		}
		return r.env.Writer.Send(ctx, reading.Basis(), unmark(reading.Machine(successor.Ref), r.old))
	})
}

func unmark(successor *facts.Machine, of model.Ref) write.Change {
	return write.AnnotateSuccessor(successor, of, write.Annotations{record.SuccessionKey: nil})
}

func (r *replacement) Tidy(ctx context.Context) { r.removal.Undo(ctx) }
