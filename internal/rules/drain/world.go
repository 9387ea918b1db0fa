package drain

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// world is what every simulated order starts from.
type world struct {
	*Index
	intent    model.Intent
	steps     rollout.Schedule
	leaving   map[string]*facts.Machine
	displaced []*Displaced
	// nodes are the cluster's, and then those that are yet to come.
	nodes []*node

	// moved holds the pods that are replaced elsewhere before any drain.
	moved []*corev1.Pod

	// known and unread split the nodes by whether placement can judge them.
	known, unread []*node
	// wantedNodes and wantedPods collect what a simulation could not see.
	wantedNodes []string
	wantedPods  []facts.PodQuery
}

func (x *Index) newWorld(intent model.Intent, moved ...*corev1.Pod) *world {
	w := &world{
		Index: x, moved: moved, intent: intent, nodes: slices.Clip(x.present),
		leaving: map[string]*facts.Machine{},
	}
	w.steps = rollout.Of(x.Snapshot, intent)
	concerned := x.concerned(intent.Targets)
	for _, m := range concerned {
		goes := m.Deletion != nil || w.isTarget(m)
		if goes && x.Nodes[m.Node] != nil {
			w.leaving[m.Node] = m
		}
	}
	for _, node := range slices.Sorted(maps.Keys(w.leaving)) {
		w.displaced = append(w.displaced, x.Displaced(w.leaving[node], intent)...)
	}
	w.displaced = slices.DeleteFunc(w.displaced, func(d *Displaced) bool { return slices.Contains(moved, d.Pod) })
	w.addFutureNodes(concerned)
	if !x.someUnread {
		w.known = slices.Clip(w.nodes)
		return w
	}
	for _, n := range w.nodes {
		if n.read || w.leaves(n) {
			w.known = append(w.known, n)
		} else {
			w.unread = append(w.unread, n)
		}
	}
	return w
}

func (w *world) leaves(n *node) bool { return len(w.leaving) > 0 && w.leaving[n.Name] != nil }

func (w *world) isTarget(m *facts.Machine) bool { return slices.Contains(w.intent.Targets, m.Ref) }

// Drains is true if evictions are still to come for this Machine.
func Drains(m *facts.Machine, intent model.Intent) bool {
	skippedByFlag := intent.SkipDrain && slices.Contains(intent.Targets, m.Ref)
	if m.Node == "" || m.Drain.Skipped != "" || skippedByFlag {
		return false
	}
	return m.Deletion == nil || m.Deletion.Stage <= facts.StageDrain
}

// have is wasRead, and asks for the pods if they were never asked for.
func (w *world) have(q facts.PodQuery) bool {
	if !w.asked(q) && !slices.Contains(w.wantedPods, q) {
		w.wantedPods = append(w.wantedPods, q)
	}
	return w.wasRead(q)
}

// needs asks for few nodes at first, then for more, and for every pod once that is cheaper.
func (w *world) needs() []facts.PodQuery {
	const firstBatch, mostNodes, smallCluster = 4, 24, 12
	nodesRead := 0
	for _, n := range w.nodes {
		if w.leaves(n) {
			w.have(facts.PodQuery{Node: n.Name})
		} else if n.read && !n.future {
			nodesRead++
		}
	}
	if len(w.wantedNodes) > 0 && w.Unread(facts.EvidencePods, "") == "" {
		if nodesRead >= mostNodes || len(w.Nodes) <= smallCluster {
			return append(w.wantedPods, facts.PodQuery{})
		}
		// The youngest nodes are the likeliest to have room.
		slices.SortStableFunc(w.wantedNodes, func(a, b string) int {
			return cmp.Compare(w.Nodes[b].CreationTimestamp.Unix(), w.Nodes[a].CreationTimestamp.Unix())
		})
		for _, name := range w.wantedNodes[:min(len(w.wantedNodes), firstBatch+nodesRead)] {
			w.have(facts.PodQuery{Node: name})
		}
	}
	return w.wantedPods
}
