package preflight

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/checkid"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var forceUnsafe = &check{
	id:      checkid.ForceUnsafe,
	refuses: true,
	summary: "Forcing would cut short a hook or a drain",
	explanation: "An error for `--force-finalizers` on a Machine that has a lifecycle hook, is paused, " +
		"or whose controller is working on its drain. Forcing would leave the instance running with its pods, and each case has a better remedy.",
	target: func(s *scope, m *facts.Machine) {
		if !s.intent.Force {
			return
		}
		for _, hook := range pendingHooks(s.proposal, m) {
			finding := s.report(model.Error, m.Ref, "Forcing would bypass %s.", describeHook(hook))
			finding.about(hookRef(hook)).guardingEtcd(hook.MayGuardEtcd())
			if hook.Etcd {
				finding.fix("Let the hook take the member out of etcd: give the control plane a successor, and leave out --force-finalizers")
			} else {
				finding.offer(remedy.Safe(seeToOwner), removeHook(s.Snapshot, m, hook))
			}
		}
		if fault := m.Fault(facts.FaultPaused, facts.FaultMirror); fault != nil {
			message, resume := describePause(s.proposal, m, fault)
			s.report(model.Error, m.Ref, "Someone has paused this Machine, and forcing would override that. %s", message).offer(resume)
		}
		switch {
		case !drainAtStake(s.proposal, m):
		case m.Deletion == nil || m.Deletion.Stage < facts.StageDrain:
			leaveOut := remedy.Safe("Leave out --force-finalizers, and force only a deletion that is stuck")
			s.report(model.Error, m.Ref, "The node has yet to be drained, and forcing would leave the instance running with its pods.").
				about(model.NodeRef(m.Node)).offer(leaveOut, skipDrainOption(s.proposal, m))
		default:
			mend := remedy.Safe("Fix what holds the drain", s.CLI.OnMachine("doctor", m.Ref))
			s.report(model.Error, m.Ref, "Forcing would cut short a drain that the controller is working on, "+
				"and leave the instance running with its pods.").about(model.NodeRef(m.Node)).offer(mend, skipDrainOption(s.proposal, m))
		}
	},
}

// drainAtStake is true if a force would come, or is coming, while a working controller has pods left to evict.
func drainAtStake(s *proposal, m *facts.Machine) bool {
	if !drain.Drains(m, s.intent) || s.Controller.Down != "" || haltOf(s, m) != nil {
		return false
	}
	unseen := s.Unread(facts.EvidencePods, "") != "" || s.Unread(facts.EvidenceNodes, "") != ""
	if !unseen && len(s.prediction().On(m)) == 0 {
		return false
	}
	blocked := slices.ContainsFunc(s.prediction().Holds, func(h drain.Hold) bool { return h.Machine == m && h.Wait == drain.Forever })
	return m.Deletion != nil || s.intent.ForceAfter == 0 || blocked || m.HasHook(facts.StagePreDrainHook)
}
