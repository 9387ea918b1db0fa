package drain

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/operator"
)

type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
	pods     []*corev1.Pod
}

// Selector makes a nil or invalid selector match nothing, as the controllers in effect do.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

func (w *world) budget(pdb *policyv1.PodDisruptionBudget) *budget {
	all := w.budgets[pdb.Namespace]
	return all[slices.IndexFunc(all, func(b *budget) bool { return b.PodDisruptionBudget == pdb })]
}

func (x *Index) budgetsOf(pod *corev1.Pod) []*budget { return x.shape(pod).budgets }

func (w *world) members(b *budget) []*corev1.Pod {
	if b.pods == nil {
		b.pods = []*corev1.Pod{}
		for _, pod := range w.podsIn[b.Namespace] {
			if b.selector.Matches(labels.Set(pod.Labels)) {
				b.pods = append(b.pods, pod)
			}
		}
	}
	return b.pods
}

// MembersQuery selects a budget's pods, and for a database's primary its replicas too.
func MembersQuery(pdb *policyv1.PodDisruptionBudget) facts.PodQuery {
	return facts.PodQuery{Namespace: pdb.Namespace, Selector: cmp.Or(operator.Peers(pdb), Selector(pdb.Spec.Selector).String())}
}

// OverlapQueries select the pods that two budgets may share.
func OverlapQueries(s *facts.Snapshot) []facts.PodQuery {
	var queries []facts.PodQuery
	earlier := map[string][]*metav1.LabelSelector{} // by namespace
	for _, pdb := range s.Budgets {
		own, selects := Selector(pdb.Spec.Selector).Requirements()
		if !selects {
			continue
		}
		for _, other := range earlier[pdb.Namespace] {
			if !disjoint(pdb.Spec.Selector, other) {
				queries = append(queries, facts.PodQuery{Namespace: pdb.Namespace, Selector: Selector(other).Add(own...).String()})
			}
		}
		earlier[pdb.Namespace] = append(earlier[pdb.Namespace], pdb.Spec.Selector)
	}
	return queries
}

// disjoint is true of selectors that want two values for one label.
func disjoint(a, b *metav1.LabelSelector) bool { return labels.Conflicts(a.MatchLabels, b.MatchLabels) }

// NeverAllows is true of a budget that allows no eviction even when all of its pods are healthy.
func NeverAllows(pdb *policyv1.PodDisruptionBudget) bool {
	if pdb.Spec.Selector == nil {
		return false
	}
	needsAll := pdb.Status.ExpectedPods > 0 && pdb.Status.DesiredHealthy >= pdb.Status.ExpectedPods
	return needsAll || syncFailure(pdb) != ""
}

// Pinned returns the standing Machines that run a pod whose budget NeverAllows an eviction.
func Pinned(s *facts.Snapshot) []*facts.Machine {
	pinned := map[string]bool{}
	for _, pdb := range s.Budgets {
		if !NeverAllows(pdb) {
			continue
		}
		selector := Selector(pdb.Spec.Selector)
		for _, pod := range s.Pods {
			if pod.Namespace == pdb.Namespace && Live(pod) && !Platform(pod) && selector.Matches(labels.Set(pod.Labels)) {
				pinned[pod.Spec.NodeName] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(s.Machines), func(m *facts.Machine) bool { return m.Node == "" || !pinned[m.Node] || !m.Stands() })
}

// Shut is true of a budget that allows no eviction now, since some of its pods are not ready.
func Shut(pdb *policyv1.PodDisruptionBudget) bool {
	return pdb.Spec.Selector != nil && pdb.Status.DisruptionsAllowed == 0 && pdb.Status.CurrentHealthy < pdb.Status.ExpectedPods
}

func syncFailure(pdb *policyv1.PodDisruptionBudget) string {
	if c := meta.FindStatusCondition(pdb.Status.Conditions, policyv1.DisruptionAllowedCondition); c != nil && c.Reason == policyv1.SyncFailedReason {
		return "its controller cannot compute it (" + c.Message + ")"
	}
	return ""
}

// operatorRelease says how a budget's own operator will lift it; empty if none will.
func (w *world) operatorRelease(pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) string {
	owner := operator.OfBudget(pdb, pod)
	if owner == nil {
		return ""
	}
	return owner.Yields(w.operatorHold(owner, pdb, pod))
}

// operatorHold takes a nil budget for a pod that a webhook holds.
func (w *world) operatorHold(owner *operator.Operator, pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) operator.Hold {
	h := operator.Hold{CLI: w.WorkloadCLI, Pod: pod, Budget: pdb}
	h.Intercepted = slices.ContainsFunc(w.Webhooks, func(webhook facts.EvictionWebhook) bool {
		return !webhook.Exempt[pod.Namespace] && operator.OfWebhook(webhook.Name, pod) == owner
	})
	if pdb == nil || operator.Peers(pdb) == "" || !w.have(MembersQuery(pdb)) {
		return h
	}
	for _, peer := range w.podsIn[pod.Namespace] {
		n := w.byName[peer.Spec.NodeName]
		stays := n != nil && n.Name != pod.Spec.NodeName && !w.leaves(n) && !n.Spec.Unschedulable
		if stays && Ready(peer) && owner.StandsBy(peer, pod) {
			h.Standby = peer
			break
		}
	}
	return h
}
