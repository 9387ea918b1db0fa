package cloud

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
)

func TestWhichRequestsAreRepeated(t *testing.T) {
	refusal := errors.New("refused")
	for _, c := range []struct {
		name        string
		err         error
		status      int
		interrupted bool
		requests    int
	}{
		{"success", nil, 0, false, 1},
		{"throttled", refusal, http.StatusTooManyRequests, false, 3},
		{"a server's error", refusal, http.StatusInternalServerError, false, 3},
		{"no answer", io.EOF, 0, false, 3},
		{"forbidden", refusal, http.StatusForbidden, false, 1},
		{"throttled, after an interrupt", refusal, http.StatusTooManyRequests, true, 1},
		{"cut short by an interrupt", context.Canceled, 0, true, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			if c.interrupted {
				interrupt()
			}
			requests := 0
			err := RetryTransient(ctx, func(error) int { return c.status }, func() error {
				requests++
				return c.err
			})
			if !errors.Is(err, c.err) || requests != c.requests {
				t.Errorf("%s: got %v after %d requests", c.name, err, requests)
			}
		})
	}
}
