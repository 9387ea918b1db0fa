package preflight

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/handover"
	"github.com/kubectl-machine/kubectl-machine/internal/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var machineFailed = &check{
	id:          "machine-failed",
	summary:     "The Machine has failed, and the controller has given up on it",
	explanation: "A warning in `doctor`. In `delete`, and once it is deleting, it is info, and keeps the error in the report, since the deletion erases it.",
	machine: func(s *scope, m *model.Machine) {
		if m.Error == "" && m.Phase != "Failed" {
			return
		}
		needsAction := s.intent.Diagnose && m.Deletion == nil
		finding := s.report(either(needsAction, model.Warning, model.Info), m.Ref, "This Machine has failed: %s", cmp.Or(text.Clip(m.Error), "no error is recorded"))
		if needsAction {
			finding.offer(s.deleteOption("It will not recover. Mend the cause, or a successor fails the same way, and then delete it", m.Ref))
		}
	},
}

var nodeMissing = &check{
	id:          "node-missing",
	summary:     "The Machine's Node no longer exists",
	explanation: "A warning. The instance may still run, and its deletion has nothing to drain.",
	machine: func(s *scope, m *model.Machine) {
		if m.Node == "" || m.Deletion != nil || s.Nodes[m.Node] != nil || !s.can(m, model.EvidenceNodes) {
			return
		}
		finding := s.report(model.Warning, m.Ref, "This Machine's Node no longer exists, though its instance may.%s", s.ifDeleting(m, " The deletion has nothing to drain.")).about(nodeRef(m.Node))
		if !s.judging() {
			finding.offer(remedy.Disruptive("Restart the instance, so that its kubelet registers again"), s.deleteOption("Delete the Machine", m.Ref))
		}
	},
}

var nodeWithoutMachine = &check{
	id:      "node-without-machine",
	summary: "A Node has no Machine, so nothing will ever terminate its instance",
	explanation: "A warning once its Machine is known to be gone or the Node is 20 minutes old, and info before. " +
		"It applies only where Machines manage the other Nodes of the same role, and not to those of Karpenter, EKS, a MachinePool or a twin in another API.",
	fleet: func(s *scope) {
		if s.judging() || len(s.Machines) == 0 || !s.can(nil, model.EvidenceMachines, model.EvidenceNodes) {
			return
		}
		claimed, managedRole := map[string]bool{}, map[bool]bool{}
		for _, m := range s.Machines {
			claimed[m.Node], claimed[m.Instance.ProviderID], claimed[m.Name], claimed[m.Path()] = true, true, true, true
			managedRole[m.ControlPlane] = managedRole[m.ControlPlane] || m.Node != ""
		}
		delete(claimed, "")
		annotation := s.Machines[0].API.NodeAnnotation
		for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
			node := s.Nodes[name]
			former := node.Annotations[annotation]
			managed := former != "" || node.Spec.ProviderID != "" && managedRole[nodes.ControlPlane(node)]
			if !managed || claimed[name] || claimed[node.Spec.ProviderID] || claimed[former] || node.DeletionTimestamp != nil {
				continue
			}
			if keeper, kept := s.Keepers[name]; kept {
				if keeper.Unseen && former != "" {
					s.report(model.Unknown, nodeRef(name), "This Node has no Machine here, and names %s, which was not read.", keeper.Name)
				}
				continue
			}
			if former == "" && s.Time.Sub(node.CreationTimestamp.Time) < 20*time.Minute {
				s.report(model.Info, nodeRef(name), "This Node has no Machine yet.")
				continue
			}
			s.report(model.Warning, nodeRef(name), "This Node has no Machine, so nothing will ever terminate its instance. That is what a stripped finalizer leaves behind.").
				offer(s.clearNode(node)...)
		}
	},
}

// clearNode offers to delete only a Node that does not report, since a running kubelet proves that its instance is there.
func (s *scope) clearNode(node *corev1.Node) []remedy.Option {
	i := provider.Identify(provider.Clues{ProviderID: node.Spec.ProviderID})
	inspect := provider.Advise(model.Record{Provider: i.Provider, InstanceID: i.ID, Region: cmp.Or(i.Region, s.Cluster.Region), Zone: i.Zone, Lookup: i.Lookup}).Inspect
	options := one(remedy.Safe("Find the instance, so that you can drain the Node and terminate it", inspect))
	if provider.Scannable(i.Provider, s.Machines[0].APIGroup) {
		options = one(remedy.Safe("Find and record the instance, so that \"orphans terminate\" can take it", shell.Plugin(s.CLI, "orphans", "scan", "--record")))
	}
	if nodes.Unreachable(node) {
		const remove = "If the instance is gone, delete the Node; its labels and taints are lost, and its pods are started elsewhere"
		options = append(options, remedy.Destructive(remove, s.workload("delete", nodeRef(node.Name))))
	}
	return options
}

