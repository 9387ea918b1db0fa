package machineset

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// workers is a settled set of two healthy Machines, of which victim is to go.
type workers struct {
	*facts.Snapshot
	set             *facts.Set
	victim, sibling *facts.Machine
}

func newWorkers() workers {
	selector := labels.Set{setLabel: "workers"}
	s, set, victim := pool(selector)
	s.Time = time.Unix(1e9, 0)
	victim.API, victim.Created, victim.Node = api.OpenShift, s.Time, "ready"
	sibling := &facts.Machine{Ref: model.Ref{Name: "sibling", UID: "sibling"}, API: api.OpenShift, Owner: set.Ref, Labels: selector}
	sibling.Created, sibling.Node = s.Time, "ready"
	ready := corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}
	s.Machines, s.Nodes, set.Replicas = append(s.Machines, sibling), map[string]*corev1.Node{"ready": {Status: ready}}, 2
	return workers{s, set, victim, sibling}
}

func (w workers) mark(step record.Step, members ...string) {
	marker := record.Marker{Operation: model.Replace, Step: step, Machine: w.victim.Ref, Members: members}
	w.set.Annotations[marker.Key()] = marker.Encode()
}

func TestHazards(t *testing.T) {
	annotated := func(value string) func(workers) {
		return func(w workers) { w.sibling.Annotations = map[string]string{api.OpenShift.DeleteAnnotations[1]: value} }
	}
	aged := func(release string) func(workers) {
		return func(w workers) {
			w.set.OldestFirst, w.Cluster.Version, w.sibling.Created = true, release, w.Time.AddDate(-2, 0, 0)
		}
	}
	deleting := func(w workers) { w.set.CountsDeleting, w.sibling.Deletion = true, &facts.Deletion{} }
	for _, tt := range []struct {
		name string
		way  Way
		want string
		set  func(workers)
	}{
		{"settled", ByAnnotation, "", func(workers) {}},
		{"idle", ByHook, "the set is paused", func(w workers) { w.set.Idle = "paused" }},
		{"unscalable", ByHook, "rolling", func(w workers) { w.set.Unscalable = "rolling" }},
		{"not selected", ByHook, "do not match", func(w workers) { w.victim.Labels = nil }},
		{"short", ByAnnotation, "wants 3 Machines and has 2", func(w workers) { w.set.Replicas = 3 }},
		{"over", ByHook, "wants 1 Machines and has 2", func(w workers) { w.set.Replicas = 1 }},
		{"an ownerless sibling counts", ByAnnotation, "", func(w workers) { w.sibling.Owner = model.Ref{} }},
		{"another set's does not", ByAnnotation, "and has 1", func(w workers) { w.sibling.Owner.UID = "other" }},
		{"a deleting sibling", ByAnnotation, "absorb the decrement", deleting},
		{"a deleting sibling, under a hook", ByHook, "", deleting},
		{"a count on its way", ByHook, "NodePool gpu wants 2", func(w workers) {
			w.set.Replicas, w.set.CountOwner = 3, &facts.CountOwner{Ref: model.Ref{Kind: "NodePool", Name: "gpu"}, Replicas: 2}
		}},
		{"a failed sibling", ByAnnotation, "sibling has failed", func(w workers) { w.sibling.Error = "gone" }},
		{"a failed sibling, when detaching", ByDetaching, "", func(w workers) { w.sibling.Error = "gone" }},
		{"an annotated sibling", ByAnnotation, "already annotated", annotated("yes")},
		{"an empty annotation", ByAnnotation, "", annotated("")},
		{"an unready sibling", ByAnnotation, "is not ready", func(w workers) { w.set.CountsDeleting, w.sibling.Node = true, "" }},
		{"an old sibling on 4.13", ByAnnotation, "a year old", aged("4.13.9")},
		{"an old sibling on 4.14", ByAnnotation, "", aged("4.14.0")},
	} {
		w := newWorkers()
		tt.set(w)
		got := Hazards(w.Snapshot, w.set, w.victim, tt.way, nil)
		if (len(got) == 0) != (tt.want == "") || !strings.Contains(fmt.Sprint(got), tt.want) {
			t.Errorf("%s: got %v, want %q", tt.name, got, tt.want)
		}
	}
}

