package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// rule says why a node cannot take a pod; empty if it can.
type rule func(*node) string

func anywhere(*node) string { return "" }

// neighbourRules covers the constraints that depend on other pods. known is false if some of those were not read.
func (r *run) neighbourRules(s *shape) (all rule, known bool) {
	pod := s.Pod
	if s.indifferent {
		return anywhere, true
	}
	known = true
	need := func(namespaces []string, selector labels.Selector) {
		for _, namespace := range namespaces {
			known = r.have(facts.PodQuery{Namespace: namespace, Selector: selector.String()}) && known
		}
	}
	rules := []rule{r.existingAntiAffinity(pod), r.portsFree(s)}
	for _, term := range antiAffinity(pod) {
		selector := Selector(term.LabelSelector)
		if term.TopologyKey != corev1.LabelHostname { // a candidate node's own pods are read anyway
			need(namespacesOf(pod, term), selector)
		}
		t := r.topology(term.TopologyKey)
		counts := r.count(namespacesOf(pod, term), selector, t, nil)
		rules = append(rules, func(n *node) string { return refuseIf(counts[r.domainOf(n, t)] > 0, "ruled out by pod anti-affinity") })
	}
	for _, term := range affinity(pod) {
		selector := Selector(term.LabelSelector)
		need(namespacesOf(pod, term), selector)
		t := r.topology(term.TopologyKey)
		counts := r.count(namespacesOf(pod, term), selector, t, nil)
		firstOfItsKind := len(counts) == 0 && termMatches(pod, term, pod)
		rules = append(rules, func(n *node) string {
			d := r.domainOf(n, t)
			alone := counts[d] == 0 && !firstOfItsKind
			return refuseIf(d == nil || alone, "ruled out by pod affinity")
		})
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			selector := spreadSelector(pod, spread)
			need([]string{pod.Namespace}, selector)
			rules = append(rules, r.spreadRule(s, spread, selector))
		}
	}
	return func(n *node) string {
		for _, rule := range rules {
			if refusal := rule(n); refusal != "" {
				return refusal
			}
		}
		return ""
	}, known
}

func refuseIf(refused bool, reason string) string {
	if refused {
		return reason
	}
	return ""
}

// existingAntiAffinity applies the anti-affinity of the pods already there.
func (r *run) existingAntiAffinity(pod *corev1.Pod) rule {
	type label struct{ key, value string }
	closed := map[label]bool{}
	for _, namespace := range []string{pod.Namespace, ""} {
		for _, a := range r.aversions[namespace] {
			if !a.selector.Matches(labels.Set(pod.Labels)) {
				continue
			}
			r.eachPlace(a.of, func(n *node) {
				if value, labelled := n.Labels[a.topologyKey]; labelled {
					closed[label{a.topologyKey, value}] = true
				}
			})
		}
	}
	return func(n *node) string {
		if len(closed) == 0 {
			return ""
		}
		for key, value := range n.Labels {
			if closed[label{key, value}] {
				return "ruled out by pod anti-affinity"
			}
		}
		return ""
	}
}

func affinity(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		return a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func antiAffinity(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		return a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func selectsNamespacesByLabel(term corev1.PodAffinityTerm) bool {
	return term.NamespaceSelector != nil && !Selector(term.NamespaceSelector).Empty()
}

func namespacesOf(owner *corev1.Pod, term corev1.PodAffinityTerm) []string {
	switch {
	case term.NamespaceSelector != nil:
		return []string{""}
	case len(term.Namespaces) > 0:
		return term.Namespaces
	}
	return []string{owner.Namespace}
}

func termMatches(owner *corev1.Pod, term corev1.PodAffinityTerm, pod *corev1.Pod) bool {
	namespaces := namespacesOf(owner, term)
	inScope := namespaces[0] == "" || slices.Contains(namespaces, pod.Namespace)
	return inScope && Selector(term.LabelSelector).Matches(labels.Set(pod.Labels))
}
