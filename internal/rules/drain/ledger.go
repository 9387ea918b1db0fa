package drain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
)

// ledger is a budget's count during one simulation.
type ledger struct {
	healthy, desired int
	// shortfall says why the count will not recover; unsure, why that is not known.
	shortfall, unsure string
	// refilled is true once a pod has started while the count allowed no eviction.
	refilled bool
}

// allows repeats the eviction API's decision.
func (l *ledger) allows(pdb *policyv1.PodDisruptionBudget, ready bool) bool {
	if !ready {
		policy := pdb.Spec.UnhealthyPodEvictionPolicy
		alwaysAllowed := policy != nil && *policy == policyv1.AlwaysAllow
		met := l.healthy >= l.desired && l.desired > 0
		if alwaysAllowed || met {
			return true
		}
	}
	return syncFailure(pdb) == "" && pdb.Status.ExpectedPods > 0 && l.healthy > l.desired
}

// open starts a budget's ledger. Its status will do unless some of its pods are unhealthy, and may recover.
func (r *run) open(b *budget) {
	if r.ledgers[b] != nil {
		return
	}
	l := &ledger{healthy: int(b.Status.CurrentHealthy), desired: int(b.Status.DesiredHealthy)}
	r.ledgers[b] = l
	neverApplied := b.UID == "" && b.Status.ExpectedPods == 0
	if b.Status.ObservedGeneration < b.Generation || neverApplied {
		l.unsure = "the budget's status has not been computed"
	}
	members := r.members(b)
	r.expectGuard(b, members)
	whole := b.Status.CurrentHealthy >= b.Status.ExpectedPods && !slices.ContainsFunc(members, func(pod *corev1.Pod) bool { return !Ready(pod) })
	if whole {
		return
	}
	if !r.have(MembersQuery(b.PodDisruptionBudget)) {
		l.unsure = "its pods could not be read"
		return
	}
	l.healthy = 0
	live := map[string]int{}
	for _, pod := range members {
		if Ready(pod) {
			l.healthy++
		}
		if Live(pod) {
			live[ownerUID(pod)]++
		}
	}
	for _, pod := range members {
		r.expect(pod, l, live)
	}
}

// expectGuard covers the moment after a control-plane node has joined, in which its guard pod is not counted yet.
func (r *run) expectGuard(b *budget, members []*corev1.Pod) {
	if !slices.ContainsFunc(members, isGuard) {
		return
	}
	if r.intent.Upgrade || len(r.intent.Targets) > 0 && r.intent.Targets[0].IsNode() {
		for _, node := range Unguarded(r.Snapshot, members) {
			if n := r.byName[node]; !r.leaves(n) {
				r.arrivals = append(r.arrivals, &arrival{pod: members[0], scheduled: true, after: ForPod, home: n})
			}
		}
		return
	}
	guardable, joined := 0, false
	for _, n := range r.nodes {
		if !n.future && nodes.ControlPlane(n.Node) && nodes.Ready(n.Node) && !n.Spec.Unschedulable {
			guardable++
			joined = joined || r.Time.Sub(n.CreationTimestamp.Time) < guardAllowance
		}
	}
	if joined && int(b.Status.ExpectedPods) < guardable {
		r.arrivals = append(r.arrivals, &arrival{pod: members[0], scheduled: true, after: ForPod})
	}
}

// Unguarded names the control-plane Nodes that lack one of these guard pods only since they are being updated, or have just come.
func Unguarded(s *facts.Snapshot, guards []*corev1.Pod) []string {
	if !slices.ContainsFunc(guards, isGuard) {
		return nil
	}
	masters := slices.DeleteFunc(slices.Sorted(maps.Keys(s.Nodes)), func(name string) bool { return !nodes.ControlPlane(s.Nodes[name]) })
	updating := slices.ContainsFunc(masters, func(name string) bool { return nodes.UpdateOf(s.Nodes[name]).UnderWay() })
	return slices.DeleteFunc(masters, func(name string) bool {
		node := s.Nodes[name]
		recent := updating || s.Time.Sub(nodes.Since(node)) < guardAllowance
		comes := nodes.UpdateOf(node).UnderWay() || recent && nodes.Ready(node) && !node.Spec.Unschedulable
		return !comes || slices.ContainsFunc(guards, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == name && Live(pod) })
	})
}

// expect notes whether and how an unhealthy member of a budget will recover.
func (r *run) expect(pod *corev1.Pod, l *ledger, live map[string]int) {
	if Ready(pod) || slices.ContainsFunc(r.arrivals, func(a *arrival) bool { return a.pod == pod }) {
		return
	}
	n := r.shape(pod).home
	switch workload := r.shape(pod).workload; {
	case !Live(pod):
		stranded := n != nil && !nodes.Ready(n.Node) && ownerKind(pod) == "StatefulSet"
		if workload != nil && live[workload.UID] < workload.Replicas && !stranded {
			live[workload.UID]++
			r.arrivals = append(r.arrivals, &arrival{pod: pod})
		}
	case pod.Spec.NodeName == "":
		r.arrivals = append(r.arrivals, &arrival{pod: pod})
	case n != nil && r.leaves(n):
	case n == nil || !nodes.Ready(n.Node) || Failing(pod, r.Time):
		l.shortfall = fmt.Sprintf("pod %s is not ready and shows no sign of recovering", pod.Name)
	default:
		r.arrivals = append(r.arrivals, &arrival{pod: pod, scheduled: true, after: ForPod})
	}
}

func (r *run) eachLedger(pod *corev1.Pod, change func(*ledger)) {
	for _, b := range r.budgetsOf(pod) {
		if l := r.ledgers[b]; l != nil {
			change(l)
		}
	}
}

func (r *run) whyForever(d *Displaced) string {
	pdb := d.Budgets[0]
	l := r.ledgers[r.budget(pdb)]
	needs := fmt.Sprintf("it needs %d of its %d pods", pdb.Status.DesiredHealthy, pdb.Status.ExpectedPods)
	switch {
	case syncFailure(pdb) != "":
		return syncFailure(pdb)
	case pdb.Status.ExpectedPods == 0:
		return "its pods have no controller to count them by, so it allows nothing"
	case NeverAllows(pdb):
		return needs
	case l.desired == 0:
		return "none of its pods is healthy, and it does not set unhealthyPodEvictionPolicy: AlwaysAllow"
	}
	return needs + ", and " + cmp.Or(l.shortfall, fmt.Sprintf("only %d will be healthy", l.healthy))
}
