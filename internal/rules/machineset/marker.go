package machineset

import (
	"maps"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Own returns a sizer's annotations without the markers that are another set's to show.
func Own(annotations map[string]string, isAnothers func(set string) bool) map[string]string {
	own := maps.Clone(annotations)
	for _, marker := range record.Markers(&facts.Set{Annotations: annotations}) {
		if marker.Set != "" && isAnothers(marker.Set) {
			delete(own, marker.Key())
		}
	}
	return own
}

// MarkerOf returns the marker about a Machine, or nil.
func MarkerOf(set *facts.Set, machine model.Ref) *record.Marker {
	return findMarker(set, func(marker record.Marker) bool { return marker.Machine.UID == machine.UID })
}

// GrownBy returns the marker of the replace that has grown the set by this Machine, or nil.
func GrownBy(set *facts.Set, successor model.Ref) *record.Marker {
	return findMarker(set, func(marker record.Marker) bool { return marker.Successor == successor })
}

// CameOfGrowth is true of a replace's successor, also before the marker has named it.
func CameOfGrowth(set *facts.Set, m *facts.Machine) bool {
	return findMarker(set, func(marker record.Marker) bool {
		unnamed := marker.Surged() && marker.Successor.Name == "" && !slices.Contains(marker.Members, m.Name)
		return marker.Successor == m.Ref || unnamed
	}) != nil
}

// SuccessorOf returns the standing Machine that came of a marker's surge, also before the marker has named it; nil if none has.
func SuccessorOf(s *facts.Snapshot, set *facts.Set, marker record.Marker) *facts.Machine {
	if named := s.Machine(marker.Successor); named != nil && named.Deletion == nil {
		return named
	}
	if !marker.Surged() {
		return nil
	}
	var newest *facts.Machine
	for _, m := range Members(s, set) {
		taken := slices.Contains(marker.Members, m.Name) || GrownBy(set, m.Ref) != nil
		newer := newest == nil || m.Created.After(newest.Created)
		if !taken && newer {
			newest = m
		}
	}
	return newest
}

// Succeeded returns the marker of the unfinished replace whose successor a Machine is, while the old Machine stands; else nil. m may be nil.
func Succeeded(s *facts.Snapshot, m *facts.Machine) *record.Marker {
	if m == nil {
		return nil
	}
	set := s.Set(m.Owner)
	return findMarker(set, func(marker record.Marker) bool {
		grown := marker.Surged() || marker.Step == record.RollingBack
		if !grown || !s.Machine(marker.Machine).Stands() {
			return false
		}
		return marker.Successor == m.Ref || SuccessorOf(s, set, marker) == m
	})
}

func findMarker(set *facts.Set, wanted func(record.Marker) bool) *record.Marker {
	if set == nil {
		return nil
	}
	markers := record.Markers(set)
	if i := slices.IndexFunc(markers, wanted); i >= 0 {
		return &markers[i]
	}
	return nil
}

// SizeAtRest is the set's replicas without those that replaces have added for the time being.
func SizeAtRest(set *facts.Set) int {
	size := set.Size()
	for _, marker := range record.Markers(set) {
		if marker.Step == record.Grown {
			size--
		}
	}
	return size
}

// AwaitsVerdict is true of a Machine that still stands after its set was shrunk for it, which may have taken another target.
func AwaitsVerdict(s *facts.Snapshot, m *facts.Machine) bool {
	marker := MarkerOf(s.Set(m.Owner), m.Ref)
	return m.Deletion == nil && marker != nil && marker.Step == record.Shrunk
}

// UnderWay is true of a Machine that is deleting, or for which its set has been changed.
func UnderWay(s *facts.Snapshot, m *facts.Machine) bool {
	marker := MarkerOf(s.Set(m.Owner), m.Ref)
	setChanged := marker != nil && marker.Step != record.Queued
	return m.Deletion != nil || setChanged
}
