package preflight

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// removalPatience is counted from when nothing else kept the operator from removing a member.
const removalPatience = 10 * time.Minute

var etcdRevision = &check{
	id:      "etcd-revision",
	summary: "etcd's operator would not remove this member, since a revision has not reached every master",
	explanation: "An error where the deletion could wait for ever: the member is unhealthy while a revision is unsettled, " +
		"its Node is lost while the member works, or the rollout has taken an hour. Info for a healthy member during a rollout. " +
		"In `doctor`, a warning for a rollout that has taken an hour. See [revisions](dead-master.md#revisions).",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		hooked := slices.ContainsFunc(pendingHooks(s.proposal, m), func(h facts.Hook) bool { return h.Etcd })
		if !m.API.ListsVoters || !m.Stands() || !hooked {
			return
		}
		s.relyOn(m, facts.EvidenceEtcd)
		s.relyOn(m, facts.EvidenceNodes)
		if c := obstacleToRemoval(s.proposal, m); c != nil {
			s.report(either(c.lasting, model.Error, model.Info), m.Ref, "%s", c.message).guardingEtcd(c.lasting).offer(c.options...)
		}
	},
	fleet: func(s *scope) {
		explained := len(quorum.Down(s.Snapshot)) > 0 || len(succession.All(s.Snapshot)) > 0
		if succession.RolloutOverdue(s.Snapshot) && !explained && !s.judging() {
			c := rolloutWait(s.Snapshot, "Its rollout began "+text.Duration(s.Time.Sub(s.ControlPlane.Rollout.Since))+" ago.")
			s.report(model.Warning, s.ControlPlane.Operator, "%s", c.message).offer(c.options...)
		}
	},
}

// obstacleToRemoval is nil if the operator would remove the member of a Machine that was deleted now.
func obstacleToRemoval(s *proposal, m *facts.Machine) *cause {
	pair := succession.Of(s.Snapshot, m.Ref)
	votes := pair.OldVotes() || quorum.CountedHealthy(s.Snapshot, m)
	switch {
	case hasLostOnlyItsNode(s.Snapshot, m) && !s.replacesByCopy(m):
		return &cause{message: describeLostNode(pair), options: mendLostNode(s.Snapshot, m), lasting: true}
	case !votes || !succession.GateShut(s.Snapshot):
		return nil
	case pair.Deadlock() != "":
		return &cause{message: describeDeadlock(s.Snapshot, pair), options: answerToDeath(s.Snapshot, m), lasting: true}
	case pair.OldAils() && pair.OldIsDown() && succession.RolloutOverdue(s.Snapshot):
		c := rolloutWait(s.Snapshot, "etcd's operator removes no member during a rollout, and this one has stalled.")
		c.options = answerToDeath(s.Snapshot, m)
		return c
	case pair.OldAils() && (pair.Successor == nil || pair.OldIsDown()):
		c := rolloutWait(s.Snapshot, "etcd's operator removes no member during a rollout, and a successor's Node would keep this one from ending.")
		c.options, c.lasting = append(one(remedy.Safe("Run the command again once it has ended")), answerToDeath(s.Snapshot, m)...), true
		return c
	}
	c := rolloutWait(s.Snapshot, "etcd's operator removes no member during a rollout, so the deletion waits for its end.")
	c.lasting = c.lasting && pair.Successor == nil // a copy that has yet to join is itself the cause
	return c
}

// hasLostOnlyItsNode is true of a master whose member works, and is removed only after steps that need its Node.
func hasLostOnlyItsNode(s *facts.Snapshot, m *facts.Machine) bool {
	seenOff := m.Error != "" || provider.Stopped(m.Instance.State)
	if seenOff || m.Node == "" || s.Unread(facts.EvidenceNodes, "") != "" || !quorum.CountedHealthy(s, m) {
		return false
	}
	return slices.Contains(s.ControlPlane.HaltedBy, m.Name) || succession.HasGate(s) && !nodes.Ready(s.Nodes[m.Node])
}

