package write

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
)

func TestOnlyATargetIsSigned(t *testing.T) {
	s := newServer()
	s.objects["machines/worker"].ResourceVersion = "9" // its deletion has changed it
	w := s.writer(t)
	w.Sign(t.Context(), worker)
	w.Sign(t.Context(), master1)
	s.wantWrites(t, "PATCH machines/worker")
	if got := s.objects["machines/worker"].Annotations[record.RequestedKey]; got != `{"by":"alice","why":"bad disk"}` {
		t.Errorf("signed %s", got)
	}
}

func TestEventIsLeftEvenAfterAnInterrupt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s := newServer()
	s.writer(t).Tell(ctx, "Deleted", "by alice", About{worker.Ref, "v1beta1"}, About{master0.Ref, "v1beta1"})
	s.wantWrites(t, "POST events", "POST events")
	var event corev1.Event
	wantError(t, json.Unmarshal([]byte(s.writes[0].body), &event), "")
	want := corev1.ObjectReference{APIVersion: "machine.openshift.io/v1beta1", Kind: "Machine", Namespace: "ns", Name: "worker", UID: "worker-uid"}
	if event.InvolvedObject != want || event.Reason != "Deleted" || event.Message != "by alice" {
		t.Errorf("left %s", s.writes[0].body)
	}
}

func TestRefusedEventIsMentionedOnlyToWhoeverGaveAReason(t *testing.T) {
	for reason, want := range map[string][]string{
		"":         nil,
		"bad disk": {"No Event was left: you lack the right to create events in namespace ns"},
	} {
		s := newServer(http.StatusForbidden)
		w := s.writer(t)
		w.gate.plan.Intent.Reason = reason
		w.Tell(t.Context(), "Deleted", "by alice", About{Ref: worker.Ref}, About{Ref: master0.Ref})
		s.wantWrites(t, "POST events")
		if !slices.Equal(s.said, want) {
			t.Errorf("with the reason %q it said %q", reason, s.said)
		}
	}
}

func TestUnconfirmedRunLeavesNoTrace(t *testing.T) {
	s := newServer()
	w := (*Gate)(nil).Writer(s.client(t), nil)
	w.Sign(t.Context(), worker)
	w.Tell(t.Context(), "Deleted", "by alice", About{Ref: worker.Ref})
	wantError(t, w.Under(t.Context(), Set(workers, worker.Ref), nil), "nobody has confirmed")
	s.wantWrites(t)
}
