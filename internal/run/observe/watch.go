package observe

import (
	"context"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
)

// tick lets a watcher notice that time has passed.
const tick = 500 * time.Millisecond

// Watch keeps a view current.
type Watch struct {
	Stop context.CancelFunc

	contact *kube.Contact
	changed <-chan struct{}
}

// Watch starts to keep a view current, until Stop.
func (r Reader) Watch(ctx context.Context, view *cluster.View) *Watch {
	ctx, stop := context.WithCancel(ctx)
	c := kube.NewContact(r.Report)
	return &Watch{Stop: stop, contact: c, changed: view.Watch(ctx, c.Changed)}
}

// Next returns once the view has changed or a moment has passed. It makes no request.
func (w *Watch) Next(ctx context.Context) error {
	select {
	case <-w.changed:
	case <-time.After(tick):
	case <-ctx.Done():
		return ctx.Err()
	}
	if w.contact.LoggedOut() {
		return kube.ErrLoggedOut
	}
	return nil
}

// Loss says why the view is not current; nil if it is.
func (w *Watch) Loss() error { return w.contact.Loss() }

// NextOfAny returns once any of several views has changed. It looks twice a second, so that a burst of changes counts as one.
func NextOfAny(ctx context.Context, watches []*Watch) error {
	for changed := false; !changed; {
		if !kube.Sleep(ctx, tick) {
			return ctx.Err()
		}
		for _, w := range watches {
			if w.contact.LoggedOut() {
				return kube.ErrLoggedOut
			}
			select {
			case <-w.changed:
				changed = true
			default:
			}
		}
	}
	return nil
}
