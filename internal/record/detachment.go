package record

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Detachment is written in the same patch that takes a Machine's label and owner away, and holds both.
type Detachment struct {
	Set   model.Ref `json:"set"`
	Label string    `json:"label"`
	Value string    `json:"value"`
	// Marker stands in for the set's, until that has been written.
	Marker Marker `json:"marker"`
}

// Encode is the annotation's value.
func (d Detachment) Encode() string {
	return encode(d)
}

// DetachmentOf is nil for a Machine that bears none, and for one that has its label again.
func DetachmentOf(m *facts.Machine) *Detachment {
	value, annotated := m.Annotations[DetachedKey]
	if !annotated {
		return nil
	}
	detachment := &Detachment{}
	if json.Unmarshal([]byte(value), detachment) != nil || detachment.Set.Name == "" || labels.Set(m.Labels).Has(detachment.Label) {
		return nil
	}
	return detachment
}
