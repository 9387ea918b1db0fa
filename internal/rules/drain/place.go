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
	found := r.filter(pod, neighbours)
	if len(found.fitting) == 0 {
		found.preemptible = slices.DeleteFunc(found.preemptible, func(n *node) bool { return r.victims(pod, n) == nil })
	}
	switch {
	case len(found.fitting) == 0 && r.wantNodes(pod, found.refusals), !known && len(found.fitting)+len(found.preemptible) > 0:
		return verdict{Unplaceable, r.unreadReason()}
	case len(found.fitting) > 0:
		return r.take(pod, r.choose(pod, found.fitting))
	case len(found.preemptible) > 0:
		return r.preempt(pod, found.preemptible)
	case found.fitsOwnNode:
		return verdict{Returns, "it tolerates the cordon and fits nowhere else"}
	}
	r.crowded = true
	return verdict{NoRoom, summarize(found.refusals)}
}

// candidates are the nodes that could take a pod.
type candidates struct {
	// preemptible are refused only for the pods that run there.
	fitting, preemptible []*node
	// fitsOwnNode is true if the pod could go back to its cordoned node.
	fitsOwnNode bool
	// refusals counts the other nodes by their reason.
	refusals map[string]int
}

// filter is the scheduler's step of that name, over the nodes whose pods were read.
func (r *run) filter(pod *corev1.Pod, neighbours rule) candidates {
	found := candidates{refusals: map[string]int{}}
	from := r.searchFrom
	for i := range r.known {
		if len(found.fitting) == enoughCandidates {
			break
		}
		n := r.known[(from+i)%len(r.known)]
		if r.intent.Upgrade { // or the first nodes would take every pod
			r.searchFrom = from + i + 1
		}
		closed := r.closed(n)
		closedToIt := closed && n.Name != pod.Spec.NodeName
		if !r.isThere(n) || closedToIt {
			continue
		}
		refusal := r.refusal(pod, n)
		if refusal == "" {
			refusal = cmp.Or(neighbours(n), r.lack(pod, n))
			if refusal != "" && !closed {
				found.preemptible = append(found.preemptible, n)
			}
		}
		switch {
		case refusal == "" && closed:
			found.fitsOwnNode = true
		case refusal == "":
			found.fitting = append(found.fitting, n)
		case !closed && !n.future:
			found.refusals[refusal]++
		}
	}
	return found
}

// wantNodes asks for the pods of the unread nodes that might take this pod, and reports whether there are any.
func (r *run) wantNodes(pod *corev1.Pod, refusals map[string]int) bool {
	const most = 32
	wanted := 0
	for _, n := range r.unread {
		if refusal := r.refusal(pod, n); refusal != "" {
			refusals[refusal]++
			continue
		}
		if !slices.Contains(r.wantedNodes, n.Name) {
			r.wantedNodes = append(r.wantedNodes, n.Name)
		}
		wanted++
		if wanted == most {
			break
		}
	}
	return wanted > 0
}

// choose takes the emptiest node, like the default scheduler, or in some runs any node.
func (r *run) choose(pod *corev1.Pod, nodes []*node) *node {
	if r.intent.Upgrade {
		nodes = r.preferred(pod, nodes)
	}
	if r.coinToss() {
		return nodes[r.random.IntN(len(nodes))]
	}
	load := func(n *node) (share int64) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			share += (r.used(n)[name] + r.taken[n][name]) / max(n.offers()[name]/1000, 1)
		}
		return share
	}
	return slices.MinFunc(nodes, func(a, b *node) int { return int(load(a) - load(b)) })
}

func (r *run) take(pod *corev1.Pod, n *node) verdict {
	r.put(pod, n)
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
	if (r.closed(n) || r.away[n]) && !ToleratesCordon(pod) {
		return "cordoned"
	}
	refusal, done := r.refusals[placement{pod, n}]
	if !done {
		refusal = r.judge(pod, r.shape(pod), n)
		r.refusals[placement{pod, n}] = refusal
	}
	return refusal
}

func (w *world) judge(pod *corev1.Pod, s *shape, n *node) string {
	if !n.future && !nodes.Ready(n.Node) {
		return "not ready"
	}
	if n.Spec.Unschedulable && !ToleratesCordon(pod) {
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
		zones, zone := pv.Labels[key], n.Labels[corev1.LabelTopologyZone]
		if zones != "" && zone != "" && !slices.Contains(strings.Split(zones, "__"), zone) {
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

func (n *node) offers() amounts {
	if n.total == nil {
		n.total = amounts{}
		for name, quantity := range n.Status.Allocatable {
			n.total[name] = quantity.MilliValue()
		}
	}
	return n.total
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
		free := n.offers()[name] - r.used(n)[name] - r.taken[n][name]
		sortsFirst := short == "" || name < short
		if amount > 0 && amount > free && sortsFirst {
			short = name
		}
	}
	if short != "" {
		return "short of " + string(short)
	}
	return r.attachRefusal(pod, n)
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
