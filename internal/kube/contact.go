package kube

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/progress"
)

// loginGrace covers a credential plugin's refresh, and a hiccup of OpenShift's OAuth server.
const loginGrace = 10 * time.Second

// ErrLoggedOut ends a wait that no amount of waiting would help.
var ErrLoggedOut = errors.New("the login has expired or is not valid; log in again")

// Contact is whether the API server can be heard, and since when it has rejected the login.
type Contact struct {
	report *progress.Reporter

	mu       sync.Mutex
	loss     error
	rejected time.Time
}

// NewContact speaks through report.
func NewContact(report *progress.Reporter) *Contact { return &Contact{report: report} }

// Changed tells the user why contact is lost, or with nil that it is back.
func (c *Contact) Changed(loss error) {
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
	case LoggedOut(loss):
		c.rejected = time.Now()
		c.report.Warn("The login cannot be renewed (%s); trying for another %s", Cause(loss), loginGrace)
	case apierrors.IsForbidden(loss):
		c.report.Warn("Cannot watch any more, since %v; trying again", loss)
	default:
		c.report.Warn("Lost contact with the API server (%s); reconnecting", Cause(loss))
	}
}

// blind is true while the Machines themselves cannot be watched. The caller holds the lock.
func (c *Contact) blind() bool { return c.loss != nil && !errors.As(c.loss, &WorkloadError{}) }

// Loss says why contact is lost; nil if it is not.
func (c *Contact) Loss() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.loss
}

// LoggedOut is true once the login has been rejected for longer than a hiccup.
func (c *Contact) LoggedOut() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.rejected.IsZero() && time.Since(c.rejected) > loginGrace
}

func mayPass(err error) bool { return Transient(err) || LoggedOut(err) }

// Persist repeats a read for as long as the API server is away, and for a moment if it rejects the login.
func Persist(ctx context.Context, report *progress.Reporter, read func() error) error {
	err := read()
	if !mayPass(err) || ctx.Err() != nil {
		return err
	}
	c := NewContact(report)
	c.Changed(err)
	gaveUp := Backoff().Until(ctx, false, true, func(context.Context) (bool, error) {
		if err = read(); !mayPass(err) {
			return true, nil
		}
		if LoggedOut(err) != LoggedOut(c.Loss()) {
			c.Changed(err)
		}
		if c.LoggedOut() {
			return false, ErrLoggedOut
		}
		return false, nil
	})
	if gaveUp != nil {
		return gaveUp
	}
	c.Changed(nil)
	return err
}

// Current reads one object's metadata; nil if the object with that UID is gone.
func Current(ctx context.Context, client *Client, report *progress.Reporter, o Object) (*metav1.ObjectMeta, error) {
	var found metav1.PartialObjectMetadata
	err := Persist(ctx, report, func() error { return client.Get(ctx, o.Resource, o.Namespace, o.Name, &found) })
	recreated := err == nil && string(found.UID) != o.UID
	if recreated || apierrors.IsNotFound(err) {
		return nil, nil
	}
	return &found.ObjectMeta, Explain(err, "get", o.Resource.String(), o.Namespace)
}
