package preflight

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/pending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var nodeWithoutMachine = &check{
	id:      "node-without-machine",
	summary: "A Node has no Machine, so nothing will ever terminate its instance",
	explanation: "A warning once its Machine is known to be gone or the Node is 20 minutes old, and info before. " +
		"It gives way to `open-orphan` once the instance has a record. It applies only where Machines manage the other Nodes of the same role, " +
		"and not to those of Karpenter, EKS, a MachinePool or a twin in another API.",
	fleet: func(s *scope) {
		if s.judging() || len(s.Machines) == 0 || !s.require(nil, facts.EvidenceMachines, facts.EvidenceNodes) {
			return
		}
		orphans := openOrphans(s.Snapshot)
		for _, node := range nodes.Strays(s.Snapshot) {
			former := nodes.Former(s.Snapshot, node)
			manager, managed := s.NodeManagers[node.Name]
			switch {
			case managed && manager.Unseen && former != "":
				s.report(model.Unknown, model.NodeRef(node.Name), "This Node has no Machine here, and names %s, which was not read.", manager.Name)
			case slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return nodes.Unlinked(s.Snapshot, m) == node }):
			case managed || slices.ContainsFunc(orphans, func(r model.Record) bool { return runsOn(node, r) }):
			case former == "" && s.Time.Sub(node.CreationTimestamp.Time) < 20*time.Minute:
				s.report(model.Info, model.NodeRef(node.Name), "This Node has no Machine yet.")
			default:
				reportStray(s, node, former)
			}
		}
	},
}

func reportStray(s *scope, node *corev1.Node, former string) {
	instance := provider.InstanceAt(node.Spec.ProviderID)
	title := "its instance"
	if instance.ID != "" {
		title = "instance " + path.Base(instance.ID)
	}
	message := fmt.Sprintf("This Node has no Machine, so nothing will ever terminate %s.", title)
	if former != "" {
		message += fmt.Sprintf(" Its Machine %s is gone, which is what a stripped finalizer leaves behind.", path.Base(former))
	}
	work, drainIt := describeWorkOn(s.proposal, node)
	options := one(findInstance(s.Snapshot, instance, former))
	if former != "" { // any other may have been added by hand, and be wanted
		options = append(options, drainIt)
	}
	if nodes.Unreachable(node) { // a running kubelet proves that its instance is there
		options = append(options, deleteNodeOption(s.Snapshot, node))
	}
	s.report(model.Warning, model.NodeRef(node.Name), "%s%s", message, work).offer(options...)
}

func deleteNodeOption(s *facts.Snapshot, node *corev1.Node) remedy.Option {
	const remove = "If the instance is gone, delete the Node; its labels and taints are lost, and its pods are started elsewhere"
	return remedy.Destructive(remove, s.WorkloadCLI.On("delete", model.NodeRef(node.Name)))
}

func findInstance(s *facts.Snapshot, instance facts.Instance, former string) remedy.Option {
	askable := provider.CanBeAsked(instance.Provider) && former != ""
	traceable := provider.Scannable(instance.Provider, s.Machines[0].APIGroup) || askable
	summary := `Find and record the instance, so that "orphans terminate" can take it`
	if former == "" {
		summary = "See whether its instance ever was a Machine's, and record it if so. If not, the Node may have been added by hand"
	}
	if traceable {
		return remedy.Safe(summary, s.CLI.Plugin("orphans", "scan", "--record"))
	}
	instance.Region = cmp.Or(instance.Region, s.Cluster.Region)
	inspect := provider.Advise(provider.RecordOf(&facts.Machine{Instance: instance}, model.Cluster{})).Inspect
	return remedy.Safe("Find the instance, so that you can drain the Node and terminate it", inspect)
}

