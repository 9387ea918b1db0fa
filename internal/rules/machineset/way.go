package machineset

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Way is how a set is made to part with exactly one Machine.
type Way int

// The ways.
const (
	// ByAnnotation marks the Machine to go first, and shrinks the set. A sibling that fails or is marked in between may go instead.
	ByAnnotation Way = iota
	// ByHook deletes the Machine under a hook, and shrinks the set while that still counts it. Nothing outranks a deleting Machine.
	ByHook
	// ByDetaching takes the Machine out of the set, which makes a successor by itself, and then deletes it. The set never has a choice.
	ByDetaching
)

// WayOf is how an operation removes its Machine.
func WayOf(s *facts.Snapshot, set *facts.Set, m *facts.Machine, operation model.Operation) Way {
	marker := MarkerOf(set, m.Ref)
	begun := marker != nil && marker.Begun()
	mayDetach := operation == model.Replace && !set.CountsDeleting && !begun
	detachable := mayDetach && LabelToDetach(s, m) != ""
	if m.Detached || detachable {
		return ByDetaching
	}
	return WayToShrink(set, m)
}

// WayToShrink is how a set gives up one of its members. A hook holds only a Machine that has its finalizer, and whose controller acts.
func WayToShrink(set *facts.Set, m *facts.Machine) Way {
	if set.CountsDeleting && slices.Contains(m.Finalizers, m.API.Finalizer) && m.Fault(facts.FaultPaused) == nil {
		return ByHook
	}
	return ByAnnotation
}

// HeldBy is true of a Machine that bears the hook of this operation on this Machine. m may be nil.
func HeldBy(m *facts.Machine, operation model.Operation, machine string) bool {
	return m != nil && m.Annotations[record.HookKey] == record.HookOwner(operation, machine)
}
