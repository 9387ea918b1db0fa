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
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// joinPatience is how long a new master's member and API server may take, once its Node is Ready.
const joinPatience = 25 * time.Minute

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

// WithdrawalProgress says why it does not show yet whether etcd needs a master's successor.
func WithdrawalProgress(s *facts.Snapshot, pair succession.Pair) facts.Progress {
	name := pair.Successor.Name
	restarting := slices.DeleteFunc(quorum.Down(s), func(member string) bool { return !quorum.Restarting(s, member) })
	c := &cause{message: "Successor " + name + " votes, and etcd's operator has yet to count all members as healthy."}
	if slices.Contains(restarting, pair.Successor.Node) {
		c.message = "Successor " + name + " may only be restarting, and etcd has too few healthy members without it."
	} else if len(restarting) > 0 {
		const message = "%s may only be restarting. Successor %s goes once etcd is healthy, and stays if another member is down for %.0f minutes."
		c.message = fmt.Sprintf(message, text.List(restarting), name, quorum.Lasting.Minutes())
	}
	why := quoteOperator(s, c).message
	return facts.Progress{Why: why, Cause: newFinding(checkid.MasterSuccessor, model.Info, pair.Machine, why)}
}

func reportSuccession(s *scope, pair succession.Pair) {
	c := successionWait(s.Snapshot, pair)
	options := resumeOrAbort(s.Snapshot, pair)
	if pair.Deadlock() != "" || pair.SuccessorVotes() && quorum.Dead(s.Snapshot, pair.Successor) { // it cannot be resumed as it stands
		options = c.options
	} else if c.lasting {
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
	switch {
	case etcdUnseen(s) != nil:
		return etcdUnseen(s)
	case successor.Deletion != nil:
		return &cause{message: "Successor " + successor.Name + " is being removed.", options: diagnose}
	case successor.Error != "":
		return failedSuccessor(s, pair)
	case quorum.Dead(s, successor) && pair.SuccessorVotes():
		return &cause{message: "Successor " + successor.Name + " has died since it joined etcd.", options: answerToDeath(s, successor), lasting: true}
	case pair.OldStands() && pair.Deadlock() != "":
		return &cause{message: describeDeadlock(s, pair), options: answerToDeath(s, pair.Old), lasting: true}
	case pair.DueForRemoval():
		return quoteOperator(s, removalWait(s, pair))
	case !nodes.Ready(node):
		overdue := s.Time.Sub(successor.Created) > drain.JoinAllowance(successor)
		return &cause{message: "Successor " + successor.Name + " has no Ready node yet.", options: diagnose, lasting: overdue}
	}
	if restarting := pair.SuccessorVotes() && !quorum.Settled(s) && (pair.OldStands() || pair.Old == nil); restarting && !anyDead(s) {
		return rolloutWait(s, "Successor "+successor.Name+" votes.")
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
		c.options = one(deleteOption(s, "Fix the cause, remove it, and make another", successor.Ref).Then(s.CLI.OnMachine("replace", pair.Machine)))
	default:
		summary := "Fix the cause, in its providerSpec if it lies there, and once " + pair.Machine.Name +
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
	case pair.Relieved() && quorum.AwaitedAPIServer(s) != "":
		return apiServerWait(s, quorum.AwaitedAPIServer(s))
	case pair.Relieved() && pair.Old != nil:
		return &cause{message: "Successor " + name + " votes in etcd, and the old Machine has yet to go."}
	case len(pair.OthersDown()) > 0:
		return quoteOperator(s, othersDownWait(s, pair))
	case pair.SuccessorVotes():
		return quoteOperator(s, &cause{message: "Successor " + name + " votes, but etcd is not whole yet.", options: restartEtcdOptions(s, pair)})
	case pair.OldStands() && pair.OldAils():
		return quoteOperator(s, &cause{
			message: "The old member is unhealthy, so etcd does not admit " + name + ".",
			options: mendMaster(s, pair.Old),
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

// oneLine is for a condition's message, which may be a list.
func oneLine(message string) string { return text.Clip(strings.Join(strings.Fields(message), " ")) }

func quoteOperator(s *facts.Snapshot, c *cause) *cause {
	said := slices.DeleteFunc(append([]string{s.ControlPlane.Message}, s.ControlPlane.Complaints...), func(words string) bool { return words == "" })
	if len(said) > 0 {
		speaker := "etcd's operator"
		if plane := s.ControlPlane; plane.Operator.Name == "" && plane.Manager.Name != "" {
			speaker = plane.Manager.Kind
		}
		c.message += " " + speaker + " says: " + oneLine(strings.Join(said, "; ")) + "."
	}
	return c
}
