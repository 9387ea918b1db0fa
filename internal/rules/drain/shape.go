package drain

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// shape is what a run needs of a pod, worked out once.
type shape struct {
	*corev1.Pod
	// number is its place among the shapes.
	number int
	// family holds the live pods of its controller; kin is its number, if this pod is one of them.
	kin       kin
	family    *family
	requests  amounts
	hostPorts []corev1.ContainerPort
	affinity  nodeaffinity.RequiredNodeAffinity
	budgets   []*budget
	claims    []string
	ready     bool
	// spared is true if no drain evicts it; indifferent, if it asks nothing of the pods around it, nor they of it.
	spared, indifferent bool
	// unmodelled says why its placement cannot be judged; empty if it can.
	unmodelled string
	// owner, home and workload are nil if it has none, or they were not read.
	owner    *metav1.OwnerReference
	home     *node
	workload *facts.Workload
}

func (x *Index) shape(pod *corev1.Pod) *shape {
	if x.latest != nil && x.latest.Pod == pod { // each step of a run asks about one pod many times
		return x.latest
	}
	s := x.shapes[pod]
	if s == nil {
		s = x.newShape(pod)
		x.shapes[pod] = s
	}
	x.latest = s
	return s
}

func (x *Index) newShape(pod *corev1.Pod) *shape {
	s := &shape{
		Pod: pod, number: len(x.shapes), family: x.familyOf(ownerUID(pod)),
		requests: x.requestsOf(pod), hostPorts: hostPorts(pod), affinity: nodeaffinity.GetRequiredNodeAffinity(pod),
		claims: Claims(pod), ready: Ready(pod), spared: isSpared(pod), unmodelled: x.unmodelled(pod),
		owner: metav1.GetControllerOfNoCopy(pod), home: x.byName[pod.Spec.NodeName], workload: x.workloads[ownerUID(pod)],
	}
	if s.owner != nil && s.owner.UID != "" && Live(pod) {
		s.kin = s.family.number
	}
	demands := len(s.hostPorts) + len(affinity(pod)) + len(antiAffinity(pod)) + len(pod.Spec.TopologySpreadConstraints)
	s.indifferent = demands == 0 && len(x.aversions[pod.Namespace]) == 0 && len(x.aversions[""]) == 0
	s.requests.set(podSlots, 1000)
	for _, b := range x.budgets[pod.Namespace] {
		if b.selector.Matches(labels.Set(pod.Labels)) {
			s.budgets = append(s.budgets, b)
		}
	}
	return s
}

// accepts is true of a node within its node selector and affinity.
func (s *shape) accepts(n *node) bool {
	matches, _ := s.affinity.Match(n.Node)
	return matches
}

// shapeAll is for work that will need every pod. It is quickest in this order, in which they lie in memory.
func (x *Index) shapeAll() {
	x.shapes, x.latest = make(map[*corev1.Pod]*shape, len(x.Pods)), nil
	for _, pod := range x.Pods {
		x.shape(pod)
	}
}
