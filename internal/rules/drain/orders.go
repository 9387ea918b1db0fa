package drain

import (
	"iter"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// The real order of evictions and scheduling is a race, so several are tried.
const (
	usualOrders = 12
	// crowdedOrders is for a drain that is short of room and has not blocked yet, where a rare order may decide.
	crowdedOrders = 96
	// mostEvictions bounds those further orders for a large drain.
	mostEvictions = 8000
)

const dependsOnOrder = "it depends on the order of evictions, and on where and how successors start; at worst "

// runs plays the drain through in as many orders as it calls for.
func (w *world) runs() iter.Seq[*run] {
	return func(yield func(*run) bool) {
		first := w.simulate(0)
		if !yield(first) || !first.orderMatters() {
			return
		}
		crowded, blocked := first.crowded, first.blocked()
		affordable := min(crowdedOrders, mostEvictions/max(len(w.displaced), 1))
		for seed := 1; ; seed++ {
			rareOrderMayDecide := crowded && !blocked && seed < affordable
			if seed >= usualOrders && !rareOrderMayDecide {
				return
			}
			r := w.simulate(seed)
			if !yield(r) {
				return
			}
			crowded = crowded || r.crowded
			blocked = blocked || r.blocked()
		}
	}
}

// blocked is true if a budget keeps a pod for ever: a target's, where there are targets.
func (r *run) blocked() bool {
	return slices.ContainsFunc(r.holds, func(h Hold) bool {
		concerned := len(r.intent.Targets) == 0 || r.isTarget(h.Machine)
		return h.Wait == Forever && concerned
	})
}

// orderMatters is false if every budget lets all of its pods go at once, and they are all ready.
// With several turns, a budget's later answers hang on where the earlier pods went.
func (r *run) orderMatters() bool {
	severalTurns := r.turns() > 1 && len(r.ledgers) > 0
	unready := slices.ContainsFunc(r.displaced, func(d *Displaced) bool { return len(d.Budgets) > 0 && !Ready(d.Pod) })
	return r.refused || severalTurns || unready
}

// reconcile calls a drain blocked only if it is blocked in every order, and keeps each budget's longest wait.
func (w *world) reconcile(runs []*run) []Hold {
	blockedInEvery := func(m *facts.Machine) bool {
		return !slices.ContainsFunc(runs, func(r *run) bool {
			return !slices.ContainsFunc(r.holds, func(h Hold) bool {
				return h.Wait == Forever && w.sameDrain(m, h.Machine)
			})
		})
	}
	var holds []Hold
	for i, r := range runs {
		for _, h := range r.holds {
			blocked := blockedInEvery(h.Machine)
			if h.Wait == Forever && !blocked {
				h.Wait, h.Why = Uncertain, dependsOnOrder+h.Why
			}
			if i == 0 || !blocked {
				holds = keepLongest(holds, h)
			}
		}
	}
	return holds
}

// sameDrain counts the targets as one drain, and each other deletion as its own.
func (w *world) sameDrain(a, b *facts.Machine) bool {
	bothTargets := w.isTarget(a) && w.isTarget(b)
	return a == b || bothTargets
}

func keepLongest(holds []Hold, h Hold) []Hold {
	i := slices.IndexFunc(holds, func(other Hold) bool { return other.Budget == h.Budget && other.Machine == h.Machine })
	if i < 0 {
		return append(holds, h)
	}
	if h.Wait > holds[i].Wait {
		holds[i] = h
	}
	return holds
}
