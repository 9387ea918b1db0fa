package write

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

const stale = "things changed while they were being judged"

var mark = Annotate(kube.MachineObject(worker), Annotations{"mark": new("yes")})

func TestSend(t *testing.T) {
	const key = "machines/worker"
	changed := func(s *server) { s.objects[key].ResourceVersion = "2" }
	gone := func(s *server) { delete(s.objects, key) }
	recreated := func(s *server) { s.objects[key].UID = "another" }
	for name, c := range map[string]struct {
		before func(*server)
		faults []fault
		says   string
		sent   int
	}{
		"applied":                      {sent: 1},
		"a conflict":                   {before: changed, says: stale, sent: 1},
		"gone":                         {before: gone, says: "no longer exists", sent: 1},
		"another of that name":         {before: recreated, says: "no longer exists", sent: 1},
		"forbidden":                    {faults: []fault{http.StatusForbidden}, says: "you lack the right to", sent: 1},
		"invalid":                      {faults: []fault{http.StatusUnprocessableEntity}, says: "alice cannot do that", sent: 1},
		"applied, with the reply lost": {faults: []fault{replyLost}, sent: 1},
		"lost on its way":              {faults: []fault{requestLost}, sent: 2},
		"lost, and then a conflict":    {before: changed, faults: []fault{requestLost}, says: stale, sent: 2},
		"an outage past the cap":       {faults: slices.Repeat([]fault{http.StatusServiceUnavailable}, 10), sent: 11},
	} {
		for verb, change := range map[string]Change{"PATCH": mark, "DELETE": DeleteMachine(worker)} {
			inBubble(t, name+"/"+verb, func(t *testing.T) {
				s := newServer(c.faults...)
				if c.before != nil {
					c.before(s)
				}
				w := s.writer(t)
				wantError(t, w.Send(t.Context(), fresh(), change), c.says)
				s.wantWrites(t, slices.Repeat([]string{verb + " " + key}, c.sent)...)
				if w.Changed() != (c.says == "") || w.InDoubt() {
					t.Errorf("changed: %t, in doubt: %t", w.Changed(), w.InDoubt())
				}
			})
		}
	}
}

func TestSendStaysInDoubtWithoutAnAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		timeout, took time.Duration
		want          error
	}{
		"until the context ends":        {10 * time.Second, 10 * time.Second, context.DeadlineExceeded},
		"until the evidence is too old": {time.Hour, 60750 * time.Millisecond, ErrStale}, // ¼ + ½ + 1 + 2 + 19 × 3
	} {
		inBubble(t, name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
			defer cancel()
			s, began := newServer(slices.Repeat([]fault{requestLost}, 100)...), time.Now()
			w := s.writer(t)
			if err := w.Send(ctx, fresh(), mark); !errors.Is(err, c.want) || time.Since(began) != c.took {
				t.Errorf("got %v after %s", err, time.Since(began))
			}
			if !w.Changed() || !slices.Equal(w.report.Position.Unanswered, []string{"patch worker"}) || len(s.said) != 1 {
				t.Errorf("changed: %t, unanswered: %q, said: %q", w.Changed(), w.report.Position.Unanswered, s.said)
			}
		})
	}
}

func TestNothingIsSentAfterAnInterrupt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s := newServer()
	wantError(t, s.writer(t).Send(ctx, fresh(), DeleteMachine(worker)), "context canceled")
	s.wantWrites(t)
}

func TestWriterDoesNotConflictWithItself(t *testing.T) {
	w := newServer().writer(t)
	for _, change := range []Change{mark, Annotate(kube.MachineObject(worker), Each([]string{"mark"}, nil)), DeleteMachine(worker)} {
		wantError(t, w.Send(t.Context(), fresh(), change), "")
	}
}

