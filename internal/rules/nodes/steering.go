package nodes

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// SteeringKey is the annotation that holds a Node's Steering.
const SteeringKey = "kubectl-machine.io/steering"

// LeavingTaint has the scheduler prefer other nodes. It is soft, so it never costs capacity.
var LeavingTaint = corev1.Taint{Key: "kubectl-machine.io/leaving", Effect: corev1.TaintEffectPreferNoSchedule}

// IsLeavingTaint goes by the key.
func IsLeavingTaint(taint corev1.Taint) bool { return taint.Key == LeavingTaint.Key }

// Steering says which run has tainted a Node, so that any other can take that back.
type Steering struct {
	Run string `json:"run"`
	// Until is by the API server's clock. A run lives while that of any of its Nodes lies ahead.
	Until time.Time `json:"until"`
	// Cordoned is true if the Node's cordon is the run's too.
	Cordoned bool `json:"cordoned,omitempty"`
}

// SteeringOf is nil for a Node that no run has marked. One that cannot be read has run out.
func SteeringOf(node *corev1.Node) *Steering {
	if node == nil || node.Annotations[SteeringKey] == "" {
		return nil
	}
	steering := &Steering{}
	_ = json.Unmarshal([]byte(node.Annotations[SteeringKey]), steering)
	return steering
}

// Abandoned returns the Nodes that stay, and that a run which has died has marked.
func Abandoned(s *model.Snapshot) []*corev1.Node {
	alive := map[string]bool{}
	for _, node := range s.Nodes {
		if steering := SteeringOf(node); steering != nil && s.Time.Before(steering.Until) {
			alive[steering.Run] = true
		}
	}
	var abandoned []*corev1.Node
	for _, m := range s.Machines {
		if steering := SteeringOf(s.Nodes[m.Node]); steering != nil && !alive[steering.Run] && m.Deletion == nil {
			abandoned = append(abandoned, s.Nodes[m.Node])
		}
	}
	return abandoned
}
