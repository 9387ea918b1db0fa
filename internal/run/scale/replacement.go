package scale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset/drift"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// overtime is what a replacement gets, after its own time has run out, to take its successor back or to see a colleague's work end.
const overtime = 2 * time.Minute

const superseded = "its MachineDeployment has begun a rollout, which replaces it anyway"

// replacement has a set make a successor, waits until that can take over, and then removes the old Machine.
type replacement struct {
	resizing
	// announced is the successor that was said to be Ready, since a swap may take several attempts.
	announced model.Ref
	timeout   time.Duration
	// plannedSize is the set's size at rest when the plan was made.
	plannedSize int
	// forDrift is true if the Machine was chosen for being outdated; stillOutdated, if its successor is so in the same way.
	forDrift, stillOutdated bool

	// outcome is empty for as long as the successor is awaited.
	outcome model.Outcome
	// failure says why the successor is given up on; empty while it is not.
	failure string
	// inherited is the successor that an earlier run has left, if any.
	inherited model.Ref
	// rolledBack is true once the successor has been removed.
	rolledBack bool
}

// NewReplacement gives up on the successor after timeout. forDrift is true if the Machine was chosen for being outdated.
func NewReplacement(t Target, timeout time.Duration, forDrift bool) removal.Operation {
	r := newResizing(t, model.Replace)
	size := machineset.SizeAtRest(t.Set)
	return &replacement{resizing: r, timeout: timeout, plannedSize: size, forDrift: forDrift, inherited: r.scaler.Successor}
}

func (r *replacement) Begin(ctx context.Context) error { return r.drive(ctx, r.move) }

func (r *replacement) Finish(ctx, parent context.Context) (model.Outcome, error) {
	for r.outcome == "" && !r.rolledBack {
		reached, err := r.scaler.AwaitSuccessor(ctx)
		if err == nil {
			err = r.drive(ctx, r.move)
		}
		if removal.TimedOut(ctx, err) {
			return r.giveUp(parent, fmt.Sprintf("timed out after %s: its successor %s", r.timeout, cmp.Or(reached, "is not Ready")))
		}
		if errors.Is(err, ending.ErrRefused) || errors.Is(err, ending.ErrNotConfirmed) {
			r.remarkOnSuccessor()
		}
		if err != nil {
			return "", err
		}
	}
	return r.conclude(ctx)
}

func (r *replacement) remarkOnSuccessor() {
	if successor := r.removal.Successor; successor != nil && r.outcome == "" {
		r.env.Report.Remark("this Machine is untouched and its successor %s stays; run the command again, or with --abort", successor.Name)
	}
}

// conclude follows whichever of the two Machines goes.
func (r *replacement) conclude(ctx context.Context) (model.Outcome, error) {
	if r.rolledBack {
		return "", r.endRollBack(ctx)
	}
	outcome, err := r.removal.Watch(ctx, r.outcome)
	if err == nil && r.stillOutdated {
		const why = "the roll stops here, since the successor is outdated in the same way (%s); " +
			"the cluster may drop a field that it does not know"
		message := fmt.Sprintf(why, drift.Describe(r.removal.Machine.Outdated))
		return outcome, &ending.Error{Kind: ending.ErrUnfinished, Outcome: outcome, Message: message}
	}
	return outcome, err
}

func (r *replacement) Tidy(ctx context.Context) {
	if r.removal.Cordoned() {
		r.remarkOnSuccessor()
	}
	r.resizing.Tidy(ctx)
}

// giveUp makes whatever move the set calls for by now, except waiting: a run may wake long after its time has run out.
func (r *replacement) giveUp(ctx context.Context, failure string) (model.Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, overtime)
	defer cancel()
	r.failure = failure
	if err := r.drive(ctx, r.move); err != nil {
		return "", err
	}
	return r.conclude(ctx)
}

// notePosition keeps how far the replace has come, for the result of a run that ends here.
func (r *replacement) notePosition(state setState) {
	if state.Marker.Step == record.Grown {
		r.env.Report.Position = progress.Position{Point: progress.Grown, Set: machineset.DescribeCountOwner(state.Set), Replicas: state.Set.Size()}
	}
	if state.Detached() {
		r.env.Report.Position = progress.Position{Point: progress.Detached, Set: state.Set.Name}
	}
	r.removal.Successor = nil
	if successor := state.Successor(); successor.Stands() {
		r.removal.Successor = &successor.Ref
	}
}

