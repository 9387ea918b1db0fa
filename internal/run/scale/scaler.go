package scale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/run/recorder"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	// controllerLead lets the controller act on one change before the next; it watches Machines and sets apart.
	controllerLead = 200 * time.Millisecond
	// settleLooks is how often to look again at a set that another writer has just resized.
	settleLooks = 10
)

// Scaler makes one Machine's moves on its set.
type Scaler struct {
	Operation    model.Operation
	Machine, Set model.Ref
	// Count is what owns the set's size, and bears the claim.
	Count kube.Count
	// Remaining has this Machine first, and then the targets yet to come.
	Remaining model.Intent
	Judge     *judge.Judge
	Reader    observe.Reader
	Writer    *write.Writer
	Recorder  *recorder.Recorder
	Report    *progress.Reporter
	// Begun is true once the operation is known to have changed the set.
	Begun bool
	// Successor is the last one that the marker named.
	Successor model.Ref

	// Withdrawn is the successor that a rollback has removed, or is removing; nil if there is none.
	Withdrawn *facts.Machine
	// Absorbed is true once a sibling has gone instead, and the user has been told.
	Absorbed bool
	// members are the set's Machines as they were before this run last left it a choice among them.
	members []*facts.Machine
	// discarded is the failed successor that this run has deleted to get another.
	discarded model.Ref
	// chose is true once this run has tried to annotate a Machine for deletion.
	chose bool
}

// Under runs an attempt while it holds the claim on the set.
func (s *Scaler) Under(ctx context.Context, attempt func() error) error {
	return s.Writer.Under(ctx, write.Set(s.Count, s.Machine), attempt)
}

// Next decides the move for a state.
func (s *Scaler) Next(state State) Move { return Next(s.Operation, state, s.Begun) }

// Read reads an outline afresh.
func (s *Scaler) Read(ctx context.Context) (State, error) {
	look, err := s.Reader.Outline(ctx)
	if err != nil {
		return State{}, err
	}
	return s.note(look)
}

// note takes in a look: it remembers how far the operation has come, and checks that the claim still holds.
func (s *Scaler) note(look observe.Look) (State, error) {
	state := State{Look: look, Set: look.Set(s.Set), Old: look.Machine(s.Machine)}
	if reason := look.Unread(facts.EvidenceSets, ""); reason != "" {
		return state, errors.New(reason)
	}
	if state.Set == nil {
		return state, fmt.Errorf(`MachineSet %s no longer exists, or has been made anew; "doctor" shows what is left to do`, s.Set.Name)
	}
	if count, _ := kube.CountOf(state.Set); count.UID != s.Count.UID {
		return state, errors.New(cmp.Or(state.Set.Unscalable, "the count of MachineSet "+s.Set.Name+" has passed to "+machineset.DescribeCountOwner(state.Set)))
	}
	if marker := machineset.MarkerOf(state.Set, s.Machine); marker != nil {
		state.Marker = *marker
	}
	if state.Marker.Operation == s.Operation && state.Marker.Begun() {
		s.Begun, s.Successor = true, state.Marker.Successor
	}
	return state, s.Writer.CheckClaim(state.Set.Annotations)
}

// Judged reads all that an intent needs, for a move that has been decided on an outline. It is stale if that move no longer holds.
func (s *Scaler) Judged(ctx context.Context, outline State, intent model.Intent) (State, error) {
	move := s.Next(outline)
	if _, err := s.settled(ctx, outline); err != nil {
		return State{}, err
	}
	look, err := s.Judge.Look(ctx, s.Reader, intent)
	if err != nil {
		return State{}, err
	}
	state, err := s.note(look)
	if err == nil && s.Next(state) != move {
		err = s.stale()
	}
	return state, err
}

// settled gives a set that is not at its size a moment to get there.
func (s *Scaler) settled(ctx context.Context, state State) (State, error) {
	var err error
	for n := 0; n < settleLooks && err == nil && !atItsSize(state); n++ {
		kube.Sleep(ctx, controllerLead)
		state, err = s.Read(ctx)
	}
	return state, err
}

// change writes to a Machine. One that has gone meanwhile calls for another move.
func (s *Scaler) change(ctx context.Context, evidence write.Basis, change write.Change) error {
	err := s.Writer.Send(ctx, evidence, change)
	if errors.Is(err, write.ErrGone) {
		return s.stale()
	}
	return err
}

