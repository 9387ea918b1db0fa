package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// eachPlace visits the nodes that a pod, or the successors that stand for it, are on at this point of the run.
func (r *run) eachPlace(pod *corev1.Pod, visit func(*node)) {
	if n := r.byName[pod.Spec.NodeName]; n != nil && Live(pod) && !r.evicted[pod] && !r.absent[placement{pod, n}] {
		visit(n)
	}
	for _, n := range r.places[pod] {
		if !r.absent[placement{pod, n}] {
			visit(n)
		}
	}
}

// podsOn returns what runs on a node at this point of the run.
func (r *run) podsOn(n *node) []*corev1.Pod {
	pods := slices.DeleteFunc(slices.Clone(n.pods), func(pod *corev1.Pod) bool { return r.evicted[pod] })
	return slices.DeleteFunc(append(pods, r.guests[n]...), func(pod *corev1.Pod) bool { return r.absent[placement{pod, n}] })
}

// put takes the room for a pod's successor on a node.
func (r *run) put(pod *corev1.Pod, n *node) {
	r.occupy(pod, n, 1)
	r.retally(pod, n, 1)
	r.places[pod], r.guests[n] = append(r.places[pod], n), append(r.guests[n], pod)
}

// remove takes a pod, or the successor that stands for it, off a node.
func (r *run) remove(pod *corev1.Pod, n *node) {
	if i := slices.Index(r.guests[n], pod); i >= 0 {
		j := slices.Index(r.places[pod], n)
		r.guests[n], r.places[pod] = slices.Delete(r.guests[n], i, i+1), slices.Delete(r.places[pod], j, j+1)
		r.retally(pod, n, -1)
	} else if !r.evicted[pod] {
		r.evicted[pod] = true
		r.retally(pod, r.byName[pod.Spec.NodeName], -1) // not n, where that is a future node which has borrowed the pod
	}
	r.occupy(pod, n, -1)
}

// occupy adds a pod's requests to a node, or with -1 takes them off.
func (r *run) occupy(pod *corev1.Pod, n *node, sign int64) {
	taken := r.taken[n]
	r.taken[n] = taken.plus(r.shape(pod).requests, sign)
}

type podSelection struct{ namespace, selector string }

// matching returns the pods that a selector picks. The namespace "" is all of them.
func (x *Index) matching(namespace string, selector labels.Selector) []*corev1.Pod {
	if _, selects := selector.Requirements(); !selects {
		return nil
	}
	key := podSelection{namespace, selector.String()}
	if pods, known := x.selections[key]; known {
		return pods
	}
	among := x.podsIn[namespace]
	if namespace == "" {
		among = x.Pods
	}
	var pods []*corev1.Pod
	for _, pod := range among {
		if selector.Matches(labels.Set(pod.Labels)) {
			pods = append(pods, pod)
		}
	}
	x.selections[key] = pods
	return pods
}

// podsOf returns the live pods of one controller, as far as they were read.
func (x *Index) podsOf(owner string) []*corev1.Pod { return x.owned[owner] }

// aversion is one term of a pod's anti-affinity.
type aversion struct {
	of          *corev1.Pod
	selector    labels.Selector
	topologyKey string
}
