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

// State is a set as it stands, from the view of one Machine's operation.
type State struct {
	observe.Look
	Set *facts.Set
	// Marker has no Step if the set has none about the Machine.
	Marker record.Marker
	// Old is the Machine to remove; nil if it is gone.
	Old *facts.Machine
}

// Successor is nil unless the marker names one that is neither gone nor being deleted.
func (s State) Successor() *facts.Machine {
	if m := s.Machine(s.Marker.Successor); m.Stands() {
		return m
	}
	return nil
}

// Relieved is true if the successor can take the old Machine's pods.
func (s State) Relieved() bool {
	return s.Successor() != nil && rollout.CanTakeOver(s.Snapshot, s.Successor(), s.Old)
}

// SuccessorStatus says how far the successor has come. There must be one.
func (s State) SuccessorStatus() string { return rollout.Describe(s.Snapshot, s.Successor(), s.Old) }

// Detached is true while the old Machine stands outside its set.
func (s State) Detached() bool { return s.Old.Stands() && s.Old.Detached }

// held returns the Machine that is deleting under this operation's hook, or nil.
func (s State) held() *facts.Machine {
	for _, m := range []*facts.Machine{s.Old, s.Machine(s.Marker.Successor)} {
		if machineset.HeldBy(m, s.Marker.Operation, s.Marker.Machine.Name) && m.Deletion != nil {
			return m
		}
	}
	return nil
}

// Full is true of a set that has no Machine left to make.
func (s State) Full() bool { return len(machineset.Members(s.Snapshot, s.Set)) >= s.Set.Size() }

// Move is what an operation has to do next.
type Move int

// The moves. Those from Yield on end the operation.
const (
	// Surge has the set make a successor, by growing it or by detaching the old Machine.
	Surge Move = iota
	NameSuccessor
	// AwaitCreation is for a set that makes no Machine for now, before or after the surge.
	AwaitCreation
	AwaitSuccessor
	RollBack
	VerifyRollBack
	// Remove takes the old Machine past the point of no return.
	Remove
	// Lower is for a set that has yet to shrink by the Machine which is deleting under our hook.
	Lower
	VerifyShrink
	// Conclude is for a detached Machine that has been deleted, and has its successor.
	Conclude
	// Follow is for a Machine that the set has given up.
	Follow
	// Yield is for a Machine on which the other kind of operation has begun.
	Yield
	// Overtaken is for an operation that someone else has finished or called off.
	Overtaken
	// Preempted is for a Machine that something else has deleted.
	Preempted
	// SurgeUndone is for a set that something else has shrunk again, or has given the Machine back to.
	SurgeUndone
	// Superseded is for a set whose deployment has begun a rollout, and that has no successor.
	Superseded
)

// Next decides an operation's move. begun is true if this run has seen the operation change the set.
func Next(operation model.Operation, s State, begun bool) Move {
	marker := s.Marker
	switch {
	case marker.Begun() && marker.Operation != operation:
		return Yield
	case marker.Step == record.Verified:
		return Follow
	case marker.Step == record.Shrunk:
		return VerifyShrink
	case marker.Step == record.RollingBack:
		return VerifyRollBack
	case marker.Begun() && s.held() != nil:
		return Lower
	case begun && !marker.Begun():
		return Overtaken
	case !s.Old.Stands() && marker.Step == record.Detached && s.Relieved():
		return Conclude
	case !s.Old.Stands():
		return Preempted
	case operation == model.ScaleDown:
		return Remove
	case !marker.Begun() && len(machineset.Counted(s.Snapshot, s.Set)) > 0:
		return AwaitCreation
	case !marker.Begun():
		return Surge
	}
	return nextWhileSurged(s)
}

func nextWhileSurged(s State) Move {
	successor := s.Successor()
	switch {
	case s.Marker.Step == record.Detached && !s.Detached(), s.Marker.Step == record.Grown && !s.Grown():
		return SurgeUndone
	case successor == nil && s.Set.Rolling:
		return Superseded
	case successor == nil && !s.Full() && whyNoCreation(s) != "":
		return AwaitCreation
	case successor == nil:
		return NameSuccessor
	case successor.Error != "":
		return RollBack
	case s.Relieved():
		return Remove
	case s.Set.Rolling && !nodes.Ready(nodes.Of(s.Snapshot, successor)):
		return RollBack
	}
	return AwaitSuccessor
}

// Grown is true while the set still holds the replica that the marker added.
func (s State) Grown() bool {
	return s.Marker.Step == record.Grown && s.Set.Size() >= grownSize(s.Set, s.Marker)
}

// Surplus counts the replicas that the set keeps for nothing, once the operation's Machine has gone.
func (s State) Surplus() int {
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
