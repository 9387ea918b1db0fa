package preflight

import (
	"fmt"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// reportRejected is for a Machine that the controller stops at.
func reportRejected(s *scope, m *facts.Machine, fault string, restore remedy.Option) {
	finding := s.report(model.Warning, m.Ref, "%s The controller rejects such a Machine before it does anything else%s.",
		fault, s.ifDeleting(m, ", so a deletion will never finish"))
	finding.offer(restore)
	if s.leaving(m) {
		finding.offer(restore, forceRemoval(s.proposal, m))
	}
}

var missingProviderSpec = &check{
	id:      "missing-provider-spec",
	summary: "The Machine has no providerSpec, so its deletion never finishes",
	explanation: "A warning. The controller validates a Machine before deleting it, and stops at an empty spec.providerSpec.value. " +
		"Putting the spec back lets the controller terminate the instance; forcing leaves an orphan.",
	machine: func(s *scope, m *facts.Machine) {
		if m.Fault(facts.FaultNoProviderSpec) != nil {
			reportRejected(s, m, "This Machine has no providerSpec.", restoreSpec(s.Snapshot, m))
		}
	},
}

func restoreSpec(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	set := s.Set(m.Owner)
	if set == nil {
		return remedy.Safe("Copy spec.providerSpec from a similar Machine, so that the controller manages the instance again",
			s.CLI.On("edit", m.Ref))
	}
	read := s.CLI.On("get", set.Ref, "-o", "jsonpath={.spec.template.spec.providerSpec}")
	return remedy.Safe("Copy it back from its MachineSet, so that the controller manages the instance again",
		s.CLI.On("patch", m.Ref, "--type=merge", "-p")+` "{\"spec\":{\"providerSpec\":$(`+read+`)}}"`)
}

var missingLabels = &check{
	id:      "missing-labels",
	summary: "The Machine lacks its cluster label, so its deletion never finishes",
	explanation: "A warning. The controller stops at a Machine without the cluster label. " +
		"The label's value is the cluster's infraID, so it can be put back, even during a deletion.",
	machine: func(s *scope, m *facts.Machine) {
		if fault := m.Fault(facts.FaultNoClusterLabel); fault != nil {
			reportRejected(s, m, "This Machine lacks the label "+fault.Key+".", restoreLabel(s.Snapshot, m, fault))
		}
	},
}

func restoreLabel(s *facts.Snapshot, m *facts.Machine, fault *facts.Fault) remedy.Option {
	if s.Cluster.InfraID == "" {
		return remedy.Safe("Set the label to the cluster's infraID, which leaves no orphan", s.CLI.On("edit", m.Ref))
	}
	return remedy.Safe("Put the label back, which leaves no orphan", s.CLI.On("label", m.Ref, "--overwrite", fault.Key+"="+s.Cluster.InfraID))
}

var missingFinalizer = &check{
	id:      "missing-finalizer",
	summary: "The Machine has an instance but no finalizer, so deleting it leaks the instance",
	explanation: "A warning. Without its finalizer a Machine vanishes at once, with no drain, and its instance and Node remain. " +
		"`delete` records the instance before the DELETE.",
	machine: func(s *scope, m *facts.Machine) {
		fault := m.Fault(facts.FaultNoFinalizer)
		if fault == nil || !m.MayHaveInstance() {
			return
		}
		finding := s.report(model.Warning, m.Ref, "This %s has no finalizer, so nothing ties it to its instance.%s", fault.Object.Kind,
			s.ifDeleting(m, " Deleting it removes the object at once and leaves the instance running; the plugin records the instance first."))
		if fault.Key == "" {
			finding.about(fault.Object).fix("Its provider adds the finalizer when it next reconciles. Check that the provider is running")
			return
		}
		patch := fmt.Sprintf(`{"metadata":{"resourceVersion":%q,"finalizers":["%s"]}}`, m.ResourceVersion, fault.Key)
		args := []string{"--type=merge", "-p", patch}
		if len(m.Finalizers) > 0 {
			args = []string{"--type=json", "-p", fmt.Sprintf(`[{"op":"add","path":"/metadata/finalizers/-","value":%q}]`, fault.Key)}
		}
		finding.fix("Put the finalizer back, so that the instance cannot be left behind", s.CLI.On("patch", m.Ref, args...))
	},
}

var missingReference = &check{
	id:      "missing-reference",
	summary: "A Cluster API Machine's Cluster, owner, InfraMachine or InfraCluster is gone",
	explanation: "A warning. Without its Cluster the controller stops, and updates no status; some releases also without its owning set. " +
		"Without its InfraMachine the deletion finishes but terminates nothing, so `delete` records the instance first. " +
		"Without its InfraCluster the provider cannot terminate.",
	machine: func(s *scope, m *facts.Machine) {
		if fault := m.Fault(facts.FaultNoOwner); fault != nil {
			finding := s.report(model.Warning, m.Ref, "%s", missingOwner(s.proposal, m, fault)).about(fault.Object)
			finding.fix(restoreOwner)
			if s.leaving(m) {
				finding.offer(remedy.Safe(restoreOwner), forceRemoval(s.proposal, m))
			}
		}
		if fault := m.Fault(facts.FaultNoInfra); fault != nil {
			s.report(model.Warning, m.Ref, "Its %s %s does not exist, so nothing manages its instance.%s", fault.Object.Kind, fault.Object.Name,
				s.ifDeleting(m, " The deletion will terminate no instance. If there is one, the plugin records it first.")).
				about(fault.Object).fix("Restore that object from a backup if the instance still exists")
		}
		if fault := m.Fault(facts.FaultNoInfraCluster); fault != nil {
			s.report(model.Warning, m.Ref, "Its Cluster's %s %s does not exist, so the provider can neither create nor terminate an instance.",
				fault.Object.Kind, fault.Object.Name).about(fault.Object).fix("Restore that object from a backup")
		}
		s.require(m, facts.EvidenceReferences, facts.EvidenceInfraCluster)
	},
}

const restoreOwner = "Restore that object, which leaves no orphan"

func missingOwner(s *proposal, m *facts.Machine, fault *facts.Fault) string {
	if fault.Object.Kind != "Cluster" {
		return fmt.Sprintf("Its %s %s does not exist. Some releases of the controller stop there without a word.",
			fault.Object.Kind, fault.Object.Name)
	}
	return fmt.Sprintf("Its %s %s does not exist. The controller stops there without a word%s.",
		fault.Object.Kind, fault.Object.Name, s.ifDeleting(m, ", so a deletion will never finish"))
}
