package cloud

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// Limits that hold for every cloud.
const (
	Attempts       = 3
	RequestTimeout = time.Minute
	// DeletionTimeout is for a deletion that the cloud carries out in its own time.
	DeletionTimeout = 10 * time.Minute
)

var backoff = wait.Backoff{Steps: Attempts, Duration: time.Second, Factor: 2}

// RetryNotFound repeats a termination while it ends in ErrNotFound, and then leaves it pending.
func RetryNotFound(ctx context.Context, terminate func() error) error {
	err := retry.OnError(backoff, func(err error) bool { return ctx.Err() == nil && errors.Is(err, ErrNotFound) }, terminate)
	if errors.Is(err, ErrNotFound) {
		return ending.Pending("%v; run the command again in a few minutes", err)
	}
	return err
}

// RetryTransient repeats a request, which must be safe to send twice, while it is throttled or gets no answer.
// status returns an error's HTTP status, or zero if it has none.
func RetryTransient(ctx context.Context, status func(error) int, request func() error) error {
	return retry.OnError(backoff, func(err error) bool {
		code := status(err)
		unanswered := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
		transient := unanswered || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
		return ctx.Err() == nil && transient
	}, request)
}

// AwaitGone asks until something that is being deleted is gone.
func AwaitGone(ctx context.Context, what string, gone func(context.Context) (bool, error)) error {
	err := wait.PollUntilContextTimeout(ctx, time.Second, DeletionTimeout, true, gone)
	if ctx.Err() == nil && wait.Interrupted(err) {
		return ending.Pending("%s is still being deleted after %s", what, DeletionTimeout)
	}
	return err
}

// OneLine is for an SDK's error, which may span a screen.
func OneLine(err error) string { return text.Clip(strings.Join(strings.Fields(err.Error()), " ")) }
