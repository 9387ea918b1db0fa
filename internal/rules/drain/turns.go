package drain

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// turns counts the steps in which the targets are drained.
func (w *world) turns() int { return max(len(w.steps), 1) }

// turnOf is zero for a Machine that is deleting already.
func (w *world) turnOf(m *facts.Machine) int {
	if m.Deletion != nil {
		return 0
	}
	return max(w.steps.StepOf(m.Ref), 0)
}

// isThere is false of a node that is yet to come, at this point of the run.
func (r *run) isThere(n *node) bool {
	if r.hidden.has(n) {
		return false
	}
	if !n.future || n.turn < r.turn {
		return true
	}
	joined := n.awaited || r.wait >= ForNode
	return n.turn == r.turn && joined
}

// holdRecovered covers an unready pod that leaves freely, and whose successor is healthy on a later target, where its budget binds.
func (r *run) holdRecovered() {
	for _, d := range r.displaced {
		last := r.steps.StepOf(d.Machine.Ref) == len(r.steps)-1
		if last || r.intent.Together || !r.courseOf(d.Pod).evicted || Ready(d.Pod) || len(d.Budgets) != 1 {
			continue
		}
		l := r.ledgers[r.budget(d.Budgets[0])]
		healthy := l.healthy
		if !r.courseOf(d.Pod).recovered {
			healthy++ // that it fails again is a guess, and here not the safe one
		}
		if healthy <= l.desired && l.desired > 0 {
			r.hold(d, Uncertain, "its successor may start on a Machine that goes later, and be held there")
		}
	}
}

// closed is true of a leaving node that is cordoned by now. The first run keeps pods off every target;
// the rest let them land on one whose turn is yet to come.
func (r *run) closed(n *node) bool {
	if !r.leaves(n) {
		return false
	}
	return r.random == nil || r.turnOf(r.leaving[n.Name]) <= r.turn
}

// openTurn queues what the Machines of this turn hold by now: earlier drains have brought some pods, and preempted others.
func (r *run) openTurn() {
	r.queue = slices.DeleteFunc(r.queue, func(d *Displaced) bool { return r.courseOf(d.Pod).evicted && !d.guest })
	for _, name := range slices.Sorted(maps.Keys(r.leaving)) {
		if m := r.leaving[name]; r.turnOf(m) == r.turn && Drains(m, r.intent) {
			for _, pod := range r.guests[r.byName[name]] {
				r.queueGuest(pod, m)
			}
		}
	}
}

func (r *run) queueGuest(pod *corev1.Pod, m *facts.Machine) {
	rule := ruleFor(m, pod)
	if rule.Action == facts.DrainSkip || rule.Action == facts.DrainAwait {
		return
	}
	guest := &Displaced{Pod: pod, Machine: m, order: rule.Order, guest: true}
	for _, b := range r.budgetsOf(pod) {
		r.open(b)
		guest.Budgets = append(guest.Budgets, b.PodDisruptionBudget)
	}
	r.queue = slices.Insert(r.queue, r.random.IntN(len(r.queue)+1), guest)
}
