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

// group names pods: a controller's, or a selection.
type group struct {
	family    *family
	selection *selection
}

// tallyOf counts a group's pods once. From then on, the tally follows each of their moves.
func (r *run) tallyOf(g group, pods []*corev1.Pod) tally {
	if len(r.absent) > 0 { // a trial of preemption moves nothing
		return r.countAfresh(pods)
	}
	t := r.tallies[g]
	if t == nil {
		t = r.countAfresh(pods)
		r.tallies[g] = t
		for _, pod := range pods {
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
	for _, t := range r.courseOf(pod).talliedIn {
		t.add(n, count)
	}
}

// siblingsOf counts the pods of this one's controller.
func (r *run) siblingsOf(pod *corev1.Pod) tally {
	f := r.shape(pod).family
	return r.tallyOf(group{family: f}, f.pods)
}

// count tallies matching pods by domain. The namespace "" is all of them. eligible may be nil.
func (r *run) count(namespaces []string, selector labels.Selector, t *topology, eligible func(*node) bool) map[*domain]int {
	counts := map[*domain]int{}
	for _, namespace := range namespaces {
		s := r.matching(namespace, selector)
		if len(s.pods) == 0 {
			continue
		}
		for n, count := range r.tallyOf(group{selection: s}, s.pods) {
			if d := r.domainOf(n, t); d != nil && (eligible == nil || eligible(n)) {
				counts[d] += count
			}
		}
	}
	return counts
}
