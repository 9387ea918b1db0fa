package rollout

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

const (
	// awaitsUpdate is the soft taint on a node whose pool has yet to update it.
	awaitsUpdate = "UpdateInProgress"
	// nodePool is on HyperShift's nodes, which get those annotations only from an upgrade in place.
	nodePool = "hypershift.openshift.io/nodePool"
	// quiet outlasts the 5 seconds for which the Machine Config Operator puts off a look at a new node.
	quiet = 15 * time.Second
)

// startUp matches the taints that a network or storage agent lifts once it runs. A template may declare them.
var startUp = regexp.MustCompile(`(?i)not-?ready|uninitiali[sz]ed|unregistered|^ToBeDeletedByClusterAutoscaler$`)

// Successor returns the Machine that a replace has brought up beside this one, or nil. old may be nil.
func Successor(s *facts.Snapshot, old *facts.Machine) *facts.Machine {
	if old == nil {
		return nil
	}
	set := s.Set(old.Owner)
	if marker := machineset.MarkerOf(set, old.Ref); marker != nil && marker.Surged() {
		return machineset.SuccessorOf(s, set, *marker)
	}
	return nil
}

// CanTakeOver is true of a new Machine to whose node the old one's pods could go, and stay. old may be nil.
func CanTakeOver(s *facts.Snapshot, successor, old *facts.Machine) bool {
	return successor.Error == "" && nodes.Ready(s.Nodes[successor.Node]) && obstacle(s, successor, old) == ""
}

// Describe says how far a new Machine has come. old may be nil.
func Describe(s *facts.Snapshot, successor, old *facts.Machine) string {
	node := s.Nodes[successor.Node]
	switch {
	case successor.Error != "":
		return "has failed: " + text.Clip(successor.Error)
	case CanTakeOver(s, successor, old):
		return "is Ready"
	case nodes.Ready(node):
		return "is Ready, but " + obstacle(s, successor, old)
	case node != nil:
		return "has joined as node " + successor.Node + ", and is not Ready yet"
	case s.Unread(facts.EvidenceNodes, "") != "":
		return "may or may not be Ready: " + s.Unread(facts.EvidenceNodes, "")
	case successor.Instance.ProviderID != "":
		return "has an instance, and has yet to join"
	}
	return "is provisioning"
}

// obstacle says what keeps pods off a Ready node, or would drive them off it again; empty if nothing does.
func obstacle(s *facts.Snapshot, successor, old *facts.Machine) string {
	node, oldNode := s.Nodes[successor.Node], &corev1.Node{}
	if old != nil {
		oldNode = cmp.Or(s.Nodes[old.Node], oldNode)
	}
	if node.Spec.Unschedulable {
		return "cordoned"
	}
	lasting := lastingTaints(s, successor, oldNode)
	for _, taint := range node.Spec.Taints {
		passing := nodes.Passing(taint) || startUp.MatchString(taint.Key)
		ofRole := successor.ControlPlane() && strings.HasPrefix(taint.Key, "node-role.")
		shouldGo := passing || !lasting[taint.Key] && !ofRole
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && shouldGo {
			return "still has taint " + taint.Key
		}
	}
	if !configured(s, node, oldNode) {
		return "the Machine Config Operator is not done with it"
	}
	return ""
}

// lastingTaints are those that the set declares, and those that the old node has too.
// Where that is gone, a set that declares none is known by its other nodes.
func lastingTaints(s *facts.Snapshot, successor *facts.Machine, oldNode *corev1.Node) map[string]bool {
	taints := slices.Clone(oldNode.Spec.Taints)
	if set := s.Set(successor.Owner); set != nil {
		taints = append(taints, set.NodeTaints...)
		for _, sibling := range machineset.Members(s, set) {
			node := s.Nodes[sibling.Node]
			if oldNode.Name == "" && node != nil && sibling != successor && !machineset.CameOfGrowth(set, sibling) {
				taints = append(taints, node.Spec.Taints...)
			}
		}
	}
	keys := map[string]bool{}
	for _, taint := range taints {
		keys[taint.Key] = true
	}
	return keys
}

// configured wants the daemon's own word, wherever the Machine Config Operator manages nodes.
// A node boots with the workers' configuration, and is drained and rebooted if its pool has another.
func configured(s *facts.Snapshot, node, oldNode *corev1.Node) bool {
	if slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == awaitsUpdate }) {
		return false
	}
	update := nodes.UpdateOf(node)
	managed := nodes.UpdateOf(oldNode).Current != "" && oldNode.Labels[nodePool] == ""
	if update.Current == "" && update.Desired == "" && !managed {
		return true
	}
	done := update.Current != "" && update.Current == update.Desired && update.State == "Done"
	return done && s.Time.Sub(nodes.Since(node)) >= quiet
}
