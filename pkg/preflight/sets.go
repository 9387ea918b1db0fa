package preflight

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset/drift"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var machineOutdated = &check{
	id:      "machine-outdated",
	summary: "Machines differ from what their set makes now",
	explanation: "Info, once for each set, with the fields. What a webhook, a provider or an upgrade in place writes is no difference. " +
		"It says so where only the boot image differs. " +
		"On Cluster API it compares the version and the infrastructure template.",
	whole: func(s *scope) {
		outdated := map[string][]*facts.Machine{} // by their set's UID
		inRoll := map[model.Ref]bool{}
		if s.intent.Diagnose { // the roll's own finding has the command that replaces them
			inRoll = machineset.InRoll(s.Snapshot)
		}
		for _, m := range s.subjects() {
			if len(m.Outdated) > 0 && !inRoll[m.Ref] {
				outdated[m.Owner.UID] = append(outdated[m.Owner.UID], m)
			}
		}
		for _, set := range s.Sets {
			if len(outdated[set.UID]) > 0 {
				reportOutdated(s, set, outdated[set.UID])
			}
		}
	},
}

func reportOutdated(s *scope, set *facts.Set, outdated []*facts.Machine) {
	var fields []model.Drift
	for _, m := range outdated {
		for _, field := range m.Outdated {
			if !slices.Contains(fields, field) {
				fields = append(fields, field)
			}
		}
	}
	_, related := listMachines(outdated)
	// Nothing updates a Windows node's operating system in place.
	if drift.OnlyBootImage(fields) && set.Labels["machine.openshift.io/os-id"] != "Windows" {
		s.report(model.Info, set.Ref, "Its template differs from %s only in the boot image, as after the platform has updated it: %s. "+
			"Running Nodes get their operating system from the cluster's updates, so that is no reason to replace them.",
			text.Count(len(outdated), "Machine"), drift.Describe(fields)).about(related...)
		return
	}
	finding := s.report(model.Info, set.Ref, "Its template has changed, which leaves %s outdated: %s.",
		text.Count(len(outdated), "Machine"), drift.Describe(fields)).about(related...)
	if !s.judging() && isResizable(s.Snapshot, outdated[0]) {
		finding.fix("See the plan to replace them", s.CLI.Plugin("replace", "--outdated", "--machineset", set.Name, "-n", set.Namespace, "--dry-run"))
	}
}

// isResizable is true if --scale-down and replace would work on a Machine.
func isResizable(s *facts.Snapshot, m *facts.Machine) bool {
	set := s.Set(m.Owner)
	return set != nil && set.Unscalable == "" && m.API.ManualScaling == "" && !m.ControlPlane()
}

var willBeReplaced = &check{
	id:      "will-be-replaced",
	summary: "The Machine's owner will create another",
	explanation: "Info. OpenShift creates the successor at once; Cluster API only after the deletion has ended. " +
		"A warning for `replace` of a Cluster API control-plane Machine, which cannot surge.",
	target: func(s *scope, m *facts.Machine) {
		cannotSurge := m.ControlPlane() && m.API.ReplacesAfterDeletion
		if s.intent.Operation == model.Replace && m.Deletion == nil && cannotSurge && successorIsSure(s.proposal, m) {
			s.report(model.Warning, m.Ref, "There is no surge: this Machine is deleted first, "+
				"and the control plane is one short until %s %s has brought up its successor.",
				m.Owner.Kind, m.Owner.Name).about(m.Owner)
		}
		if marker := machineset.Succeeded(s.Snapshot, m); marker != nil && slices.Contains(s.intent.Withdrawn, m.Ref) {
			s.report(model.Info, m.Ref, "It was to succeed %s, whose replace is called off. That Machine stays in its place.", marker.Machine.Name).
				about(marker.Machine)
		}
		if m.Deletion != nil || m.Detached || s.resizesSet() {
			return
		}
		when := "at once"
		if m.API.ReplacesAfterDeletion {
			when = "only after this deletion has ended"
		}
		if m.ControlPlane() && m.Owner.Kind != "MachineSet" {
			promiseMaster(s, m)
		} else if m.Owner.Kind == "MachineSet" && s.require(m, facts.EvidenceSets) && machineset.Creates(s.Set(m.Owner)) {
			finding := s.report(model.Info, m.Ref, "MachineSet %s will create a successor %s.", m.Owner.Name, when).about(m.Owner)
			if isResizable(s.Snapshot, m) {
				finding.fix("To shrink the set instead, add --scale-down")
			}
		}
	},
}
