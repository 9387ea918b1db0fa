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
	if count := quorum.After(s, []*facts.Machine{m}, nil); count.Survivors < count.Needed() {
		return one(remedy.Safe("Bring a member back, or restore etcd from a backup", etcdStatus(s, etcdObject(s, quorum.Down(s)))))
	}
	revive := remedy.Safe("If " + m.Name + " can be started or repaired, do that, and its member rejoins")
	if m.Error != "" {
		revive = remedy.Option{}
	}
	pair, replace := succession.Of(s, m.Ref), giveUpMaster(s, m)
	if pair.Deadlock() == "" {
		return []remedy.Option{revive, replace}
	}
	remove := removeMember(s, pair)
	if remove == "" || replace.Risk != model.Destructive {
		return slices.Concat(one(revive), removeMemberOptions(s, pair), one(replace))
	}
	summary := "Remove its member by hand, since etcd's operator cannot, and then give " + m.Name + " up; its instance and local data go"
	return []remedy.Option{revive, remedy.Destructive(summary, remove).Then(replace.Commands...)}
}

// answerToAnyDeath is the answer for the first dead master; nil if there is none.
func answerToAnyDeath(s *facts.Snapshot) []remedy.Option {
	for _, m := range s.Machines {
		if answer := answerToDeath(s, m); answer != nil {
			return answer
		}
	}
	return nil
}

func anyDead(s *facts.Snapshot) bool {
	return slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return quorum.Dead(s, m) })
}

// giveUpMaster is replace wherever that brings a successor. It does not apply where etcd would lose its majority.
func giveUpMaster(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	count, pair := quorum.After(s, []*facts.Machine{m}, nil), succession.Of(s, m.Ref)
	switch {
	case quorum.MemberOf(s, m) != "" && count.Survivors < count.Needed():
		return remedy.Option{}
	case pair.Successor != nil:
		return remedy.Destructive("Resume the replace of "+m.Name+"; its instance and local data go", s.CLI.OnMachine("replace", m.Ref, pair.Flags()...))
	case quorum.Managed(s) && quorum.Replaced(s, m) && quorum.ObstacleTo(s, m) == nil:
		return remedy.Destructive("Replace "+m.Name+"; its instance and local data go", s.CLI.OnMachine("replace", m.Ref))
	case succession.Applies(s, m) && succession.Needed(s, m):
		return replaceMaster(s, m)
	case succession.Applies(s, m):
		return deleteOption(s, "Delete "+m.Name+", which needs no successor", m.Ref)
	}
	return deleteOption(s, "Delete "+m.Name+", and see to a successor, since none would come as things stand", m.Ref)
}

// mendMaster is for a control-plane Machine that is not healthy, whether or not it is dead.
func mendMaster(s *facts.Snapshot, m *facts.Machine) []remedy.Option {
	if answer := answerToDeath(s, m); answer != nil {
		return answer
	}
	return []remedy.Option{lookInto(s, m), giveUpMaster(s, m)}
}

func lookInto(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	return remedy.Safe("See what is wrong with "+m.Name, s.CLI.OnMachine("doctor", m.Ref))
}

// orGiveUp adds the end of a broken Machine to the options that might save it. summary words that for a worker.
func orGiveUp(s *facts.Snapshot, m *facts.Machine, summary string, saving ...remedy.Option) []remedy.Option {
	if answer := answerToDeath(s, m); answer != nil {
		return answer
	}
	// A successor that never joined goes by a plain delete, while the master that it was to succeed is there.
	spare := quorum.MemberOf(s, m) == "" && (len(quorum.InSameIndex(s, m)) > 0 || !succession.Applies(s, m))
	if m.HoldsEtcd() && !spare {
		return append(saving, giveUpMaster(s, m))
	}
	return append(saving, deleteOption(s, summary, m.Ref))
}
