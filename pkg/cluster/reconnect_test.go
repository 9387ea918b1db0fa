package cluster

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

type answer struct {
	status int
	after  time.Duration
}

// script is a transport that gives its answers in turn, and the last one from then on.
type script struct {
	answers []answer
	began   time.Time
	// askedAt is in seconds from the start.
	askedAt []float64
}

func (s *script) RoundTrip(*http.Request) (*http.Response, error) {
	s.askedAt = append(s.askedAt, time.Since(s.began).Seconds())
	next := s.answers[min(len(s.askedAt), len(s.answers))-1]
	time.Sleep(next.after)
	recorder := httptest.NewRecorder()
	recorder.Header().Set("Content-Type", "application/json")
	recorder.WriteHeader(next.status)
	_, _ = recorder.WriteString("{}")
	return recorder.Result(), nil
}

func scripted(t *testing.T, answers ...answer) (*script, *kube.Client) {
	s := &script{answers: answers, began: time.Now()}
	client, err := kube.New(&rest.Config{Host: "http://127.0.0.1", Transport: s})
	if err != nil {
		t.Fatal(err)
	}
	return s, client
}

func TestWatchBacksOffUntilOneLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ok, rejected := answer{status: http.StatusOK}, answer{status: http.StatusUnauthorized}
		server, live := scripted(t,
			rejected, rejected, rejected, ok, // a watch, and three lists
			rejected, ok, // a watch that breaks at once, and a list
			answer{http.StatusUnauthorized, 10 * time.Second}, rejected, // a watch that lasts, and lists to the end
		)
		ctx, cancel := context.WithTimeout(t.Context(), 24*time.Second)
		defer cancel()
		var connected []bool
		view := &View{}
		view.Watch(ctx, func(err error) { connected = append(connected, err == nil) })
		view.keepCurrent(ctx, live, &listing{kind: kind{essential: true}, query: kube.Query{Resource: hosts}, version: "1"})
		if !slices.Equal(server.askedAt, []float64{0, 0.25, 0.75, 1.75, 1.75, 3.75, 3.75, 14, 14.5, 15.5, 17.5, 20.5, 23.5}) {
			t.Errorf("asked at %v", server.askedAt)
		}
		if !slices.Equal(connected, []bool{false, true, false, true, false}) {
			t.Errorf("heard %v", connected)
		}
	})
}

func TestLogIsReopenedUntilItIsForbidden(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, live := scripted(t, append(slices.Repeat([]answer{{status: http.StatusOK}}, 8), answer{status: http.StatusForbidden})...)
		view := &View{site: &Site{client: &Client{live: live}}, watching: t.Context()}
		view.followLog(facts.Controller{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "controller"}}})
		time.Sleep(time.Hour)
		synctest.Wait()
		if !slices.Equal(server.askedAt, []float64{0, 1, 3, 7, 15, 31, 63, 123, 183}) {
			t.Errorf("asked at %v", server.askedAt)
		}
	})
}