func (r *replacement) move(ctx context.Context, state setState) (more bool, err error) {
	r.notePosition(state)
	switch r.scaler.Next(state) {
	case moveSurge:
		return true, r.surge(ctx, state)
	case moveNameSuccessor:
		return true, r.nameSuccessor(ctx, state)
	case moveAwaitCreation:
		return false, r.awaitCreation(ctx, state)
	case moveAwaitSuccessor:
		if r.failure == "" {
			return false, nil
		}
		return true, r.rollBack(ctx, state)
	case moveRollBack:
		return true, r.dropSuccessor(ctx, state)
	case moveVerifyRollBack:
		r.rolledBack, err = r.verifyRollBack(ctx, state)
		return !r.rolledBack, err
	case moveRemove:
		return true, r.swap(ctx, state)
	case moveLower:
		return true, r.scaler.Lower(ctx, state)
	case moveVerifyShrink:
		return true, r.verifyShrink(ctx, state)
	case moveConclude:
		return true, r.scaler.Conclude(ctx, state)
	case moveFollow:
		r.outcome = model.Replaced
		r.removal.Successor = &state.Marker.Successor
		r.env.Report.Remark("its successor is %s", state.Marker.Successor.Name)
		return false, r.givenUp(ctx, state)
	case moveYield:
		return false, ending.Refused("%s", YieldingTo(state.Marker.Operation))
	case moveOvertaken:
		return false, r.overtaken(state)
	case moveSuperseded:
		r.failure = superseded
		return false, r.awaitCreation(ctx, state)
	case moveSurgeUndone:
		return false, r.startAfresh(ctx, state)
	default: // movePreempted
		return false, r.lostToOthers(ctx, state)
	}
}

// surge records the instance first, since anything may become of the Machine while its successor is awaited.
func (r *replacement) surge(ctx context.Context, overview setState) error {
	judged, err := r.lastCheck(ctx, overview)
	if err != nil {
		return err
	}
	if err := r.env.Recorder.Ahead(ctx, judged.Old); err != nil {
		return err
	}
	return r.scaler.Surge(ctx, judged)
}

// awaitCreation leaves the waiting to Finish, or once the time has run out puts the set back.
func (r *replacement) awaitCreation(ctx context.Context, state setState) error {
	if r.failure == "" {
		return nil
	}
	if state.Marker.Begun() {
		if err := r.scaler.Unsurge(ctx, state); err != nil {
			return err
		}
	}
	return ending.CalledOff("%s; this Machine is untouched, and %s is at its old size", r.failure, machineset.DescribeCountOwner(state.Set))
}

func (r *replacement) nameSuccessor(ctx context.Context, state setState) error {
	found, err := r.scaler.NameSuccessor(ctx, state)
	if err == nil && !found {
		return r.startAfresh(ctx, state)
	}
	return err
}

// swap removes the old Machine, if the last check still shows its successor Ready.
func (r *replacement) swap(ctx context.Context, state setState) error {
	successor := state.Successor()
	if r.scaler.Chose(successor) && machineset.MarkerOf(state.Set, successor.Ref) == nil { // by a rollback that got no further
		return r.scaler.Unchoose(ctx, state, successor)
	}
	if r.announced != successor.Ref {
		r.announced = successor.Ref
		r.scaler.introduce(successor)
		r.env.Report.Done("Successor is Ready")
	}
	r.stillOutdated = r.forDrift && len(successor.Outdated) > 0 && slices.Equal(successor.Outdated, state.Old.Outdated)
	return r.remove(ctx, state)
}

// dropSuccessor is for one that will never take over.
func (r *replacement) dropSuccessor(ctx context.Context, state setState) error {
	if state.Marker.Successor == r.inherited && r.scaler.Stranded(state) {
		r.env.Report.Note("Deleting successor %s, which has failed, so that the set makes another", r.inherited.Name)
		r.saveConsole(ctx, state)
		return r.scaler.Discard(ctx, state)
	}
	r.failure = "its successor " + state.Successor().Name + " " + state.SuccessorStatus()
	if state.Set.Rolling {
		r.failure = superseded
	}
	return r.rollBack(ctx, state)
}

