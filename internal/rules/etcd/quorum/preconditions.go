package quorum

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/distribution"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

var trailingNumber = regexp.MustCompile(`-\d+$`)

// Index is the "-2" that ends a master's name, by which a ControlPlaneMachineSet and etcd's operator place it. It may be empty.
func Index(name string) string { return trailingNumber.FindString(name) }

// InSameIndex returns the other masters that a ControlPlaneMachineSet places with this one.
func InSameIndex(s *facts.Snapshot, m *facts.Machine) []*facts.Machine {
	index := Index(m.Name)
	if index == "" || !m.API.CopiesMasters || !m.ControlPlane() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Machines), func(other *facts.Machine) bool {
		return other == m || other.Role != m.Role || Index(other.Name) != index
	})
}

// Heir is the Machine that an Active ControlPlaneMachineSet has made to succeed this one, unless that has failed; or nil.
func Heir(s *facts.Snapshot, m *facts.Machine) *facts.Machine {
	if !Managed(s) && !s.ControlPlane.Ailing {
		return nil
	}
	for _, other := range InSameIndex(s, m) {
		if other.Stands() && other.Error == "" && other.Created.After(m.Created) {
			return other
		}
	}
	return nil
}

// Obstacle is why an owner that works would still make no successor.
type Obstacle struct {
	Reason string
	// Machines are those to see to.
	Machines []*facts.Machine
}

// ObstacleTo is nil if nothing is seen to keep the owner from replacing m, once the Machines in going have gone too.
func ObstacleTo(s *facts.Snapshot, m *facts.Machine, going ...*facts.Machine) *Obstacle {
	if !Managed(s) || !Replaced(s, m) || s.Set(m.Owner) != nil || Heir(s, m) != nil {
		return nil
	}
	peers := Peers(s, m, going...)
	if owner := distribution.OfKind(m.Owner.Kind); owner != nil && owner.WantsHealthyPeers {
		return obstacleAmongPeers(s, peers)
	}
	for _, peer := range peers {
		if slices.Contains(s.ControlPlane.HaltedBy, peer.Name) {
			return &Obstacle{"it does nothing until " + peer.Name + ", which " + Halting(peer) + ", is gone", []*facts.Machine{peer}}
		}
	}
	if holder := SurgeHolder(s, m, going...); holder != nil && Healthy(s, MemberOf(s, m)) {
		return &Obstacle{"it replaces one master at a time, and has yet to finish with " + holder.Name, []*facts.Machine{holder}}
	}
	return nil
}

// Peers returns the control plane's other Machines, without those in going.
func Peers(s *facts.Snapshot, m *facts.Machine, going ...*facts.Machine) []*facts.Machine {
	return slices.DeleteFunc(slices.Clone(s.Machines), func(other *facts.Machine) bool {
		return other == m || !other.ControlPlane() || slices.Contains(going, other)
	})
}

// Halting says what about a Machine stops its ControlPlaneMachineSet.
func Halting(m *facts.Machine) string {
	if m.Node == "" {
		return "has failed"
	}
	return "has lost its Node"
}

// SurgeHolder is the successor that takes up a rolling update's one extra Machine, for a Machine other than m and those in going; or nil.
func SurgeHolder(s *facts.Snapshot, m *facts.Machine, going ...*facts.Machine) *facts.Machine {
	if !s.ControlPlane.OneSurge {
		return nil
	}
	for _, peer := range Peers(s, m) {
		isOlder := func(other *facts.Machine) bool {
			return other.Created.Before(peer.Created) && !slices.Contains(going, other)
		}
		if Index(peer.Name) != Index(m.Name) && slices.ContainsFunc(InSameIndex(s, peer), isOlder) {
			return peer
		}
	}
	return nil
}

// Surplus is true if the owner has its Machines without m, and so makes no other.
func Surplus(s *facts.Snapshot, m *facts.Machine) bool { return fills(s, Peers(s, m)) }

func fills(s *facts.Snapshot, machines []*facts.Machine) bool {
	standing := slices.DeleteFunc(slices.Clone(machines), func(m *facts.Machine) bool { return !m.Stands() || !m.ServesAPI() })
	return s.ControlPlane.Replicas > 0 && len(standing) >= s.ControlPlane.Replicas
}

func obstacleAmongPeers(s *facts.Snapshot, peers []*facts.Machine) *Obstacle {
	if fills(s, peers) {
		return nil
	}
	if blocked := s.ControlPlane.Blocked; blocked != "" {
		return &Obstacle{Reason: text.Clip(blocked)}
	}
	var obstacle Obstacle
	var ailments []string
	for _, peer := range peers {
		if peer.Stands() && len(peer.Ailments) > 0 {
			obstacle.Machines = append(obstacle.Machines, peer)
			ailments = append(ailments, fmt.Sprintf("%s has %s", peer.Name, peer.Ailments[0]))
		}
	}
	if len(ailments) == 0 {
		return nil
	}
	obstacle.Reason = "it adds a Machine only while all the others are healthy, and " + text.List(ailments)
	return &obstacle
}
