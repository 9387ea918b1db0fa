package drain

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/jobs"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Index is what every prediction on one snapshot shares. Use it from one goroutine.
type Index struct {
	*facts.Snapshot
	present   []*node
	byName    map[string]*node
	workloads map[string]*facts.Workload
	volumes   map[string]*corev1.PersistentVolume // by claim
	budgets   map[string][]*budget                // by namespace
	podsIn    map[string][]*corev1.Pod            // by namespace
	podsAt    map[string][]*corev1.Pod            // by node, also those that have ended
	families  map[string]*family                  // by their controller's UID
	quotas    map[string][]*facts.Quota           // by namespace
	// aversions are by the namespace that they concern; "" is all of them.
	aversions  map[string][]aversion
	selections map[selectionKey]*selection
	shapes     map[*corev1.Pod]*shape
	latest     *shape // the last that was asked for
	resources  []corev1.ResourceName
	topologies []*topology
	pending    []*corev1.Pod     // live, and on no node
	short      []*facts.Workload // that lack pods
	// someUnread is true if some node's pods were not read.
	someUnread bool
	// fleet is nil until a drain is predicted.
	fleet *fleet
}

type node struct {
	*corev1.Node
	// number is its place among the nodes.
	number int
	pods   []*corev1.Pod
	// read is false if its pods, and so its free room, are unknown.
	read, future bool
	// These repeat the Node, whose fields lie too far apart in memory for a search of thousands.
	ready, cordoned bool
	taints          []corev1.Taint
	domains         []*domain // by topology
	// turn is that of the target which a future node succeeds.
	turn int
	// awaited is true of a future node that is usable before that target's drain begins.
	awaited     bool
	measured    bool
	used, total amounts
	// attachLimits are by CSI driver.
	attachLimits map[string]int
}

// NewIndex prepares a snapshot for predictions.
func NewIndex(s *facts.Snapshot) *Index {
	x := &Index{
		Snapshot: s, byName: map[string]*node{}, workloads: map[string]*facts.Workload{}, volumes: map[string]*corev1.PersistentVolume{},
		budgets: map[string][]*budget{}, podsIn: map[string][]*corev1.Pod{}, podsAt: map[string][]*corev1.Pod{}, shapes: map[*corev1.Pod]*shape{},
		families: map[string]*family{}, quotas: map[string][]*facts.Quota{}, aversions: map[string][]aversion{},
		selections: map[selectionKey]*selection{},
		resources:  []corev1.ResourceName{cpu: corev1.ResourceCPU, memory: corev1.ResourceMemory, podSlots: corev1.ResourcePods},
	}
	for i, quota := range s.Quotas {
		for _, namespace := range quota.Namespaces {
			x.quotas[namespace] = append(x.quotas[namespace], &s.Quotas[i])
		}
	}
	for i, workload := range s.Workloads {
		x.workloads[workload.UID] = &s.Workloads[i]
		if workload.Short {
			x.short = append(x.short, &s.Workloads[i])
		}
	}
	for _, pv := range s.Volumes {
		if claim := pv.Spec.ClaimRef; claim != nil && pv.Status.Phase != corev1.VolumeReleased {
			x.volumes[claim.Namespace+"/"+claim.Name] = pv
		}
	}
	for _, pdb := range s.Budgets {
		x.budgets[pdb.Namespace] = append(x.budgets[pdb.Namespace], &budget{PodDisruptionBudget: pdb, selector: Selector(pdb.Spec.Selector)})
	}
	all := make([]node, len(s.Nodes)) // side by side, as a search reads them
	for i, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		n := &all[i]
		*n = node{Node: s.Nodes[name], number: i, read: x.wasRead(facts.PodQuery{Node: name}), attachLimits: s.AttachLimits[name]}
		n.ready, n.cordoned, n.taints = nodes.Ready(n.Node), n.Spec.Unschedulable, n.Spec.Taints
		x.someUnread = x.someUnread || !n.read
		x.present, x.byName[name] = append(x.present, n), n
	}
	for _, pod := range s.Pods {
		x.addPod(pod)
	}
	return x
}

func (x *Index) addPod(pod *corev1.Pod) {
	x.podsIn[pod.Namespace] = append(x.podsIn[pod.Namespace], pod)
	if owner := ownerUID(pod); owner != "" && Live(pod) {
		f := x.familyOf(owner)
		f.pods = append(f.pods, pod)
	}
	for _, term := range antiAffinity(pod) {
		for _, namespace := range namespacesOf(pod, term) {
			x.aversions[namespace] = append(x.aversions[namespace], aversion{pod, Selector(term.LabelSelector), term.TopologyKey})
		}
	}
	if pod.Spec.NodeName == "" && Live(pod) {
		x.pending = append(x.pending, pod)
	}
	n := x.byName[pod.Spec.NodeName]
	if n == nil {
		return
	}
	x.podsAt[n.Name] = append(x.podsAt[n.Name], pod)
	if Live(pod) {
		n.pods = append(n.pods, pod)
	}
}

// Displaced returns the pods that a Machine's drain would remove or wait for, with no fate yet.
func (x *Index) Displaced(m *facts.Machine, intent model.Intent) []*Displaced {
	var displaced []*Displaced
	for _, pod := range x.podsAt[m.Node] {
		rule := ruleFor(m, pod)
		action := rule.Action
		completed := action == facts.DrainAwait && Finished(pod)
		endsFirst := AwaitsJobs(m, intent) && jobs.Of(pod).Name != "" && Live(pod)
		if action == facts.DrainSkip || completed || endsFirst {
			continue
		}
		d := &Displaced{Pod: pod, Machine: m, Awaited: action == facts.DrainAwait, order: rule.Order}
		if Live(pod) && pod.Status.Phase != corev1.PodPending && !d.Awaited && Drains(m, intent) {
			for _, b := range x.budgetsOf(pod) {
				d.Budgets = append(d.Budgets, b.PodDisruptionBudget)
			}
		}
		displaced = append(displaced, d)
	}
	return displaced
}

// JobPods returns the pods of Jobs that have yet to end on a Machine's node.
func (x *Index) JobPods(m *facts.Machine) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(x.podsAt[m.Node]), func(pod *corev1.Pod) bool { return !Live(pod) || jobs.Of(pod).Name == "" })
}

// AwaitsJobs is true if a Machine is deleted only once its Jobs have ended.
func AwaitsJobs(m *facts.Machine, intent model.Intent) bool {
	return intent.WaitForJobs && m.Deletion == nil && slices.Contains(intent.Targets, m.Ref)
}

// PodCount counts the pods that a Machine's drain would remove; it is negative if they were not read.
func (x *Index) PodCount(m *facts.Machine) int {
	if m.Node != "" && cmp.Or(x.Unread(facts.EvidencePods, ""), x.Unread(facts.EvidenceNodes, "")) != "" {
		return -1
	}
	return len(x.Displaced(m, model.Intent{}))
}

func (x *Index) asked(q facts.PodQuery) bool {
	return slices.ContainsFunc(x.PodQueries, func(done facts.PodQuery) bool {
		wholeNamespace := q.Namespace != "" && done == facts.PodQuery{Namespace: q.Namespace}
		return done == q || done == facts.PodQuery{} || wholeNamespace
	})
}

func (x *Index) wasRead(q facts.PodQuery) bool {
	return x.asked(q) && x.Unread(facts.EvidencePods, q.Namespace) == ""
}
