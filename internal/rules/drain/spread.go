package drain

import (
	"maps"
	"slices"

	"k8s.io/utils/ptr"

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
func (r *run) spreadRule(pod *shape, spread corev1.TopologySpreadConstraint, selector labels.Selector) rule {
	t, eligible := r.topology(spread.TopologyKey), r.countsInSkew(pod, spread)
	counts := r.count([]string{pod.Namespace}, selector, t, eligible)
	least, self := 0, 0
	enoughDomains := spread.MinDomains == nil || len(counts) >= int(*spread.MinDomains)
	if len(counts) > 0 && enoughDomains && !r.hasEmptyDomain(t, counts, eligible) {
		least = slices.Min(slices.Collect(maps.Values(counts)))
	}
	if selector.Matches(labels.Set(pod.Labels)) {
		self = 1
	}
	return func(n *node) string {
		d := r.domainOf(n, t)
		return refuseIf(d == nil || counts[d]+self-least > int(spread.MaxSkew), "ruled out by topology spread")
	}
}

func (r *run) hasEmptyDomain(t *topology, counts map[*domain]int, eligible func(*node) bool) bool {
	counted := func(n *node) bool { return r.isThere(n) && !r.gone[n.Name] && eligible(n) }
	isEmpty := func(d *domain) bool { return counts[d] == 0 && slices.ContainsFunc(d.present, counted) }
	return slices.ContainsFunc(t.present, isEmpty) || slices.ContainsFunc(r.nodes[len(r.present):], func(future *node) bool {
		d := r.domainOf(future, t)
		return d != nil && counts[d] == 0 && counted(future)
	})
}

// countsInSkew tells the nodes that count in a constraint's skew.
func (r *run) countsInSkew(pod *shape, spread corev1.TopologySpreadConstraint) func(*node) bool {
	var demanded []*topology
	for _, each := range pod.Spec.TopologySpreadConstraints {
		if each.WhenUnsatisfiable == corev1.DoNotSchedule {
			demanded = append(demanded, r.topology(each.TopologyKey))
		}
	}
	honoursAffinity := ptr.Deref(spread.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor
	honoursTaints := ptr.Deref(spread.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor
	return func(n *node) bool {
		if slices.ContainsFunc(demanded, func(t *topology) bool { return r.domainOf(n, t) == nil }) {
			return false
		}
		if honoursAffinity && !pod.accepts(n) {
			return false
		}
		return !honoursTaints || !r.closed(n) && !r.away.has(n) && untolerated(pod.Pod, n.taints) == ""
	}
}
