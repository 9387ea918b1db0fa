package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// course is what has become of one pod in a run.
type course struct {
	evicted bool
	// recovered is true while the pod, having been unready, or its successor is ready; mended, once that has been seen.
	recovered, mended bool
	// places are where its successors are.
	places []*node
	// talliedIn are the tallies that count it.
	talliedIn []tally
}

func (r *run) courseOf(pod *corev1.Pod) *course {
	if r.allCourses != nil {
		return &r.allCourses[r.shape(pod).number]
	}
	c := r.courses[pod]
	if c == nil {
		c = &course{}
		r.courses[pod] = c
	}
	return c
}

// eachPlace visits the nodes that a pod, or the successors that stand for it, are on at this point of the run.
func (r *run) eachPlace(pod *corev1.Pod, visit func(*node)) {
	c := r.courseOf(pod)
	if n := r.shape(pod).home; n != nil && Live(pod) && !c.evicted && !r.absent[placement{pod, n}] {
		visit(n)
	}
	for _, n := range c.places {
		if !r.absent[placement{pod, n}] {
			visit(n)
		}
	}
}

// podsOn returns what runs on a node at this point of the run.
func (r *run) podsOn(n *node) []*corev1.Pod {
	pods := slices.DeleteFunc(slices.Clone(n.pods), func(pod *corev1.Pod) bool { return r.courseOf(pod).evicted })
	return slices.DeleteFunc(append(pods, r.guests[n]...), func(pod *corev1.Pod) bool { return r.absent[placement{pod, n}] })
}

// put takes the room for a pod's successor on a node.
func (r *run) put(pod *corev1.Pod, n *node) {
	r.occupy(pod, n, 1)
	r.retally(pod, n, 1)
	c := r.courseOf(pod)
	c.places, r.guests[n] = append(c.places, n), append(r.guests[n], pod)
}

// remove takes a pod, or the successor that stands for it, off a node.
func (r *run) remove(pod *corev1.Pod, n *node) {
	c := r.courseOf(pod)
	if i := slices.Index(r.guests[n], pod); i >= 0 {
		j := slices.Index(c.places, n)
		r.guests[n], c.places = slices.Delete(r.guests[n], i, i+1), slices.Delete(c.places, j, j+1)
		r.retally(pod, n, -1)
	} else if !c.evicted {
		c.evicted = true
		r.retally(pod, r.shape(pod).home, -1) // not n, where that is a future node which has borrowed the pod
	}
	r.occupy(pod, n, -1)
}

// occupy adds a pod's requests to a node, or with -1 takes them off.
func (r *run) occupy(pod *corev1.Pod, n *node, sign int64) {
	r.taken.add(n, r.shape(pod).requests, sign)
}

// selection is the pods that a selector picks.
type selection struct{ pods []*corev1.Pod }

type selectionKey struct{ namespace, selector string }

// matching takes the namespace "" for all of them.
func (x *Index) matching(namespace string, selector labels.Selector) *selection {
	if _, selects := selector.Requirements(); !selects {
		return &selection{}
	}
	key := selectionKey{namespace, selector.String()}
	if known := x.selections[key]; known != nil {
		return known
	}
	among := x.podsIn[namespace]
	if namespace == "" {
		among = x.Pods
	}
	s := &selection{}
	for _, pod := range among {
		if selector.Matches(labels.Set(pod.Labels)) {
			s.pods = append(s.pods, pod)
		}
	}
	x.selections[key] = s
	return s
}

// aversion is one term of a pod's anti-affinity.
type aversion struct {
	of          *corev1.Pod
	selector    labels.Selector
	topologyKey string
}