var duplicateInstance = &check{
	id:          "duplicate-instance",
	summary:     "Two Machines name the same instance",
	explanation: "An error in `delete`, which would terminate the other Machine's instance; a warning in `doctor`. It comes of copying a Machine with its providerID.",
	machine: func(s *scope, m *model.Machine) {
		if s.byInstance == nil {
			s.byInstance = map[string][]*model.Machine{}
			for _, other := range s.Machines {
				for _, key := range instanceKeys(other) {
					s.byInstance[key] = append(s.byInstance[key], other)
				}
			}
		}
		var others []*model.Machine
		for _, key := range instanceKeys(m) {
			for _, other := range s.byInstance[key] {
				terminating := other.Deletion != nil && other.Deletion.Stage >= model.StageInstance
				if other != m && !terminating && !slices.Contains(s.earlier(m), other) && !slices.Contains(others, other) {
					others = append(others, other)
				}
			}
		}
		if list, refs := names(others); len(others) > 0 {
			s.report(either(s.judging(), model.Error, model.Warning), m.Ref, "Instance %s also belongs to %s.%s",
				cmp.Or(m.Instance.ID, m.Instance.ProviderID), list, s.ifDeleting(m, " Deleting this Machine terminates it for both.")).about(refs...).
				fix("Find out which Machine is the copy. Clear its spec.providerID, status.providerStatus and status.nodeRef before you delete it", s.own("describe", m.Ref))
		}
	},
}

// instanceKeys are the ways in which a Machine names its instance. An ID may be unique only within its zone or scope.
func instanceKeys(m *model.Machine) []string {
	var keys []string
	i := m.Instance
	if i.ProviderID != "" {
		keys = append(keys, i.ProviderID)
	}
	if i.ID != "" {
		keys = append(keys, strings.ToLower(path.Join(i.Provider, i.Zone, i.Lookup.Scope["project"], i.Lookup.Scope["hostNamespace"], i.ID)))
	}
	return keys
}

var foreignCluster = &check{
	id:      "foreign-cluster",
	summary: "The Machine's cluster label or region is not this cluster's",
	explanation: "A warning. Providers look instances up by that label and region, so the controller may act on another cluster's instance, " +
		"or find none and leave this one running. The same goes for a spec that names another region, zone, project or resource group than the providerID. " +
		"`delete` keeps a record of such an instance.",
	machine: func(s *scope, m *model.Machine) {
		s.can(m, model.EvidenceIdentity)
		const consequence = "The controller may act on another cluster's instance, or miss this one."
		if ours := s.Cluster.InfraID; ours != "" && m.Cluster != "" && m.Cluster != ours {
			s.report(model.Warning, m.Ref, "This Machine is labelled for cluster %s, but this cluster is %s. %s", m.Cluster, ours, consequence).
				fix("Check which cluster's tag its instance carries")
		}
		if ours := s.Cluster.Region; ours != "" && m.Instance.Region != "" && !strings.EqualFold(m.Instance.Region, ours) {
			s.report(model.Warning, m.Ref, "This Machine is in region %s, but this cluster is in %s. %s", m.Instance.Region, ours, consequence).
				fix("Check whose instance it is")
		}
		if m.Instance.Misplaced != "" {
			s.report(model.Warning, m.Ref, "This Machine's spec names %s, where its instance is. %s", m.Instance.Misplaced, consequence).
				fix("Correct the spec", s.own("edit", m.Ref))
		}
	},
}

var openOrphan = &check{
	id:      "open-orphan",
	summary: "A recorded instance may still be running",
	explanation: "A warning for each orphan record of this cluster that has not been closed or forgotten. " +
		"Info for the [pending records](orphans.md#pending-records) of deletions whose end nothing shows. Unknown for each store or record that cannot be read.",
	fleet: func(s *scope) {
		if s.judging() || s.Offline && len(s.Machines) == 0 && len(s.Records) == 0 {
			return
		}
		for _, gap := range s.Gaps {
			if gap.Evidence == model.EvidenceRecords {
				s.reportUnread(s.namespaceRef(), gap.Reason)
			}
		}
		var unsettled []model.Ref
		for _, r := range s.Records {
			r = record.Review(r, s.Snapshot)
			if record.Unsettled(r, s.Snapshot) {
				unsettled = append(unsettled, r.Machine)
			}
			if !r.State.Orphaned() || !record.Of(r, s.Cluster) {
				continue
			}
			object := r.Machine
			if object.Name == "" {
				object = model.Ref{Kind: "Instance", Name: record.Title(r)}
			}
			what := "An instance was left behind, and may still be running and costing money."
			if r.State == model.StateLeftovers {
				what = "An instance is gone, but has left " + text.Count(len(r.Leftovers), "thing") + " behind."
			}
			s.report(model.Warning, object, "%s", handover.Signature{By: r.RecordedBy, Why: r.Why}.After(what, "Recorded")).
				fix("Check on it, then terminate it or forget the record", shell.Plugin(s.CLI, "orphans", "verify"))
		}
		if len(unsettled) > 0 {
			s.report(model.Info, s.namespaceRef(), "Nothing shows yet that the instances of these deleted Machines were terminated: %s.", paths(unsettled)).
				about(unsettled...).fix("Ask the cloud", shell.Plugin(s.CLI, "orphans", "verify"))
		}
	},
}
