package drain

import (
	"cmp"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// run is one order of events. Whenever nothing more can happen, it assumes the next longer Wait is over.
type run struct {
	*world
	random   *rand.Rand // nil in the first run, which keeps the given order
	wait     Wait
	turn     int
	ledgers  map[*budget]*ledger
	queue    []*Displaced
	arrivals []*arrival
	courses  map[*corev1.Pod]*course
	// allCourses takes their place in an update, which moves every pod. It goes by the shapes' numbers.
	allCourses []course
	// guests are the successors on each node; absent holds what a trial of preemption leaves out.
	guests  map[*node][]*corev1.Pod
	absent  map[placement]bool
	charged map[*facts.Quota]charges
	taken   bookings
	fates   map[*Displaced]verdict
	holds   []Hold
	tallies map[*selection]tally
	// kin is by the nodes' numbers, and nil until an update asks for it.
	kin [][]kin
	// gone holds the nodes that are drained, and so deleted.
	gone map[string]bool
	// refused is true once an eviction has had to wait.
	refused bool
	// schedulesAtOnce is true if a successor is scheduled, and may preempt, before the next eviction is sent.
	schedulesAtOnce bool
	// crowded is true once a pod has found no free room.
	crowded bool
	// awaitedSuccessor is true once a budget has let a pod go only after another's successor had started.
	awaitedSuccessor bool

	// Only an update has nodes that are away for a time, hidden until they join or once they have gone, or shunned until their turn.
	away, hidden, shunned nodeSet
	// searchFrom is where the next search for a node begins.
	searchFrom int
}

type placement struct {
	pod  *corev1.Pod
	node *node
}

type verdict struct {
	fate   Fate
	reason string
}

func (w *world) newRun() *run {
	return &run{
		world: w, ledgers: map[*budget]*ledger{}, courses: map[*corev1.Pod]*course{}, gone: map[string]bool{},
		taken: bookings{}, fates: map[*Displaced]verdict{},
		guests: map[*node][]*corev1.Pod{}, charged: map[*facts.Quota]charges{},
		tallies: map[*selection]tally{},
	}
}

func (w *world) simulate(seed int) *run {
	r := w.newRun()
	r.turn = w.turns()
	for _, pod := range w.moved {
		r.place(pod)
		r.remove(pod, w.byName[pod.Spec.NodeName])
		r.courseOf(pod).recovered = true
	}
	for _, d := range w.displaced {
		if Live(d.Pod) && !d.Awaited {
			r.queue = append(r.queue, d)
		}
	}
	if seed > 0 {
		r.random = rand.New(rand.NewPCG(uint64(seed), 0))
		r.schedulesAtOnce = seed%2 == 1
		r.random.Shuffle(len(r.queue), func(i, j int) { r.queue[i], r.queue[j] = r.queue[j], r.queue[i] })
	}
	for _, d := range r.queue {
		for _, pdb := range d.Budgets {
			r.open(w.budget(pdb))
		}
	}
	for r.turn = range w.turns() {
		r.openTurn()
		r.drainInTurn()
	}
	r.holdRecovered()
	return r
}

// coinToss is always false in the first run.
func (r *run) coinToss() bool { return r.random != nil && r.random.IntN(2) == 0 }

// drainInTurn goes as far as it can with the Machines whose turn has come.
func (r *run) drainInTurn() {
	for r.wait = Brief; r.wait < Forever; r.wait++ {
		if r.wait == ForNode && len(r.queue) > 0 {
			r.expectPending()
		}
		for moved := true; moved; {
			moved = r.evict()
			moved = r.arrive() || moved
			moved = moved || r.deleteDrained()
		}
	}
	for _, d := range r.queue {
		if len(d.Budgets) == 1 && r.hasItsTurn(d) {
			r.hold(d, Forever, r.whyForever(d))
		}
	}
}

// evict is one round of the controller's concurrent evictions.
func (r *run) evict() bool {
	before := len(r.queue)
	var kept []*Displaced
	for _, d := range r.queue {
		if r.turnOf(d.Machine) > r.turn {
			kept = append(kept, d)
			continue
		}
		if !r.hasItsTurn(d) || !r.permit(d) {
			kept, r.refused = append(kept, d), true
			continue
		}
		r.stop(d.Pod, r.byName[d.Machine.Node])
		r.succeed(d)
	}
	r.queue = kept
	return len(kept) < before
}

// isUp is true if a pod, or the successor that stands for it, is ready at this point of the run.
func (r *run) isUp(pod *corev1.Pod) bool {
	c := r.courseOf(pod)
	return c.recovered || !c.evicted && r.shape(pod).ready
}

// stop ends a pod, or the successor that stands for it, by eviction or preemption.
func (r *run) stop(pod *corev1.Pod, n *node) {
	if r.isUp(pod) {
		r.eachLedger(pod, func(l *ledger) { l.healthy-- })
	} else {
		r.cancelStart(pod)
	}
	r.remove(pod, n)
	r.charge(pod, -1)
	if c := r.courseOf(pod); c.recovered {
		c.mended, c.recovered = true, false
	}
}

// deleteDrained takes away one node whose pods are all gone, which no longer counts as a domain to spread over.
func (r *run) deleteDrained() bool {
	for _, d := range r.displaced {
		waits := slices.ContainsFunc(r.queue, func(other *Displaced) bool { return other.Machine == d.Machine })
		if !waits && !r.gone[d.Machine.Node] && d.Machine.Deletion == nil {
			r.gone[d.Machine.Node] = true
			return true
		}
	}
	return false
}

func (r *run) hasItsTurn(d *Displaced) bool {
	goesBefore := func(other *Displaced) bool { return other.Machine == d.Machine && other.order < d.order }
	waits := len(d.Machine.Drain.Rules) > 0 && slices.ContainsFunc(r.queue, goesBefore) // only a rule sets an order
	return r.turnOf(d.Machine) <= r.turn && !waits
}

func (r *run) permit(d *Displaced) bool {
	if len(d.Budgets) != 1 {
		return len(d.Budgets) == 0
	}
	pdb := d.Budgets[0]
	l := r.ledgers[r.budget(pdb)]
	switch {
	case l.allows(pdb, r.isUp(d.Pod)):
		r.awaitedSuccessor = r.awaitedSuccessor || l.refilled
		if r.wait > Brief {
			r.hold(d, r.wait, cmp.Or(l.unsure, l.shortfall))
		}
	case r.wait >= ForOperator && r.operatorRelease(pdb, d.Pod) != "":
		r.hold(d, ForOperator, r.operatorRelease(pdb, d.Pod))
	case r.wait == Uncertain && l.unsure != "" && !NeverAllows(pdb):
		r.hold(d, Uncertain, l.unsure)
	default:
		return false
	}
	return true
}

func (r *run) hold(d *Displaced, wait Wait, why string) {
	routineInUpdate := r.intent.Upgrade && wait < ForOperator
	if d.guest && wait < Uncertain || routineInUpdate {
		return
	}
	r.holds = keepLongest(r.holds, Hold{Displaced: d, Budget: d.Budgets[0], Wait: wait, Why: why})
}

// unreadReason says why pods that placement needs are missing.
func (w *world) unreadReason() string {
	return cmp.Or(w.Unread(facts.EvidencePods, ""), "the other nodes' pods were not read")
}
