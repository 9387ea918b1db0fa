package machineset

import (
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// DetachedKey is the annotation of a Machine that a replace has taken out of its set.
const DetachedKey = "kubectl-machine.io/detached"

const (
	setLabel     = "machine.openshift.io/cluster-api-machineset"
	clusterLabel = "machine.openshift.io/cluster-api-cluster"
)

// Detachment is written in the same patch that takes a Machine's label and owner away, and holds both. It is stored data.
type Detachment struct {
	Set   model.Ref `json:"set"`
	Label string    `json:"label"`
	Value string    `json:"value"`
	// Marker stands in for the set's, until that has been written.
	Marker Marker `json:"marker"`
}

// Encode is the annotation's value.
func (d Detachment) Encode() string {
	data, _ := json.Marshal(d) // it holds only strings, numbers and times
	return string(data)
}

// DetachmentOf is nil for a Machine that bears none, and for one that has its label again.
func DetachmentOf(m *model.Machine) *Detachment {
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

// LabelsOf includes the label that a replace has taken away for the time being.
func LabelsOf(m *model.Machine) labels.Set {
	if detachment := DetachmentOf(m); detachment != nil {
		return labels.Merge(m.Labels, labels.Set{detachment.Label: detachment.Value})
	}
	return m.Labels
}

// LabelToDetach is a label without which no set selects the Machine; empty if there is none.
// It is never the cluster's, by which the provider finds the instance.
func LabelToDetach(s *model.Snapshot, m *model.Machine) string {
	for _, key := range append([]string{setLabel}, slices.Sorted(maps.Keys(m.Labels))...) {
		rest := labels.Set(maps.Clone(m.Labels))
		delete(rest, key)
		selected := slices.ContainsFunc(s.Sets, func(set *model.Set) bool { return set.Selector.Matches(rest) })
		if key != clusterLabel && len(rest) < len(m.Labels) && !selected {
			return key
		}
	}
	return ""
}
