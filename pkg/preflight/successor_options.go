package preflight

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
)

// mendOthers offers to replace another member only if it is the one that is down.
func mendOthers(s *facts.Snapshot, pair succession.Pair) []remedy.Option {
	var options []remedy.Option
	down := pair.OthersDown()
	for _, other := range s.Machines {
		if !slices.Contains(down, quorum.MemberOf(s, other)) {
			continue
		}
		if len(down) == 1 && pair.OldIsHealthy() && pair.Successor == nil {
			return mendMaster(s, other)
		}
		options = append(options, askDoctor(s, other))
	}
	return append(options, remedy.Safe("Read etcd's status", etcdStatus(s, pair.Machine)))
}

// replaceMaster is the way to give a master a successor where nothing else does.
func replaceMaster(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	if succession.WhyNoCopy(s, m) != "" {
		return replaceByHand(s, m)
	}
	return remedy.Destructive("Replace "+m.Name+" with a copy; its instance and local data go", s.CLI.OnMachine("replace", m.Ref))
}

func replaceByHand(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	return remedy.Safe(`Follow "Replacing an unhealthy etcd member" in OpenShift's documentation; this prints the manifest to start from`,
		s.CLI.OnMachine("replace", m.Ref, "--print-successor"))
}

func resumeOrAbort(s *facts.Snapshot, pair succession.Pair) []remedy.Option {
	resume := s.CLI.OnMachine("replace", pair.Machine, pair.Flags()...)
	if !pair.OldStands() {
		return one(remedy.Safe("If nobody is running it, follow it to its end", resume))
	}
	return []remedy.Option{
		remedy.Destructive("If nobody is running it, resume it; this deletes the old instance and its local data", resume),
		remedy.Destructive("Back out; the successor goes, with its instance and local data", s.CLI.OnMachine("replace", pair.Machine, "--abort")),
	}
}

// restoreMaster is for an etcd that lacks a member: by the Machine that should have held it, a saved manifest, or a peer's.
func restoreMaster(s *facts.Snapshot) []remedy.Option {
	masters := slices.DeleteFunc(slices.Clone(s.Machines), func(m *facts.Machine) bool { return !succession.Applies(s, m) })
	for _, m := range masters {
		if m.Deletion != nil || m.Error != "" {
			return one(replaceMaster(s, m))
		}
	}
	if len(masters) == 0 || len(masters) >= quorum.Wanted(s) {
		return nil
	}
	var newest facts.SavedSuccessor
	for _, saved := range s.SavedSuccessors {
		index := quorum.Index(saved.Name)
		filled := slices.ContainsFunc(masters, func(m *facts.Machine) bool {
			sameIndex := index != "" && quorum.Index(m.Name) == index
			return m.Name == saved.Name || saved.Name == succession.Name(s.Cluster, m) || sameIndex
		})
		if !filled && saved.SavedAt.After(newest.SavedAt) {
			newest = saved
		}
	}
	if reason := succession.WhyNoCopy(s, masters[0]); reason != "" && newest.Path != "" {
		return one(remedy.Safe("Follow OpenShift's procedure, since "+reason+"; this manifest was saved for it",
			shell.Command([]string{"cat"}, newest.Path)))
	}
	if newest.Path != "" {
		return one(remedy.Safe("Create the successor that was saved when its master was deleted", shell.Command(s.CLI, "create", "-f", newest.Path)))
	}
	return one(remedy.Safe("Print a peer's copy, give it the lost master's index, zone and subnet, and create it",
		s.CLI.OnMachine("replace", masters[0].Ref, "--print-successor")))
}
