package drain

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// shape is what a run needs of a pod, worked out once.
type shape struct {
	*corev1.Pod
	requests  amounts
	hostPorts []corev1.ContainerPort
	affinity  nodeaffinity.RequiredNodeAffinity
	budgets   []*budget
	ready     bool
	// home and workload are nil if it has none, or they were not read.
	home     *node
	workload *facts.Workload
}

func (x *Index) shape(pod *corev1.Pod) *shape {
	if s := x.shapes[pod]; s != nil {
		return s
	}
	s := &shape{
		Pod: pod, requests: x.requestsOf(pod), hostPorts: hostPorts(pod), affinity: nodeaffinity.GetRequiredNodeAffinity(pod),
		ready: Ready(pod), home: x.byName[pod.Spec.NodeName], workload: x.workloads[ownerUID(pod)],
	}
	s.requests.set(podSlots, 1000)
	for _, b := range x.budgets[pod.Namespace] {
		if b.selector.Matches(labels.Set(pod.Labels)) {
			s.budgets = append(s.budgets, b)
		}
	}
	x.shapes[pod] = s
	return s
}

// shapeAll is for work that will need every pod. It is quickest in this order, in which they lie in memory.
func (x *Index) shapeAll() {
	x.shapes = make(map[*corev1.Pod]*shape, len(x.Pods))
	for _, pod := range x.Pods {
		x.shape(pod)
	}
}
