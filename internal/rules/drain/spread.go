package drain

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func spreadSelector(pod *corev1.Pod, spread corev1.TopologySpreadConstraint) labels.Selector {
	selector := Selector(spread.LabelSelector)
	for _, key := range spread.MatchLabelKeys {
		if value, ok := pod.Labels[key]; ok {
			same, _ := labels.SelectorFromSet(labels.Set{key: value}).Requirements()
			selector = selector.Add(same...)
		}
	}
	return selector
}

// spreadRule counts a cordoned node as an empty domain, as the scheduler does unless told to honour taints.
func (r *run) spreadRule(pod *corev1.Pod, spread corev1.TopologySpreadConstraint) rule {
	eligible := func(n *node) bool { return r.isDomain(pod, spread, n) }
	selector := spreadSelector(pod, spread)
	counts := r.count([]string{pod.Namespace}, selector, spread.TopologyKey, eligible)
	for _, n := range r.nodes {
		if value, labelled := n.Labels[spread.TopologyKey]; labelled && r.isThere(n) && !r.gone[n.Name] && eligible(n) {
			counts[value] += 0
		}
	}
	least, self := 0, 0
	enoughDomains := spread.MinDomains == nil || len(counts) >= int(*spread.MinDomains)
	if len(counts) > 0 && enoughDomains {
		least = slices.Min(slices.Collect(maps.Values(counts)))
	}
	if selector.Matches(labels.Set(pod.Labels)) {
		self = 1
	}
	return func(n *node) string {
		value, labelled := n.Labels[spread.TopologyKey]
		return refuseIf(!labelled || counts[value]+self-least > int(spread.MaxSkew), "ruled out by topology spread")
	}
}

// isDomain is true of a node that counts in a constraint's skew.
func (r *run) isDomain(pod *corev1.Pod, spread corev1.TopologySpreadConstraint, n *node) bool {
	for _, each := range pod.Spec.TopologySpreadConstraints {
		if _, labelled := n.Labels[each.TopologyKey]; !labelled && each.WhenUnsatisfiable == corev1.DoNotSchedule {
			return false
		}
	}
	if policy := spread.NodeAffinityPolicy; policy == nil || *policy == corev1.NodeInclusionPolicyHonor {
		if matches, _ := r.shape(pod).affinity.Match(n.Node); !matches {
			return false
		}
	}
	if policy := spread.NodeTaintsPolicy; policy != nil && *policy == corev1.NodeInclusionPolicyHonor {
		return !r.closed(n) && !r.away[n] && untolerated(pod, n.Spec.Taints) == ""
	}
	return true
}
