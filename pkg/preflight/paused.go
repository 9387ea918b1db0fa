package preflight

import (
	"fmt"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var paused = &check{
	id:      "paused",
	summary: "A controller is leaving this Machine, its owner or its infrastructure alone",
	explanation: "A warning if the Machine, its Cluster, its set or control plane, its InfraMachine or its InfraCluster is paused, " +
		"or before deleting a Machine for which another API is authoritative. Such a mirror in the fleet, and a paused MachineDeployment, are info.",
	machine: func(s *scope, m *facts.Machine) {
		if fault := m.Fault(facts.FaultPaused, facts.FaultMirror); fault != nil {
			message, resume := describePause(s.proposal, m, fault)
			s.report(either(s.judging() || fault.Kind == facts.FaultPaused, model.Warning, model.Info), m.Ref, "%s", message).offer(resume)
		}
		for _, fault := range m.Faults {
			if fault.Kind == facts.FaultOwnerPaused || fault.Kind == facts.FaultInfraPaused {
				severity := either(fault.Object.Kind == "MachineDeployment", model.Info, model.Warning)
				s.report(severity, m.Ref, "%s", describeLinkPause(fault)).
					about(fault.Object).offer(unannotate(s.Snapshot, unpauseOption(), fault.Object, nil, fault.Key))
			}
		}
	},
}

func unpauseOption() remedy.Option {
	return remedy.Disruptive("Unless a move to another management cluster is under way, resume it; whatever was pending then goes on, deletions too")
}

func describePause(s *proposal, m *facts.Machine, fault *facts.Fault) (string, remedy.Option) {
	consequence := " is paused, so the controller leaves it alone." + s.ifDeleting(m, " The deletion does not move until it is resumed.")
	if fault.Kind == facts.FaultMirror {
		return fmt.Sprintf("This is a paused mirror: its authoritative API is %s, whose controller does the work.", fault.Key),
			remedy.Safe("Name the Machine without --api to act on the authoritative one, once any migration has ended")
	}
	if fault.Key != "" {
		return "This Machine" + consequence, unannotate(s.Snapshot, unpauseOption(), m.Ref, m.Annotations, fault.Key)
	}
	setPaused := func(paused bool) string {
		return s.CLI.On("patch", fault.Object, mergePatch(fmt.Sprintf(`{"spec":{"paused":%t}}`, paused))...)
	}
	unpause := unpauseOption().Then(setPaused(false)).UndoneBy(setPaused(true))
	if m.Deletion != nil { // the controller may not look again for ten minutes
		unpause = unpause.Then(nudge(s.Snapshot, m))
	}
	return "Cluster " + fault.Object.Name + consequence, unpause
}

// describeLinkPause says what a paused owner or piece of infrastructure no longer does.
func describeLinkPause(fault facts.Fault) string {
	consequence := "it replaces no Machine, and lifts no hook"
	switch {
	case fault.Kind == facts.FaultInfraPaused:
		consequence = "its provider may terminate no instance"
	case fault.Object.Kind == "MachineDeployment":
		consequence = "it neither rolls out nor scales; its set still replaces Machines"
	case fault.Object.Kind == "MachineSet":
		consequence = "it replaces no Machine"
	}
	return fmt.Sprintf("%s %s is paused, so %s.", fault.Object.Kind, fault.Object.Name, consequence)
}
