// Package operator knows the operators that guard their pods against eviction, by a budget or by a webhook.
package operator

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Operator is one row of the table.
type Operator struct {
	Name string
	// runs recognises its pods; owns, its own among the budgets that select such a pod.
	runs func(*corev1.Pod) bool
	owns func(*policyv1.PodDisruptionBudget, *corev1.Pod) bool
	// webhook is part of the name of its eviction webhook, if it has one. Intercepts says what that does with a pod's eviction.
	webhook    string
	Intercepts string
	// group is the label that a pod shares with its peers; standsBy is true of a peer that could take over.
	group    string
	standsBy func(*corev1.Pod) bool
	// yields says how it lifts a budget by itself, and is empty or nil where it does not. Patience is how long it takes at most.
	yields   func(Hold) string
	Patience time.Duration
	// Why says why its budget holds where it does not yield.
	Why   string
	fixes func(Hold) []remedy.Option
}

// Hold is an operator's pod that cannot be evicted.
type Hold struct {
	// CLI starts a command that reaches the pod's cluster.
	CLI shell.CLI
	Pod *corev1.Pod
	// Budget is nil where a webhook holds the pod.
	Budget *policyv1.PodDisruptionBudget
	// Standby is a ready peer on a node that stays, or nil.
	Standby *corev1.Pod
	// Intercepted is true if the operator's own webhook is seen to cover the pod.
	Intercepted bool
}

func find(matches func(*Operator) bool) *Operator {
	if i := slices.IndexFunc(table, matches); i >= 0 {
		return table[i]
	}
	return nil
}

// OfPod returns the operator that runs a pod, or nil.
func OfPod(pod *corev1.Pod) *Operator {
	return find(func(o *Operator) bool { return o.runs(pod) })
}

// OfBudget returns the operator that keeps this budget for this pod, or nil.
func OfBudget(pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) *Operator {
	return find(func(o *Operator) bool { return o.runs(pod) && o.owns(pdb, pod) })
}

// OfWebhook returns the operator whose webhook of this name holds this pod, or nil.
func OfWebhook(name string, pod *corev1.Pod) *Operator {
	return find(func(o *Operator) bool { return o.webhook != "" && strings.Contains(name, o.webhook) && o.runs(pod) })
}

// Peers selects the pods that could take over from a budget's own; empty if its operator has no such thing.
func Peers(pdb *policyv1.PodDisruptionBudget) string {
	for _, o := range table {
		if pdb.Spec.Selector != nil && o.group != "" && o.runs(selected(pdb)) && pdb.Spec.Selector.MatchLabels[o.group] != "" {
			return o.group + "=" + pdb.Spec.Selector.MatchLabels[o.group]
		}
	}
	return ""
}

// selected is a pod with just the labels that a budget asks for.
func selected(pdb *policyv1.PodDisruptionBudget) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: pdb.Spec.Selector.MatchLabels}}
}

// StandsBy is true if peer could take over from pod, as far as their labels show.
func (o *Operator) StandsBy(peer, pod *corev1.Pod) bool {
	return o.standsBy != nil && peer.Labels[o.group] == pod.Labels[o.group] && o.standsBy(peer)
}

// Yields says how the operator will lift its budget by itself; empty if it will not.
func (o *Operator) Yields(h Hold) string {
	if o.yields == nil {
		return ""
	}
	return o.yields(h)
}

// Fixes are the operator's own ways to let the pod go.
func (o *Operator) Fixes(h Hold) []remedy.Option { return o.fixes(h) }

// on is a command on an object in the pod's namespace.
func (h Hold) on(verb, group, kind, name string, args ...string) string {
	return h.CLI.On(verb, model.Ref{APIGroup: group, Kind: kind, Namespace: h.Pod.Namespace, Name: name}, args...)
}

func (h Hold) merge(group, kind, name, patch string) string {
	return h.on("patch", group, kind, name, "--type=merge", "-p", patch)
}

// in is any command in the pod's namespace.
func (h Hold) in(args ...string) string {
	return shell.Command(h.CLI, append([]string{"-n", h.Pod.Namespace}, args...)...)
}

// tool is a command of another program that takes kubectl's connection flags.
func (h Hold) tool(words ...string) string {
	return shell.Command(words, append([]string{"-n", h.Pod.Namespace}, h.CLI[1:]...)...)
}

// VirtualMachineOf names the KubeVirt instance that a pod runs; zero for any other pod.
func VirtualMachineOf(pod *corev1.Pod) model.Ref {
	if pod.Labels["kubevirt.io"] != "virt-launcher" {
		return model.Ref{}
	}
	name := cmp.Or(pod.Annotations["kubevirt.io/domain"], pod.Labels["vm.kubevirt.io/name"], pod.Name)
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		name = cmp.Or(owner.Name, name)
	}
	return model.Ref{APIGroup: "kubevirt.io", Kind: "VirtualMachineInstance", Namespace: pod.Namespace, Name: name}
}
