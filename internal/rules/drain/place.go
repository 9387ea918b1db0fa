package drain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
)

// enoughCandidates ends the search early on a large cluster, as the scheduler does.
const enoughCandidates = 16

// amounts are resources in thousandths.
type amounts map[corev1.ResourceName]int64

func (a amounts) add(other amounts) {
	for name, amount := range other {
		a[name] += amount
	}
}

// shape is what placement needs of a pod, worked out once.
type shape struct {
	requests amounts
	affinity nodeaffinity.RequiredNodeAffinity
}

func (w *world) shape(pod *corev1.Pod) *shape {
	if w.shapes[pod] == nil {
		requests := amounts{corev1.ResourcePods: 1000}
		for name, quantity := range resource.PodRequests(pod, resource.PodResourcesOptions{}) {
			requests[name] = quantity.MilliValue()
		}
		w.shapes[pod] = &shape{requests, nodeaffinity.GetRequiredNodeAffinity(pod)}
	}
	return w.shapes[pod]
}

// place finds a node for a pod like this one, and takes the room.
func (r *run) place(pod *corev1.Pod) verdict {
	if reason := r.unmodelled(pod); reason != "" {
		return verdict{Unplaceable, reason}
	}
	neighbours, known := r.neighbourRules(pod)
	refusals := map[string]int{}
	var fitting, preemptible []*node
	var home *node
	for _, n := range r.known {
		if len(fitting) == enoughCandidates {
			break
		}
		if !r.isThere(n) || r.closed(n) && n.Name != pod.Spec.NodeName {
			continue
		}
		refusal := r.refusal(pod, n)
		if refusal == "" {
			refusal = cmp.Or(neighbours(n), r.lack(pod, n))
			if refusal != "" && !r.closed(n) {
				preemptible = append(preemptible, n)
			}
		}
		switch {
		case refusal == "" && r.closed(n):
			home = n
		case refusal == "":
			fitting = append(fitting, n)
		case !r.closed(n) && !n.future:
			refusals[refusal]++
		}
	}
	if len(fitting) == 0 {
		preemptible = slices.DeleteFunc(preemptible, func(n *node) bool { return r.victims(pod, n) == nil })
	}
	switch {
	case len(fitting) == 0 && r.wantNodes(pod, refusals), !known && len(fitting)+len(preemptible) > 0:
		return verdict{Unplaceable, r.unreadReason()}
	case len(fitting) > 0:
		return r.take(pod, r.choose(fitting))
	case len(preemptible) > 0:
		return r.preempt(pod, preemptible)
	case home != nil:
		return verdict{Returns, "it tolerates the cordon and fits nowhere else"}
	}
	r.crowded = true
	return verdict{NoRoom, summarize(refusals)}
}

// wantNodes asks for the pods of the unread nodes that might take this pod, and reports whether there are any.
func (r *run) wantNodes(pod *corev1.Pod, refusals map[string]int) bool {
	const most = 32
	candidates := 0
	for _, n := range r.unread {
		if refusal := r.refusal(pod, n); refusal != "" {
			refusals[refusal]++
			continue
		}
		if !slices.Contains(r.wantedNodes, n.Name) {
			r.wantedNodes = append(r.wantedNodes, n.Name)
		}
		candidates++
		if candidates == most {
			break
		}
	}
	return candidates > 0
}

// choose takes the emptiest node, like the default scheduler, or in some runs any node.
func (r *run) choose(nodes []*node) *node {
	if r.random != nil && r.random.IntN(2) == 0 {
		return nodes[r.random.IntN(len(nodes))]
	}
	load := func(n *node) (share int64) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			total := n.Status.Allocatable[name]
			share += (r.used(n)[name] + r.taken[n][name]) / max(total.MilliValue()/1000, 1)
		}
		return share
	}
	return slices.MinFunc(nodes, func(a, b *node) int { return int(load(a) - load(b)) })
}

func (r *run) take(pod *corev1.Pod, n *node) verdict {
	if r.taken[n] == nil {
		r.taken[n] = amounts{}
	}
	r.taken[n].add(r.shape(pod).requests)
	r.placed = append(r.placed, placement{pod, n})
	if n.future && !n.awaited {
		return verdict{fate: AwaitsNode}
	}
	return verdict{fate: Moves}
}

