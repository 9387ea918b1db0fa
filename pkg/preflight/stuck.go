package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const deletionStuckID = "deletion-stuck"

var deletionStuck = &check{
	id:      deletionStuckID,
	summary: "What holds a deleting Machine",
	explanation: "It names the stage, the time without progress, the cause and the options, least risky first. " +
		"What a controller, provider, etcd or webhook has said is quoted ahead of any inference. " +
		"A warning once the cause will not pass by itself or the stage is overdue, and info while the wait is young.",
	machine: func(s *scope, m *facts.Machine) {
		if m.Deletion == nil {
			return
		}
		p := progressOf(s.proposal, m)
		if p.Unexplained {
			s.require(m, facts.EvidenceLog)
			s.require(m, facts.EvidenceEvents)
		}
		p.Cause.Message = record.RequesterOf(m).After(p.Cause.Message, "Requested")
		s.findings = append(s.findings, p.Cause)
	},
}

// Progress says where the deletion of a Machine in the snapshot stands. It is zero if the Machine is not deleting.
func Progress(snapshot *facts.Snapshot, m *facts.Machine) facts.Progress {
	if m == nil || m.Deletion == nil {
		return facts.Progress{}
	}
	return progressOf(newCache(snapshot).propose(model.Intent{}), m)
}

// cause is one explanation of a wait.
type cause struct {
	message string
	related []model.Ref
	options []remedy.Option
	// lasting is true if it will not pass by itself; patience, if set, is how long it may take otherwise.
	lasting  bool
	patience time.Duration
	// silent is true if nothing that was read shows a cause.
	silent bool
	// stage, if set, corrects the Machine's own account.
	stage facts.Stage
}

var stages = map[facts.Stage]struct {
	name     string
	patience time.Duration
}{
	facts.StageAccepted:         {"the start", time.Minute},
	facts.StagePreDrainHook:     {"the pre-drain hooks", 5 * time.Minute},
	facts.StageDrain:            {"the drain", 10 * time.Minute},
	facts.StageVolumes:          {"volume detachment", 6 * time.Minute},
	facts.StagePreTerminateHook: {"the pre-terminate hooks", 5 * time.Minute},
	facts.StageInstance:         {"the instance's termination", 10 * time.Minute},
	facts.StageBootstrap:        {"the bootstrap configuration's removal", 2 * time.Minute},
	facts.StageNode:             {"the Node's removal", 2 * time.Minute},
	facts.StageFinalizers:       {"the finalizers", 2 * time.Minute},
}

func progressOf(s *proposal, m *facts.Machine) facts.Progress {
	p := facts.Progress{Stage: m.Deletion.Stage, Since: m.Deletion.Since}
	for _, d := range s.currentDrains().On(m) {
		p.Pods++
		if evicted := evictedAt(d.Pod); p.Stage == facts.StageDrain && evicted.After(p.Since) && !cameBack(s, d) {
			p.Since = evicted
		}
	}
	c := haltOf(s, m)
	p.Halted = c != nil
	if !p.Halted {
		c = waitOf(s, m)
	}
	p.Stage = max(p.Stage, c.stage)
	age, stage := s.Time.Sub(p.Since), stages[p.Stage]
	stuck, verb := p.Halted || c.lasting || age > cmp.Or(c.patience, stage.patience), "Waiting"
	if stuck {
		verb = "Stuck"
	}
	p.Why, p.Unexplained = c.message, c.silent
	message := fmt.Sprintf("%s at %s for %s. %s", verb, stage.name, text.Duration(age), c.message)
	severity := either(stuck, model.Warning, model.Info)
	if s.Unclocked && age < time.Minute {
		severity = either(stuck, model.Warning, model.Unknown)
		message = fmt.Sprintf("%s at %s; the input does not show for how long. %s", verb, stage.name, c.message)
	}
	p.Cause = newFinding(deletionStuckID, severity, m.Ref, message)
	options := c.options
	if stuck {
		options = withLastResorts(s, m, p.Stage, options)
	}
	draft{&p.Cause}.about(c.related...).offer(options...)
	return p
}

