package nodes

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// ConfigKey begins the annotations through which the Machine Config Operator updates a Node.
const ConfigKey = "machineconfiguration.openshift.io/"

// Update is what those annotations say.
type Update struct {
	Current, Desired string
	// State and Reason are the daemon's.
	State, Reason string
	// Wish is what the daemon asks of the drain controller, and Granted what that has last done: drain-CONFIG or uncordon-CONFIG.
	Wish, Granted string
}

// UpdateOf is zero for a Node that the operator does not manage, and for nil.
func UpdateOf(node *corev1.Node) Update {
	if node == nil {
		return Update{}
	}
	said := node.Annotations
	return Update{
		Current: said[ConfigKey+"currentConfig"] + said[ConfigKey+"currentImage"],
		Desired: said[ConfigKey+"desiredConfig"] + said[ConfigKey+"desiredImage"],
		State:   said[ConfigKey+"state"],
		Reason:  said[ConfigKey+"reason"],
		Wish:    said[ConfigKey+"desiredDrain"],
		Granted: said[ConfigKey+"lastAppliedDrain"],
	}
}

// UnderWay is true from the Node's selection until the daemon is done with it.
func (u Update) UnderWay() bool { return u.Current != u.Desired || u.State == "Working" }

// Failing is true once the daemon has given up.
func (u Update) Failing() bool { return u.State == "Degraded" || u.State == "Unreconcilable" }

// Cordons is true while the operator keeps the Node cordoned.
func (u Update) Cordons() bool {
	return strings.HasPrefix(u.Wish, "drain-") || strings.HasPrefix(u.Granted, "drain-")
}

// Draining is true until the drain has ended.
func (u Update) Draining() bool { return strings.HasPrefix(u.Wish, "drain-") && u.Wish != u.Granted }

// AwaitsTurn is true of a Node whose pool is being updated, and has not come to it yet.
func AwaitsTurn(node *corev1.Node) bool { return hasTaint(node, "UpdateInProgress") }

func hasTaint(node *corev1.Node, key string) bool {
	for _, taint := range node.Spec.Taints {
		if taint.Key == key {
			return true
		}
	}
	return false
}

// CordonedAt is zero for a Node that is not cordoned, or that does not say since when.
func CordonedAt(node *corev1.Node) time.Time {
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil {
			return taint.TimeAdded.Time
		}
	}
	return time.Time{}
}

// cordoners are the taints and annotations of the tools that cordon a Node for a while.
var cordoners = map[string]string{
	"ToBeDeletedByClusterAutoscaler": "the cluster autoscaler", "karpenter.sh/disrupted": "Karpenter", "karpenter.sh/disruption": "Karpenter",
	"medik8s.io/drain": "a NodeMaintenance", "kubevirt.io/drain": "a NodeMaintenance", "weave.works/kured-reboot-in-progress": "kured",
	"node.kubernetes.io/out-of-service": "an out-of-service taint",
}

// Cordoner names the tool that has marked a Node as its own; empty if none has.
func Cordoner(node *corev1.Node) string {
	for _, key := range slices.Sorted(maps.Keys(cordoners)) {
		if _, annotated := node.Annotations[key]; annotated || hasTaint(node, key) {
			return cordoners[key]
		}
	}
	return ""
}
