package drain

import (
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// Roll is how one pool goes through its Nodes.
type Roll struct {
	// Members are in the order in which they go. Begun counts the first, which are under way.
	Members []*facts.Machine
	Begun   int
	// Ties holds the members that the controller cannot tell from the one before, so that either may go first.
	Ties map[*facts.Machine]bool
	// AtOnce is how many may be unavailable.
	AtOnce int
	// Unavailable names the Nodes that count as such until their turn.
	Unavailable []string
	// Replaces is true if each Node goes for good, and Surge new ones may come ahead of that. Otherwise each comes back.
	Replaces bool
	Surge    int
	// Steers is true if the Nodes that wait have a taint that pods prefer to avoid.
	Steers bool
	// Later is true if it begins once the other pools have ended.
	Later bool
}

// order is one in which the controller may take the members. random may be nil.
func (roll *Roll) order(random *rand.Rand) []*facts.Machine {
	members, first := slices.Clone(roll.Members), 0
	for i, m := range roll.Members {
		if !roll.Ties[m] || random == nil {
			first = i
			continue
		}
		j := first + random.IntN(i-first+1)
		members[i], members[j] = members[j], members[i]
	}
	return members
}

// progress is where one Roll stands in a run.
type progress struct {
	*Roll
	waiting, draining []*facts.Machine
	// successors are yet to be asked for; booting ones are, and joined counts those that are ready.
	successors, booting []*node
	joined              int
}

func (p *progress) ended() bool { return len(p.waiting)+len(p.draining) == 0 }

// update is a run through several pools, side by side.
type update struct {
	*run
	pools []*progress
	// quickNodes is true of a run in which nodes come back first, so that as many drains as possible overlap.
	quickNodes bool
	// rollOf is nil for a Machine that is deleting already.
	rollOf map[*facts.Machine]*Roll
	// lifted holds the budgets that have blocked a pool, and are taken to have been mended for it.
	lifted map[lifting]bool
	// dark holds, by workload, a pod whose eviction has left none ready; lost, the pods that nothing recreates.
	dark map[*facts.Workload]*Displaced
	lost []*Displaced
}

type lifting struct {
	roll   *Roll
	budget *policyv1.PodDisruptionBudget
}

func (u *update) isLifted(d *Displaced, pdb *policyv1.PodDisruptionBudget) bool {
	return u.lifted[lifting{u.rollOf[d.Machine], pdb}]
}

// play goes on past each blocker, as if a person had removed it.
func (u *update) play() {
	u.arrive() // what is starting now is up before the first drain
	for {
		u.begin()
		switch {
		case (u.quickNodes || u.rarely()) && u.moveOn(): // a node may be quicker than a pod
		case u.evictAndWatch(), u.arrive(), u.moveOn():
		case len(u.queue) == 0:
			return
		case !u.outwait():
			u.getPast()
		}
	}
}

// begin starts on as many Nodes as each pool allows now.
func (u *update) begin() {
	earlierEnded := !slices.ContainsFunc(u.pools, func(p *progress) bool { return !p.Later && !p.ended() })
	for _, p := range u.pools {
		if p.Later && !earlierEnded {
			continue
		}
		for len(p.successors) > 0 && len(p.waiting)+len(p.draining)+len(p.booting)+p.joined < len(p.Members)+p.Surge {
			p.booting, p.successors = append(p.booting, p.successors[0]), p.successors[1:]
		}
		for len(p.waiting) > 0 && p.allowsAnother() {
			u.cordon(p, p.waiting[0])
		}
	}
}

func (p *progress) allowsAnother() bool {
	if begun := len(p.Members) - len(p.waiting); begun < p.Begun {
		return true
	}
	if p.Replaces {
		return len(p.waiting)+p.joined > len(p.Members)-p.AtOnce
	}
	unavailable := len(p.draining)
	for _, name := range p.Unavailable {
		if slices.ContainsFunc(p.waiting, func(m *facts.Machine) bool { return m.Node == name }) {
			unavailable++
		}
	}
	// One that is halted is played on, for the blockers behind that.
	return unavailable < p.AtOnce || len(p.draining) == 0
}

func (u *update) cordon(p *progress, m *facts.Machine) {
	n := u.byName[m.Node]
	p.waiting, p.draining = p.waiting[1:], append(p.draining, m)
	u.away.add(n)
	u.shunned.drop(n)
	u.queue = append(u.queue, u.toEvict(m, n)...)
	if u.random != nil { // nodes that drain at once race for the same budgets
		u.random.Shuffle(len(u.queue), func(i, j int) { u.queue[i], u.queue[j] = u.queue[j], u.queue[i] })
	}
}

// toEvict returns what is on a node by now.
func (u *update) toEvict(m *facts.Machine, n *node) []*Displaced {
	var all []*Displaced
	for _, pod := range u.podsOn(n) {
		s, rule := u.shape(pod), statedRule(m, pod)
		if s.spared || rule.Action != facts.DrainEvict {
			continue
		}
		d := &Displaced{Pod: pod, Machine: m, order: rule.Order}
		// No budget holds a pod that is Pending, but one that is merely starting will have started by then.
		neverStarts := !s.ready && pod.Status.Phase == corev1.PodPending && Failing(pod, u.Time) && !u.courseOf(pod).recovered
		for _, b := range s.budgets {
			if !neverStarts && m.Drain.Skipped == "" && !u.isLifted(d, b.PodDisruptionBudget) {
				d.Budgets = append(d.Budgets, b.PodDisruptionBudget)
			}
		}
		all = append(all, d)
	}
	return all
}

// evictAndWatch notes what one round of evictions takes down.
func (u *update) evictAndWatch() bool {
	before := slices.Clone(u.queue)
	if !u.evict() {
		return false
	}
	kept := u.queue // in the same order
	for _, d := range before {
		if len(kept) > 0 && kept[0] == d {
			kept = kept[1:]
			continue
		}
		u.holdSuccessor(d)
		s := u.shape(d.Pod)
		switch workload := s.workload; {
		case s.owner == nil:
			u.lost = append(u.lost, d)
		case workload != nil && workload.Ready > 0 && u.dark[workload] == nil && !slices.ContainsFunc(s.family.pods, u.isUp):
			u.dark[workload] = d
		}
	}
	return true
}

// holdSuccessor is for an unready pod that has gone freely, although its budget lets no ready one go.
func (u *update) holdSuccessor(d *Displaced) {
	budgets := u.budgetsOf(d.Pod)
	if u.shape(d.Pod).ready || u.courseOf(d.Pod).mended || ownerKind(d.Pod) == "" || len(budgets) != 1 || d.Machine.Drain.Skipped != "" {
		return
	}
	pdb := budgets[0].PodDisruptionBudget
	nodesWait := slices.ContainsFunc(u.pools, func(p *progress) bool { return len(p.waiting) > 0 })
	if NeverAllows(pdb) && !u.isLifted(d, pdb) && nodesWait {
		held := *d
		held.Budgets = []*policyv1.PodDisruptionBudget{pdb}
		u.hold(&held, Uncertain, "it may go while it is not ready, but a successor that becomes ready on a later Node is held there")
	}
}

// moveOn has one drained node come back or go, or one new node join.
func (u *update) moveOn() bool {
	var events []func()
	held := map[*facts.Machine]bool{}
	for _, d := range u.queue {
		held[d.Machine] = true
	}
	for _, p := range u.pools {
		for _, m := range p.draining {
			if !held[m] {
				events = append(events, func() { u.finish(p, m) })
			}
		}
		if len(p.booting) > 0 {
			events = append(events, func() { u.join(p) })
		}
	}
	if len(events) == 0 {
		return false
	}
	if u.random != nil {
		events = events[u.random.IntN(len(events)):]
	}
	events[0]()
	return true
}

func (u *update) join(p *progress) {
	u.hidden.drop(p.booting[0])
	p.booting, p.joined = p.booting[1:], p.joined+1
	if !u.rarely() { // pending pods mostly start there before the next drain begins
		u.arrive()
	}
}

func (u *update) finish(p *progress, m *facts.Machine) {
	n := u.byName[m.Node]
	p.draining = slices.DeleteFunc(p.draining, func(other *facts.Machine) bool { return other == m })
	if !p.Replaces {
		u.away.drop(n)
		return
	}
	u.hidden.add(n)
	u.gone[n.Name] = true
	for _, pod := range u.podsOn(n) { // those that the drain has spared, or that came back
		u.stop(pod, n)
		if Action(&facts.Machine{}, pod) == facts.DrainEvict {
			u.succeed(&Displaced{Pod: pod, Machine: m})
		}
	}
}

// outwait lets an operator lift its budget, or else gives what is not known the benefit of the doubt.
func (u *update) outwait() bool {
	defer func() { u.wait = ForNode }()
	for u.wait = ForOperator; u.wait < Forever; u.wait++ {
		if u.evictAndWatch() {
			return true
		}
	}
	return false
}

// getPast notes what holds each pod for ever, and lifts it.
func (u *update) getPast() {
	for _, d := range u.queue {
		if len(d.Budgets) == 0 || !u.hasItsTurn(d) || u.isLifted(d, d.Budgets[0]) {
			continue
		}
		held := *d
		u.holds = append(u.holds, Hold{Displaced: &held, Budget: d.Budgets[0], Wait: Forever, Why: u.whyForever(d)})
		for _, pdb := range d.Budgets {
			u.lifted[lifting{u.rollOf[d.Machine], pdb}] = true
		}
	}
	for _, d := range u.queue {
		d.Budgets = slices.DeleteFunc(slices.Clone(d.Budgets), func(pdb *policyv1.PodDisruptionBudget) bool { return u.isLifted(d, pdb) })
	}
}

// rarely is true one time in four, and never in the first run.
func (r *run) rarely() bool { return r.random != nil && r.random.IntN(4) == 0 }

// preferred narrows a choice of nodes as the scheduler's heavier scores do: by the taint of those that wait, and by spreading.
func (r *run) preferred(pod *corev1.Pod, among []*node) []*node {
	const taint = 4
	s, penalties := r.shape(pod), make([]int, 0, enoughCandidates)
	for _, n := range among {
		penalty := r.siblingsOn(s, n)
		if r.shunned.has(n) {
			penalty += taint
		}
		penalties = append(penalties, penalty)
	}
	least := slices.Min(penalties)
	slack := 0
	if r.rarely() { // the lighter scores can outweigh one sibling
		slack = 1
	}
	best := among[:0]
	for i, n := range among {
		if penalties[i] <= least+slack {
			best = append(best, n)
		}
	}
	return best
}