func describeLostNode(pair succession.Pair) string {
	return "Node " + pair.Node + " is not Ready, yet etcd's operator counts its member as healthy. " +
		"It removes such a member only after a successor and a new revision, which need that Node."
}

func mendLostNode(s *facts.Snapshot, m *facts.Machine) []remedy.Option {
	return []remedy.Option{
		remedy.Safe("If it has only just failed, give the operator two minutes to notice"),
		inspectInstance(s, m),
		remedy.Disruptive("Fix its kubelet, or else stop its instance, so that the member counts as down"),
	}
}

func describeDeadlock(s *facts.Snapshot, pair succession.Pair) string {
	why := "which is down"
	if pair.Deadlock() != pair.Node {
		why = "which etcd does not admit beside a dead member"
	}
	return fmt.Sprintf("etcd's operator will never remove member %s: it first waits for revision %d to reach %s, %s.",
		pair.Node, s.ControlPlane.Rollout.Latest, pair.Deadlock(), why)
}

// rolloutWait follows an opening sentence with where the rollout stands.
func rolloutWait(s *facts.Snapshot, opening string) *cause {
	rollout := s.ControlPlane.Rollout
	pods := shell.Command(s.CLI, "-n", etcdNamespace, "get", "pods", "-o", "wide")
	return &cause{
		message: fmt.Sprintf("%s etcd's revision %d has yet to reach %s.", opening, rollout.Latest, text.List(rollout.Behind)),
		options: one(remedy.Safe("See how its installer pods fare", pods)),
		lasting: succession.RolloutOverdue(s),
	}
}

// removalWait offers the removal by hand only where the operator cannot do it, or has had its time.
func removalWait(s *facts.Snapshot, pair succession.Pair) *cause {
	opening := "etcd's operator has yet to remove member " + pair.Node + "."
	overdue := s.Time.Sub(removableSince(s, pair)) > removalPatience
	switch {
	case pair.Old == nil && s.Nodes[pair.Node] != nil && s.MachineOn(pair.Node) == nil:
		return &cause{
			message: opening + " It does not while that Node, which has lost its Machine, exists.",
			options: one(remedy.Destructive("Once its instance is known to be off, delete the Node; its labels are lost",
				s.WorkloadCLI.On("delete", model.NodeRef(pair.Node)))),
			lasting: overdue,
		}
	case pair.Deadlock() != "" && len(pair.OthersDown()) == 0:
		return &cause{message: describeDeadlock(s, pair), options: removeMemberOptions(s, pair), lasting: true}
	case succession.GateShut(s) && !pair.DeadOther():
		c := rolloutWait(s, opening+" It removes none during a rollout.")
		if c.lasting && pair.OldAils() && pair.OldIsDown() {
			c.options = append(c.options, removeMemberOptions(s, pair)...)
		}
		return c
	case len(pair.OthersDown()) > 0:
		c := othersDownWait(s, pair)
		c.lasting = overdue
		return c
	case overdue && quorum.Settled(s) && (pair.OldAils() || len(quorum.Down(s)) == 0):
		return &cause{message: opening, options: removeMemberOptions(s, pair), lasting: true}
	}
	return &cause{message: opening, options: one(remedy.Safe("List the members, and give the operator more time", listMembers(s, pair)))}
}

// removableSince is the latest of the events that a member's removal has had to wait for.
func removableSince(s *facts.Snapshot, pair succession.Pair) time.Time {
	times := []time.Time{s.ControlPlane.Rollout.Since}
	if pair.Old != nil {
		times = append(times, pair.Old.Deletion.RequestedAt)
	}
	if pair.Successor != nil {
		times = append(times, pair.Successor.Created)
	}
	if newest := quorum.Newest(s); newest != nil && pair.OldIsHealthy() {
		times = append(times, nodes.Since(s.Nodes[newest.Node]))
	}
	return slices.MaxFunc(times, time.Time.Compare)
}
