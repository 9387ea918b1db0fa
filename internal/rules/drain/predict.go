// Package drain predicts a drain by the rules of the eviction API and the scheduler. It does no I/O.
package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/operator"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Fate is what becomes of the work that a pod does.
type Fate int

// The fates.
const (
	Ends       Fate = iota // finished or terminating already, or kept by its budget
	Lost                   // nothing recreates it
	Moves                  // its successor fits on a node that stays
	AwaitsNode             // its successor fits only on a node that is yet to come
	Returns                // its successor lands on the leaving node again
	NoRoom
	OverQuota   // the API server would not create its successor
	Unplaceable // placing it takes something that is not modelled or was not read
)

// Displaced is a pod that the drain of Machine removes or waits for.
type Displaced struct {
	Pod     *corev1.Pod
	Machine *facts.Machine
	// Awaited is true if the drain waits for the pod to complete instead of evicting it.
	Awaited bool
	Fate    Fate
	// Reason says why it fits nowhere, or why that is unknown.
	Reason string
	// Budgets are those that the eviction API consults. With two, it refuses.
	Budgets []*policyv1.PodDisruptionBudget

	order int
	// guest is true of a successor that an earlier target's drain has brought to Machine.
	guest bool
}

// Wait is what it takes for a budget to let a pod go. Later values take more.
type Wait int

// The waits.
const (
	Brief       Wait = iota // the successors of the pods evicted before it
	ForPod                  // a pod that is starting now
	ForNode                 // a node that is yet to come
	ForOperator             // the budget's operator
	Uncertain
	Forever
)

// Hold is a budget that keeps a pod for more than a Brief wait.
type Hold struct {
	*Displaced
	Budget *policyv1.PodDisruptionBudget
	Wait   Wait
	Why    string
}

// Prediction covers the targets together with every Machine that is already deleting.
type Prediction struct {
	Pods  []*Displaced
	Holds []Hold
	world *world
}

// Predict plays the drain through in several orders, once the moved pods have been replaced elsewhere.
func (x *Index) Predict(intent model.Intent, moved ...*corev1.Pod) *Prediction {
	w := x.newWorld(intent, moved...)
	runs := slices.Collect(w.runs())
	p := &Prediction{Pods: w.displaced, Holds: w.reconcile(runs), world: w}
	for _, d := range p.Pods {
		first := runs[0].fates[d]
		d.Fate, d.Reason = first.fate, first.reason
	}
	return p
}

// Needs returns pods that Predict would miss in this snapshot. Read them, and ask again.
func Needs(s *facts.Snapshot, intent model.Intent) []facts.PodQuery {
	w := NewIndex(s).newWorld(intent)
	for r := range w.runs() {
		// Any pod at all may keep a successor out of its zone, so a budget that waits for one takes them all.
		if r.awaitedSuccessor && len(w.needs()) == 0 {
			w.have(facts.PodQuery{})
		}
		if len(w.needs()) > 0 {
			break
		}
	}
	return w.needs()
}

// On returns the pods on one Machine's node.
func (p *Prediction) On(m *facts.Machine) []*Displaced {
	var pods []*Displaced
	for _, d := range p.Pods {
		if d.Machine == m {
			pods = append(pods, d)
		}
	}
	return pods
}

// Leaving is true of the nodes of the targets and of the Machines already deleting.
func (p *Prediction) Leaving(node string) bool { return p.world.leaving[node] != nil }

// Workload returns the ReplicaSet or StatefulSet of a pod, or nil.
func (p *Prediction) Workload(pod *corev1.Pod) *facts.Workload { return p.world.shape(pod).workload }

// Displaced returns the pods that the drain of any Machine would remove or wait for, with no fate.
func (p *Prediction) Displaced(m *facts.Machine) []*Displaced {
	return p.world.Displaced(m, model.Intent{})
}

// Members returns a budget's pods, as far as they were read.
func (p *Prediction) Members(pdb *policyv1.PodDisruptionBudget) []*corev1.Pod {
	return p.world.members(p.world.budget(pdb))
}

// Releases is true if a budget's operator lifts it when a pod's node is drained.
func (p *Prediction) Releases(pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	return p.world.operatorRelease(pdb, pod) != ""
}

// Fixes are an operator's own ways to let its pod go. pdb is nil where a webhook holds it.
func (p *Prediction) Fixes(owner *operator.Operator, pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) []remedy.Option {
	return owner.Fixes(p.world.operatorHold(owner, pdb, pod))
}

// HasRoomForAnother is false if one more pod like this one is seen to fit on no node that stays.
func (p *Prediction) HasRoomForAnother(pod *corev1.Pod) bool {
	r := p.world.newRun()
	r.turn = r.turns()
	if v, admitted := r.admit(pod); !admitted && v.fate == OverQuota {
		return false
	}
	fate := r.place(pod).fate
	return fate != NoRoom && fate != Returns
}

// GoesDark is true if a pod's workload is left without a ready pod in the step that drains it.
func (p *Prediction) GoesDark(d *Displaced) bool {
	workload := p.Workload(d.Pod)
	guarded := len(d.Budgets) == 1 && d.Budgets[0].Status.DesiredHealthy > 0
	if workload == nil || !Ready(d.Pod) || guarded {
		return false
	}
	down := 0
	for _, other := range p.Pods {
		if p.Workload(other.Pod) == workload && Ready(other.Pod) && p.isDownWith(other, d) {
			down++
		}
	}
	return down >= workload.Ready
}

// isDownWith is true of a pod that goes in the same step as another, or has gone before it and found no node.
func (p *Prediction) isDownWith(pod, other *Displaced) bool {
	turn, otherTurn := p.world.turnOf(pod.Machine), p.world.turnOf(other.Machine)
	stillDown := turn < otherTurn && pod.Fate != Moves
	return turn == otherTurn || stillDown
}

// Room holds the places that surging pods have taken, beside those that they are to replace.
type Room struct{ run *run }

// NewRoom begins with no pod placed.
func (p *Prediction) NewRoom() Room { return Room{p.world.newRun()} }

// Admit charges one more pod like this one to its quotas. It says why they are seen not to allow it; empty otherwise.
func (r Room) Admit(pod *corev1.Pod) string {
	if v, admitted := r.run.admit(pod); !admitted && v.fate == OverQuota {
		return v.reason
	}
	return ""
}

// Release gives back what Admit has charged, once the old pod has gone.
func (r Room) Release(pod *corev1.Pod) { r.run.charge(pod, -1) }

// Take places one more pod like this one, before a Machine's drain. It says why that is seen to fit nowhere; empty otherwise.
// Nodes that are yet to come count only for a replace, which waits for them.
func (r Room) Take(pod *corev1.Pod, before *facts.Machine) string {
	if r.run.intent.Operation == model.Replace {
		r.run.turn, r.run.wait = r.run.turnOf(before), ForNode
	}
	if v := r.run.place(pod); v.fate == NoRoom || v.fate == Returns {
		return v.reason
	}
	return ""
}

// VolumeOf is nil for a claim whose volume was not seen.
func (x *Index) VolumeOf(namespace, claim string) *corev1.PersistentVolume {
	return x.volumes[namespace+"/"+claim]
}
