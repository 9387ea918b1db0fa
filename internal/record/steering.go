package record

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
)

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

// Encode is the annotation's value.
func (s Steering) Encode() string { return encode(s) }
