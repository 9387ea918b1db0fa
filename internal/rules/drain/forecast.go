package drain

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// An update is a race too. Small clusters, where one pod's place decides, get the most orders.
const (
	fewestUpdates, mostUpdates = 2, 48
	updatePods                 = 20000
	// players is how many orders are played at once. Each has an Index of its own, which costs memory.
	players = 2
	// mostPending bounds the unscheduled pods without a budget, each of which is tried again at every step.
	mostPending = 20
	// spareNodes is how many an autoscaler is trusted to add to each set.
	spareNodes = 2
)

// Outcome is the forecast for one Roll.
type Outcome struct {
	// Holds are in the order in which they are met, one for each budget. With two Budgets, a pod is held by their overlap.
	Holds []Hold
	// Dark holds a pod of each workload that is left without a ready one in every order; Lost, the pods that nothing recreates.
	Dark, Lost []*Displaced
}

// Forecast plays these pools' updates side by side. Its Prediction is only for remedies, and for the pods on a node.
// restored are the Nodes as they will be after their turn, where that differs.
func Forecast(s *facts.Snapshot, rolls []*Roll, restored map[string]*corev1.Node) ([]Outcome, *Prediction) {
	after := *s
	after.Nodes = maps.Clone(s.Nodes)
	maps.Copy(after.Nodes, restored)
	updates := make([]*update, min(max(updatePods/max(len(s.Pods), 1), fewestUpdates), mostUpdates))
	var group sync.WaitGroup
	for first := range players {
		group.Go(func() {
			play := newPlayer(&after, rolls, restored)
			for seed := first; seed < len(updates); seed += players {
				updates[seed] = play(seed)
			}
		})
	}
	group.Wait()
	var outcomes []Outcome
	for _, roll := range rolls {
		outcomes = append(outcomes, outcomeOf(roll, updates))
	}
	return outcomes, &Prediction{world: updates[0].world}
}

// newPlayer returns what plays one order after another, on one goroutine.
func newPlayer(s *facts.Snapshot, rolls []*Roll, restored map[string]*corev1.Node) func(seed int) *update {
	x := NewIndex(s)
	x.shapeAll()
	w := x.newWorld(model.Intent{Upgrade: true})
	successors := w.addSuccessors(rolls)
	return func(seed int) *update {
		u := w.newUpdate(seed, rolls, successors)
		for name := range restored {
			u.away.add(w.byName[name])
		}
		u.play()
		return u
	}
}

// addSuccessors makes a node like each one that is replaced.
func (w *world) addSuccessors(rolls []*Roll) map[*Roll][]*node {
	successors := map[*Roll][]*node{}
	for _, roll := range rolls {
		for _, m := range roll.Members {
			if roll.Replaces {
				n := w.addFutureNode(m, w.Set(m.Owner), m.Instance.Zone)
				n.turn = -1
				w.known, successors[roll] = append(w.known, n), append(successors[roll], n)
			}
		}
	}
	return successors
}

func (w *world) newUpdate(seed int, rolls []*Roll, successors map[*Roll][]*node) *update {
	u := &update{run: w.newRun(), rollOf: map[*facts.Machine]*Roll{}, lifted: map[lifting]bool{}, dark: map[*facts.Workload]*Displaced{}}
	u.wait, u.away, u.hidden, u.shunned = ForNode, w.newNodeSet(), w.newNodeSet(), w.newNodeSet()
	u.allCourses = make([]course, len(w.Pods))
	if seed > 0 {
		u.random, u.schedulesAtOnce = rand.New(rand.NewPCG(uint64(seed), 1)), seed%2 == 1
		u.quickNodes = seed%3 == 0
	}
	for _, roll := range rolls {
		u.pools = append(u.pools, &progress{Roll: roll, waiting: roll.order(u.random), successors: successors[roll]})
		for _, n := range successors[roll] {
			u.hidden.add(n)
		}
		for _, m := range roll.Members {
			u.rollOf[m] = roll
			if roll.Steers {
				u.shunned.add(w.byName[m.Node])
			}
		}
	}
	for _, d := range w.displaced { // of the Machines that are deleting
		if Live(d.Pod) && !d.Awaited {
			u.queue = append(u.queue, new(*d))
		}
	}
	for _, pdb := range w.Budgets {
		u.open(w.budget(pdb))
	}
	pending := 0
	for _, pod := range w.pending {
		if len(w.budgetsOf(pod)) == 0 && pending < mostPending {
			u.arrivals, pending = append(u.arrivals, &arrival{pod: pod}), pending+1
		}
	}
	return u
}

