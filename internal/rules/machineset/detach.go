package machineset

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
)

const (
	setLabel     = "machine.openshift.io/cluster-api-machineset"
	clusterLabel = "machine.openshift.io/cluster-api-cluster"
)

// LabelsOf includes the label that a replace has taken away for the time being.
func LabelsOf(m *facts.Machine) labels.Set {
	if detachment := record.DetachmentOf(m); detachment != nil {
		return labels.Merge(m.Labels, labels.Set{detachment.Label: detachment.Value})
	}
	return m.Labels
}

// LabelToDetach is a label without which no set selects the Machine; empty if there is none.
// It is never the cluster's, by which the provider finds the instance.
func LabelToDetach(s *facts.Snapshot, m *facts.Machine) string {
	for _, key := range append([]string{setLabel}, slices.Sorted(maps.Keys(m.Labels))...) {
		rest := labels.Set(maps.Clone(m.Labels))
		delete(rest, key)
		selected := slices.ContainsFunc(s.Sets, func(set *facts.Set) bool { return set.Selector.Matches(rest) })
		if key != clusterLabel && len(rest) < len(m.Labels) && !selected {
			return key
		}
	}
	return ""
}
