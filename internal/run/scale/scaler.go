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
	// settleReads is how often to read again a set that another writer has just resized.
	settleReads = 10
)

// scaler makes one Machine's moves on its set.
type scaler struct {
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
	discarded  model.Ref
	introduced model.Ref
	// chose is true once this run has tried to annotate a Machine for deletion.
	chose bool
}

// Under runs an attempt while it holds the claim on the set.
func (s *scaler) Under(ctx context.Context, attempt func() error) error {
	return s.Writer.Under(ctx, write.Set(s.Count, s.Machine), attempt)
}

// Next decides the move for a state.
func (s *scaler) Next(state setState) move { return nextMove(s.Operation, state, s.Begun) }

// Read reads an overview afresh.
func (s *scaler) Read(ctx context.Context) (setState, error) {
	reading, err := s.Reader.Overview(ctx)
	if err != nil {
		return setState{}, err
	}
	return s.note(reading)
}

// note takes in a reading: it remembers how far the operation has come, and checks that the claim still holds.
func (s *scaler) note(reading observe.Reading) (setState, error) {
	state := setState{Reading: reading, Set: reading.Set(s.Set), Old: reading.Machine(s.Machine)}
	if reason := reading.Unread(facts.EvidenceSets, ""); reason != "" {
		return state, errors.New(reason)
	}
	if state.Set == nil {
		return state, fmt.Errorf(`MachineSet %s no longer exists, or has been made anew; "doctor" shows what is left to do`, s.Set.Name)
	}
	if count, _ := kube.CountOf(state.Set); count.UID != s.Count.UID {
		passed := "the count of MachineSet " + s.Set.Name + " has passed to " + machineset.DescribeCountOwner(state.Set)
		return state, errors.New(cmp.Or(state.Set.Unscalable, passed))
	}
	if marker := machineset.MarkerOf(state.Set, s.Machine); marker != nil {
		state.Marker = *marker
	}
	if state.Marker.Operation == s.Operation && state.Marker.Begun() {
		s.Begun = true
		// A detached Machine's own marker names none, and is all that shows while its watch lags behind the set's.
		s.Successor = cmp.Or(state.Marker.Successor, s.Successor)
	}
	return state, s.Writer.CheckClaim(state.Set.Annotations)
}

// Judged reads all that an intent needs, for a move that has been decided on an overview. It is stale if that move no longer holds.
func (s *scaler) Judged(ctx context.Context, overview setState, intent model.Intent) (setState, error) {
	move := s.Next(overview)
	if _, err := s.settled(ctx, overview); err != nil {
		return setState{}, err
	}
	reading, err := s.Judge.Read(ctx, s.Reader, intent)
	if err != nil {
		return setState{}, err
	}
	state, err := s.note(reading)
	if err == nil && s.Next(state) != move {
		err = s.stale()
	}
	return state, err
}

// settled gives a set that is not at its size a moment to get there.
func (s *scaler) settled(ctx context.Context, state setState) (setState, error) {
	var err error
	for n := 0; n < settleReads && err == nil && !atItsSize(state); n++ {
		kube.Sleep(ctx, controllerLead)
		state, err = s.Read(ctx)
	}
	return state, err
}

// change writes to a Machine. One that has gone meanwhile calls for another move.
func (s *scaler) change(ctx context.Context, evidence write.Basis, change write.Change) error {
	err := s.Writer.Send(ctx, evidence, change)
	if errors.Is(err, write.ErrGone) {
		return s.stale()
	}
	return err
}

func atItsSize(state setState) bool {
	return len(machineset.Members(state.Snapshot, state.Set)) == state.Set.Size() && state.Set.Replicas == state.Set.Size()
}

func (s *scaler) stale() error {
	return fmt.Errorf("%w: MachineSet %s keeps changing", write.ErrStale, s.Set.Name)
}

// at returns the marker for a next step, which keeps the batch that the Machine belongs to.
func (s *scaler) at(ctx context.Context, state setState, step record.Step) record.Marker {
	next := state.Marker.Then(step, state.Time)
	if next.Operation != s.Operation {
		next.Selection, next.Options, next.Started, next.Requester = "", nil, time.Time{}, record.Requester{}
	}
	next.Operation, next.Machine, next.Set = s.Operation, s.Machine, sharedBy(state.Set)
	next.Requester = cmp.Or(next.Requester, s.Writer.Requester(ctx))
	return next
}

// withMembers notes who was there before a write, so that it can be told who came or went because of it.
func withMembers(marker record.Marker, state setState) record.Marker {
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

func (s *scaler) annotateSet(ctx context.Context, state setState, annotations write.Annotations) error {
	scalable, _ := kube.CountOf(state.Set)
	return s.Writer.Send(ctx, state.Basis(facts.EvidenceSets), write.Annotate(scalable.Object, annotations))
}

// resize changes the replicas by one and writes the marker, in one patch.
func (s *scaler) resize(ctx context.Context, evidence write.Basis, state setState, marker record.Marker, change int) error {
	err := s.Writer.Send(ctx, evidence, s.resizing(state, marker, change))
	s.Begun = s.Begun || err == nil
	return err
}

// resizing tells the other grown markers of the new size, except one whose own successor is the Machine that goes.
func (s *scaler) resizing(state setState, marker record.Marker, change int) write.Change {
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
	annotations := encode(markers...)
	if state.Set.GitOps != "" { // this write takes the field over, and the tool takes it back only once it differs from Git
		annotations[record.GitOpsKey(state.Set.CountOwner.Pool)] = &state.Set.GitOps
	}
	return write.Resize(scalable, s.Machine, marker.Replicas, annotations)
}

// Rekey stores the marker of a Machine that was made anew under its new UID, by which it is found once the Machine is gone.
// It is false if there was no need.
func (s *scaler) Rekey(ctx context.Context, state setState) (bool, error) {
	renewed := state.Marker.Renewed()
	if renewed.Key() == state.Marker.Key() {
		return false, nil
	}
	annotations := encode(renewed)
	annotations[state.Marker.Key()] = nil
	return true, s.annotateSet(ctx, state, annotations)
}

// Requeue makes the operation one that has yet to begin, so that its batch comes back to it.
func (s *scaler) Requeue(ctx context.Context, state setState) error {
	return s.annotateSet(ctx, state, encode(s.at(ctx, state, record.Queued)))
}

// Drop removes the marker of an operation that can never be resumed.
func (s *scaler) Drop(ctx context.Context, state setState) error {
	if state.Marker.Operation != s.Operation {
		return nil
	}
	return s.annotateSet(ctx, state, write.Annotations{state.Marker.Key(): nil})
}

// Unbatch keeps a marker that someone has to decide on, but no longer as part of a selection.
func (s *scaler) Unbatch(ctx context.Context, state setState) error {
	marker := state.Marker
	marker.Selection, marker.Started = "", time.Time{}
	return s.annotateSet(ctx, state, encode(marker))
}

// Size words the set's replicas.
func (s setState) Size() string {
	return fmt.Sprintf("%s has %s", machineset.DescribeCountOwner(s.Set), text.Count(s.Set.Size(), "replica"))
}
