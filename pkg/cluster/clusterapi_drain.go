package cluster

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// addDrainPolicy puts the drain label ahead of the rules, which apply in the order of their names.
func (r *references) addDrainPolicy(m *facts.Machine, machine *clusterv1.Machine) {
	m.Drain.Timeout = time.Duration(ptr.Deref(machine.Spec.Deletion.NodeDrainTimeoutSeconds, 0)) * time.Second
	_, noWait := m.Annotations[clusterv1.ExcludeWaitForNodeVolumeDetachAnnotation]
	m.Drain.AwaitsVolumes = !noWait
	m.Drain.Label = clusterv1.PodDrainLabel
	infraDeleting := m.Infra != nil && !m.Infra.DeletedAt.IsZero()
	losesInfra := infraDeleting || m.Fault(facts.FaultNoInfra) != nil
	if m.Deletion == nil && losesInfra {
		m.Drain.MayBeSkipped = "its InfraMachine is missing or being deleted, and from v1.14 Cluster API then skips the drain"
	}
	var clusterLabels labels.Set
	if r.cluster != nil {
		clusterLabels = r.cluster.Labels
	}
	for _, rule := range r.rules {
		if len(rule.Spec.Machines) > 0 && !slices.ContainsFunc(rule.Spec.Machines, func(s clusterv1.MachineDrainRuleMachineSelector) bool {
			return selectorOf(s.Selector).Matches(labels.Set(m.Labels)) && selectorOf(s.ClusterSelector).Matches(clusterLabels)
		}) {
			continue
		}
		selectors := rule.Spec.Pods
		if len(selectors) == 0 {
			selectors = []clusterv1.MachineDrainRulePodSelector{{}}
		}
		for _, s := range selectors {
			m.Drain.Rules = append(m.Drain.Rules, facts.DrainRule{
				Action: facts.DrainAction(rule.Spec.Drain.Behavior), Order: int(ptr.Deref(rule.Spec.Drain.Order, 0)),
				Pods: selectorOf(s.Selector), Namespaces: r.namespacesOf(selectorOf(s.NamespaceSelector)),
			})
		}
	}
}

func (r *references) namespacesOf(selector labels.Selector) map[string]bool {
	if selector.Empty() {
		return nil
	}
	matching := map[string]bool{}
	for _, namespace := range r.namespaces {
		matching[namespace.Name] = selector.Matches(labels.Set(namespace.Labels))
	}
	return matching
}

// skipDrains marks the Machines for which the controller leaves out every step that needs the workload cluster.
func (r *references) skipDrains() {
	labelled := func(m *facts.Machine) bool { return labels.Set(m.Labels).Has(clusterv1.MachineControlPlaneLabel) }
	planes, staying := 0, 0
	for _, m := range r.snapshot.Machines {
		if labelled(m) {
			planes++
			if m.Deletion == nil {
				staying++
			}
		}
	}
	mayHaveProvider := r.cluster == nil || r.cluster.Spec.ControlPlaneRef.Kind != ""
	hosted := planes == 0 && mayHaveProvider
	allRead := r.snapshot.Unread(facts.EvidenceMachines, "") == ""
	for _, m := range r.snapshot.Machines {
		isLast := staying == 1 && labelled(m) && m.Deletion == nil
		noneRemains := staying == 0 || isLast
		switch {
		case r.cluster != nil && r.cluster.DeletionTimestamp != nil:
			m.Drain.Skipped = "its Cluster is being deleted"
		case !hosted && allRead && noneRemains:
			m.Drain.Skipped = "no control-plane Machine remains"
		case m.Node != "":
			continue
		}
		m.Drain.AwaitsVolumes = false
		m.Hooks = slices.DeleteFunc(m.Hooks, func(h facts.Hook) bool { return h.Stage == facts.StagePreDrainHook })
	}
}
