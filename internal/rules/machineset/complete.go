package machineset

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Complete gives each set's markers what only the Machines show: which were made anew, detached or held.
func Complete(s *facts.Snapshot) {
	for _, set := range s.Sets {
		findHeirs(s, set)
	}
	for _, m := range s.Machines {
		switch {
		case m.Detached:
			completeDetached(s, m)
		case m.Deletion != nil && HeldBy(m, model.ScaleDown, m.Name):
			completeHeld(s, m)
		}
	}
}

// findHeirs goes by name, since a set never gives one twice. clusterctl move keeps names and annotations, and changes every UID.
func findHeirs(s *facts.Snapshot, set *facts.Set) {
	heirs := map[string]model.Ref{}
	for _, marker := range record.Markers(set) {
		if marker.Step == record.Verified {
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
func completeDetached(s *facts.Snapshot, m *facts.Machine) {
	i := slices.IndexFunc(s.Sets, func(set *facts.Set) bool { return set.Name == m.Owner.Name })
	if i < 0 {
		return
	}
	set := s.Sets[i]
	m.Owner = set.Ref
	stored := MarkerOf(set, m.Ref)
	recorded := stored != nil && stored.Step == record.Detached
	if m.Deletion != nil || recorded {
		return
	}
	marker := record.DetachmentOf(m).Marker
	marker.Operation, marker.Step, marker.Machine = model.Replace, record.Detached, m.Ref
	if stored != nil {
		marker = marker.InPlaceOf(*stored)
	}
	show(set, marker)
}

// completeHeld does without a stored marker, which a colleague who had queued the same Machine may have removed.
func completeHeld(s *facts.Snapshot, m *facts.Machine) {
	set := s.Set(m.Owner)
	if set == nil {
		return
	}
	marker := cmp.Or(MarkerOf(set, m.Ref), &record.Marker{Machine: m.Ref, At: m.Deletion.RequestedAt})
	if !marker.Begun() {
		marker.Operation, marker.Step = model.ScaleDown, record.Held
		show(set, *marker)
	}
}

// show changes a snapshot's own copy of the annotations.
func show(set *facts.Set, marker record.Marker) {
	annotations := map[string]string{}
	maps.Copy(annotations, set.Annotations)
	annotations[marker.Key()] = marker.Encode()
	set.Annotations = annotations
}