func (w *world) unmodelled(pod *corev1.Pod) string {
	switch spec := pod.Spec; {
	case spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName:
		return "it uses scheduler " + spec.SchedulerName
	case len(spec.SchedulingGates) > 0:
		return "it has scheduling gates"
	case len(spec.ResourceClaims) > 0:
		return "it has dynamic resource claims"
	case slices.ContainsFunc(slices.Concat(affinity(pod), antiAffinity(pod)), selectsNamespacesByLabel):
		return "its pod affinity selects namespaces by label"
	case len(Claims(pod)) > 0:
		return w.Unread(facts.EvidenceVolumes, "")
	}
	return ""
}

// refusal says why a node cannot take a pod, whatever else runs there.
func (r *run) refusal(pod *corev1.Pod, n *node) string {
	if r.closed(n) && !toleratesCordon(pod) {
		return "cordoned"
	}
	refusal, done := r.refusals[placement{pod, n}]
	if !done {
		refusal = r.judge(pod, r.shape(pod), n)
		r.refusals[placement{pod, n}] = refusal
	}
	return refusal
}

func toleratesCordon(pod *corev1.Pod) bool {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return untolerated(pod, []corev1.Taint{cordon}) == ""
}

func (w *world) judge(pod *corev1.Pod, s *shape, n *node) string {
	if !n.future && !nodes.Ready(n.Node) {
		return "not ready"
	}
	if n.Spec.Unschedulable && !toleratesCordon(pod) {
		return "cordoned"
	}
	if key := untolerated(pod, n.Spec.Taints); key != "" {
		return "tainted " + key
	}
	if matches, _ := s.affinity.Match(n.Node); !matches {
		return "outside its node selector or affinity"
	}
	for _, claim := range Claims(pod) {
		if pv := w.volumes[pod.Namespace+"/"+claim]; pv != nil && !Reaches(n.Node, pv) {
			return "out of reach of volume " + pv.Name
		}
	}
	return ""
}

// Reaches is true if a node can mount a volume.
func Reaches(n *corev1.Node, pv *corev1.PersistentVolume) bool {
	for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone} {
		if zones, zone := pv.Labels[key], n.Labels[corev1.LabelTopologyZone]; zones != "" && zone != "" && !slices.Contains(strings.Split(zones, "__"), zone) {
			return false
		}
	}
	if affinity := pv.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		matches, _ := scheduling.MatchNodeSelectorTerms(n, affinity.Required)
		return matches
	}
	return true
}

func untolerated(pod *corev1.Pod, taints []corev1.Taint) string {
	taint, _ := scheduling.FindMatchingUntoleratedTaint(klog.Background(), taints, pod.Spec.Tolerations, func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule
	}, true)
	return taint.Key
}

func (w *world) used(n *node) amounts {
	if n.used == nil {
		n.used = amounts{}
		for _, pod := range n.pods {
			n.used.add(w.shape(pod).requests)
		}
	}
	return n.used
}

// lack names what a node is short of.
func (r *run) lack(pod *corev1.Pod, n *node) string {
	if r.closed(n) {
		return "" // its own room is free again
	}
	short := corev1.ResourceName("")
	for name, amount := range r.shape(pod).requests {
		total := n.Status.Allocatable[name]
		if amount > 0 && amount > total.MilliValue()-r.used(n)[name]-r.taken[n][name] && (short == "" || name < short) {
			short = name
		}
	}
	if short != "" {
		return "short of " + string(short)
	}
	return ""
}

// podsOn returns what runs on a node at this point of the run.
func (r *run) podsOn(n *node) []*corev1.Pod {
	pods := slices.DeleteFunc(slices.Clone(n.pods), func(pod *corev1.Pod) bool { return r.evicted[pod] })
	for _, p := range r.placed {
		if p.node == n {
			pods = append(pods, p.pod)
		}
	}
	return pods
}

func summarize(refusals map[string]int) string {
	if len(refusals) == 0 {
		return "no other node is left"
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(refusals)) {
		parts = append(parts, fmt.Sprintf("%d %s", refusals[reason], reason))
	}
	return strings.Join(parts, ", ")
}