// evictedAt is zero for a pod that is not terminating.
func evictedAt(pod *corev1.Pod) time.Time {
	if pod.DeletionTimestamp == nil || pod.DeletionGracePeriodSeconds == nil {
		return time.Time{}
	}
	return pod.DeletionTimestamp.Add(-time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
}

func withLastResorts(s *proposal, m *facts.Machine, stage facts.Stage, options []remedy.Option) []remedy.Option {
	if len(remedy.Of(options...).Options) == 0 {
		options = one(remedy.Safe("Read the controller's log", controllerLog(s.Snapshot)))
	}
	return slices.Concat(options, lastResorts(s, m, stage))
}

// haltOf says why the controller provably will not finish; nil if it may.
func haltOf(s *proposal, m *facts.Machine) *cause {
	if m.Deletion != nil && m.Deletion.Stage == facts.StageFinalizers {
		return nil
	}
	if fault := m.Fault(facts.FaultNoClusterLabel); fault != nil {
		return &cause{
			message: fmt.Sprintf("The Machine lacks the label %s, so the controller will never finish.", fault.Key),
			options: one(restoreLabel(s.Snapshot, m, fault)),
		}
	}
	if m.Fault(facts.FaultNoProviderSpec) != nil {
		return &cause{message: "The Machine has no providerSpec, so the controller will never finish.", options: one(restoreSpec(s.Snapshot, m))}
	}
	if fault := m.Fault(facts.FaultNoOwner); fault != nil && fault.Object.Kind == "Cluster" {
		return ownerWait(s, m, fault)
	}
	if refusesToDeleteHost(s, m) {
		pod := podRef(s.Controller.Pod)
		return &cause{
			message: fmt.Sprintf("The controller runs on this Machine, in pod %s, and refuses to delete its own host.", pod.Path()),
			related: []model.Ref{pod}, options: one(moveController(s.Snapshot, m)),
		}
	}
	return nil
}

// refusesToDeleteHost is true if m runs a controller that is known, or was heard, to leave its own host alone.
func refusesToDeleteHost(s *proposal, m *facts.Machine) bool {
	if !s.runsController(m) {
		return false
	}
	return refusesOwnHost(s.Snapshot) || loggedSince(s.Snapshot, m, m.Name, ctrllog.SelfHosted) != nil
}

func ownerWait(s *proposal, m *facts.Machine, fault *facts.Fault) *cause {
	return &cause{message: missingOwner(s, m, fault), related: []model.Ref{fault.Object}, options: one(remedy.Safe(restoreOwner))}
}

func waitOf(s *proposal, m *facts.Machine) *cause {
	stage := m.Deletion.Stage
	if stage == facts.StageFinalizers && m.Fault(facts.FaultMirror) == nil {
		return foreignFinalizers(s.Snapshot, m)
	}
	if fault := m.Fault(facts.FaultPaused, facts.FaultMirror); fault != nil {
		message, resume := describePause(s, m, fault)
		return &cause{message: message, options: one(resume), lasting: fault.Kind == facts.FaultPaused, patience: 30 * time.Minute}
	}
	switch {
	case s.Controller.Down != "":
		// A controller that has just evicted itself needs a moment.
		return &cause{
			message: "The Machine controller is down: " + s.Controller.Down + ".",
			options: reviveController(s.Snapshot),
			lasting: !controllerStarting(s.Snapshot),
		}
	case s.Controller.Handover:
		return &cause{message: "The controller's new pod is waiting for the old one's lease to run out.", patience: 4 * time.Minute}
	case stage == facts.StageAccepted && m.Fault(facts.FaultNoOwner) != nil:
		return ownerWait(s, m, m.Fault(facts.FaultNoOwner))
	case stage == facts.StagePreDrainHook || stage == facts.StagePreTerminateHook:
		return hookWait(s, m)
	case stage == facts.StageDrain:
		return drainWait(s, m)
	case stage == facts.StageAccepted && eventSince(s.Snapshot, m, "FailedDrainNode") != nil:
		c := drainWait(s, m)
		c.stage = max(c.stage, facts.StageDrain)
		return c
	case stage == facts.StageVolumes && !strings.Contains(m.Deletion.Message, "check controller logs"):
		return cmp.Or(failureBesideVolumes(s.Snapshot, m), volumeWait(s.Snapshot, m))
	}
	if c := cmp.Or(hostWait(s.Snapshot, m), infraWait(s.Snapshot, m), providerWait(s.Snapshot, m)); c != nil {
		return c
	}
	return silentWait(s.Snapshot, m)
}

func controllerStarting(s *facts.Snapshot) bool {
	pod := s.Controller.Pod
	return pod != nil && pod.Spec.NodeName != "" && s.Time.Sub(pod.CreationTimestamp.Time) < 2*time.Minute
}

// silentWait is for when nothing shows a cause, and says what could not be seen.
func silentWait(s *facts.Snapshot, m *facts.Machine) *cause {
	c := &cause{message: "The controller has yet to act on the deletion."}
	if m.Deletion.Stage == facts.StageInstance {
		c.message, c.options = "The provider has yet to confirm that the instance is gone"+instanceState(m)+".", one(inspectInstance(s, m))
	}
	if m.Deletion.Message != "" {
		c.message = "The controller says: " + text.Clip(m.Deletion.Message) + "."
	}
	if reason := s.Unread(facts.EvidenceLog, ""); reason != "" {
		c.message += " The log may say more, but " + reason + "."
	}
	c.silent = true
	return c
}
