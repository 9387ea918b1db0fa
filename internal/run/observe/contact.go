package observe

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
)

const (
	// loginGrace covers a credential plugin's refresh, and a hiccup of OpenShift's OAuth server.
	loginGrace = 10 * time.Second
	// tick lets a watcher notice that time has passed.
	tick = 500 * time.Millisecond
)

// ErrLoggedOut ends a wait that no amount of waiting would help.
var ErrLoggedOut = errors.New("the login has expired or is not valid; log in again")

// contact is whether the API server can be heard, and since when it has rejected the login.
type contact struct {
	report *progress.Reporter

	mu       sync.Mutex
	loss     error
	rejected time.Time
}

// changed tells the user why contact is lost, or with nil that it is back.
func (c *contact) changed(loss error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loss = loss
	c.rejected = time.Time{}
	switch {
	case loss == nil:
		c.report.Note("Reconnected to the API server")
	case !c.blind():
		c.report.Warn("Cannot watch %v; trying again", loss)
	case apierrors.IsUnauthorized(loss):
		c.rejected = time.Now()
		c.report.Warn("The API server rejects the login, which has expired or is not valid; trying for another %s", loginGrace)
	case kube.LoggedOut(loss):
		c.rejected = time.Now()
		c.report.Warn("The login cannot be renewed (%s); trying for another %s", kube.Cause(loss), loginGrace)
	case apierrors.IsForbidden(loss):
		c.report.Warn("Cannot watch any more, since %v; trying again", loss)
	default:
		c.report.Warn("Lost contact with the API server (%s); reconnecting", kube.Cause(loss))
	}
}

// blind is true while the Machines themselves cannot be watched. The caller holds the lock.
func (c *contact) blind() bool { return c.loss != nil && !errors.As(c.loss, &kube.WorkloadError{}) }

func (c *contact) loggedOut() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.rejected.IsZero() && time.Since(c.rejected) > loginGrace
}

func mayPass(err error) bool { return kube.Transient(err) || kube.LoggedOut(err) }

// Persist repeats a read for as long as the API server is away, and for a moment if it rejects the login.
func Persist(ctx context.Context, report *progress.Reporter, read func() error) error {
	err := read()
	if !mayPass(err) || ctx.Err() != nil {
		return err
	}
	c := &contact{report: report}
	for wait := 250 * time.Millisecond; mayPass(err); wait = min(2*wait, 3*time.Second) {
		if c.loss == nil || kube.LoggedOut(err) != kube.LoggedOut(c.loss) {
			c.changed(err)
		}
		if c.loggedOut() {
			return ErrLoggedOut
		}
		if !kube.Sleep(ctx, wait) {
			return ctx.Err()
		}
		err = read()
	}
	c.changed(nil)
	return err
}

// Watch keeps a view current.
type Watch struct {
	Stop context.CancelFunc

	contact *contact
	changed <-chan struct{}
}

// Watch starts to keep a view current, until Stop.
func (r Reader) Watch(ctx context.Context, view *cluster.View) *Watch {
	ctx, stop := context.WithCancel(ctx)
	c := &contact{report: r.Report}
	return &Watch{Stop: stop, contact: c, changed: view.Watch(ctx, c.changed)}
}

// Next returns once the view has changed or a moment has passed. It makes no request.
func (w *Watch) Next(ctx context.Context) error {
	select {
	case <-w.changed:
	case <-time.After(tick):
	case <-ctx.Done():
		return ctx.Err()
	}
	if w.contact.loggedOut() {
		return ErrLoggedOut
	}
	return nil
}

// Loss says why the view is not current; nil if it is.
func (w *Watch) Loss() error {
	w.contact.mu.Lock()
	defer w.contact.mu.Unlock()
	return w.contact.loss
}
