package machineset

import (
	"slices"
	"strings"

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

// HookKey is a pre-terminate hook, since one before the drain is skipped for a Machine without a Node.
const HookKey = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kubectl-machine"

// WayOf is how an operation removes its Machine.
func WayOf(s *model.Snapshot, set *model.Set, m *model.Machine, operation Operation) Way {
	marker := MarkerOf(set, m.Ref)
	begun := marker != nil && marker.Begun()
	mayDetach := operation == Replace && !set.CountsDeleting && !begun
	if m.Detached || mayDetach && LabelToDetach(s, m) != "" {
		return ByDetaching
	}
	return WayToShrink(set, m)
}

// WayToShrink is how a set gives up one of its members. A hook holds only a Machine that has its finalizer, and whose controller acts.
func WayToShrink(set *model.Set, m *model.Machine) Way {
	if set.CountsDeleting && slices.Contains(m.Finalizers, m.API.Finalizer) && m.Fault(model.FaultPaused) == nil {
		return ByHook
	}
	return ByAnnotation
}

// HookOwner is the value of our hook. It names the operation's own Machine, also where it holds that one's successor.
func (o Operation) HookOwner(machine string) string { return string(o) + " of " + machine }

// HeldBy is true of a Machine that bears the hook of this operation on this Machine. m may be nil.
func HeldBy(m *model.Machine, operation Operation, machine string) bool {
	return m != nil && m.Annotations[HookKey] == operation.HookOwner(machine)
}

// HolderOf returns the operation whose hook a Machine bears, and the name of that operation's Machine.
func HolderOf(m *model.Machine) (operation Operation, machine string, held bool) {
	word, machine, held := strings.Cut(m.Annotations[HookKey], " of ")
	return Operation(word), machine, held
}
