package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
)

// arrival is a pod that is yet to become ready: a successor, or one that is pending or starting now.
type arrival struct {
	pod       *corev1.Pod
	displaced *Displaced
	// uncreated is true until its quotas have admitted it.
	uncreated, scheduled bool
	// home is the node that it waits for; nil if it waits for none.
	home *node
	// after is the wait that it takes to start, and broken whether it never will.
	after  Wait
	broken bool
	// over is true once it has started, failed or been stopped.
	over bool
}

func (a *arrival) isOver() bool { return a.over }

// name is for a pod that is starting. A ready one only stands in for a guard pod to come.
func (a *arrival) name() string {
	if isGuard(a.pod) && Ready(a.pod) {
		return "a new node's guard pod"
	}
	return "pod " + a.pod.Name
}

// succeed has an evicted pod's controller make its successor.
func (r *run) succeed(d *Displaced) {
	pod := d.Pod
	switch workload := r.shape(pod).workload; {
	case r.shape(pod).owner == nil:
		r.fates[d] = verdict{fate: Lost}
		if home := r.byName[d.Machine.Node]; isGuard(pod) && r.away.has(home) { // its operator makes it anew once the node is back
			r.arrivals = append(r.arrivals, &arrival{pod: pod, scheduled: true, home: home})
			return
		}
		if isGuard(pod) && slices.ContainsFunc(r.nodes, func(n *node) bool { return n.future && nodes.ControlPlane(n.Node) }) {
			r.arrivals = append(r.arrivals, &arrival{pod: pod, scheduled: true, after: ForNode})
			return
		}
		r.eachLedger(pod, func(l *ledger) { l.shortfall = fmt.Sprintf("nothing recreates pod %s", pod.Name) })
	case workload != nil && workload.Node != "":
		r.fates[d] = verdict{Returns, "its template pins it to the node with nodeName"}
		r.arrivals = append(r.arrivals, &arrival{pod: pod, scheduled: true, broken: r.broken(pod)})
	default:
		successor := &arrival{pod: pod, displaced: d, uncreated: true, broken: r.broken(pod)}
		r.arrivals = append(r.arrivals, successor)
		if r.schedulesAtOnce {
			successor.scheduled = r.schedule(successor)
		}
	}
}

// broken is true if a pod's fault is its own, not its node's, so that its successor will have it too.
// Beside only older healthy replicas either may be so, and the runs try both.
func (r *run) broken(pod *corev1.Pod) bool {
	if !r.failsOnAReadyNode(pod) || r.courseOf(pod).mended {
		return false
	}
	workload := r.shape(pod).workload
	return workload == nil || workload.Ready == 0 || !r.hasWorkingJunior(pod) && r.coinToss()
}

// hasWorkingJunior is true if a replica that was made after this pod began to fail is ready, which shows that new ones work.
// It shows nothing for a StatefulSet's pod, whose successor gets the same identity and volumes, nor where only a leader may be ready.
func (r *run) hasWorkingJunior(pod *corev1.Pod) bool {
	since := readinessChanged(pod)
	mayStandBy := !crashes(pod) && r.shape(pod).workload.Ready < 2
	if ownerKind(pod) != "ReplicaSet" || since.IsZero() || mayStandBy {
		return false
	}
	return slices.ContainsFunc(r.podsOf(ownerUID(pod)), func(other *corev1.Pod) bool { return Ready(other) && other.CreationTimestamp.After(since) })
}

// failsLikeAPeer is for a pod of a workload that has none ready and one seen to fail.
// It may fail too, or be what the others wait for: the first run hopes so, and the rest do not.
func (r *run) failsLikeAPeer(pod *corev1.Pod) bool {
	workload := r.shape(pod).workload
	someReady := workload != nil && workload.Ready > 0
	if r.random == nil || someReady || ownerUID(pod) == "" {
		return false
	}
	fails := false
	for _, peer := range r.podsIn[pod.Namespace] {
		if ownerUID(peer) != ownerUID(pod) || !Live(peer) {
			continue
		}
		if Ready(peer) {
			return false
		}
		fails = fails || crashes(peer) || r.failsOnAReadyNode(peer)
	}
	return fails
}

func (r *run) failsOnAReadyNode(pod *corev1.Pod) bool {
	return !r.shape(pod).ready && nodes.Ready(r.Nodes[pod.Spec.NodeName]) && Failing(pod, r.Time)
}

// arrive schedules and starts what can be, at the current wait.
func (r *run) arrive() bool {
	if r.random != nil {
		r.random.Shuffle(len(r.arrivals), func(i, j int) { r.arrivals[i], r.arrivals[j] = r.arrivals[j], r.arrivals[i] })
	}
	waiting := slices.Clone(r.arrivals) // a preemption adds its victims
	for _, a := range waiting {
		if !a.scheduled {
			a.scheduled = r.schedule(a)
		}
		if a.scheduled && !a.over {
			r.start(a)
		}
	}
	r.arrivals = slices.DeleteFunc(r.arrivals, (*arrival).isOver)
	return slices.ContainsFunc(waiting, (*arrival).isOver)
}

