package succession

import (
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
)

// rolloutAllowance covers the revisions that follow one another while a master is added.
const rolloutAllowance = time.Hour

// minorRelease is 0 if the release is not known.
func minorRelease(s *facts.Snapshot) uint {
	release, err := version.ParseGeneric(s.Cluster.Version)
	if err != nil || release.Major() != 4 {
		return 0
	}
	return release.Minor()
}

// HasGate is true where etcd's operator removes no member while a revision is unsettled.
// Only 4.18 is free of that. Early builds of 4.19 to 4.21 are too, but nothing tells them from the later ones.
func HasGate(s *facts.Snapshot) bool {
	return s.ControlPlane.Rollout.Latest > 0 && minorRelease(s) != 18
}

// GateShut is true while that keeps every member in.
func GateShut(s *facts.Snapshot) bool { return HasGate(s) && !quorum.Settled(s) }

// RolloutOverdue is true of a revision that has taken too long.
func RolloutOverdue(s *facts.Snapshot) bool {
	since := s.ControlPlane.Rollout.Since
	return !quorum.Settled(s) && !since.IsZero() && s.Time.Sub(since) > rolloutAllowance
}

// Deadlock names the Node that the revision cannot reach while the old member stays, so that the operator never removes it.
// That is the dead member's own, or a new one, which etcd does not admit beside it. It is empty if the rollout can end.
func (p Pair) Deadlock() string {
	rollout := p.snapshot.ControlPlane.Rollout
	switch {
	case !GateShut(p.snapshot) || !p.OldAils() || !p.OldIsDown():
		return ""
	case slices.Contains(rollout.Behind, p.Node):
		return p.Node
	case len(rollout.Bare) > 0:
		return rollout.Bare[0]
	}
	return ""
}

// StuckWithoutMachine returns a dead member that has neither a Machine nor a Node, and that the operator will never remove.
func StuckWithoutMachine(s *facts.Snapshot) (Pair, bool) {
	seen := s.Unread(facts.EvidenceNodes, "") == "" && s.Unread(facts.EvidenceMachines, "") == ""
	for _, member := range s.ControlPlane.Unhealthy {
		lost := Pair{Succession: record.Succession{Node: member, Member: quorum.LostVoter(s, member)}, snapshot: s}
		hasMachine := s.MachineOn(member) != nil
		if seen && s.Nodes[member] == nil && !hasMachine && lost.Deadlock() != "" {
			return lost, true
		}
	}
	return Pair{}, false
}

// StuckLearner is the address of a Machine's learner that does not run, and so shuts the gate on its own removal; or empty.
func StuckLearner(s *facts.Snapshot, m *facts.Machine) string {
	for _, address := range m.Instance.Lookup.Addresses {
		if _, err := netip.ParseAddr(address); err == nil && GateShut(s) && slices.Contains(s.ControlPlane.DownLearners, address) {
			return address
		}
	}
	return ""
}

// votersFrozen is true where the quorum guard holds back the list of voters, while the operator's count goes on.
// On later releases a count below the list has only fallen behind it.
func votersFrozen(s *facts.Snapshot) bool {
	plane := s.ControlPlane
	return minorRelease(s) > 0 && minorRelease(s) <= 17 && plane.Members < min(len(plane.Voters), GuardedSize)
}
