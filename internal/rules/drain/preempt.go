package drain

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"
)

// victims returns the fewest pods of lower priority that have to leave a node for this one to fit; nil if that would not do.
// Like the scheduler, it spares first those whose budgets would be broken, and then the more important.
func (r *run) victims(pod *corev1.Pod, n *node) []*corev1.Pod {
	lower := slices.DeleteFunc(r.podsOn(n), func(other *corev1.Pod) bool { return scheduling.PodPriority(other) >= scheduling.PodPriority(pod) })
	if len(lower) == 0 || ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever || !r.fitsWithout(pod, n, lower) {
		return nil
	}
	slices.SortStableFunc(lower, func(a, b *corev1.Pod) int {
		return cmp.Or(r.harm(b)-r.harm(a), cmp.Compare(scheduling.PodPriority(b), scheduling.PodPriority(a)))
	})
	if r.coinToss() {
		r.random.Shuffle(len(lower), func(i, j int) { lower[i], lower[j] = lower[j], lower[i] })
	}
	victims := slices.Clone(lower)
	for _, spared := range lower {
		if fewer := slices.DeleteFunc(slices.Clone(victims), func(other *corev1.Pod) bool { return other == spared }); r.fitsWithout(pod, n, fewer) {
			victims = fewer
		}
	}
	return victims
}

// harm is 1 for a pod whose loss breaks a budget, and else 0.
func (r *run) harm(pod *corev1.Pod) (harm int) {
	r.eachLedger(pod, func(l *ledger) {
		if l.healthy <= l.desired {
			harm = 1
		}
	})
	return harm
}

func (r *run) fitsWithout(pod *corev1.Pod, n *node, others []*corev1.Pod) bool {
	trial := *r
	trial.absent, trial.taken = map[placement]bool{}, bookings{}
	trial.taken.add(n, r.taken.on(n), 1)
	for _, other := range others {
		trial.absent[placement{other, n}] = true
		trial.occupy(other, n, -1)
	}
	neighbours, _ := trial.neighbourRules(r.shape(pod))
	return neighbours(n) == "" && trial.lack(r.shape(pod), n) == ""
}

// preempt makes room on one of these nodes. The scheduler asks no budget, so the victims' may be left short.
func (r *run) preempt(pod *corev1.Pod, nodes []*node) verdict {
	n := r.chooseForPreemption(pod, nodes)
	for _, victim := range r.victims(pod, n) {
		r.stop(victim, n)
		if ownerKind(victim) != "" && !OfDaemonSet(victim) {
			r.arrivals = append(r.arrivals, &arrival{pod: victim, displaced: r.displacedAs(victim), uncreated: true, broken: r.broken(victim)})
		}
	}
	r.refused = true // so that other orders are tried
	r.crowded = true
	return r.take(pod, n)
}

// chooseForPreemption looks, in runs that schedule at once, for the choice that hurts: chance would seldom find it among many nodes.
func (r *run) chooseForPreemption(pod *corev1.Pod, nodes []*node) *node {
	if r.random == nil {
		return nodes[0]
	}
	if r.schedulesAtOnce {
		harmless := func(n *node) bool { return !slices.ContainsFunc(r.victims(pod, n), r.isCounted) }
		if harmful := slices.DeleteFunc(slices.Clone(nodes), harmless); len(harmful) > 0 {
			nodes = harmful
		}
	}
	return nodes[r.random.IntN(len(nodes))]
}

// isCounted is true of a pod whose budget has a say in the drain.
func (r *run) isCounted(pod *corev1.Pod) (counted bool) {
	r.eachLedger(pod, func(*ledger) { counted = true })
	return counted
}

// displacedAs is nil for a pod that is on no leaving node.
func (w *world) displacedAs(pod *corev1.Pod) *Displaced {
	if i := slices.IndexFunc(w.displaced, func(d *Displaced) bool { return d.Pod == pod }); i >= 0 {
		return w.displaced[i]
	}
	return nil
}
