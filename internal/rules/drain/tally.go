package drain

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// tally counts some pods, and the successors that stand for them, by node.
type tally map[*node]int

func (t tally) add(n *node, count int) {
	if t[n] += count; t[n] == 0 {
		delete(t, n)
	}
}

// tallyOf counts a selection's pods once. From then on, the tally follows each of their moves.
func (r *run) tallyOf(s *selection) tally {
	if len(r.absent) > 0 { // a trial of preemption moves nothing
		return r.countAfresh(s.pods)
	}
	t := r.tallies[s]
	if t == nil {
		t = r.countAfresh(s.pods)
		r.tallies[s] = t
		for _, pod := range s.pods {
			c := r.courseOf(pod)
			c.talliedIn = append(c.talliedIn, t)
		}
	}
	return t
}

func (r *run) countAfresh(pods []*corev1.Pod) tally {
	t := make(tally, len(pods))
	for _, pod := range pods {
		r.eachPlace(pod, func(n *node) { t[n]++ })
	}
	return t
}

func (r *run) retally(pod *corev1.Pod, n *node, count int) {
	r.moveKin(r.shape(pod), n, count)
	for _, t := range r.courseOf(pod).talliedIn {
		t.add(n, count)
	}
}

// count tallies matching pods by domain. The namespace "" is all of them. eligible may be nil.
func (r *run) count(namespaces []string, selector labels.Selector, t *topology, eligible func(*node) bool) map[*domain]int {
	counts := map[*domain]int{}
	for _, namespace := range namespaces {
		s := r.matching(namespace, selector)
		if len(s.pods) == 0 {
			continue
		}
		for n, count := range r.tallyOf(s) {
			if d := r.domainOf(n, t); d != nil && (eligible == nil || eligible(n)) {
				counts[d] += count
			}
		}
	}
	return counts
}
