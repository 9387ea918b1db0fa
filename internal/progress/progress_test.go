package progress

import (
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestEveryPointHasWords(t *testing.T) {
	for point := range pointCount {
		if words := (Position{Point: point}).String(); words == "" || strings.ContainsAny(words, "{}") {
			t.Errorf("point %d reads %q", point, words)
		}
	}
}

func TestPosition(t *testing.T) {
	for want, position := range map[string]Position{
		"this Machine is untouched, and gpu has 3 replicas, one of them for its successor": {Point: Grown, Set: "gpu", Replicas: 3},
		"the deletion of a was accepted":                                             {Point: DeletionAccepted, Machine: "a"},
		"nothing was done to it; it was waiting for kim, who has claimed etcd for b": {Queue: &Queue{"kim", "etcd", "b"}},
		"it is not known whether the request to grow it and to delete a was applied": {Unanswered: []string{"grow it", "delete a"}},
	} {
		if got := position.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEventsNameTheirMachine(t *testing.T) {
	var got model.Event
	r := New(func(event model.Event) { got = event }, model.Ref{Name: "a"}).About(model.Ref{Name: "b"})
	for kind, say := range map[model.EventKind]func(string, ...any){
		model.EventStep: r.Step, model.EventStepDone: r.Done, model.EventNote: r.Note, model.EventWarning: r.Warn,
	} {
		say("%d pods", 2)
		if got.Kind != kind || got.Message != "2 pods" || got.Machine.Name != "b" || got.Time.IsZero() {
			t.Errorf("%s: got %+v", kind, got)
		}
	}
}

func TestSummaryHasEachRemarkOnce(t *testing.T) {
	r := New(nil, model.Ref{})
	r.Note("no remark, and nobody listens")
	for _, remark := range []string{"a", "b", "a"} {
		r.Remark("%s", remark)
	}
	for verdict, want := range map[string]string{"": "a; b", "deleted": "deleted; a; b"} {
		if got := r.Summary(verdict); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