func atItsSize(state State) bool {
	return len(machineset.Members(state.Snapshot, state.Set)) == state.Set.Size() && state.Set.Replicas == state.Set.Size()
}

func (s *Scaler) stale() error {
	return fmt.Errorf("%w: MachineSet %s keeps changing", write.ErrStale, s.Set.Name)
}

// at returns the marker for a next step, which keeps the batch that the Machine belongs to.
func (s *Scaler) at(ctx context.Context, state State, step record.Step) record.Marker {
	next := state.Marker.Then(step, state.Time)
	if next.Operation != s.Operation {
		next.Selection, next.Started, next.Requester = "", time.Time{}, record.Requester{}
	}
	next.Operation, next.Machine, next.Set = s.Operation, s.Machine, sharedBy(state.Set)
	next.Requester = cmp.Or(next.Requester, s.Writer.Requester(ctx))
	return next
}

// withMembers notes who was there before a write, so that it can be told who came or went because of it.
func withMembers(marker record.Marker, state State) record.Marker {
	marker.Members = nil
	for _, m := range machineset.Members(state.Snapshot, state.Set) {
		marker.Members = append(marker.Members, m.Name)
	}
	return marker
}

// sharedBy is what a marker says of its set: nothing where the set bears it itself.
func sharedBy(set *facts.Set) string {
	if set == nil || set.CountOwner == nil || !set.CountOwner.Shared {
		return ""
	}
	return set.Name
}

func encode(markers ...record.Marker) write.Annotations {
	annotations := write.Annotations{}
	for _, marker := range markers {
		annotations[marker.Key()] = new(marker.Encode())
	}
	return annotations
}

func (s *Scaler) annotateSet(ctx context.Context, state State, annotations write.Annotations) error {
	scalable, _ := kube.CountOf(state.Set)
	return s.Writer.Send(ctx, state.Basis(facts.EvidenceSets), write.Annotate(scalable.Object, annotations))
}

// resize changes the replicas by one and writes the marker, in one patch.
func (s *Scaler) resize(ctx context.Context, evidence write.Basis, state State, marker record.Marker, change int) error {
	err := s.Writer.Send(ctx, evidence, s.resizing(state, marker, change))
	s.Begun = s.Begun || err == nil
	return err
}

// resizing tells the other grown markers of the new size, except one whose own successor is the Machine that goes.
func (s *Scaler) resizing(state State, marker record.Marker, change int) write.Change {
	marker = withMembers(marker, state)
	marker.Replicas = state.Set.Size() + change
	markers := []record.Marker{marker}
	for _, other := range record.Markers(state.Set) {
		losesSuccessor := change < 0 && other.Successor == s.Machine
		if other.Step == record.Grown && other.Machine != s.Machine && !losesSuccessor {
			other.Replicas = grownSize(state.Set, other) + change
			markers = append(markers, other)
		}
	}
	scalable, _ := kube.CountOf(state.Set)
	return write.Resize(scalable, s.Machine, marker.Replicas, encode(markers...))
}

// Rekey stores the marker of a Machine that was made anew under its new UID, by which it is found once the Machine is gone.
// It is false if there was no need.
func (s *Scaler) Rekey(ctx context.Context, state State) (bool, error) {
	renewed := state.Marker.Renewed()
	if renewed.Key() == state.Marker.Key() {
		return false, nil
	}
	annotations := encode(renewed)
	annotations[state.Marker.Key()] = nil
	return true, s.annotateSet(ctx, state, annotations)
}

// Requeue makes the operation one that has yet to begin, so that its batch comes back to it.
func (s *Scaler) Requeue(ctx context.Context, state State) error {
	return s.annotateSet(ctx, state, encode(s.at(ctx, state, record.Queued)))
}

// Drop removes the marker of an operation that can never be resumed.
func (s *Scaler) Drop(ctx context.Context, state State) error {
	if state.Marker.Operation != s.Operation {
		return nil
	}
	return s.annotateSet(ctx, state, write.Annotations{state.Marker.Key(): nil})
}

// Unbatch keeps a marker that someone has to decide on, but no longer as part of a selection.
func (s *Scaler) Unbatch(ctx context.Context, state State) error {
	marker := state.Marker
	marker.Selection = ""
	return s.annotateSet(ctx, state, encode(marker))
}

// Size words the set's replicas.
func (s State) Size() string {
	return fmt.Sprintf("%s has %s", machineset.DescribeCountOwner(s.Set), text.Count(s.Set.Size(), "replica"))
}
