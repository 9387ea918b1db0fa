package preflight

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/checkid"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var masterSuccessor = &check{
	id:      checkid.MasterSuccessor,
	refuses: true,
	summary: "How `replace` gives a master a successor, where no ControlPlaneMachineSet does",
	explanation: "Info for the plan. " +
		"An error, which cannot be ignored, where a copy cannot work, etcd has no majority, another member is unhealthy or missing, " +
		"another master's replace is unfinished, or this member may only be restarting. " +
		"In `doctor`, where such a replace stands: a warning once it has stalled, or if the quorum guard was left off or its override left empty. " +
		"See [a master has died](dead-master.md).",
	target: func(s *scope, m *facts.Machine) {
		if s.replacesByCopy(m) && !refuseSuccession(s, m) {
			describeSuccession(s, m)
		}
	},
	fleet: func(s *scope) {
		reportOverrides(s)
		for _, pair := range succession.All(s.Snapshot) {
			if !s.judging() || slices.Contains(s.targets, pair.Old) || slices.Contains(s.targets, pair.Successor) {
				reportSuccession(s, pair)
			}
		}
	},
}

// replacesByCopy is true if this command replaces a master by a copy.
func (s *proposal) replacesByCopy(m *facts.Machine) bool {
	return s.intent.Operation == model.Replace && succession.Takes(s.Snapshot, m)
}

func describeSuccession(s *scope, m *facts.Machine) {
	pair := succession.Of(s.Snapshot, m.Ref)
	first := "A copy, " + succession.Name(s.Cluster, m) + ", is created."
	if pair.Successor != nil {
		first = "Its copy, " + pair.Successor.Name + ", exists already."
	}
	then := "This Machine is deleted once the copy votes in etcd."
	switch {
	case m.Deletion != nil:
		then = "The deletion under way is then followed until etcd is whole."
	case pair.OldIsDown():
		then = "This Machine is deleted without waiting, since etcd admits nobody while a member is unhealthy."
	case !pair.OldIsHealthy():
		then += " Its own member may only be restarting, and etcd admits nobody until it is back."
	}
	s.report(model.Info, m.Ref, "%s %s", first, then)
}

// reportOverrides is for what a member's replacement by hand leaves behind.
func reportOverrides(s *scope) {
	switch plane := s.ControlPlane; {
	case s.judging():
	case plane.GuardOff && plane.Available >= succession.GuardedSize:
		s.report(model.Warning, plane.Operator, "etcd's quorum guard is off, as a member's replacement leaves it. That also blocks upgrades.").
			fix("Switch it on", succession.GuardOn(s.Snapshot))
	case !plane.GuardOff && plane.Overrides == facts.OnlyTheGuard:
		s.report(model.Warning, plane.Operator, "Its unsupportedConfigOverrides changes nothing, but blocks upgrades for as long as it is there.").
			fix("Remove the field", succession.GuardOn(s.Snapshot))
	}
}

// refuseSuccession reports the first thing that stands in the way, and is false if nothing does.
func refuseSuccession(s *scope, m *facts.Machine) bool {
	pair := succession.Of(s.Snapshot, m.Ref)
	waitsItsTurn := slices.ContainsFunc(s.earlier(m), isControlPlane) // and is judged then
	var obstacle *cause
	switch {
	case pair.Successor != nil:
		obstacle = cmp.Or(etcdUnseen(s.Snapshot), obstacleToResuming(s.Snapshot, pair))
	case waitsItsTurn:
		obstacle = obstacleToCopy(s.Snapshot, m)
	default:
		obstacle = cmp.Or(
			obstacleToCopy(s.Snapshot, m),
			etcdUnseen(s.Snapshot),
			otherSuccession(s.Snapshot, m),
			obstacleInEtcd(s.Snapshot, pair),
			obstacleInCount(s.Snapshot, m),
			undecidedMember(s.Snapshot, pair),
		)
	}
	if obstacle != nil {
		s.report(model.Error, m.Ref, "%s", obstacle.message).guardingEtcd(true).about(obstacle.related...).offer(obstacle.options...)
	}
	return obstacle != nil
}

func obstacleToCopy(s *facts.Snapshot, m *facts.Machine) *cause {
	if reason := succession.WhyNoCopy(s, m); reason != "" {
		return &cause{message: "A copy cannot replace this master: " + reason + ".", options: one(replaceByHand(s, m))}
	}
	return nil
}

// undecidedMember keeps a copy from being made beside a member that may have to be removed first: the copy's Node would prevent that.
func undecidedMember(s *facts.Snapshot, pair succession.Pair) *cause {
	if !pair.OldStands() || pair.OldIsHealthy() || pair.OldIsDown() {
		return nil
	}
	if quorum.CountedHealthy(s, pair.Old) {
		return &cause{message: describeLostNode(pair), options: mendLostNode(s, pair.Old)}
	}
	return &cause{
		message: "Its member is unhealthy, but may only be restarting. A copy could not join beside it, and would keep it from being removed.",
		options: one(remedy.Safe("Run the command again once it is back, or has been away for " + text.Duration(quorum.Lasting))),
	}
}

