package machineset

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Entry is a marker, and the set that shows it.
type Entry struct {
	record.Marker
	Set *facts.Set
}

// Roll is the markers of one command, also where that has been resumed or spans several sets.
type Roll []Entry

// Rolls leaves out the markers that cannot be read.
func Rolls(s *facts.Snapshot) []Roll {
	var rolls []Roll
	for _, set := range s.Sets {
		for _, marker := range record.Markers(set) {
			if marker.Step == "" {
				continue
			}
			i := slices.IndexFunc(rolls, func(r Roll) bool { return sameCommand(r[0].Marker, marker) })
			if i < 0 {
				i, rolls = len(rolls), append(rolls, nil)
			}
			rolls[i] = append(rolls[i], Entry{marker, set})
		}
	}
	return rolls
}

func sameCommand(a, b record.Marker) bool {
	queuedTogether := !a.Started.IsZero() && a.Started.Equal(b.Started)
	return a.Operation == b.Operation && a.Selection == b.Selection && (a.Selection != "" || queuedTogether)
}

// Done is true of a marker whose Machine is gone, and that has left no change to its set half made.
func Done(s *facts.Snapshot, marker record.Marker) bool {
	replacedByItsSet := marker.Step == record.Queued && marker.Operation == model.Replace
	settled := marker.Step == record.Verified || replacedByItsSet
	return settled && s.Machine(marker.Machine) == nil && s.Unread(facts.EvidenceMachines, "") == ""
}

// Left returns the entries that are not Done.
func (r Roll) Left(s *facts.Snapshot) Roll {
	return slices.DeleteFunc(slices.Clone(r), func(e Entry) bool { return Done(s, e.Marker) })
}

// Latest is the entry that was written last.
func (r Roll) Latest() Entry {
	return slices.MaxFunc(r, func(a, b Entry) int { return a.At.Compare(b.At) })
}

// Spent returns the entries of the rolls that have nothing left to do, and whose run has not lived to remove them.
func Spent(s *facts.Snapshot) []Entry {
	var spent []Entry
	for _, roll := range Rolls(s) {
		claimed := slices.ContainsFunc(roll, func(e Entry) bool { return record.Claimed(e.Set.Annotations, s.Time) })
		if len(roll.Left(s)) == 0 && !claimed {
			spent = append(spent, roll...)
		}
	}
	return spent
}

// InRoll holds the Machines that are marked by a command for several.
func InRoll(s *facts.Snapshot) map[model.Ref]bool {
	machines := map[model.Ref]bool{}
	for _, roll := range Rolls(s) {
		for _, e := range roll {
			machines[e.Machine] = len(roll) > 1
		}
	}
	return machines
}
