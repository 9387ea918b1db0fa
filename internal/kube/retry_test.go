package kube

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

type retryCase struct {
	// answers are given in turn, and the last one from then on.
	answers []error
	timeout time.Duration
	want    error
	// readsAt is in milliseconds from the start.
	readsAt []int64
}

func (c retryCase) check(t *testing.T, retry func(context.Context, func() error) error) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
		defer cancel()
		began := time.Now()
		var readsAt []int64
		err := retry(ctx, func() error {
			readsAt = append(readsAt, time.Since(began).Milliseconds())
			return c.answers[min(len(readsAt), len(c.answers))-1]
		})
		if !errors.Is(err, c.want) || !slices.Equal(readsAt, c.readsAt) {
			t.Errorf("got %v after reads at %v, want %v after %v", err, readsAt, c.want, c.readsAt)
		}
	})
}

func TestRetryRead(t *testing.T) {
	for name, c := range map[string]retryCase{
		"a hiccup":              {[]error{errRefused, nil}, time.Hour, nil, []int64{0, 150}},
		"an expired page":       {[]error{apierrors.NewResourceExpired("old"), nil}, time.Hour, nil, []int64{0, 150}},
		"an outage":             {[]error{errRefused}, time.Hour, errRefused, []int64{0, 150, 450}},
		"a timeout":             {[]error{errTimedOut}, time.Hour, errTimedOut, []int64{0}},
		"a refusal":             {[]error{errNoRight}, time.Hour, errNoRight, []int64{0}},
		"the context ends":      {[]error{errRefused}, 200 * time.Millisecond, errRefused, []int64{0, 150}},
		"the context has ended": {[]error{errRefused}, 0, errRefused, []int64{0}},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, retryRead) })
	}
}

func TestPersist(t *testing.T) {
	const lost, back, rejects = "Lost contact", "Reconnected", "The API server rejects the login"
	schedule := []int64{0, 250, 750, 1750, 3750, 6750, 9750, 12750}
	outage := append(slices.Repeat([]error{errRefused}, 7), nil)
	for name, c := range map[string]struct {
		retryCase
		says []string
	}{
		"a refusal":             {retryCase{[]error{errNoRight}, time.Hour, errNoRight, schedule[:1]}, nil},
		"a long outage":         {retryCase{outage, time.Hour, nil, schedule}, []string{lost, back}},
		"back, with a refusal":  {retryCase{[]error{errRefused, errNoRight}, time.Hour, errNoRight, schedule[:2]}, []string{lost, back}},
		"a login is renewed":    {retryCase{[]error{errLogin, nil}, time.Hour, nil, schedule[:2]}, []string{rejects, back}},
		"back, but logged out":  {retryCase{[]error{errRefused, errLogin}, time.Hour, ErrLoggedOut, schedule}, []string{lost, rejects}},
		"the context ends":      {retryCase{outage, time.Second, context.DeadlineExceeded, schedule[:3]}, []string{lost}},
		"the context has ended": {retryCase{outage, 0, errRefused, schedule[:1]}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var said []string
			report := progress.New(func(e model.Event) { said = append(said, e.Message) }, model.Ref{})
			c.check(t, func(ctx context.Context, read func() error) error { return Persist(ctx, report, read) })
			if !slices.EqualFunc(said, c.says, strings.HasPrefix) {
				t.Errorf("said %q", said)
			}
		})
	}
}
