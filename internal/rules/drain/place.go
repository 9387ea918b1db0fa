package drain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// enoughCandidates ends the search early on a large cluster, as the scheduler does.
const enoughCandidates = 16

// place finds a node for a pod like this one, and takes the room.
func (r *run) place(pod *corev1.Pod) verdict {
	s := r.shape(pod)
	if s.unmodelled != "" {
		return verdict{Unplaceable, s.unmodelled}
	}
	neighbours, known := r.neighbourRules(s)
	found := r.filter(s, neighbours)
	if len(found.fitting) == 0 {
		found.preemptible = slices.DeleteFunc(found.preemptible, func(n *node) bool { return r.victims(pod, n) == nil })
	}
	switch {
	case len(found.fitting) == 0 && r.wantNodes(s, &found), !known && len(found.fitting)+len(found.preemptible) > 0:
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
	// refusals counts the other nodes by their reason. It and preemptible are whole only if no node fits.
	refusals map[string]int
}

func (c *candidates) refuse(reason string) {
	if c.refusals == nil { // most searches meet none
		c.refusals = map[string]int{}
	}
	c.refusals[reason]++
}

// filter is the scheduler's step of that name, over the nodes whose pods were read.
func (r *run) filter(pod *shape, neighbours rule) candidates {
	found := candidates{fitting: make([]*node, 0, enoughCandidates)}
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
			if refusal != "" && !closed && len(found.fitting) == 0 {
				found.preemptible = append(found.preemptible, n)
			}
		}
		switch {
		case refusal == "" && closed:
			found.fitsOwnNode = true
		case refusal == "":
			found.fitting = append(found.fitting, n)
		case !closed && !n.future && len(found.fitting) == 0:
			found.refuse(refusal)
		}
	}
	return found
}

// wantNodes asks for the pods of the unread nodes that might take this pod, and reports whether there are any.
func (r *run) wantNodes(pod *shape, found *candidates) bool {
	const most = 32
	wanted := 0
	for _, n := range r.unread {
		if refusal := r.refusal(pod, n); refusal != "" {
			found.refuse(refusal)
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
	emptiest, least := nodes[0], r.load(nodes[0])
	for _, n := range nodes[1:] {
		if load := r.load(n); load < least {
			emptiest, least = n, load
		}
	}
	return emptiest
}

func (r *run) take(pod *corev1.Pod, n *node) verdict {
	r.put(pod, n)
	if n.future && !n.awaited {
		return verdict{fate: AwaitsNode}
	}
	return verdict{fate: Moves}
}

func (x *Index) unmodelled(pod *corev1.Pod) string {
	switch spec := &pod.Spec; {
	case spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName:
		return "it uses scheduler " + spec.SchedulerName
	case len(spec.SchedulingGates) > 0:
		return "it has scheduling gates"
	case len(spec.ResourceClaims) > 0:
		return "it has dynamic resource claims"
	case slices.ContainsFunc(slices.Concat(affinity(pod), antiAffinity(pod)), selectsNamespacesByLabel):
		return "its pod affinity selects namespaces by label"
	case len(AllClaims(pod)) > 0:
		return x.Unread(facts.EvidenceVolumes, "")
	}
	return ""
}

// refusal says why a node cannot take a pod, whatever else runs there.
func (r *run) refusal(pod *shape, n *node) string {
	switch {
	case (r.closed(n) || r.away.has(n)) && !ToleratesCordon(pod.Pod):
		return "cordoned"
	case !n.future && !n.ready:
		return "not ready"
	case n.cordoned && !ToleratesCordon(pod.Pod):
		return "cordoned"
	}
	if key := untolerated(pod.Pod, n.taints); key != "" {
		return "tainted " + key
	}
	if !pod.accepts(n) {
		return "outside its node selector or affinity"
	}
	for _, claim := range pod.claims {
		if pv := r.volumes[pod.Namespace+"/"+claim]; pv != nil && !Reaches(n.Node, pv) {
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
	if len(taints) == 0 {
		return ""
	}
	taint, _ := scheduling.FindMatchingUntoleratedTaint(klog.Background(), taints, pod.Spec.Tolerations, func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule
	}, true)
	return taint.Key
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