func TestWayOf(t *testing.T) {
	hookable := func(w workers) { w.set.CountsDeleting, w.victim.Finalizers = true, []string{w.victim.API.Finalizer} }
	for _, tt := range []struct {
		name      string
		operation model.Operation
		want      Way
		set       func(workers)
	}{
		{"a scale-down", model.ScaleDown, ByAnnotation, func(workers) {}},
		{"a replace", model.Replace, ByDetaching, func(workers) {}},
		{"a replace that has grown the set", model.Replace, ByAnnotation, func(w workers) { w.mark(record.Grown) }},
		{"detached already", model.ScaleDown, ByDetaching, func(w workers) { w.victim.Detached = true }},
		{"a set that counts deleting Machines", model.Replace, ByHook, hookable},
		{"no finalizer to hold it", model.Replace, ByAnnotation, func(w workers) { w.set.CountsDeleting = true }},
		{"paused", model.Replace, ByAnnotation, func(w workers) { hookable(w); w.victim.Faults = []facts.Fault{{Kind: facts.FaultPaused}} }},
	} {
		w := newWorkers()
		tt.set(w)
		if got := WayOf(w.Snapshot, w.set, w.victim, tt.operation); got != tt.want {
			t.Errorf("%s: got %d, want %d", tt.name, got, tt.want)
		}
	}
}

func TestWhatAMarkerShows(t *testing.T) {
	type shown struct {
		underWay, awaitsVerdict, succeeded bool
		sizeAtRest                         int
	}
	for _, tt := range []struct {
		step    record.Step
		members []string
		want    shown
	}{
		{record.Queued, nil, shown{sizeAtRest: 2}},
		{record.Grown, []string{"old"}, shown{underWay: true, succeeded: true, sizeAtRest: 1}},
		{record.Grown, []string{"old", "sibling"}, shown{underWay: true, sizeAtRest: 1}},
		{record.Detached, []string{"old"}, shown{underWay: true, succeeded: true, sizeAtRest: 2}},
		{record.Shrunk, []string{"old"}, shown{underWay: true, awaitsVerdict: true, sizeAtRest: 2}},
	} {
		w := newWorkers()
		w.mark(tt.step, tt.members...)
		got := shown{UnderWay(w.Snapshot, w.victim), AwaitsVerdict(w.Snapshot, w.victim), Succeeded(w.Snapshot, w.sibling) != nil, SizeAtRest(w.set)}
		if got != tt.want || CameOfGrowth(w.set, w.sibling) != tt.want.succeeded {
			t.Errorf("%s with %v: got %+v, want %+v", tt.step, tt.members, got, tt.want)
		}
	}
}

func TestInterchangeable(t *testing.T) {
	w := newWorkers()
	w.sibling.Faults = []facts.Fault{{Kind: facts.FaultNoFinalizer}}
	for _, tt := range []struct {
		intent model.Intent
		want   []model.Ref
	}{
		{model.Intent{Operation: model.ScaleDown}, []model.Ref{w.victim.Ref}},
		{model.Intent{Operation: model.ScaleDown, MoveFirst: true}, nil},
		{model.Intent{Operation: model.Replace}, nil},
	} {
		tt.intent.Targets = []model.Ref{w.victim.Ref, w.sibling.Ref}
		if got := Interchangeable(w.Snapshot, tt.intent); !slices.Equal(got, tt.want) {
			t.Errorf("%+v: got %v", tt.intent, got)
		}
	}
}

func TestOurAnnotations(t *testing.T) {
	ours := record.DeleteAnnotationValue
	for value, want := range map[string]int{ours(model.ScaleDown): 1, ours(model.Replace): 1, "yes": 0} {
		m := &facts.Machine{API: api.OpenShift, Annotations: map[string]string{api.OpenShift.DeleteAnnotations[0]: value}}
		if got := OurAnnotations(m); len(got) != want {
			t.Errorf("%q: got %v", value, got)
		}
	}
}
