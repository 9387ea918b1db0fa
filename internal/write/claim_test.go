package write

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
)

const (
	setKey   = "machinesets/workers"
	planeKey = "configmaps/kubectl-machine-control-plane"
)

// bobsClaim is another run's, for master-1.
func bobsClaim(life time.Duration) map[string]string {
	return map[string]string{record.ClaimKey: record.Claim{User: "bob", ID: "bob", Machine: master1.Ref, Expires: time.Now().Add(life)}.Encode()}
}

func (s *server) holder(key string) (holder *record.Claim) {
	s.edit(func() { holder = record.ClaimIn(s.objects[key].Annotations) })
	return holder
}

func TestClaimIsTakenAndReleased(t *testing.T) {
	const create, patchPlane, patchSet, fence = "POST configmaps", "PATCH " + planeKey, "PATCH " + setKey, "PATCH machines/master-1"
	const tick = 250 * time.Millisecond
	for name, c := range map[string]struct {
		anchor string
		// held is how long Bob's claim has left; zero if he has none.
		held   time.Duration
		faults []fault
		waits  time.Duration
		writes []string
	}{
		"a set":                         {setKey, 0, nil, 0, []string{patchSet, patchSet}},
		"the control plane":             {planeKey, 0, nil, 0, []string{create, patchPlane}},
		"after a conflict":              {setKey, 0, []fault{http.StatusConflict}, tick, []string{patchSet, patchSet, patchSet}},
		"after a lost reply":            {planeKey, 0, []fault{replyLost}, tick, []string{create, patchPlane, patchPlane}},
		"released at the second try":    {setKey, 0, []fault{noFault, requestLost}, 0, []string{patchSet, patchSet, patchSet}},
		"lapsed, on a set":              {setKey, -time.Second, nil, 0, []string{patchSet, patchSet}},
		"lapsed, so fenced":             {planeKey, -time.Second, nil, 0, []string{fence, patchPlane, patchPlane}},
		"not before the fence stands":   {planeKey, -time.Second, []fault{requestLost}, tick, []string{fence, fence, patchPlane, patchPlane}},
		"once it has expired":           {planeKey, 5 * time.Second, nil, 5*time.Second + tick, []string{fence, patchPlane, patchPlane}},
		"unrenewed, whatever it claims": {setKey, time.Hour, nil, 15*time.Second + tick, []string{patchSet, patchSet}},
	} {
		inBubble(t, name, func(t *testing.T) {
			s, began := newServer(c.faults...), time.Now()
			if c.held != 0 {
				s.add(c.anchor, bobsClaim(c.held))
			}
			w := s.writer(t)
			subject := map[string]Subject{setKey: Set(workers, master0.Ref), planeKey: ControlPlane(master0)}[c.anchor]
			wantError(t, w.Under(t.Context(), subject, func() error {
				holder := s.holder(c.anchor)
				if holder == nil || holder.User != "alice" || holder.Machine != master0.Ref || time.Since(began) != c.waits {
					t.Errorf("after %s the holder is %v", time.Since(began), holder)
				}
				return w.CheckClaim(s.objects[c.anchor].Annotations)
			}), "")
			s.wantWrites(t, c.writes...)
			if s.holder(c.anchor) != nil || w.Changed() {
				t.Errorf("held by %v, changed: %t", s.holder(c.anchor), w.Changed())
			}
		})
	}
}

func TestClaimCannotBeTaken(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*server)
		says   string
	}{
		"the set is gone":    {func(s *server) { delete(s.objects, setKey) }, "MachineSet workers no longer exists"},
		"the set is another": {func(s *server) { s.objects[setKey].UID = "another" }, "MachineSet workers has been made anew"},
		"forbidden":          {func(s *server) { s.faults = []fault{http.StatusForbidden} }, "cannot claim MachineSet workers: you lack"},
		"held for too long":  {func(s *server) { s.add(setKey, bobsClaim(claimLife)) }, "deadline exceeded"},
	} {
		inBubble(t, name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second+askEvery/2) // between two reads
			defer cancel()
			s := newServer()
			c.before(s)
			wantError(t, s.writer(t).Under(ctx, Set(workers, worker.Ref), func() error { return nil }), c.says)
		})
	}
}

func TestRenewedClaimKeepsAnotherRunWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const holds = 40 * time.Second
		s, began := newServer(), time.Now()
		first, second := s.writer(t), s.writer(t)
		done := make(chan error)
		go func() {
			done <- first.Under(t.Context(), ControlPlane(master0), func() error {
				time.Sleep(holds)
				return first.Send(t.Context(), fresh(), DeleteMachine(master0))
			})
		}()
		synctest.Wait()
		wantError(t, second.Under(t.Context(), ControlPlane(master1), func() error {
			if waited := time.Since(began); waited < holds || s.objects["machines/master-0"] != nil {
				t.Errorf("the second run began after %s, before the first had ended", waited)
			}
			return nil
		}), "")
		wantError(t, <-done, "")
		if len(s.said) != 1 || second.report.Position.Queue != nil {
			t.Errorf("said %q, and waits for %v", s.said, second.report.Position.Queue)
		}
	})
}

func TestFenceStopsTheLateDeletionOfALapsedHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.add(planeKey, bobsClaim(-time.Second))
		wantError(t, s.writer(t).Under(t.Context(), ControlPlane(master0), func() error { return nil }), "")
		if _, err := DeleteMachine(master1).send(t.Context(), s.client(t), master1.ResourceVersion); !apierrors.IsConflict(err) {
			t.Errorf("Bob's deletion got %v", err)
		}
	})
}

func TestLostClaimStopsWritesAndIsLeftToItsHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		w := s.writer(t)
		wantError(t, w.Under(t.Context(), ControlPlane(master0), func() error {
			s.edit(func() { s.objects[planeKey].Annotations = bobsClaim(time.Hour) })
			wantError(t, w.CheckClaim(bobsClaim(time.Hour)), "someone else took the claim on the control plane")
			time.Sleep(11 * time.Second)
			wantError(t, w.Send(t.Context(), fresh(), DeleteMachine(master0)), "has lapsed")
			return nil
		}), "")
		s.wantWrites(t, "POST configmaps")
	})
}

func TestClaimIsKeptWhileAChangeIsInDoubt(t *testing.T) {
	for name, inDoubt := range map[string]bool{"in doubt": true, "merely interrupted": false} {
		inBubble(t, name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			s := newServer()
			w := s.writer(t)
			wantError(t, w.Under(ctx, ControlPlane(master0), func() error {
				if inDoubt {
					s.edit(func() { s.faults = []fault{requestLost} })
				} else {
					<-ctx.Done()
				}
				return w.Send(ctx, fresh(), DeleteMachine(master0))
			}), "deadline exceeded")
			if held := record.Claimed(s.objects[planeKey].Annotations, time.Now()); held != inDoubt {
				t.Errorf("held: %t", held)
			}
		})
	}
}

func TestAwaitUnclaimedWritesNothing(t *testing.T) {
	for name, released := range map[string]bool{"released": true, "abandoned": false} {
		inBubble(t, name, func(t *testing.T) {
			s := newServer()
			s.add(setKey, bobsClaim(5*time.Second))
			if released {
				time.AfterFunc(time.Second, func() { s.edit(func() { s.add(setKey, nil) }) })
			}
			lapsed, err := AwaitUnclaimed(t.Context(), s.client(t), s.writer(t).report, Set(workers, worker.Ref))
			namesBob := slices.ContainsFunc(s.said, func(line string) bool { return strings.HasPrefix(line, "Waiting for bob") })
			if err != nil || lapsed == released || !namesBob {
				t.Errorf("lapsed: %t, error: %v, said: %q", lapsed, err, s.said)
			}
			s.wantWrites(t)
		})
	}
}
