package drain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// charges are in thousandths.
type charges map[corev1.ResourceName]int64

// admit is the API server's answer to the creation of one more pod like this one. It charges the quotas if that succeeds.
func (r *run) admit(pod *corev1.Pod) (v verdict, admitted bool) {
	for _, quota := range r.quotasOf(pod) {
		for _, name := range slices.Sorted(maps.Keys(quota.Hard)) {
			hard, used := quota.Hard[name], quota.Used[name]
			need, stated := usage(pod, name)
			left := hard.MilliValue() - used.MilliValue() - r.charged[quota][name]
			switch {
			case !stated:
				return verdict{Unplaceable, fmt.Sprintf("quota %s demands %s, which it does not state", quota.Path(), name)}, false
			case need > 0 && need > left:
				return verdict{OverQuota, fmt.Sprintf("quota %s has reached its limit on %s", quota.Path(), name)}, false
			case need > 0 && r.hasRival(pod, quota, name, left):
				return verdict{Unplaceable, fmt.Sprintf("another workload waits for the same room in quota %s", quota.Path())}, false
			}
		}
	}
	r.charge(pod, 1)
	return verdict{}, true
}

// hasRival is true if another workload lacks pods, and may take what is left of a quota first.
func (r *run) hasRival(pod *corev1.Pod, quota *facts.Quota, name corev1.ResourceName, left int64) bool {
	need, _ := usage(pod, name)
	return slices.ContainsFunc(r.short, func(w *facts.Workload) bool {
		if w.UID == ownerUID(pod) || !slices.Contains(quota.Namespaces, w.Namespace) {
			return false
		}
		if r.isStalled(w) {
			return false
		}
		theirs := need
		if siblings := r.podsOf(w.UID); len(siblings) > 0 {
			theirs, _ = usage(siblings[0], name)
		}
		return theirs <= left && left-theirs*int64(max(w.Replicas-len(r.podsOf(w.UID)), 1)) < need
	})
}

// isStalled is true of a StatefulSet that makes no further pod, since one before it has no node.
func (r *run) isStalled(w *facts.Workload) bool {
	pods := r.podsOf(w.UID)
	hasGap := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return ordinal(pod) >= len(pods) })
	unplaced := func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" && len(r.courseOf(pod).places) == 0 }
	return w.Ordered && !hasGap && slices.ContainsFunc(pods, unplaced)
}

// charge adds a pod to its quotas, or with -1 takes it off.
func (r *run) charge(pod *corev1.Pod, sign int64) {
	for _, quota := range r.quotasOf(pod) {
		if r.charged[quota] == nil {
			r.charged[quota] = charges{}
		}
		for name := range quota.Hard {
			need, _ := usage(pod, name)
			r.charged[quota][name] += sign * need
		}
	}
}

func (x *Index) quotasOf(pod *corev1.Pod) []*facts.Quota {
	if len(x.quotas) == 0 { // which spares a large forecast a look at each pod
		return nil
	}
	var matching []*facts.Quota
	for _, quota := range x.quotas[pod.Namespace] {
		outside := func(scope corev1.ScopedResourceSelectorRequirement) bool { return !inScope(pod, scope) }
		if !slices.ContainsFunc(quota.Scopes, outside) {
			matching = append(matching, quota)
		}
	}
	return matching
}

func inScope(pod *corev1.Pod, scope corev1.ScopedResourceSelectorRequirement) bool {
	class := pod.Spec.PriorityClassName
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return isBestEffort(pod)
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !isBestEffort(pod)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return slices.ContainsFunc(slices.Concat(affinity(pod), antiAffinity(pod)), func(term corev1.PodAffinityTerm) bool {
			return term.NamespaceSelector != nil || len(term.Namespaces) > 0
		})
	case corev1.ResourceQuotaScopePriorityClass:
		return map[corev1.ScopeSelectorOperator]bool{
			corev1.ScopeSelectorOpIn: slices.Contains(scope.Values, class), corev1.ScopeSelectorOpNotIn: !slices.Contains(scope.Values, class),
			corev1.ScopeSelectorOpExists: class != "", corev1.ScopeSelectorOpDoesNotExist: class == "",
		}[scope.Operator]
	}
	return false
}

func isBestEffort(pod *corev1.Pod) bool {
	requests := podRequests(pod)
	return requests.Cpu().IsZero() && requests.Memory().IsZero()
}

// usage is in thousandths. stated is false if a container lacks a figure for CPU or memory, which such a quota demands of each.
func usage(pod *corev1.Pod, key corev1.ResourceName) (amount int64, stated bool) {
	if key == corev1.ResourcePods || key == "count/pods" {
		return 1000, true
	}
	rest, isLimit := strings.CutPrefix(string(key), "limits.")
	name := corev1.ResourceName(strings.TrimPrefix(rest, "requests."))
	all := podRequests(pod)
	if isLimit {
		all = podLimits(pod)
	}
	lacks := func(c corev1.Container) bool {
		_, requested := c.Resources.Requests[name]
		_, limited := c.Resources.Limits[name]
		return isLimit && !limited || !isLimit && !requested
	}
	demanded := (name == corev1.ResourceCPU || name == corev1.ResourceMemory) && pod.Spec.Resources == nil
	total := all[name]
	return total.MilliValue(), !demanded || !slices.ContainsFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), lacks)
}
