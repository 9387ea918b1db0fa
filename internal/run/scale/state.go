// Package scale has a set part with exactly one chosen Machine, in one of the ways of machineset.Way.
// An operation's whole state is on the set and its Machines, so each move is decided afresh from what the cluster shows.
package scale

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// setState is a set as it stands, from the view of one Machine's operation.
type setState struct {
	observe.Reading
	Set *facts.Set
	// Marker has no Step if the set has none about the Machine.
	Marker record.Marker
	// Old is the Machine to remove; nil if it is gone.
	Old *facts.Machine
}

// Successor is nil unless the marker names one that is neither gone nor being deleted.
func (s setState) Successor() *facts.Machine {
	if m := s.Machine(s.Marker.Successor); m.Stands() {
		return m
	}
	return nil
}

// Relieved is true if the successor can take the old Machine's pods.
func (s setState) Relieved() bool {
	return s.Successor() != nil && rollout.CanTakeOver(s.Snapshot, s.Successor(), s.Old)
}

// SuccessorStatus says how far the successor has come. There must be one.
func (s setState) SuccessorStatus() string { return rollout.Describe(s.Snapshot, s.Successor(), s.Old) }

// Detached is true while the old Machine stands outside its set.
func (s setState) Detached() bool { return s.Old.Stands() && s.Old.Detached }

// held returns the Machine that is deleting under this operation's hook, or nil.
func (s setState) held() *facts.Machine {
	for _, m := range []*facts.Machine{s.Old, s.Machine(s.Marker.Successor)} {
		if machineset.HeldBy(m, s.Marker.Operation, s.Marker.Machine.Name) && m.Deletion != nil {
			return m
		}
	}
	return nil
}

// Full is true of a set that has no Machine left to make.
func (s setState) Full() bool { return len(machineset.Members(s.Snapshot, s.Set)) >= s.Set.Size() }

// move is what an operation has to do next.
type move int

// The moves. Those from moveYield on end the operation.
const (
	// moveSurge has the set make a successor, by growing it or by detaching the old Machine.
	moveSurge move = iota
	moveNameSuccessor
	// moveAwaitCreation is for a set that makes no Machine for now, before or after the surge.
	moveAwaitCreation
	moveAwaitSuccessor
	moveRollBack
	moveVerifyRollBack
	// moveRemove takes the old Machine past the point of no return.
	moveRemove
	// moveLower is for a set that has yet to shrink by the Machine which is deleting under our hook.
	moveLower
	moveVerifyShrink
	// moveConclude is for a detached Machine that has been deleted, and has its successor.
	moveConclude
	// moveFollow is for a Machine that the set has given up.
	moveFollow
	// moveYield is for a Machine on which the other kind of operation has begun.
	moveYield
	// moveOvertaken is for an operation that someone else has finished or called off.
	moveOvertaken
	// movePreempted is for a Machine that something else has deleted.
	movePreempted
	// moveSurgeUndone is for a set that something else has shrunk again, or has given the Machine back to.
	moveSurgeUndone
	// moveSuperseded is for a set whose deployment has begun a rollout, and that has no successor.
	moveSuperseded
)

// nextMove decides an operation's move. begun is true if this run has seen the operation change the set.
func nextMove(operation model.Operation, s setState, begun bool) move {
	marker := s.Marker
	switch {
	case marker.Begun() && marker.Operation != operation:
		return moveYield
	case marker.Step == record.Verified:
		return moveFollow
	case marker.Step == record.Shrunk:
		return moveVerifyShrink
	case marker.Step == record.RollingBack:
		return moveVerifyRollBack
	case marker.Begun() && s.held() != nil:
		return moveLower
	case begun && !marker.Begun():
		return moveOvertaken
	case !s.Old.Stands() && marker.Step == record.Detached && s.Relieved():
		return moveConclude
	case !s.Old.Stands():
		return movePreempted
	case operation == model.ScaleDown:
		return moveRemove
	case !marker.Begun() && len(machineset.Counted(s.Snapshot, s.Set)) > 0:
		return moveAwaitCreation
	case !marker.Begun():
		return moveSurge
	}
	return nextWhileSurged(s)
}

func nextWhileSurged(s setState) move {
	successor := s.Successor()
	switch {
	case s.Marker.Step == record.Detached && !s.Detached(), s.Marker.Step == record.Grown && !s.Grown():
		return moveSurgeUndone
	case successor == nil && s.Set.Rolling:
		return moveSuperseded
	case successor == nil && !s.Full() && s.creationHeld():
		return moveAwaitCreation
	case successor == nil:
		return moveNameSuccessor
	case successor.Error != "":
		return moveRollBack
	case s.Relieved():
		return moveRemove
	case s.Set.Rolling && !nodes.Ready(nodes.Of(s.Snapshot, successor)):
		return moveRollBack
	}
	return moveAwaitSuccessor
}

// Grown is true while the set still holds the replica that the marker added.
func (s setState) Grown() bool {
	return s.Marker.Step == record.Grown && s.Set.Size() >= grownSize(s.Set, s.Marker)
}

// Surplus counts the replicas that the set keeps for nothing, once the operation's Machine has gone.
func (s setState) Surplus() int {
	if s.Grown() {
		return 1
	}
	surplus := 0
	for _, marker := range record.Markers(s.Set) {
		if marker.OutlivedGrowth() && s.Set.Size() >= marker.Replicas {
			surplus++
		}
	}
	return surplus
}

// grownSize is the least that a set has while it still holds the replica that a marker added.
func grownSize(set *facts.Set, marker record.Marker) int {
	if marker.Replicas > 0 {
		return marker.Replicas
	}
	// The first release did not store it. Members that its batch has removed since do not count.
	size := len(marker.Members) + 1
	for _, other := range record.Markers(set) {
		if other.Removed() && slices.Contains(marker.Members, other.Machine.Name) {
			size--
		}
	}
	return size
}

// creationHeld is true if the set counts a Machine that is going, or reports trouble.
func (s setState) creationHeld() bool {
	return len(machineset.Counted(s.Snapshot, s.Set)) > 0 || s.Set.Trouble != ""
}
