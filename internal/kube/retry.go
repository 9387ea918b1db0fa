package kube

import (
	"context"
	"errors"
	"math"
	"net"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	readAttempts = 3
	// LongestBackoff is the longest pause between two tries to reach an API server that is away.
	LongestBackoff = 3 * time.Second
)

// Backoff paces the tries to reach an API server that is away. It never runs out.
// It is a DelayFunc since wait.ExponentialBackoff gives up at the cap, where Until goes on at that pace.
func Backoff() wait.DelayFunc {
	return wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Cap: LongestBackoff, Steps: math.MaxInt32}.DelayFunc()
}

// retryRead rides out a hiccup. Outages are for the caller, who can tell the user.
// It returns the last read's error, also if ctx ends.
func retryRead(ctx context.Context, read func() error) (err error) {
	attempts := 0
	backoff := wait.Backoff{Duration: 150 * time.Millisecond, Factor: 2, Steps: readAttempts}
	_ = backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		attempts++
		err = read()
		return attempts == readAttempts || !isHiccup(err), nil
	})
	return err
}

// isHiccup leaves out a timeout, which has taken long enough already.
func isHiccup(err error) bool {
	var network net.Error
	if errors.As(err, &network) && network.Timeout() {
		return false
	}
	return Transient(err) || apierrors.IsResourceExpired(err)
}

// Sleep waits, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