func TestRequestsCarryTheirPreconditions(t *testing.T) {
	const merge, list = "application/merge-patch+json", "application/json-patch+json"
	markers := Annotations{"a.io/b~c": new(`"x"`)}
	pool := kube.Count{Object: workers.Object, Field: "/spec/pools/2/replicas"}
	for name, c := range map[string]struct {
		change            Change
		contentType, body string
	}{
		"a deletion": {DeleteMachine(worker), "application/json", `{"preconditions":{"uid":"worker-uid","resourceVersion":"1"}}`},
		"finalizers": {
			RemoveFinalizers(worker.Ref, kube.MachineObject(worker)), merge,
			`{"metadata":{"uid":"worker-uid","resourceVersion":"1","finalizers":null}}`,
		},
		// Taking the claim has made version 2 of the set.
		"a resize to zero": {
			Resize(workers, worker.Ref, 0, markers), merge,
			`{"metadata":{"uid":"workers-uid","resourceVersion":"2","annotations":{"a.io/b~c":"\"x\""}},"spec":{"replicas":0}}`,
		},
		"a resize within a list": {
			Resize(pool, worker.Ref, 4, markers), list,
			`[{"op":"replace","path":"/metadata/uid","value":"workers-uid"},` +
				`{"op":"replace","path":"/metadata/resourceVersion","value":"2"},` +
				`{"op":"replace","path":"/spec/pools/2/replicas","value":4},` +
				`{"op":"add","path":"/metadata/annotations/a.io~1b~0c","value":"\"x\""}]`,
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			s := newServer()
			w := s.writer(t)
			wantError(t, w.Under(t.Context(), Set(workers, worker.Ref), func() error { return w.Send(t.Context(), fresh(), c.change) }), "")
			if got := s.writes[1]; got.contentType != c.contentType || got.body != c.body {
				t.Errorf("sent %s %s", got.contentType, got.body)
			}
		})
	}
}

func TestTryAppliesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		change Change
		fault  fault
		says   string
	}{
		"accepted":   {mark, noFault, ""},
		"a conflict": {mark, http.StatusConflict, stale},
		"no answer":  {mark, replyLost, stale},
		"forbidden":  {mark, http.StatusForbidden, "you lack the right to patch machines.machine.openshift.io in namespace ns"},
		"unplanned":  {Annotate(kube.MachineObject(master1), nil), noFault, "not in the plan"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(c.fault)
			w := s.writer(t)
			wantError(t, w.Try(t.Context(), fresh(), c.change), c.says)
			if o := s.objects["machines/worker"]; o.ResourceVersion != "1" || w.Changed() {
				t.Errorf("changed: %t, annotations: %v", w.Changed(), o.Annotations)
			}
		})
	}
}

func TestCreateSuccessor(t *testing.T) {
	for name, c := range map[string]struct {
		successor string
		fault     fault
		says      string
		changed   bool
	}{
		"created":           {"master-2", noFault, "", true},
		"its name is taken": {"master-1", noFault, stale, false},
		"no answer":         {"master-2", replyLost, stale, true},
		"forbidden":         {"master-2", http.StatusForbidden, "you lack the right to create machines", false},
	} {
		inBubble(t, name, func(t *testing.T) {
			w := newServer(noFault, c.fault).writer(t)
			create := func() error {
				return w.CreateSuccessor(t.Context(), fresh(), master0, &object{ObjectMeta: metav1.ObjectMeta{Name: c.successor}})
			}
			wantError(t, create(), "needs a claim")
			wantError(t, w.Under(t.Context(), ControlPlane(master0), func() error {
				wantError(t, create(), c.says)
				return nil
			}), "")
			if w.Changed() != c.changed {
				t.Errorf("changed: %t", w.Changed())
			}
		})
	}
}

func TestRetry(t *testing.T) {
	for name, c := range map[string]struct {
		staleFor int
		then     error
		timeout  time.Duration
		attempts int
		says     string
	}{
		"stale at first":        {2, nil, time.Hour, 3, ""},
		"another error":         {1, ErrGone, time.Hour, 2, "no longer exists"},
		"fresh at the last":     {19, nil, 4 * time.Second, 20, ""},
		"always stale":          {99, nil, 4 * time.Second, 20, "gave up after 20 attempts: " + stale},
		"a context that's over": {99, nil, 0, 1, "deadline exceeded"},
	} {
		inBubble(t, name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
			defer cancel()
			attempts := 0
			err := Retry(ctx, func() error {
				if attempts++; attempts <= c.staleFor {
					return ErrStale
				}
				return c.then
			})
			wantError(t, err, c.says)
			if attempts != c.attempts || errors.Is(err, ErrStale) {
				t.Errorf("%v after %d attempts", err, attempts)
			}
		})
	}
}

func TestTidyingOutlastsAnInterruptBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		interrupted, interrupt := context.WithCancel(t.Context())
		interrupt()
		began := time.Now()
		ctx, cancel := Tidying(interrupted)
		defer cancel()
		if <-ctx.Done(); time.Since(began) != 10*time.Second {
			t.Errorf("it lasted %s", time.Since(began))
		}
	})
}
