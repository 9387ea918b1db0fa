package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// family is the live pods of one controller, as far as they were read.
type family struct {
	number kin
	pods   []*corev1.Pod
}

// kin is a family's number. That of a pod which is in none is zero.
type kin int32

func (x *Index) familyOf(owner string) *family {
	f := x.families[owner]
	if f == nil {
		f = &family{number: kin(len(x.families) + 1)}
		x.families[owner] = f
	}
	return f
}

func (x *Index) podsOf(owner string) []*corev1.Pod { return x.familyOf(owner).pods }

// siblingsOn counts the pods of this one's controller on a node.
func (r *run) siblingsOn(pod *shape, n *node) (count int) {
	for _, other := range r.kinOn(n) {
		if other == pod.family.number {
			count++
		}
	}
	return count
}

// kinOn has a number for each pod on a node. From the first look on, it follows their moves.
func (r *run) kinOn(n *node) []kin {
	if r.kin == nil {
		r.kin = make([][]kin, len(r.nodes))
	}
	if r.kin[n.number] != nil {
		return r.kin[n.number]
	}
	all := make([]kin, 0, len(n.pods)+1)
	for _, pod := range n.pods {
		if s := r.shape(pod); s.home == n && !r.courseOf(pod).evicted { // a future node has only borrowed its pods
			all = append(all, s.kin)
		}
	}
	for _, pod := range r.guests[n] {
		all = append(all, r.shape(pod).kin)
	}
	r.kin[n.number] = all
	return all
}

// moveKin adds a pod to a node, or with -1 takes it off.
func (r *run) moveKin(pod *shape, n *node, count int) {
	if r.kin == nil || n == nil || r.kin[n.number] == nil {
		return
	}
	all := r.kin[n.number]
	if count > 0 {
		r.kin[n.number] = append(all, pod.kin)
	} else if i := slices.Index(all, pod.kin); i >= 0 {
		r.kin[n.number] = slices.Delete(all, i, i+1)
	}
}
