package preflight

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Every finding about a dead master takes its options from here, so that they all give the same first command.

// answerToDeath is nil unless the Machine's member is dead, and its deletion has yet to begin.
func answerToDeath(s *facts.Snapshot, m *facts.Machine) []remedy.Option {
	if !m.Stands() || !quorum.Dead(s, m) {
		return nil
	}
	if !quorum.SurvivesWithout(s, m) {
		return one(remedy.Safe("Bring a member back, or restore etcd from a backup", etcdStatus(s, etcdObject(s, quorum.Down(s)))))
	}
	revive := remedy.Safe("If " + m.Name + " can be started or repaired, do that, and its member rejoins")
	if m.Error != "" {
		revive = remedy.Option{}
	}
	pair, replace := succession.Of(s, m.Ref), giveUpMaster(s, m)
	heldIn := pair.OldAils() && succession.GateShut(s)
	if forGood := pair.Deadlock() != "" || heldIn && succession.RolloutOverdue(s); !forGood {
		if heldIn && replace.Applies() {
			replace.Summary += ". Wait for the end of etcd's rollout first"
		}
		return []remedy.Option{revive, replace}
	}
	remove := removeMember(s, pair)
	if remove == "" || replace.Risk != model.Destructive {
		return slices.Concat(one(revive), removeMemberOptions(s, pair), one(replace))
	}
	summary := "Remove its member by hand, since etcd's operator cannot, and then give " + m.Name + " up; its instance and local data go"
	return []remedy.Option{revive, remedy.Destructive(summary, remove).Then(replace.Commands...)}
}

// answerToAnyDeath is the answer for the first dead voter, also one that its deletion cannot get out of etcd; nil if there is none.
func answerToAnyDeath(s *facts.Snapshot) []remedy.Option {
	for _, m := range s.Machines {
		if !quorum.Dead(s, m) || quorum.Outside(s, m) && quorum.Newest(s) == m {
			continue
		}
		if m.Stands() {
			return answerToDeath(s, m)
		}
		if pair := succession.Of(s, m.Ref); pair.Deadlock() != "" {
			return removeMemberOptions(s, pair)
		}
	}
	return nil
}

func anyDead(s *facts.Snapshot) bool {
	return slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return quorum.Dead(s, m) })
}

// giveUpMaster is replace wherever that brings a successor. It does not apply where etcd would lose its majority.
func giveUpMaster(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	switch pair := succession.Of(s, m.Ref); {
	case quorum.MemberOf(s, m) != "" && !quorum.SurvivesWithout(s, m):
		return remedy.Option{}
	case succeedsAnother(s, m):
		return deleteOption(s, "Delete "+m.Name+", so that the master which it was to succeed can get another successor", m.Ref)
	case pair.Successor != nil:
		return remedy.Destructive("Resume the replace of "+m.Name+"; its instance and local data go",
			s.CLI.OnMachine("replace", m.Ref, pair.Flags()...))
	case quorum.Managed(s) && quorum.Replaced(s, m) && quorum.ObstacleTo(s, m) == nil, s.Unread(facts.EvidenceControlPlane, "") != "":
		return remedy.Destructive("Replace "+m.Name+"; its instance and local data go", s.CLI.OnMachine("replace", m.Ref))
	case succession.Applies(s, m) && succession.Needed(s, m):
		return replaceMaster(s, m)
	case succession.Applies(s, m):
		return deleteOption(s, "Delete "+m.Name+", which needs no successor", m.Ref)
	}
	return deleteOption(s, "Delete "+m.Name+", and see to a successor, since none would come as things stand", m.Ref)
}

// succeedsAnother is true of a successor, while the master that it is to take over from is still there.
func succeedsAnother(s *facts.Snapshot, m *facts.Machine) bool {
	marked := slices.ContainsFunc(succession.All(s), func(pair succession.Pair) bool { return pair.Successor == m && pair.Old != nil })
	return marked || slices.ContainsFunc(quorum.InSameIndex(s, m), func(other *facts.Machine) bool { return other.Created.Before(m.Created) })
}

// mendMaster is for a control-plane Machine that is not healthy, whether or not it is dead.
func mendMaster(s *facts.Snapshot, m *facts.Machine) []remedy.Option {
	if answer := answerToDeath(s, m); answer != nil {
		return answer
	}
	return []remedy.Option{askDoctor(s, m), giveUpMaster(s, m)}
}

func askDoctor(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	return remedy.Safe("See what is wrong with "+m.Name, s.CLI.OnMachine("doctor", m.Ref))
}

// orGiveUp adds the end of a broken Machine to the options that might save it. summary words that for a worker.
func orGiveUp(s *facts.Snapshot, m *facts.Machine, summary string, saving ...remedy.Option) []remedy.Option {
	if answer := answerToDeath(s, m); answer != nil {
		return answer
	}
	ownerMakesAnother := quorum.MemberOf(s, m) == "" && !succession.Applies(s, m)
	if m.HoldsEtcd() && !ownerMakesAnother {
		return append(saving, giveUpMaster(s, m))
	}
	return append(saving, deleteOption(s, summary, m.Ref))
}
