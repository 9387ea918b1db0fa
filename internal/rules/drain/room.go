package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
)

// amounts are resources in thousandths, numbered as in an Index's resources.
type amounts struct {
	common [commonResources]int64
	rare   []int64
}

// The resources that every Index begins with.
const (
	cpu = iota
	memory
	podSlots
	commonResources
)

func (a *amounts) count() int { return commonResources + len(a.rare) }

func (a *amounts) of(resource int) int64 {
	switch {
	case resource < commonResources:
		return a.common[resource]
	case resource < a.count():
		return a.rare[resource-commonResources]
	}
	return 0
}

// plus adds other, or with -1 takes it off.
func (a *amounts) plus(other amounts, sign int64) amounts {
	sum := amounts{rare: make([]int64, max(len(a.rare), len(other.rare)))}
	for resource := range sum.count() {
		sum.set(resource, a.of(resource)+sign*other.of(resource))
	}
	return sum
}

func (a *amounts) set(resource int, amount int64) {
	if resource < commonResources {
		a.common[resource] = amount
		return
	}
	for a.count() <= resource {
		a.rare = append(a.rare, 0)
	}
	a.rare[resource-commonResources] = amount
}

func (x *Index) amountsOf(list corev1.ResourceList) (all amounts) {
	for name, quantity := range list {
		if !slices.Contains(x.resources, name) {
			x.resources = append(x.resources, name)
		}
		all.set(slices.Index(x.resources, name), quantity.MilliValue())
	}
	return all
}

// requestsOf only has to add up the containers of most pods, which spares the scheduler's way its garbage.
func (x *Index) requestsOf(pod *corev1.Pod) (sum amounts) {
	if spec := &pod.Spec; len(spec.InitContainers) > 0 || spec.Overhead != nil || spec.Resources != nil {
		return x.amountsOf(podRequests(pod))
	}
	for _, container := range pod.Spec.Containers {
		sum = sum.plus(x.amountsOf(container.Resources.Requests), 1)
	}
	return sum
}

func podRequests(pod *corev1.Pod) corev1.ResourceList {
	return resource.PodRequests(unshared(pod), resource.PodResourcesOptions{})
}

func podLimits(pod *corev1.Pod) corev1.ResourceList {
	return resource.PodLimits(unshared(pod), resource.PodResourcesOptions{})
}

// unshared guards against upstream's helpers, which can add the overhead to a pod's own figure in place.
func unshared(pod *corev1.Pod) *corev1.Pod {
	if pod.Spec.Resources != nil && pod.Spec.Overhead != nil {
		return pod.DeepCopy()
	}
	return pod
}

// measure works out a node's room when that is first needed.
func (x *Index) measure(n *node) {
	if n.measured {
		return
	}
	n.total, n.measured = x.amountsOf(n.Status.Allocatable), true
	for _, pod := range n.pods {
		n.used = n.used.plus(x.shape(pod).requests, 1)
	}
}

// lack names what a node is short of.
func (r *run) lack(pod *shape, n *node) string {
	if r.closed(n) {
		return "" // its own room is free again
	}
	r.measure(n)
	short, taken := corev1.ResourceName(""), r.taken.on(n)
	for resource := range pod.requests.count() {
		amount := pod.requests.of(resource)
		free := n.total.of(resource) - n.used.of(resource) - taken.of(resource)
		if amount > 0 && amount > free && (short == "" || r.resources[resource] < short) {
			short = r.resources[resource]
		}
	}
	if short != "" {
		return "short of " + string(short)
	}
	return r.attachRefusal(pod.Pod, n)
}

// load adds up the thousandths of a node's CPU and of its memory that are spoken for.
func (r *run) load(n *node) (share int64) {
	r.measure(n)
	taken := r.taken.on(n)
	for _, resource := range []int{cpu, memory} {
		share += (n.used.of(resource) + taken.of(resource)) / max(n.total.of(resource)/1000, 1)
	}
	return share
}
