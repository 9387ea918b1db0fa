package machineset

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Complete gives each set's markers what only the Machines show: which were made anew, detached or held.
func Complete(s *model.Snapshot) {
	for _, set := range s.Sets {
		findHeirs(s, set)
	}
	for _, m := range s.Machines {
		switch {
		case m.Detached:
			completeDetached(s, m)
		case m.Deletion != nil && HeldBy(m, ScaleDown, m.Name):
			completeHeld(s, m)
		}
	}
}

// findHeirs goes by name, since a set never gives one twice. clusterctl move keeps names and annotations, and changes every UID.
func findHeirs(s *model.Snapshot, set *model.Set) {
	heirs := map[string]model.Ref{}
	for _, marker := range Markers(set) {
		if marker.Step == Verified {
			continue
		}
		for _, m := range s.Machines {
			for _, named := range []model.Ref{marker.Machine, marker.Successor} {
				if m.Name == named.Name && m.UID != named.UID && m.Owner.Name == set.Name {
					heirs[named.UID] = m.Ref
				}
			}
		}
	}
	set.Heirs = heirs
}

// completeDetached takes the Machine's word over the set's, since each step is written to one of them first.
func completeDetached(s *model.Snapshot, m *model.Machine) {
	i := slices.IndexFunc(s.Sets, func(set *model.Set) bool { return set.Name == m.Owner.Name })
	if i < 0 {
		return
	}
	set := s.Sets[i]
	m.Owner = set.Ref
	stored := MarkerOf(set, m.Ref)
	if m.Deletion != nil || stored != nil && stored.Step == Detached {
		return
	}
	marker := DetachmentOf(m).Marker
	marker.Operation, marker.Step, marker.Machine = Replace, Detached, m.Ref
	if stored != nil {
		marker.Successor, marker.origin = stored.Successor, stored.origin
	}
	show(set, marker)
}

// completeHeld does without a stored marker, which a colleague who had queued the same Machine may have removed.
func completeHeld(s *model.Snapshot, m *model.Machine) {
	set := s.Set(m.Owner)
	if set == nil {
		return
	}
	marker := cmp.Or(MarkerOf(set, m.Ref), &Marker{Machine: m.Ref, At: m.Deletion.RequestedAt})
	if !marker.Begun() {
		marker.Operation, marker.Step = ScaleDown, Held
		show(set, *marker)
	}
}

// show changes a snapshot's own copy of the annotations.
func show(set *model.Set, marker Marker) {
	annotations := map[string]string{}
	maps.Copy(annotations, set.Annotations)
	annotations[marker.Key()] = marker.Encode()
	set.Annotations = annotations
}