// describeWorkOn words what a Node without a Machine still runs, and what its drain would meet. Both results are empty if it runs nothing.
func describeWorkOn(s *proposal, node *corev1.Node) (string, remedy.Option) {
	manual := drain.Manual(s.Snapshot, node)
	if len(manual.Pods) == 0 {
		return "", remedy.Option{}
	}
	words := fmt.Sprintf(" Node %s still runs %s.", node.Name, text.List(manual.Pods))
	for _, f := range worstFirst(s.newScope(model.Intent{Targets: []model.Ref{model.NodeRef(node.Name)}}).runOnNodes()) {
		if f.Severity == model.Error && f.Check != unmanagedPod.id {
			words += fmt.Sprintf(" Its drain would meet %s: %s", f.Check, f.Message)
			break
		}
	}
	const summary = "Drain the Node%s; its pods restart elsewhere, and their emptyDir data is lost"
	return words, remedy.Destructive(fmt.Sprintf(summary, manual.Loss()), manual.Command)
}

func runsOn(node *corev1.Node, r model.Record) bool {
	if r.InstanceID == "" && r.ProviderID == "" {
		return r.Node == node.Name
	}
	return provider.Same(provider.InstanceOf(r), provider.InstanceAt(node.Spec.ProviderID))
}

// openOrphans returns this cluster's records that have a sign of a leak.
func openOrphans(s *facts.Snapshot) []model.Record {
	var open []model.Record
	for _, r := range s.Records {
		if r = pending.Review(r, s); r.State.Orphaned() && record.Of(r, s.Cluster) {
			open = append(open, r)
		}
	}
	return open
}

var openOrphan = &check{
	id:      "open-orphan",
	summary: "A recorded instance may still be running",
	explanation: "A warning for each orphan record of this cluster that has not been closed or forgotten. " +
		"Info for the [pending records](orphans.md#pending-records) of deletions whose end nothing shows. " +
		"Unknown for each store or record that cannot be read.",
	fleet: func(s *scope) {
		emptyDump := s.Offline && len(s.Machines) == 0 && len(s.Records) == 0
		if s.judging() || emptyDump {
			return
		}
		for _, gap := range s.Gaps {
			if gap.Evidence == facts.EvidenceRecords {
				s.reportUnread(namespaceRef(s.Snapshot), gap.Reason)
			}
		}
		for _, r := range openOrphans(s.Snapshot) {
			reportOrphan(s, r)
		}
		var unsettled []model.Ref
		for _, r := range s.Records {
			if pending.Unsettled(pending.Review(r, s.Snapshot), s.Snapshot) {
				unsettled = append(unsettled, r.Machine)
			}
		}
		if len(unsettled) > 0 {
			s.report(model.Info, namespaceRef(s.Snapshot), "Nothing shows yet that the instances of these deleted Machines were terminated: %s.",
				paths(unsettled)).about(unsettled...).fix("Ask the cloud", s.CLI.Plugin("orphans", "verify"))
		}
	},
}

func reportOrphan(s *scope, r model.Record) {
	object := r.Machine
	if object.Name == "" {
		object = model.Ref{Kind: "Instance", Name: record.Title(r)}
	}
	what := "An instance was left behind, and may still be running and costing money."
	if r.State == model.StateLeftovers {
		what = "An instance is gone, but has left " + text.Count(len(r.Leftovers), "thing") + " behind."
	}
	var related []model.Ref
	var drainIt remedy.Option
	for _, m := range s.Machineless {
		if node := s.Nodes[m.Node]; runsOn(node, r) && r.State != model.StateLeftovers {
			var work string
			work, drainIt = describeWorkOn(s.proposal, node)
			what, related = what+work, append(related, m.Ref)
		}
	}
	finding := s.report(model.Warning, object, "%s", record.Requester{By: r.RecordedBy, Why: r.Why}.After(what, "Recorded")).about(related...)
	if !provider.CanBeAsked(r.Provider) {
		finding.offer(remedy.Safe("See how to find it; remove it by hand, and then forget the record", s.CLI.Plugin("orphans", "list")), drainIt)
		return
	}
	look := remedy.Safe("Ask the cloud whether it still exists", s.CLI.Plugin("orphans", "verify"))
	if r.State == model.StateRunning || r.State == model.StateLeftovers {
		look = remedy.Safe("See what would be removed, and with what proof", s.CLI.Plugin("orphans", "terminate", record.Title(r), "--dry-run"))
	}
	end := remedy.Destructive("Terminate it, which asks first; the instance and its local data go for good",
		s.CLI.Plugin("orphans", "terminate", record.Title(r)))
	finding.offer(look, drainIt, end)
}