// start lets a scheduled pod become ready, or fail, once its wait is over.
func (r *run) start(a *arrival) {
	if a.after > r.wait || r.away.has(a.home) {
		r.eachLedger(a.pod, func(l *ledger) { l.shortfall = a.name() + " has yet to start" })
		return
	}
	a.over = true
	switch {
	case a.broken:
		r.eachLedger(a.pod, func(l *ledger) {
			l.shortfall = fmt.Sprintf("pod %s is not ready, and its successor will fare no better", a.pod.Name)
		})
	case r.failsLikeAPeer(a.pod):
		r.eachLedger(a.pod, func(l *ledger) { l.shortfall = "new pods fail like their workload's others, of which none is ready" })
	default:
		r.courseOf(a.pod).recovered = true
		r.eachLedger(a.pod, func(l *ledger) {
			l.refilled = l.refilled || l.healthy <= l.desired
			l.healthy++
		})
	}
}

// cancelStart is for a pod that is stopped before it is ready.
func (r *run) cancelStart(pod *corev1.Pod) {
	for _, a := range r.arrivals {
		if a.pod == pod && a.scheduled {
			a.over = true
		}
	}
}

func (r *run) schedule(a *arrival) bool {
	if first := r.unreadyPredecessor(a.pod); first != nil {
		why := fmt.Sprintf("its StatefulSet makes none until pod %s is ready", first.Name)
		if a.displaced != nil {
			r.fates[a.displaced] = verdict{NoRoom, why}
		}
		r.eachLedger(a.pod, func(l *ledger) { l.shortfall = cmp.Or(l.shortfall, "pod "+a.pod.Name+" gets no successor: "+why) })
		return false
	}
	v := r.createAndPlace(a)
	if a.displaced != nil && !r.intent.Upgrade { // nobody reads an update's fates
		if v.fate == AwaitsNode {
			v.reason = r.fates[a.displaced].reason
		}
		r.fates[a.displaced] = v
	}
	if v.fate != NoRoom && v.fate != OverQuota && v.fate != Unplaceable {
		return true
	}
	r.noteUnscheduled(a, v)
	return false
}

// noteUnscheduled tells a pod's budgets why it has no node.
func (r *run) noteUnscheduled(a *arrival, v verdict) {
	subject := "pod " + a.pod.Name
	if a.pod.Spec.NodeName != "" {
		subject = "the successor of " + subject
	}
	switch v.fate {
	case NoRoom:
		r.eachLedger(a.pod, func(l *ledger) { l.shortfall = fmt.Sprintf("%s fits on no remaining node (%s)", subject, v.reason) })
	case OverQuota:
		r.eachLedger(a.pod, func(l *ledger) { l.shortfall = fmt.Sprintf("%s cannot be created, since %s", subject, v.reason) })
	default:
		r.eachLedger(a.pod, func(l *ledger) {
			l.unsure = fmt.Sprintf("it is not known whether %s fits anywhere (%s)", subject, v.reason)
		})
	}
}

func (r *run) createAndPlace(a *arrival) verdict {
	if a.uncreated {
		if v, admitted := r.admit(a.pod); !admitted {
			return v
		}
		a.uncreated = false
	}
	return r.place(a.pod)
}

// expectPending adds the pods that are pending already, which a new node may take first.
func (r *run) expectPending() {
	if len(r.nodes) == len(r.present) || r.random == nil || !r.have(facts.PodQuery{Unscheduled: true}) {
		return
	}
	for _, pod := range r.pending {
		expected := slices.ContainsFunc(r.arrivals, func(a *arrival) bool { return a.pod == pod })
		if !expected && len(r.courseOf(pod).places) == 0 {
			r.arrivals = append(r.arrivals, &arrival{pod: pod})
		}
	}
}

// unreadyPredecessor returns the pod of the same StatefulSet that has to be ready before this one's successor is made; nil if none has.
func (r *run) unreadyPredecessor(pod *corev1.Pod) *corev1.Pod {
	workload := r.shape(pod).workload
	if workload == nil || !workload.Ordered || pod.Spec.NodeName == "" {
		return nil
	}
	if workload.Ready < workload.Replicas {
		r.have(facts.PodQuery{Namespace: pod.Namespace})
	}
	for _, other := range r.podsIn[pod.Namespace] {
		if ownerUID(other) == ownerUID(pod) && ordinal(other) < ordinal(pod) && !r.isUp(other) {
			return other
		}
	}
	return nil
}

func ordinal(pod *corev1.Pod) int {
	n, _ := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:])
	return n
}
