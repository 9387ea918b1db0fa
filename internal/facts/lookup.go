package facts

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// hints say where to look first. One that is missing or outdated only costs a search.
type hints struct {
	machines, machineless, sets, onNode map[string]int
}

// Settle makes the lookups quick, once the Machines and sets are all there.
func (s *Snapshot) Settle() {
	name := func(m *Machine) string { return m.Name }
	s.hints = hints{
		machines: positions(s.Machines, name), machineless: positions(s.Machineless, name),
		sets:   positions(s.Sets, func(set *Set) string { return set.Name }),
		onNode: positions(s.Machines, func(m *Machine) string { return m.Node }),
	}
}

// positions holds where each key first occurs.
func positions[T any](items []T, key func(T) string) map[string]int {
	all := make(map[string]int, len(items))
	for i, item := range slices.Backward(items) {
		all[key(item)] = i
	}
	return all
}

func find[T any](items []*T, hint int, matches func(*T) bool) *T {
	if hint < len(items) && matches(items[hint]) {
		return items[hint]
	}
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return nil
}

// Machine returns the Machine with this name and UID, or the stand-in of a Node, or nil.
func (s *Snapshot) Machine(ref model.Ref) *Machine {
	same := func(m *Machine) bool { return m.UID == ref.UID && m.Name == ref.Name }
	if ref.IsNode() {
		return find(s.Machineless, s.hints.machineless[ref.Name], same)
	}
	return find(s.Machines, s.hints.machines[ref.Name], same)
}

// MachineOn returns the first Machine that has this Node, or nil.
func (s *Snapshot) MachineOn(node string) *Machine {
	return find(s.Machines, s.hints.onNode[node], func(m *Machine) bool { return m.Node == node })
}

// Set returns the set with this kind, name and UID, or nil.
func (s *Snapshot) Set(ref model.Ref) *Set {
	return find(s.Sets, s.hints.sets[ref.Name], func(set *Set) bool { return set.Kind == ref.Kind && set.Name == ref.Name && set.UID == ref.UID })
}
