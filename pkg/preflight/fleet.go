package preflight

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/testimony"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var machineFailed = &check{
	id:      "machine-failed",
	summary: "The Machine has failed, and the controller has given up on it",
	explanation: "A warning in `doctor`. " +
		"In `delete`, and once it is deleting, it is info, and keeps the error in the report, since the deletion erases it.",
	machine: func(s *scope, m *facts.Machine) {
		if m.Error == "" && m.Phase != "Failed" {
			return
		}
		needsAction := s.intent.Diagnose && m.Deletion == nil
		failure := cmp.Or(text.Clip(m.Error), "no error is recorded")
		finding := s.report(either(needsAction, model.Warning, model.Info), m.Ref, "This Machine has failed: %s", failure)
		if needsAction {
			finding.offer(answerToFailure(s.Snapshot, m)...)
		}
	},
}

func answerToFailure(s *facts.Snapshot, m *facts.Machine) []remedy.Option {
	if node := s.Nodes[m.Node]; nodes.Ready(node) {
		look := remedy.Safe("Its Node is still ready, so there is no hurry. See whether the error still holds", lookInto(s, providerObject(m))...)
		return orGiveUp(s, m, "Once that is fixed, delete it", look)
	}
	if m.Phase != "Failed" {
		return orGiveUp(s, m, "If it stays so, delete it", remedy.Safe("See whether its provider still tries", lookInto(s, providerObject(m))...))
	}
	var mend remedy.Option
	if advice := testimony.Advice(m.Error); advice != "" && m.Node == "" {
		mend = remedy.Safe(advice, lookInto(s, providerObject(m))...)
	}
	return orGiveUp(s, m, "It will not recover. Fix the cause, or a successor fails the same way, and then delete it", mend)
}

var nodeMissing = &check{
	id:          "node-missing",
	summary:     "The Machine's Node no longer exists",
	explanation: "A warning. The instance may still run, and its deletion has nothing to drain.",
	machine: func(s *scope, m *facts.Machine) {
		if m.Node == "" || m.Deletion != nil || s.Nodes[m.Node] != nil || !s.require(m, facts.EvidenceNodes) {
			return
		}
		finding := s.report(model.Warning, m.Ref, "This Machine's Node no longer exists, though its instance may.%s",
			s.ifDeleting(m, " The deletion has nothing to drain.")).about(model.NodeRef(m.Node))
		if !s.judging() {
			restart := remedy.Disruptive("Restart the instance, so that its kubelet registers again")
			finding.offer(orGiveUp(s.Snapshot, m, "Delete the Machine", restart)...)
		}
	},
}

var duplicateInstance = &check{
	id:      "duplicate-instance",
	refuses: true,
	summary: "Two Machines name the same instance",
	explanation: "An error in `delete`, which would terminate the other Machine's instance; a warning in `doctor`. " +
		"It comes of copying a Machine with its providerID.",
	machine: func(s *scope, m *facts.Machine) {
		if s.byInstance == nil {
			s.byInstance = map[string][]*facts.Machine{}
			for _, other := range s.Machines {
				for _, key := range instanceKeys(other) {
					s.byInstance[key] = append(s.byInstance[key], other)
				}
			}
		}
		var others []*facts.Machine
		for _, key := range instanceKeys(m) {
			for _, other := range s.byInstance[key] {
				terminating := other.Deletion != nil && other.Deletion.Stage >= facts.StageInstance
				if other != m && !terminating && !slices.Contains(s.earlier(m), other) && !slices.Contains(others, other) {
					others = append(others, other)
				}
			}
		}
		if list, refs := listMachines(others); len(others) > 0 {
			s.report(either(s.judging(), model.Error, model.Warning), m.Ref, "Instance %s also belongs to %s.%s",
				cmp.Or(m.Instance.ID, m.Instance.ProviderID), list, s.ifDeleting(m, " Deleting this Machine terminates it for both.")).about(refs...).
				fix("Find out which Machine is the copy. Clear its spec.providerID, status.providerStatus and status.nodeRef before you delete it",
					s.CLI.On("describe", m.Ref))
		}
	},
}

// instanceKeys are the ways in which a Machine names its instance. An ID may be unique only within its zone or scope.
func instanceKeys(m *facts.Machine) []string {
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
		"or find none and leave this one running. " +
		"The same goes for a spec that names another region, zone, project or resource group than the providerID. " +
		"`delete` keeps a record of such an instance.",
	machine: func(s *scope, m *facts.Machine) {
		s.require(m, facts.EvidenceIdentity)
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
				fix("Correct the spec", s.CLI.On("edit", m.Ref))
		}
	},
}
