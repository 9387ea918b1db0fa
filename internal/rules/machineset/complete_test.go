package machineset

import (
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// pool is a set with one Machine, called old.
func pool(selector labels.Set) (*facts.Snapshot, *facts.Set, *facts.Machine) {
	set := &facts.Set{Ref: model.Ref{Kind: "MachineSet", Name: "workers", UID: "set"}, Replicas: 1}
	set.Selector, set.Annotations = selector.AsSelector(), map[string]string{}
	m := &facts.Machine{Ref: model.Ref{Kind: "Machine", Name: "old", UID: "old"}, Owner: set.Ref}
	m.Labels = labels.Merge(selector, labels.Set{"team": "shop"})
	return &facts.Snapshot{Sets: []*facts.Set{set}, Machines: []*facts.Machine{m}}, set, m
}

func TestDetachingNeverTakesTheClustersLabel(t *testing.T) {
	for want, selector := range map[string]labels.Set{
		setLabel: {clusterLabel: "shop", setLabel: "workers"},
		"pool":   {clusterLabel: "shop", "pool": "a"},
		"":       {clusterLabel: "shop"},
	} {
		s, _, m := pool(selector)
		if got := LabelToDetach(s, m); got != want {
			t.Errorf("%v: got %q", selector, got)
		}
	}
}

func TestMachineIsNotDetachedIntoAnotherSet(t *testing.T) {
	s, _, m := pool(labels.Set{setLabel: "workers"})
	s.Sets = append(s.Sets, &facts.Set{Selector: labels.Set{"team": "shop"}.AsSelector()})
	if got := LabelToDetach(s, m); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestDetachedMachineStandsInForAMarkerThatWasNeverWritten(t *testing.T) {
	s, set, m := pool(labels.Set{setLabel: "workers"})
	detachment := record.Detachment{Set: set.Ref, Label: setLabel, Value: "workers", Marker: record.Marker{Selection: "--outdated"}}
	m.Annotations, m.Detached = map[string]string{record.DetachedKey: detachment.Encode()}, true
	delete(m.Labels, setLabel)
	Complete(s)
	if marker := MarkerOf(set, m.Ref); marker == nil || marker.Step != record.Detached || marker.Selection != "--outdated" {
		t.Errorf("got %+v", marker)
	}
	if !set.Selector.Matches(LabelsOf(m)) || len(Members(s, set)) > 0 {
		t.Errorf("it has the labels %v, and the set the members %v", LabelsOf(m), Members(s, set))
	}
}

func TestMarkerFollowsAMachineThatWasMovedAndKeepsItsKey(t *testing.T) {
	s, set, m := pool(labels.Set{"pool": "a"})
	stored := record.Marker{Operation: model.Replace, Step: record.Grown, Machine: m.Ref}
	set.Annotations[stored.Key()] = stored.Encode()
	m.UID = "after-the-move"
	Complete(s)
	marker := MarkerOf(set, m.Ref)
	if marker == nil || marker.Key() != stored.Key() || marker.Encode() != stored.Encode() {
		t.Errorf("got %+v", marker)
	}
}

func TestHookStandsInForAMarkerThatAColleagueHasRemoved(t *testing.T) {
	s, set, m := pool(labels.Set{"pool": "a"})
	m.Annotations, m.Deletion = map[string]string{record.HookKey: record.HookOwner(model.ScaleDown, m.Name)}, &facts.Deletion{}
	Complete(s)
	if marker := MarkerOf(set, m.Ref); marker == nil || marker.Step != record.Held {
		t.Errorf("got %+v", marker)
	}
}