func (r *replacement) rollBack(ctx context.Context, state setState) error {
	r.env.Report.Warn("Rolling back: %s", r.failure)
	r.saveConsole(ctx, state)
	err := r.scaler.RollBack(ctx, state)
	if err == nil || errors.Is(err, write.ErrStale) || errors.Is(err, context.Canceled) {
		return err
	}
	if state.Detached() && errors.Is(err, ending.ErrRefused) {
		return ending.CalledOff("%s; %s", r.failure, stranded(state, err))
	}
	return ending.CalledOff("%s; this Machine is untouched; there is still one Machine more than before: %v", r.failure, err)
}

// saveConsole keeps the only word on why a successor did not come up.
func (r *replacement) saveConsole(ctx context.Context, state setState) {
	if successor := state.Successor(); successor != nil && !nodes.Ready(state.Nodes[successor.Node]) {
		r.env.Console.Save(ctx, successor)
	}
}

// stranded words the refusal to put a detached Machine back.
func stranded(state setState, refusal error) string {
	const message = "this Machine is untouched, and stays outside its set: %v. " +
		"To try another successor, run the replace again; if this one has not failed, first: %s"
	return fmt.Sprintf(message, refusal, state.CLI.Plugin("delete", state.Successor().Name, "-n", state.Old.Namespace))
}

func (r *replacement) endRollBack(ctx context.Context) error {
	r.removal.Successor = nil
	r.seeOffSuccessor(ctx)
	old := "this Machine is untouched; "
	if r.scaler.Absorbed { // the remark names the Machine that went, which may be this one
		old = ""
	}
	failure := cmp.Or(r.failure, "its successor did not come up")
	return ending.CalledOff("%s; %sthe successor is removed, and MachineSet %s is back at its size", failure, old, r.scaler.Set.Name)
}

// overtaken calls it a success only on seeing the old Machine go and the successor Ready.
func (r *replacement) overtaken(state setState) error {
	successor := state.Machine(r.scaler.Successor)
	switch {
	case state.Old.Stands():
		return ending.CalledOff("someone else called this replace off; this Machine is untouched, and %s", state.Size())
	case !successor.Stands() || !rollout.CanTakeOver(state.Snapshot, successor, state.Old):
		return fmt.Errorf("someone else removed this Machine, and no Ready successor of it is known; %s", state.Size())
	}
	r.outcome, r.removal.Successor = model.Replaced, &successor.Ref
	r.env.Report.Remark("someone else finished this replace; its successor is %s, and %s", successor.Name, state.Size())
	return nil
}

// startAfresh is for a set that has lost the added replica, so that removing any Machine would leave it short.
func (r *replacement) startAfresh(ctx context.Context, state setState) error {
	if state.Detached() {
		return noRoomInSet(state)
	}
	if err := r.scaler.Requeue(ctx, state); err != nil {
		return err
	}
	const message = "something else put the set back as it was, so there is no successor to spare; " +
		"this Machine is untouched, %s, and the next run starts afresh"
	return fmt.Errorf(message, state.Size())
}

// noRoomInSet is for a detached Machine whose set has been shrunk by its successor. Given it back, the set would choose a Machine to delete.
func noRoomInSet(state setState) error {
	const message = "something else shrank the set, so there is no successor; this Machine runs on outside it, and %s. " +
		"Raise that by one and run the command again, or if the smaller size is right: %s"
	return fmt.Errorf(message, state.Size(), state.CLI.Plugin("delete", state.Old.Name, "-n", state.Old.Namespace))
}

// lostToOthers is for a Machine that something else has deleted. If its set has kept its size, the set replaces it.
func (r *replacement) lostToOthers(ctx context.Context, state setState) error {
	if successor := state.Successor(); successor != nil {
		r.env.Report.Remark("its successor %s stays, and %s", successor.Name, state.SuccessorStatus())
	}
	goneUnaccounted := r.removal.Machine == nil && state.Marker.Step != record.Queued
	if r.scaler.Begun || machineset.SizeAtRest(state.Set) < r.plannedSize || goneUnaccounted {
		return r.preempted(ctx, state)
	}
	r.outcome = model.Deleted
	r.env.Report.Remark("someone else deleted it first, so its set makes the successor")
	return r.scaler.Drop(ctx, state)
}
