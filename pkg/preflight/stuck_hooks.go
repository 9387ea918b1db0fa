package preflight

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func hookWait(s *proposal, m *facts.Machine) *cause {
	if _, _, held := record.HookOf(m); held && m.Deletion.Stage == facts.StagePreTerminateHook {
		return ownHookWait(s.Snapshot, m)
	}
	var hooks []string
	var removals []remedy.Option
	for _, hook := range m.Hooks {
		if hook.Stage != m.Deletion.Stage {
			continue
		}
		hooks = append(hooks, describeHook(hook))
		if !hook.Etcd {
			removals = append(removals, removeHook(s.Snapshot, m, hook))
		}
	}
	c := &cause{message: "It waits for " + cmp.Or(strings.Join(hooks, " and "), "a hook that has just been lifted") + "."}
	if len(removals) > 0 {
		c.options = append(removals, remedy.Safe(seeToOwner))
	} else if len(hooks) > 0 {
		explainEtcdHook(s, m, c)
	}
	return c
}

// ownHookWait is for the hook that a live run lifts within seconds.
func ownHookWait(s *facts.Snapshot, m *facts.Machine) *cause {
	operation, name, _ := record.HookOf(m)
	return &cause{
		message: fmt.Sprintf("A %s of %s holds it with a hook until its set has shrunk. Its instance runs on until then.", operation, name),
		options: []remedy.Option{
			remedy.Safe("If nobody is running that, resume it", operationCommand(s, operation, nil, model.Ref{Name: name})),
			unannotate(s, remedy.Disruptive("Remove the hook; a set that has not shrunk then makes a successor"),
				m.Ref, m.Annotations, record.HookKey),
		},
		patience: time.Minute,
	}
}

func explainEtcdHook(s *proposal, m *facts.Machine, c *cause) {
	c.patience = time.Hour
	if wait := etcdHookWait(s.Snapshot, m); wait != nil {
		c.message, c.options, c.lasting = c.message+" "+wait.message, wait.options, wait.lasting
		return
	}
	const summary = "Check on the successor and on etcd's health; removing this hook by hand leaves a dead member in etcd"
	c.options = append(mendControlPlane(s.Snapshot, m), remedy.Safe(summary, etcdStatus(s.Snapshot, m.Ref)))
	if answer := answerToAnyDeath(s.Snapshot); answer != nil {
		c.options = answer
	}
	if awaitsSuccessor(s, m) && !replacementComes(s, m) && s.Unread(facts.EvidenceControlPlane, "") == "" {
		c.message += " That lifts once a successor has joined etcd, and " + whyUnmanaged(s.Snapshot, m) + "."
		c.lasting, c.options = true, provideSuccessor(s.Snapshot, m)
	} else if hookIsOrphaned(s, m) {
		c.message, c.lasting = c.message+" Nothing lifts that, since "+whyUnmanaged(s.Snapshot, m)+".", true
	} else {
		c.message += " That lifts once the member has left etcd."
		if log := logOf(s.Snapshot, m.Owner); log != "" && m.Infra != nil && m.Owner.Kind != "MachineSet" {
			c.options = append(c.options, remedy.Safe("Read why its owner has not lifted it", log))
		}
	}
	quoteOperator(s.Snapshot, c)
}

// etcdHookWait is nil unless it is known which step of etcd's operator, or of the Machine's owner, is to come.
func etcdHookWait(s *facts.Snapshot, m *facts.Machine) *cause {
	pair := succession.Of(s, m.Ref)
	switch learner, obstacle := succession.StuckLearner(s, m), quorum.ObstacleTo(s, m); {
	case !m.API.ListsVoters:
		return nil
	case learner != "":
		return &cause{
			message: "Its learner does not run. That keeps a revision from ending, and until then etcd's operator removes no member.",
			options: one(removeLearner(s, m, learner)), lasting: true,
		}
	case pair.Successor != nil && pair.OldVotes():
		return successionWait(s, pair)
	case pair.DueForRemoval():
		return quoteOperator(s, removalWait(s, pair))
	case obstacle != nil && pair.OldVotes():
		return obstacleWait(s, obstacle)
	}
	return nil
}

func foreignFinalizers(s *facts.Snapshot, m *facts.Machine) *cause {
	if len(m.Finalizers) == 0 {
		return &cause{message: "No finalizer is left, and the API server is about to remove the Machine."}
	}
	return &cause{
		message: fmt.Sprintf("The Machine controller has no more to do; what remains is finalizer %s, which belongs to another controller.",
			strings.Join(m.Finalizers, ", ")),
		options: []remedy.Option{
			remedy.Safe("See to that controller"),
			remedy.Disruptive("If it is gone for good, and the instance is too, remove its finalizer; its own clean-up is skipped",
				removeFinalizers(s, m.Ref, m.Finalizers[:1])...),
		},
	}
}
