package preflight

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/checkid"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	// joinPatience covers the new revision that etcd's operator rolls over every master when one is added.
	joinPatience    = 25 * time.Minute
	removalPatience = 10 * time.Minute
)

// SuccessorProgress says what the replace of a master by a copy waits for. It is zero if there is no copy.
func SuccessorProgress(snapshot *facts.Snapshot, old model.Ref) facts.Progress {
	pair := succession.Of(snapshot, old)
	if pair.Successor == nil {
		return facts.Progress{}
	}
	c := successionWait(snapshot, pair)
	p := facts.Progress{Why: c.message, Cause: newFinding(checkid.MasterSuccessor, either(c.lasting, model.Warning, model.Info), old, c.message)}
	draft{&p.Cause}.about(pair.Successor.Ref).offer(c.options...)
	return p
}

func reportSuccession(s *scope, pair succession.Pair) {
	c := successionWait(s.Snapshot, pair)
	options := resumeOrAbort(s.Snapshot, pair)
	if c.lasting {
		options = append(c.options, options...)
	}
	opening := pair.After("A replace of this master is under way, or was left half-way.", "Requested")
	s.report(either(c.lasting, model.Warning, model.Info), pair.Machine, "%s %s", opening, c.message).
		about(pair.Successor.Ref).offer(options...)
}

func successionWait(s *facts.Snapshot, pair succession.Pair) *cause {
	successor := pair.Successor
	node := s.Nodes[successor.Node]
	diagnose := one(remedy.Safe("See what holds it", s.CLI.OnMachine("doctor", successor.Ref)))
	dueForRemoval := slices.Contains(s.ControlPlane.Unhealthy, pair.Node) || pair.Relieved()
	switch {
	case etcdUnseen(s) != nil:
		return etcdUnseen(s)
	case successor.Deletion != nil:
		return &cause{message: "Successor " + successor.Name + " is being removed.", options: diagnose}
	case successor.Error != "":
		return failedSuccessor(s, pair)
	case !pair.OldStands() && pair.OldVotes() && dueForRemoval:
		return quoteOperator(s, removalWait(s, pair))
	case !nodes.Ready(node):
		overdue := s.Time.Sub(successor.Created) > drain.JoinAllowance(successor)
		return &cause{message: "Successor " + successor.Name + " has no Ready node yet.", options: diagnose, lasting: overdue}
	}
	c := memberWait(s, pair)
	onlyDeletionLeft := pair.Old != nil && !pair.OldStands() && pair.Relieved()
	if s.Time.Sub(nodes.Since(node)) > joinPatience && !onlyDeletionLeft {
		c.lasting = true
	}
	return c
}

func failedSuccessor(s *facts.Snapshot, pair succession.Pair) *cause {
	successor := pair.Successor
	c := &cause{message: fmt.Sprintf("Successor %s has failed: %s.", successor.Name, text.Clip(successor.Error)), lasting: true}
	switch {
	case pair.OldStands():
	case pair.OldIsHealthy() && pair.OldVotes(): // the hook holds the old one, and so its spec
		c.options = one(deleteOption(s, "Mend the cause, remove it, and make another", successor.Ref).Then(s.CLI.OnMachine("replace", pair.Machine)))
	default:
		summary := "Mend the cause, in its providerSpec if it lies there, and once " + pair.Machine.Name +
			" is gone replace it in turn; any instance and its local data go"
		c.options = one(remedy.Destructive(summary, s.CLI.OnMachine("replace", successor.Ref)))
	}
	return c
}

// memberWait is for a successor whose node is Ready.
func memberWait(s *facts.Snapshot, pair succession.Pair) *cause {
	name := pair.Successor.Name
	switch {
	case pair.Done():
		return &cause{message: "etcd is whole, and only the marker on " + name + " is left."}
	case pair.Relieved() && pair.Old != nil:
		return &cause{message: "Successor " + name + " votes in etcd, and the old Machine has yet to go."}
	case len(pair.OthersDown()) > 0:
		return quoteOperator(s, othersDownWait(s, pair))
	case pair.SuccessorVotes():
		return quoteOperator(s, &cause{message: "Successor " + name + " votes, but etcd is not whole yet.", options: restartEtcdOptions(s, pair)})
	case pair.OldStands() && slices.Contains(s.ControlPlane.Unhealthy, pair.Node):
		const summary = "If it stays so for 10 minutes, run the command again, which then deletes the old Machine first; " +
			"its instance and local data go"
		return quoteOperator(s, &cause{
			message: "The old member is unhealthy, so etcd does not admit " + name + ".",
			options: one(remedy.Destructive(summary, s.CLI.OnMachine("replace", pair.Machine))),
		})
	case slices.Contains(s.ControlPlane.Learners, pair.Successor.Node):
		return quoteOperator(s, &cause{
			message: "Successor " + name + " is a learner, and has yet to catch up.",
			options: one(memberLog(s, pair.Successor.Node)),
		})
	}
	return quoteOperator(s, &cause{
		message: "The node of " + name + " is Ready, and etcd's operator has yet to add its member.",
		options: append([]remedy.Option{switchGuardOff(s), deleteMemberSecrets(s, pair)}, restartEtcdOptions(s, pair)...),
	})
}

func othersDownWait(s *facts.Snapshot, pair succession.Pair) *cause {
	c := &cause{
		message: "etcd's operator changes nothing while another member is unhealthy (" + text.List(pair.OthersDown()) + ").",
		options: mendOthers(s, pair),
	}
	if pair.OldStands() && pair.SuccessorVotes() {
		c.options = append(c.options, remedy.Safe("If that one is lost for good, call this replace off; the successor then stays, in its place",
			s.CLI.OnMachine("replace", pair.Machine, "--abort")))
	}
	return c
}

func removalWait(s *facts.Snapshot, pair succession.Pair) *cause {
	since := pair.Successor.Created
	if pair.Old != nil && pair.Old.Deletion.RequestedAt.After(since) {
		since = pair.Old.Deletion.RequestedAt
	}
	if ready := nodes.Since(s.Nodes[pair.Successor.Node]); pair.OldIsHealthy() && ready.After(since) {
		since = ready
	}
	c := &cause{message: "etcd's operator has yet to remove member " + pair.Node + "."}
	switch {
	case len(pair.OthersDown()) > 0:
		c = othersDownWait(s, pair)
	case pair.Old == nil && s.Nodes[pair.Node] != nil && machineOn(s, pair.Node) == nil:
		c.message += " It does not while that Node, which has lost its Machine, exists."
		c.options = one(remedy.Destructive("Once its instance is known to be off, delete the Node; its labels are lost",
			s.WorkloadCLI.On("delete", model.NodeRef(pair.Node))))
	default:
		c.options = removeMemberOptions(s, pair)
	}
	c.lasting = s.Time.Sub(since) > removalPatience
	return c
}

func quoteOperator(s *facts.Snapshot, c *cause) *cause {
	said := slices.DeleteFunc(append([]string{s.ControlPlane.Message}, s.ControlPlane.Complaints...), func(words string) bool { return words == "" })
	if len(said) > 0 {
		c.message += " etcd's operator says: " + text.Clip(strings.Join(said, "; ")) + "."
	}
	return c
}
