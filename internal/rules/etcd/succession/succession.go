// Package succession judges the replacement of an OpenShift master by a copy of its Machine. It does no I/O.
// The whole state is a marker on the copy, so each step is decided afresh from what the cluster shows.
package succession

import (
	"cmp"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/checkid"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Binding is true of a finding that cannot be ignored.
func Binding(f model.Finding) bool {
	return f.Check == checkid.MasterSuccessor && f.Severity == model.Error
}

// Mark is the marker for a Machine's successor.
func Mark(s *facts.Snapshot, old *facts.Machine, by record.Requester) string {
	marker := unbegun(s, old)
	marker.Requester = by
	return marker.Encode()
}

func unbegun(s *facts.Snapshot, old *facts.Machine) record.Succession {
	member := quorum.MemberOf(s, old)
	return record.Succession{Machine: old.Ref, Node: member, Member: cmp.Or(quorum.VoterOf(s, old, ""), quorum.LostVoter(s, member))}
}

// Applies is true of a master that only a copy can replace.
func Applies(s *facts.Snapshot, m *facts.Machine) bool {
	plane := s.ControlPlane
	managerOff := plane.Idle != "" && !plane.Ailing
	unmanaged := plane.Manager.Name == "" || managerOff
	if !IsMaster(m) || !unmanaged || s.Unread(facts.EvidenceControlPlane, "") != "" {
		return false
	}
	return m.Owner.Name == "" || m.Owner.Kind == "ControlPlaneMachineSet"
}

// Takes is true of a master whose replace is a succession. One that is deleting, and needs no successor, is only watched.
func Takes(s *facts.Snapshot, m *facts.Machine) bool {
	if IsMaster(m) && Of(s, m.Ref).Successor != nil {
		return true
	}
	if !Applies(s, m) {
		return false
	}
	return m.Deletion == nil || Needed(s, m)
}

// IsMaster is true of a Machine API Machine that runs both an API server and etcd.
func IsMaster(m *facts.Machine) bool {
	return m != nil && m.API.CopiesMasters && m.Role == facts.Master
}

// Pair is a master and its successor.
type Pair struct {
	record.Succession
	// Old is nil once it is gone; Successor, while there is none.
	Old, Successor *facts.Machine

	snapshot *facts.Snapshot
}

// All returns the successions that have begun.
func All(s *facts.Snapshot) []Pair {
	var pairs []Pair
	for _, m := range s.Machines {
		if marker, marked := record.SuccessionOf(m); marked {
			pairs = append(pairs, Pair{marker, s.Machine(marker.Machine), m, s})
		}
	}
	return pairs
}

// Of returns a master's succession, whether or not it has begun.
func Of(s *facts.Snapshot, old model.Ref) Pair {
	for _, pair := range All(s) {
		if pair.Machine.UID == old.UID {
			return pair
		}
	}
	pair := Pair{Succession: record.Succession{Machine: old}, Old: s.Machine(old), snapshot: s}
	if pair.Old != nil {
		pair.Succession = unbegun(s, pair.Old)
	}
	return pair
}

// OldStands is true until the old Machine is deleted.
func (p Pair) OldStands() bool { return p.Old != nil && p.Old.Deletion == nil }

// OldIsHealthy goes by its member, since a Failed Machine may still have a working one.
func (p Pair) OldIsHealthy() bool {
	return p.Old != nil && quorum.Healthy(p.snapshot, quorum.MemberOf(p.snapshot, p.Old)) && !p.oldHasLeft()
}

// oldHasLeft is true of a master that stands, although its member has been removed by hand.
func (p Pair) oldHasLeft() bool {
	return p.OldStands() && quorum.Outside(p.snapshot, p.Old)
}

// OldIsDown is true of a master that is gone, dead, or without a member. It allows the order that cannot be taken back.
func (p Pair) OldIsDown() bool {
	return p.Old == nil || quorum.MemberOf(p.snapshot, p.Old) == "" || p.oldHasLeft() || quorum.Dead(p.snapshot, p.Old)
}

// OldAils is true while the operator names the old member as unhealthy.
func (p Pair) OldAils() bool { return slices.Contains(p.snapshot.ControlPlane.Unhealthy, p.Node) }

// OldVotes is true until the old member is seen to have left etcd.
func (p Pair) OldVotes() bool {
	if p.OldAils() && !p.SharesNode() {
		return true
	}
	frozen := !p.OldStands() && votersFrozen(p.snapshot)
	return p.snapshot.ControlPlane.Voters[p.Member] != "" && !frozen
}

// DueForRemoval is true once nothing but the operator's own step keeps the old member in etcd.
func (p Pair) DueForRemoval() bool {
	s := p.snapshot
	surplus := len(s.ControlPlane.Voters) > quorum.Wanted(s)
	return !p.OldStands() && p.OldVotes() && (p.OldAils() || surplus && !p.DeadOther())
}

// DeadOther is true if another voter is dead, the successor included. The operator then removes no healthy member.
func (p Pair) DeadOther() bool {
	return slices.ContainsFunc(p.snapshot.Machines, func(m *facts.Machine) bool {
		return m != p.Old && !quorum.Outside(p.snapshot, m) && quorum.Dead(p.snapshot, m)
	})
}

// SharesNode is true of a successor that was given the old one's address, and with it that Node's name.
func (p Pair) SharesNode() bool {
	return p.Successor != nil && p.Successor.Node != "" && p.Successor.Node == p.Node
}

// Finished is true once the successor has taken the old member's place, however the other members are.
func (p Pair) Finished() bool { return p.Old == nil && !p.OldVotes() && p.SuccessorVotes() }

// SuccessorVotes is not misled by a successor that was given a dead member's address.
func (p Pair) SuccessorVotes() bool {
	return p.Successor != nil && quorum.VoterOf(p.snapshot, p.Successor, p.Member) != ""
}

// Viable is true of a successor that has neither failed nor been deleted.
func (p Pair) Viable() bool {
	return p.Successor != nil && p.Successor.Deletion == nil && p.Successor.Error == ""
}

// Relieved is true once etcd is at full strength without the old member.
func (p Pair) Relieved() bool {
	s := p.snapshot
	var lost []*facts.Machine
	if p.Old != nil { // nil would match each member that has no Machine
		lost = append(lost, p.Old)
	}
	staying := quorum.After(s, lost, nil).Survivors
	return p.Viable() && p.SuccessorVotes() && quorum.Healthy(s, p.Successor.Node) && staying >= quorum.Wanted(s) && !s.ControlPlane.Changing
}

// HandedOver is true once the successor does all that the old master did, and no member is about to restart.
func (p Pair) HandedOver() bool {
	return p.Relieved() && quorum.Settled(p.snapshot) && quorum.AwaitedAPIServer(p.snapshot) == ""
}

// Done is true once the old Machine is gone and etcd is whole.
func (p Pair) Done() bool {
	return p.Finished() && p.Relieved() && quorum.Whole(p.snapshot, quorum.Wanted(p.snapshot))
}

// OthersDown names the unhealthy members other than these two.
func (p Pair) OthersDown() []string {
	return slices.DeleteFunc(quorum.Down(p.snapshot), func(member string) bool {
		isOlds := p.Old != nil && member == quorum.MemberOf(p.snapshot, p.Old)
		return member == p.Node || isOlds || p.isSuccessors(member)
	})
}

// OtherLost is true if one of those is down for longer than a restart takes.
func (p Pair) OtherLost() bool {
	return slices.ContainsFunc(p.OthersDown(), func(member string) bool { return !quorum.Restarting(p.snapshot, member) })
}

// isSuccessors also takes a Node that has come since the successor, before the two are linked.
func (p Pair) isSuccessors(member string) bool {
	if p.Successor == nil {
		return false
	}
	if address, unstarted := quorum.Unstarted(member); unstarted { // the count lags behind its promotion
		return slices.Contains(quorum.Addresses(p.snapshot, p.Successor), address)
	}
	if own := quorum.MemberOf(p.snapshot, p.Successor); own != "" {
		return member == own
	}
	node := p.snapshot.Nodes[member]
	return node != nil && !node.CreationTimestamp.Time.Before(p.Successor.Created) && !slices.Contains(p.snapshot.ControlPlane.Unhealthy, member)
}

// Needed is false where the other masters make up etcd's size by themselves.
func Needed(s *facts.Snapshot, old *facts.Machine) bool {
	others := 0
	claimed := map[string]bool{}
	for _, m := range s.Machines {
		claimed[quorum.MemberOf(s, m)] = true
		if m != old && m.HoldsEtcd() && m.Deletion == nil && m.Error == "" {
			others++
		}
	}
	for name, node := range s.Nodes {
		if nodes.HoldsEtcd(node) && nodes.Ready(node) && !claimed[name] {
			others++
		}
	}
	return others < quorum.Wanted(s)
}
