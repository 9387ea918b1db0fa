// Package quorum counts etcd's members, from its operator where there is one and from node health otherwise.
package quorum

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// Count is etcd's strength.
type Count struct {
	// Voters is its size; Survivors, the healthy members that stay.
	Voters, Survivors int
}

// Needed is the size of a majority.
func (c Count) Needed() int { return c.Voters/2 + 1 }

// After counts once the lost Machines and those already deleting are gone, and the replaced ones have healthy successors.
func After(s *facts.Snapshot, lost, replaced []*facts.Machine) Count {
	members := members(s)
	var healthy, retired, staying int
	for member, m := range members {
		up := Healthy(s, member)
		deleting := m != nil && m.Deletion != nil
		if up {
			healthy++
		}
		if up && deleting && m.Deletion.Stage > facts.StagePreDrainHook { // etcd's hook has let it go
			retired++
		}
		stays := up && !deleting && !slices.Contains(lost, m)
		if stays || slices.Contains(replaced, m) {
			staying++
		}
	}
	c := Count{Voters: len(members), Survivors: staying}
	if plane := s.ControlPlane; plane.Members > 0 {
		// A healthy node that the operator does not count has left etcd, has yet to join, or is failing unnamed.
		// Unless it is seen to have retired, it may be any of those that stay.
		uncounted := max(healthy-retired-plane.Available, 0)
		confirmed := max(staying-uncounted, 0)
		c = Count{Voters: plane.Members, Survivors: min(confirmed, plane.Members)}
	}
	if s.ControlPlane.NoQuorum {
		c.Survivors = 0
	}
	return c
}

// LeavesFirst is true if a Machine's healthy member will be taken out of a working etcd before its instance goes.
func LeavesFirst(s *facts.Snapshot, m *facts.Machine) bool {
	now := Now(s)
	return s.ControlPlane.LeavesFirst && hasEtcdHook(m) && Healthy(s, MemberOf(s, m)) && now.Survivors >= now.Needed()
}

func hasEtcdHook(m *facts.Machine) bool {
	return slices.ContainsFunc(m.Hooks, func(h facts.Hook) bool { return h.Etcd })
}

// isSpare is true of an unhealthy member of an etcd that works without it.
func isSpare(s *facts.Snapshot, m *facts.Machine) bool {
	now := Now(s)
	return !Healthy(s, MemberOf(s, m)) && !CountedHealthy(s, m) && now.Survivors >= now.Needed() && !s.ControlPlane.NoQuorum
}

// SurvivesWithout is true if etcd keeps its majority when a Machine is deleted in the ordinary way.
// OpenShift's hook keeps a healthy member that is being deleted in, until the unhealthy one has been replaced.
func SurvivesWithout(s *facts.Snapshot, m *facts.Machine) bool {
	after := After(s, []*facts.Machine{m}, nil)
	return after.Survivors >= after.Needed() || m.API.ListsVoters && hasEtcdHook(m) && isSpare(s, m)
}

// Wanted is the size that etcd is meant to have.
func Wanted(s *facts.Snapshot) int {
	if s.ControlPlane.Replicas > 0 {
		return s.ControlPlane.Replicas
	}
	voters := After(s, nil, nil).Voters
	odd := voters - 1 + voters%2 // an even count is taken for a replacement under way
	return max(odd, 3)
}

// Whole is true once etcd has this many healthy members again and no other, none is about to restart, and the newest master serves the API.
func Whole(s *facts.Snapshot, size int) bool {
	c := After(s, nil, nil)
	// Without an operator's count, only a member's Machine tells of its health. Its Node may be there first.
	unclaimed := s.ControlPlane.Members == 0 && slices.Contains(slices.Collect(maps.Values(members(s))), nil)
	atRest := !s.ControlPlane.Changing && Settled(s) && newestWorks(s)
	return !unclaimed && c.Survivors >= size && c.Survivors == c.Voters && atRest
}

// Now is etcd's strength as it stands, with the members of deleting Machines for as long as they vote.
func Now(s *facts.Snapshot) Count {
	var up, down int
	for member, m := range members(s) {
		switch {
		case hasLeft(m, s.Nodes[member]):
		case Healthy(s, member):
			up++
		default:
			down++
		}
	}
	plane := s.ControlPlane
	if plane.Members == 0 {
		return Count{Voters: up + down, Survivors: up}
	}
	if s.Unread(facts.EvidenceNodes, "") != "" {
		return Count{Voters: plane.Members, Survivors: plane.Available}
	}
	// The operator's count lags behind a node's death, so the Nodes may lower it.
	// A dead Node may be no voter's, though, so they never take it below the number seen to be up.
	notSeenDown := plane.Members - down
	byNodes := max(notSeenDown, up)
	return Count{Voters: plane.Members, Survivors: min(plane.Available, byNodes)}
}

// hasLeft is true of the member of a deleting Machine, once its Node or etcd's hook is gone. m and node may be nil.
func hasLeft(m *facts.Machine, node *corev1.Node) bool {
	if m == nil || m.Deletion == nil {
		return false
	}
	return node == nil || !hasEtcdHook(m)
}

// Describe is etcd's strength as it stands, in words that begin a sentence.
func Describe(s *facts.Snapshot) string {
	count := Now(s)
	words := fmt.Sprintf("etcd has %d of %d members healthy", count.Survivors, count.Voters)
	if down := Down(s); len(down) > 0 && count.Survivors < count.Voters {
		words += " (down: " + text.List(down) + ")"
	}
	if missing := Missing(s); missing > 0 {
		words += fmt.Sprintf(", and is meant to have %d", count.Voters+missing)
	}
	return words
}

// Missing is how many members etcd lacks. Where nothing states its size, only a pair is known to be short.
func Missing(s *facts.Snapshot) int {
	plane := s.ControlPlane
	sizeUnknown := plane.Replicas == 0 && plane.Members != 2
	votersUnknown := plane.Members == 0 && s.Unread(facts.EvidenceMachines, "") != ""
	if sizeUnknown || votersUnknown {
		return 0
	}
	return max(Wanted(s)-Now(s).Voters, 0)
}
