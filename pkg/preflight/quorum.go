package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// learnerWindow is how long after a node has joined its member may still be a learner.
const learnerWindow = 30 * time.Minute

var etcdQuorum = &check{
	id:      "etcd-quorum",
	summary: "The deletion would leave etcd without a majority, or the cluster without an API server",
	explanation: "An error. Health comes from etcd's operator where there is one, and from the nodes. " +
		"Machines already deleting count as lost, and learners do not count. " +
		"Where something replaces control-plane Machines, several are judged one step at a time. A warning where one member of two remains. " +
		"[Distributions](distributions.md) says which Machines are members.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		if !m.ControlPlane() || reportLastOfRole(s, m) || !s.require(m, facts.EvidenceNodes) {
			return
		}
		if quorum.MemberOf(s.Snapshot, m) != "" {
			judgeMember(s, m)
		}
		if !s.hasRefused(m) {
			reportLastAPIServer(s, m)
		}
	},
}

func judgeMember(s *scope, m *facts.Machine) {
	if !s.require(m, facts.EvidenceEtcd) && !s.require(m, facts.EvidenceMachines) {
		return
	}
	if !quorum.Vouched(s.Snapshot) {
		s.report(model.Unknown, m.Ref, "etcd's members have no Nodes, and nothing that was read shows whether the others are healthy.").
			fix("Check each member before you go on", s.CLI.On("describe", cmp.Or(s.ControlPlane.Manager, m.Ref)))
		s.skip(m, cmp.Or(s.Unread(facts.EvidenceControlPlane, ""), "nothing shows the health of etcd's members"))
	}
	if slices.ContainsFunc(s.Machines, s.mayBeLearning) {
		s.require(m, facts.EvidenceVoters)
	}
	reportMajority(s, m)
}

// mayBeLearning is true of a member that has lately joined older ones.
func (s *proposal) mayBeLearning(m *facts.Machine) bool {
	hasJoined := func(m *facts.Machine) bool { return m.HoldsEtcd() && s.Nodes[m.Node] != nil }
	isNew := func(m *facts.Machine) bool { return s.Time.Sub(s.Nodes[m.Node].CreationTimestamp.Time) < learnerWindow }
	if !hasJoined(m) || !isNew(m) {
		return false
	}
	surplus := s.ControlPlane.Members > s.ControlPlane.Replicas && s.ControlPlane.Replicas > 0
	hasOlderPeer := slices.ContainsFunc(s.Machines, func(other *facts.Machine) bool { return hasJoined(other) && !isNew(other) })
	return surplus || hasOlderPeer
}

// mayServe is false of a control-plane Machine that is seen to do no work.
func mayServe(s *facts.Snapshot, m *facts.Machine) bool {
	if m.Role == facts.APIOnly && s.Unread(facts.EvidenceNodes, "") == "" {
		return nodes.Ready(s.Nodes[m.Node])
	}
	return m.HasInstance()
}

// reportLastOfRole refuses the last Machine of its role, which takes no more evidence than the Machines. It is false if m is not that.
func reportLastOfRole(s *scope, m *facts.Machine) bool {
	isLast := func(role func(*facts.Machine) bool) bool {
		return role(m) && !slices.ContainsFunc(s.Machines, func(other *facts.Machine) bool {
			awaitsSuccessor := isStepwise(s.proposal) && other.HoldsEtcd()
			goesFirst := slices.Contains(s.earlier(m), other) && !awaitsSuccessor
			standsIn := mayServe(s.Snapshot, other) || !mayServe(s.Snapshot, m)
			return other != m && role(other) && other.Deletion == nil && !goesFirst && standsIn
		})
	}
	// On OpenShift a master need have no Machine, and a Machine that never joined holds nothing.
	if m.API.ListsVoters && quorum.Seen(s.Snapshot) {
		return false
	}
	lastMember := isLast((*facts.Machine).HoldsEtcd)
	last := lastMember || isLast((*facts.Machine).ServesAPI)
	if !last || !s.require(m, facts.EvidenceMachines) {
		return false
	}
	message := "This is the last Machine with an API server that works. Deleting it stops the cluster's API."
	if lastMember {
		message = describeLastMember(s.Snapshot, m)
	}
	s.report(model.Error, m.Ref, "%s", message).fix("Add control-plane Machines first")
	return true
}

