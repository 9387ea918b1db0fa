package machineset

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Hazard is a reason why shrinking a set might not remove the chosen Machine.
type Hazard struct {
	Sibling *facts.Machine
	Reason  string
}

// Hazards lists what stands in the way of removing exactly victim. Machines in excused are to go too.
func Hazards(s *facts.Snapshot, set *facts.Set, victim *facts.Machine, way Way, excused []model.Ref) []Hazard {
	if set.Idle != "" {
		return []Hazard{{Reason: "the set is " + set.Idle}}
	}
	if set.Unscalable != "" {
		return []Hazard{{Reason: set.Unscalable}}
	}
	members := Members(s, set)
	if !slices.Contains(members, victim) {
		return []Hazard{{Reason: "this Machine's labels do not match the set's selector, so the set does not count it"}}
	}
	hazards := sizeHazards(s, set, way)
	if way != ByAnnotation {
		return hazards
	}
	if marker := Succeeded(s, victim); marker != nil && marker.Step == record.Detached {
		members = append(members, s.Machine(marker.Machine)) // it comes back before the set chooses
	}
	for _, m := range members {
		if m != victim && !slices.Contains(excused, m.Ref) {
			hazards = append(hazards, rivalry(s, set, m)...)
		}
	}
	return hazards
}

// sizeHazards allows a set to be short under a hook, where the victim is gone from its members before the count changes.
func sizeHazards(s *facts.Snapshot, set *facts.Set, way Way) []Hazard {
	members, counted := len(Members(s, set)), Counted(s, set)
	short := members < set.Size() && way != ByHook
	switch {
	case short && len(counted) > 0:
		return []Hazard{{counted[0], counted[0].Name + " is being deleted and still counts as a replica, so it would absorb the decrement"}}
	case short || members > set.Size():
		return []Hazard{{Reason: fmt.Sprintf("the set wants %d Machines and has %d that are not deleting", set.Size(), members)}}
	case set.Replicas != set.Size():
		return []Hazard{{Reason: fmt.Sprintf("%s wants %d Machines, and has yet to pass that on", DescribeCountOwner(set), set.Size())}}
	}
	return nil
}

// rivalry is empty unless the set might take a sibling as soon as a Machine that is annotated to go.
func rivalry(s *facts.Snapshot, set *facts.Set, m *facts.Machine) []Hazard {
	switch {
	case (m.Error != "" || m.Marked) && m.API.UnhealthyTies:
		return []Hazard{{m, m.Name + " has failed, so the set may remove that one instead"}}
	case len(Annotated(m)) > 0:
		return []Hazard{{m, m.Name + " is already annotated for deletion, so the set may remove that one instead"}}
	case set.CountsDeleting && m.API.UnhealthyTies && !nodes.Ready(s.Nodes[m.Node]) && !CameOfGrowth(set, m):
		return []Hazard{{Reason: m.Name + " is not ready, so up to Cluster API v1.8 the set may remove that one instead"}}
	case set.OldestFirst && s.Time.Sub(m.Created) > veryOld && ranksByAgeAlone(s.Cluster.Version):
		return []Hazard{{m, m.Name + " is a year old, so before OpenShift 4.14 the policy Oldest may remove that one instead"}}
	}
	return nil
}

// Interchangeable returns the targets of a scale-down that the controller may take in any order.
// One whose instance has to be recorded first, or whose pods have to move first, may not go before its turn.
func Interchangeable(s *facts.Snapshot, intent model.Intent) []model.Ref {
	return slices.DeleteFunc(slices.Clone(intent.Targets), func(ref model.Ref) bool {
		m := s.Machine(ref)
		needsRecord := m != nil && m.Fault(facts.FaultNoFinalizer, facts.FaultNoInfra) != nil
		return intent.Operation != model.ScaleDown || intent.MoveFirst || needsRecord
	})
}

// veryOld is the age at which the old formula's priority rounds to that of an annotated Machine.
const veryOld = 365 * 24 * time.Hour

func ranksByAgeAlone(release string) bool {
	parsed, err := version.ParseGeneric(release)
	return err == nil && parsed.LessThan(version.MajorMinor(4, 14))
}
