package record

import (
	"encoding/json"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Succession is on a master's successor, and names the Machine that it replaces.
type Succession struct {
	Machine model.Ref `json:"machine"`
	Node    string    `json:"node,omitempty"`
	// Member is the ID of the old Machine's voter, if it had one.
	Member string `json:"member,omitempty"`
	Requester
}

// SuccessionOf is false of a Machine that bears none, or one that cannot be read.
func SuccessionOf(m *facts.Machine) (marker Succession, marked bool) {
	value, marked := m.Annotations[SuccessionKey]
	marked = marked && json.Unmarshal([]byte(value), &marker) == nil && marker.Machine.UID != ""
	return marker, marked
}

// Encode is the annotation's value.
func (s Succession) Encode() string { return encode(s) }