func describeLastMember(s *facts.Snapshot, m *facts.Machine) string {
	if unknown := s.ControlPlane.Unknown; unknown != "" {
		return fmt.Sprintf("This is the last control-plane Machine. "+
			"Nothing is known of %s, so it is taken to hold etcd, and deleting it to destroy the cluster.", unknown)
	}
	if m.Role == facts.EtcdOnly {
		return "This is the last Machine with an etcd member. Deleting it destroys etcd, and the cluster with it."
	}
	return "This is the last control-plane Machine. Deleting it destroys etcd, and the cluster with it."
}

func reportMajority(s *scope, m *facts.Machine) {
	count := quorum.After(s.Snapshot, append(slices.Clone(s.earlier(m)), m), nil)
	if isStepwise(s.proposal) {
		count = quorum.After(s.Snapshot, []*facts.Machine{m}, s.earlier(m))
	}
	if count.Voters > 1 && quorum.LeavesFirst(s.Snapshot, m) && !s.intent.Force {
		count.Voters--
	}
	switch {
	case count.Voters == 1 && count.Survivors == 1:
		s.report(model.Warning, m.Ref, "This member leaves etcd before its instance goes, and a single member remains until a successor has joined.")
	case count.Survivors >= count.Needed():
	case len(s.earlier(m)) == 0 && !s.intent.SkipDrain && !s.intent.Force && quorum.SurvivesWithout(s.Snapshot, m):
	case count.Voters == 1 && count.Survivors == 0 && len(s.earlier(m)) == 0:
		s.report(model.Error, m.Ref, "%s", describeLastMember(s.Snapshot, m)).fix("Add control-plane Machines first")
	case s.ControlPlane.Fenced && count.Survivors == 1:
		s.report(model.Error, m.Ref, "This is one of two control-plane nodes. "+
			"The other carries on alone only if it succeeds in fencing this one, and then has no spare.").
			fix("Follow the procedure for replacing a node of a two-node cluster")
	default:
		finding := s.report(model.Error, m.Ref, "etcd needs %d of its %d members, and this would leave %d healthy%s. "+
			"The API would stop until etcd is restored from a backup.",
			count.Needed(), count.Voters, count.Survivors, alsoLost(s.proposal, m))
		finding.offer(keepQuorum(s.proposal, m)...)
		finding.guardingEtcd(len(finding.Remedy.Commands) > 0)
	}
}

func keepQuorum(s *proposal, m *facts.Machine) []remedy.Option {
	if options := mendControlPlane(s.Snapshot, m); len(options) > 0 {
		return options
	}
	const oneByOne = "Replace control-plane Machines one at a time, and let etcd become whole in between"
	if earlier := s.earlier(m); len(earlier) > 0 && earlier[len(earlier)-1].ControlPlane() {
		return one(deleteOption(s.Snapshot, oneByOne+", beginning with one", earlier[slices.IndexFunc(earlier, isControlPlane)].Ref))
	}
	return one(remedy.Safe(oneByOne))
}

func isControlPlane(m *facts.Machine) bool { return m.ControlPlane() }

// mendControlPlane points at the members other than m that are unhealthy or leaving. m may be nil.
func mendControlPlane(s *facts.Snapshot, m *facts.Machine) []remedy.Option {
	var options []remedy.Option
	for _, other := range s.Machines {
		switch {
		case other == m || quorum.MemberOf(s, other) == "" || s.Unread(facts.EvidenceNodes, "") != "":
		case other.Deletion != nil:
			options = append(options, remedy.Safe("See the deletion of "+other.Name+" through first", s.CLI.OnMachine("doctor", other.Ref)))
		case !quorum.Healthy(s, quorum.MemberOf(s, other)):
			options = append(options, mendMaster(s, other)...)
		}
	}
	return options
}

// isStepwise is true if each control-plane Machine is replaced before the next is deleted.
func isStepwise(s *proposal) bool {
	replacedInTurn := quorum.Managed(s.Snapshot) && !s.intent.Together
	return replacedInTurn || slices.ContainsFunc(s.targets, s.replacesByCopy)
}

func alsoLost(s *proposal, m *facts.Machine) string {
	var lost []string
	for _, other := range s.Machines {
		switch {
		case other == m || quorum.MemberOf(s.Snapshot, other) == "":
		case other.Deletion != nil:
			lost = append(lost, other.Name+" is already deleting")
		case !quorum.Healthy(s.Snapshot, quorum.MemberOf(s.Snapshot, other)):
			lost = append(lost, other.Name+" is unhealthy")
		case slices.Contains(s.earlier(m), other) && !isStepwise(s):
			lost = append(lost, other.Name+" goes too")
		}
	}
	if len(lost) == 0 {
		return ""
	}
	return " (" + text.List(lost) + ")"
}
