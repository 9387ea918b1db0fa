package drain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// addFutureNodes adds a node for each Machine that is on its way or that something will create in time to help.
func (w *world) addFutureNodes(concerned []*facts.Machine) {
	models, zones, anyWorker := w.fleet.models, w.fleet.zones, w.fleet.anyWorker
	coming := map[*facts.Set][]newcomer{}
	for _, m := range concerned {
		if w.isSurgedMaster(m) {
			w.addFutureNode(m, nil, "").turn = w.turnOf(m)
		} else if set := w.Set(m.Owner); set != nil {
			coming[set] = append(coming[set], w.newcomersFor(m, set)...)
		}
	}
	for _, set := range w.Sets {
		if a := set.Autoscaler; a != nil && !a.Fixed && machineset.Creates(set) {
			coming[set] = append(coming[set], make([]newcomer, min(max(a.Max-set.Replicas, 0), w.mostAutoscaled()))...)
		}
		// A set whose only Machine is on its way has no node to copy, so another set's will have to do.
		noMachines := models[set] == nil && zones[set] == ""
		if anyWorker == nil || noMachines {
			continue
		}
		for _, next := range coming[set] {
			n := w.addFutureNode(cmp.Or(models[set], anyWorker), set, zones[set])
			n.turn, n.awaited = next.turn, next.awaited
		}
	}
}

func (w *world) mostAutoscaled() int {
	if w.intent.Upgrade {
		return spareNodes
	}
	return len(w.leaving)
}

// isSurgedMaster is true of a leaving control-plane Machine whose successor comes while it is still there.
func (w *world) isSurgedMaster(m *facts.Machine) bool {
	if !m.ControlPlane() || w.leaving[m.Node] == nil || m.API.ReplacesAfterDeletion {
		return false
	}
	replacedByUs := w.isTarget(m) && w.intent.Operation == model.Replace
	return replacedByUs || quorum.Replaced(w.Snapshot, m)
}

// newcomersFor returns the node that comes for a set's Machine: its successor's, or its own if it is still joining.
func (w *world) newcomersFor(m *facts.Machine, set *facts.Set) []newcomer {
	switch {
	case set.Idle != "" || m.Deletion != nil:
		return nil
	case w.isTarget(m):
		return w.successorOf(m, set)
	case w.isJoining(m) && !w.isAwaited(m, set):
		return []newcomer{{}}
	}
	return nil
}

// newcomer says when a node comes.
type newcomer struct {
	turn    int
	awaited bool
}

// successorOf is empty for a target that gets no successor in time for its pods, or whose successor's node is usable already.
func (w *world) successorOf(m *facts.Machine, set *facts.Set) []newcomer {
	successor := rollout.Successor(w.Snapshot, m)
	awaited := w.intent.Operation == model.Replace && !m.ControlPlane()
	switch {
	case w.intent.Operation == model.ScaleDown || slices.Contains(w.intent.Withdrawn, m.Ref):
		return nil
	case successor != nil && !awaited, successor != nil && rollout.CanTakeOver(w.Snapshot, successor, m):
		return nil
	case successor == nil && !machineset.Creates(set), !awaited && m.API.ReplacesAfterDeletion:
		return nil
	}
	return []newcomer{{w.turnOf(m), awaited}}
}

// isAwaited is true of a Machine that is counted already, as a target's successor.
func (w *world) isAwaited(m *facts.Machine, set *facts.Set) bool {
	return w.intent.Operation == model.Replace && machineset.CameOfGrowth(set, m)
}

// resized is what a node would have to offer at another capacity, with as much held back for the system.
func resized(like *corev1.Node, capacity corev1.ResourceList) corev1.ResourceList {
	allocatable := like.Status.Allocatable.DeepCopy()
	for name, amount := range capacity {
		old, known := like.Status.Capacity[name]
		if offered, listed := allocatable[name]; known && listed {
			offered.Add(amount)
			offered.Sub(old)
			allocatable[name] = offered
		}
	}
	return allocatable
}

// addFutureNode copies a sibling's node, less the labels and taints that a person put on it.
func (w *world) addFutureNode(sibling *facts.Machine, set *facts.Set, zone string) *node {
	like := w.byName[sibling.Node]
	n := &node{Node: &corev1.Node{}, number: len(w.nodes), read: true, future: true, attachLimits: like.attachLimits}
	n.Name = fmt.Sprintf("future-%d", len(w.nodes))
	n.Labels = map[string]string{}
	maps.Copy(n.Labels, like.Labels)
	n.Status.Allocatable = like.Status.Allocatable
	if set != nil && len(sibling.Outdated) > 0 {
		n.Status.Allocatable = resized(like.Node, set.Capacity)
	}
	if set == nil {
		notOfRole := func(t corev1.Taint) bool { return !strings.HasPrefix(t.Key, "node-role.") }
		n.taints = slices.DeleteFunc(slices.Clone(like.Spec.Taints), notOfRole)
	} else if sibling.API.NodesResembleSiblings {
		n.taints = slices.DeleteFunc(slices.Clone(like.Spec.Taints), nodes.Passing)
	} else {
		maps.DeleteFunc(n.Labels, func(key, _ string) bool {
			extraRole := strings.HasPrefix(key, "node-role.") && !strings.HasSuffix(key, "/worker")
			return extraRole || !strings.Contains(key, "/")
		})
		maps.Copy(n.Labels, set.NodeLabels)
		n.taints = set.NodeTaints
	}
	for key, value := range n.Labels {
		if value == like.Name || key == corev1.LabelHostname {
			n.Labels[key] = n.Name
		} else if set != nil && w.Set(sibling.Owner) != set && value != "" && value == sibling.Instance.Zone {
			n.Labels[key] = zone
		}
	}
	for _, d := range sibling.Outdated {
		if d.From == sibling.Instance.Type && n.Labels[corev1.LabelInstanceTypeStable] != "" {
			n.Labels[corev1.LabelInstanceTypeStable] = d.To
		}
	}
	n.pods = slices.DeleteFunc(slices.Clone(like.pods), func(pod *corev1.Pod) bool { return Action(&facts.Machine{}, pod) != facts.DrainSkip })
	w.nodes = append(w.nodes, n)
	return n
}