func obstacleToResuming(s *facts.Snapshot, pair succession.Pair) *cause {
	switch {
	case pair.Successor.Deletion != nil:
		return &cause{
			message: "Its earlier successor, " + pair.Successor.Name + ", is still being removed.",
			options: one(remedy.Safe("See that through first", s.CLI.OnMachine("doctor", pair.Successor.Ref))),
		}
	case !pair.OldStands():
		return nil
	case !pair.OldIsDown(): // members restart in turn while one is added, and it waits for them all
		return otherSuccession(s, pair.Old)
	}
	return cmp.Or(otherSuccession(s, pair.Old), obstacleInEtcd(s, pair))
}

func etcdUnseen(s *facts.Snapshot) *cause {
	reason := cmp.Or(s.Unread(facts.EvidenceNodes, ""), s.Unread(facts.EvidenceEtcd, ""), s.Unread(facts.EvidenceVoters, ""))
	if reason == "" && len(s.ControlPlane.Voters) > 0 {
		return nil
	}
	reason = cmp.Or(reason, "ConfigMap openshift-etcd/etcd-endpoints names no voter")
	return &cause{
		message: "Nothing would show when the successor votes in etcd: " + reason + ".",
		options: one(remedy.Safe("Get access to that evidence, and run the command again")),
	}
}

// otherSuccession lets a failed successor be replaced in its turn, once the master that it stood for is gone.
func otherSuccession(s *facts.Snapshot, m *facts.Machine) *cause {
	for _, other := range succession.All(s) {
		succeededGoneMaster := other.Successor == m && other.Old == nil
		if other.Old == m || other.Finished() || succeededGoneMaster {
			continue
		}
		return &cause{
			message: fmt.Sprintf("The replace of %s by %s is not finished, and masters go one at a time.", other.Machine.Name, other.Successor.Name),
			related: []model.Ref{other.Successor.Ref}, options: resumeOrAbort(s, other),
		}
	}
	return nil
}

func obstacleInEtcd(s *facts.Snapshot, pair succession.Pair) *cause {
	now, down := quorum.Now(s), pair.OthersDown()
	switch {
	case s.ControlPlane.NoQuorum || now.Survivors < now.Needed():
		return &cause{
			message: fmt.Sprintf("etcd has %d of %d members healthy, and without a majority it can neither add nor remove one.",
				now.Survivors, now.Voters),
			options: one(remedy.Safe("Bring a member back, or follow OpenShift's procedure to restore quorum", etcdStatus(s, pair.Machine))),
		}
	case len(down) > 0:
		return &cause{
			message: "Another member is unhealthy (" + text.List(down) + "), and until that is fixed etcd admits nobody.",
			options: mendOthers(s, pair),
		}
	}
	for _, other := range s.Machines {
		if other != pair.Old && other.ControlPlane() && other.Deletion != nil {
			return &cause{message: other.Name + " is being deleted, and masters go one at a time.", options: mendControlPlane(s, pair.Old)}
		}
	}
	return nil
}

func obstacleInCount(s *facts.Snapshot, m *facts.Machine) *cause {
	wanted := quorum.Wanted(s)
	staying := quorum.After(s, []*facts.Machine{m}, nil).Survivors
	name := succession.Name(s.Cluster, m)
	switch {
	case !succession.Needed(s, m):
		return &cause{
			message: fmt.Sprintf("The control plane has %d other masters, so this one needs no successor.", wanted),
			options: one(deleteOption(s, "Delete it, once they have all joined etcd", m.Ref)),
		}
	case slices.ContainsFunc(s.Machines, func(other *facts.Machine) bool { return other.Name == name }):
		taken := model.Ref{Namespace: m.Namespace, Name: name}
		return &cause{
			message: "A copy that was made by hand, " + name + ", has failed or is being deleted.",
			options: one(deleteOption(s, "Remove it first", taken)),
		}
	case wanted == 1:
		return &cause{message: "This is the cluster's only master, and etcd's operator adds no second member."}
	case staying < wanted-1:
		return &cause{
			message: fmt.Sprintf("etcd is meant to have %d members, and has %d healthy besides this one.", wanted, staying),
			options: append(restoreMaster(s), remedy.Safe("Read etcd's status", etcdStatus(s, m.Ref))),
		}
	}
	return nil
}

func describeSuccessionAbort(s *scope, m *facts.Machine) {
	if pair := succession.Of(s.Snapshot, m.Ref); pair.Successor != nil && pair.OldStands() {
		removal := "The operator takes its member out first."
		if succession.StuckLearner(s.Snapshot, pair.Successor) != "" {
			removal = "Its learner does not run, so you will have to remove that by hand; the command is shown then."
		}
		s.report(model.Info, m.Ref, "Its successor %s is deleted, unless etcd has come to need it. %s", pair.Successor.Name, removal).
			about(pair.Successor.Ref)
	}
}
