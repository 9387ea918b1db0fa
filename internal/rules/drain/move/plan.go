// Package move finds the Deployments that should start a pod elsewhere before a drain, and those that cannot. It does no I/O.
package move

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// restartLife is how long a restart of ours counts as the reason for a rollout.
const restartLife = 30 * time.Minute

// Move is one Deployment that a Machine's drain would take down, or be held by.
type Move struct {
	Machine *facts.Machine
	Ref     model.Ref
	// Deployment is nil if it was not read.
	Deployment *appsv1.Deployment
	// Pods are those on the Machine's node.
	Pods []*corev1.Pod
	// Obstacle says why it is left out; empty if it is moved.
	Obstacle string
	// UnderWay is true if this plugin has restarted it already, so that it only has to be waited for.
	UnderWay bool
	// Along is true if the restart for an earlier Machine takes these pods away too.
	Along bool
}

// Namespaces holds those whose Deployments Plan may ask about. It makes no prediction, and so names some to spare.
func Namespaces(s *facts.Snapshot, intent model.Intent) []string {
	index := drain.NewIndex(s)
	leaving, guarded := map[string]int{}, map[string]bool{} // by their owner's UID
	for _, ref := range intent.Targets {
		m := s.Machine(ref)
		if m == nil || m.Deletion != nil {
			continue
		}
		for _, d := range index.Displaced(m, intent) {
			considered := intent.MoveFirst || !drain.Platform(d.Pod)
			if owner := metav1.GetControllerOfNoCopy(d.Pod); owner != nil && considered {
				leaving[string(owner.UID)]++
				guarded[string(owner.UID)] = slices.ContainsFunc(d.Budgets, allowsNone)
			}
		}
	}
	var namespaces []string
	for _, w := range s.Workloads {
		atRisk := intent.MoveFirst || leaving[w.UID] >= w.Ready || guarded[w.UID]
		if w.Owner.Kind == "Deployment" && leaving[w.UID] > 0 && atRisk && !slices.Contains(namespaces, w.Namespace) {
			namespaces = append(namespaces, w.Namespace)
		}
	}
	return namespaces
}

func allowsNone(pdb *policyv1.PodDisruptionBudget) bool { return pdb.Status.DisruptionsAllowed == 0 }

// Plan takes the prediction of the intent without any move.
func Plan(index *drain.Index, p *drain.Prediction, intent model.Intent) []Move {
	var moves []Move
	room := p.NewRoom()
	for _, ref := range intent.Targets {
		m := index.Machine(ref)
		if m == nil || m.Deletion != nil {
			continue
		}
		for _, move := range needed(p, m) {
			move.Along = restarts(moves, move.Ref)
			move.judge(index, p, room)
			moves = append(moves, move)
		}
	}
	return moves
}

// Moved returns the pods that the moves take away.
func Moved(moves []Move) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, move := range moves {
		if move.Obstacle == "" {
			pods = append(pods, move.Pods...)
		}
	}
	return pods
}

func restarts(moves []Move, deployment model.Ref) bool {
	return slices.ContainsFunc(moves, func(move Move) bool { return move.Ref == deployment && move.Obstacle == "" })
}

// needed returns a Machine's Deployments that are at risk, yet to be judged.
func needed(p *drain.Prediction, m *facts.Machine) []Move {
	var order []model.Ref
	pods := map[model.Ref][]*corev1.Pod{}
	for _, d := range p.On(m) {
		workload := p.Workload(d.Pod)
		if workload == nil || workload.Owner.Kind != "Deployment" || !drain.Live(d.Pod) {
			continue
		}
		owner := workload.Owner
		pods[owner] = append(pods[owner], d.Pod)
		goesDown := p.GoesDark(d) && !drain.Platform(d.Pod)
		atRisk := goesDown || isHeld(p, d)
		if atRisk && !slices.Contains(order, owner) {
			order = append(order, owner)
		}
	}
	var moves []Move
	for _, owner := range order {
		moves = append(moves, Move{Machine: m, Ref: owner, Pods: pods[owner]})
	}
	return moves
}

func isHeld(p *drain.Prediction, d *drain.Displaced) bool {
	return slices.ContainsFunc(p.Holds, func(h drain.Hold) bool {
		return h.Wait >= drain.Uncertain && h.Machine == d.Machine && slices.Contains(d.Budgets, h.Budget)
	})
}

// Of returns the moves of an intent; none unless it asks for them.
func Of(s *facts.Snapshot, intent model.Intent) []Move {
	if !intent.MoveFirst {
		return nil
	}
	index := drain.NewIndex(s)
	return Plan(index, index.Predict(intent), intent)
}
