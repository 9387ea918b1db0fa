// Package nodes reads a Node's health and role.
package nodes

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// Status is the status of a node's Ready condition; Unknown means unreachable.
func Status(node *corev1.Node) corev1.ConditionStatus { return readiness(node).Status }

func readiness(node *corev1.Node) corev1.NodeCondition {
	if node != nil {
		for _, c := range node.Status.Conditions {
			if c.Type == corev1.NodeReady {
				return c
			}
		}
	}
	return corev1.NodeCondition{Status: corev1.ConditionFalse}
}

// Ready is false of a nil node.
func Ready(node *corev1.Node) bool { return Status(node) == corev1.ConditionTrue }

// ControlPlane goes by the labels that the drain controller reads.
func ControlPlane(node *corev1.Node) bool {
	set := labels.Set(node.Labels)
	return set.Has("node-role.kubernetes.io/master") || set.Has("node-role.kubernetes.io/control-plane")
}

// Passing is true of the taints that Kubernetes itself sets and lifts.
func Passing(taint corev1.Taint) bool {
	return strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.HasPrefix(taint.Key, "node.cloudprovider.kubernetes.io/")
}

// Of returns a Machine's Node, also before the two are linked; nil if it has none.
func Of(s *facts.Snapshot, m *facts.Machine) *corev1.Node {
	if m.Node != "" || m.Instance.ProviderID == "" {
		return s.Nodes[m.Node]
	}
	for _, node := range s.Nodes {
		if node.Spec.ProviderID == m.Instance.ProviderID {
			return node
		}
	}
	return nil
}

// Unreachable is true of a node whose kubelet has stopped reporting.
func Unreachable(node *corev1.Node) bool { return Status(node) == corev1.ConditionUnknown }

// Since is when a node's readiness last changed; zero if it does not say.
func Since(node *corev1.Node) time.Time { return readiness(node).LastTransitionTime.Time }

// Describe is the status of a Machine's Node, in kubectl's words. It is empty for a Machine that has none.
func Describe(s *facts.Snapshot, m *facts.Machine) string {
	node := s.Nodes[m.Node]
	switch {
	case m.Node == "":
		return ""
	case node == nil && s.Unread(facts.EvidenceNodes, "") != "":
		return "Unknown"
	case node == nil:
		return "Missing"
	}
	status := "NotReady"
	if Ready(node) {
		status = "Ready"
	} else if Unreachable(node) {
		status = "Unreachable"
	}
	if node.Spec.Unschedulable {
		status += ",SchedulingDisabled"
	}
	return status
}

// Updating is true while the machine config daemon, or kured, has a node in hand.
func Updating(node *corev1.Node) bool {
	_, rebooting := node.Annotations["weave.works/kured-reboot-in-progress"]
	return rebooting || UpdateOf(node).State == "Working"
}

// Complaint is the kubelet's own word on why its node is not ready.
func Complaint(node *corev1.Node) string {
	if c := readiness(node); c.Status == corev1.ConditionFalse {
		return c.Message
	}
	return ""
}

// HoldsEtcd goes by a Node's roles, for lack of a Machine to go by.
func HoldsEtcd(node *corev1.Node) bool {
	set := labels.Set(node.Labels)
	return ControlPlane(node) || set.Has("node-role.kubernetes.io/arbiter") || set.Has("node-role.kubernetes.io/etcd")
}

// Manager names what manages a Node without any Machine; empty if nothing is seen to.
func Manager(node *corev1.Node) string {
	set := labels.Set(node.Labels)
	switch {
	case set.Has("karpenter.sh/nodepool") || set.Has("karpenter.sh/provisioner-name"):
		return "Karpenter"
	case slices.Contains([]string{"fargate", "auto", "hybrid"}, set["eks.amazonaws.com/compute-type"]) || set.Has("eks.amazonaws.com/nodegroup"):
		return "EKS"
	case node.Annotations["cluster.x-k8s.io/owner-kind"] == "MachinePool":
		return "MachinePool " + node.Annotations["cluster.x-k8s.io/owner-name"]
	}
	return ""
}