// holdsForever is true if this order keeps a pod that concerns the caller.
func (u *update) holdsForever(concerns func(Hold) bool) bool {
	return slices.ContainsFunc(u.holds, func(h Hold) bool { return h.Wait == Forever && concerns(h) })
}

func (u *update) stops(roll *Roll) bool {
	return u.holdsForever(func(h Hold) bool { return u.rollOf[h.Machine] == roll })
}

func alwaysStops(roll *Roll, updates []*update) bool {
	return !slices.ContainsFunc(updates, func(u *update) bool { return !u.stops(roll) })
}

// losesARace is true of a pool that stops in the first order, where the order decides only which of several pools does.
func losesARace(roll *Roll, updates []*update) bool {
	first := updates[0]
	// contested is true if every order stops, in this namespace, some pool that not all orders stop.
	contested := func(namespace string) bool {
		return !slices.ContainsFunc(updates, func(u *update) bool {
			return !u.holdsForever(func(h Hold) bool {
				rival := u.rollOf[h.Machine]
				return rival != nil && h.Pod.Namespace == namespace && !alwaysStops(rival, updates)
			})
		})
	}
	return first.holdsForever(func(own Hold) bool { return first.rollOf[own.Machine] == roll && contested(own.Pod.Namespace) })
}

// verdictOn returns the order that shows how a pool is blocked, with what to add to its reasons; nil if it is not known to be.
// It is blocked if three orders in four stop it, or else another pool in its place.
func verdictOn(roll *Roll, updates []*update) (example *update, caveat string) {
	stopped := slices.DeleteFunc(slices.Clone(updates), func(u *update) bool { return !u.stops(roll) })
	switch {
	case losesARace(roll, updates):
		return updates[0], ". If this pool gets there first, another stops instead"
	case len(stopped) == len(updates):
		return updates[0], ""
	case 4*len(stopped) >= 3*len(updates):
		return stopped[0], fmt.Sprintf(". This is the likely course: it stopped in %d of %d trial runs", len(stopped), len(updates))
	}
	return nil, ""
}

func outcomeOf(roll *Roll, updates []*update) Outcome {
	members := map[*facts.Machine]bool{}
	for _, m := range roll.Members {
		members[m] = true
	}
	example, caveat := verdictOn(roll, updates)
	var o Outcome
	for _, u := range updates {
		for _, h := range u.holds {
			if h.Wait == Forever && u != example {
				h.Wait, h.Why = Uncertain, dependsOnOrder+h.Why
			}
			if h.Wait == Forever {
				h.Why += caveat
			}
			if members[h.Machine] && (example == nil || u == example) {
				o.Holds = keepLongestOfBudget(o.Holds, h)
			}
		}
	}
	for workload, d := range updates[0].dark {
		if members[d.Machine] && !slices.ContainsFunc(updates, func(u *update) bool { return u.dark[workload] == nil }) {
			o.Dark = append(o.Dark, d)
		}
	}
	slices.SortFunc(o.Dark, byName)
	o.Lost = slices.DeleteFunc(slices.Clone(updates[0].lost), func(d *Displaced) bool { return !members[d.Machine] })
	return o
}

func byName(a, b *Displaced) int {
	return strings.Compare(a.Pod.Namespace+"/"+a.Pod.Name, b.Pod.Namespace+"/"+b.Pod.Name)
}

func keepLongestOfBudget(holds []Hold, h Hold) []Hold {
	i := slices.IndexFunc(holds, func(other Hold) bool { return other.Budget == h.Budget })
	if i < 0 {
		return append(holds, h)
	}
	if h.Wait > holds[i].Wait {
		holds[i] = h
	}
	return holds
}
