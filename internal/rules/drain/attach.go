package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// attachRefusal is empty if a node may attach a pod's volumes besides those that it has. A volume that pods share counts once.
func (r *run) attachRefusal(pod *corev1.Pod, n *node) string {
	if len(n.attachLimits) == 0 || len(AllClaims(pod)) == 0 {
		return ""
	}
	var attached []*corev1.PersistentVolume
	counts := map[string]int{}
	// attach returns the drivers that have got another volume.
	attach := func(user *corev1.Pod) (drivers []string) {
		for _, claim := range AllClaims(user) {
			pv := r.volumes[user.Namespace+"/"+claim]
			if pv != nil && pv.Spec.CSI != nil && !slices.Contains(attached, pv) {
				attached, drivers = append(attached, pv), append(drivers, pv.Spec.CSI.Driver)
				counts[pv.Spec.CSI.Driver]++
			}
		}
		return drivers
	}
	for _, other := range r.podsOn(n) {
		attach(other)
	}
	for _, driver := range attach(pod) {
		if limit, bounded := n.attachLimits[driver]; bounded && counts[driver] > limit {
			return "short of room for volumes of " + driver
		}
	}
	return ""
}
