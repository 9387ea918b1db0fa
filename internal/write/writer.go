package write

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
)

// Writer sends one operation's changes through a gate. Use it from one goroutine.
type Writer struct {
	gate   *Gate
	client *kube.Client
	report *progress.Reporter
	claim  *claim
	// changed is true once a change of ours was applied.
	changed atomic.Bool
	// doubts holds, by the object's UID, each request of ours that may yet be applied.
	doubts map[string]string
	// ownVersions maps a version that this writer replaced to the one that it made, so that it never conflicts with itself.
	ownVersions sync.Map
}

// Writer works on a nil Gate too, and then sends nothing.
func (g *Gate) Writer(client *kube.Client, report *progress.Reporter) *Writer {
	return &Writer{gate: g, client: client, report: report, doubts: map[string]string{}}
}

// Changed is true once this writer has changed something, or may have. A claim does not count.
func (w *Writer) Changed() bool { return w.changed.Load() || w.InDoubt() }

// InDoubt is true if a change got no answer, and may yet be applied.
func (w *Writer) InDoubt() bool { return len(w.doubts) > 0 }

// Unanswered returns the requests that are in doubt.
func (w *Writer) Unanswered() []string { return slices.Sorted(maps.Values(w.doubts)) }

// Send makes a change, or returns ErrStale if the evidence for it no longer holds.
// After a lost reply it reads whether the change was applied before it sends it again.
func (w *Writer) Send(ctx context.Context, evidence Basis, change Change) error {
	err := w.sendUntilAnswered(ctx, evidence, change)
	w.changed.CompareAndSwap(false, err == nil)
	w.report.Position.Unanswered = w.Unanswered()
	return err
}

// Try has the server judge a patch without applying it, ahead of a step that cannot be taken back.
func (w *Writer) Try(ctx context.Context, evidence Basis, change Change) error {
	if err := w.admit(evidence, change); err != nil {
		return err
	}
	o := change.object
	err := w.client.TryPatch(ctx, o.Resource, o.Namespace, o.Name, change.body(w.latest(o).version))
	if apierrors.IsConflict(err) || kube.Transient(err) {
		return fmt.Errorf("%w: %s %s: %s", ErrStale, o.Kind, o.Name, kube.Cause(err))
	}
	return kube.Explain(err, change.verb(), o.Resource.String(), o.Namespace)
}

// CreateSuccessor needs the claim on the control plane. The successor's name is its precondition, so after ErrStale it may exist.
func (w *Writer) CreateSuccessor(ctx context.Context, evidence Basis, old *facts.Machine, successor metav1.Object) error {
	if err := w.admit(evidence, DeleteMachine(old)); err != nil { // it takes all that removing the old one does
		return err
	}
	machines := kube.MachineObject(old).Resource
	_, err := w.client.Create(context.WithoutCancel(ctx), machines, old.Namespace, successor)
	w.changed.CompareAndSwap(false, err == nil || kube.Transient(err))
	if apierrors.IsAlreadyExists(err) || kube.Transient(err) {
		return fmt.Errorf("%w: creating %s: %s", ErrStale, successor.GetName(), kube.Cause(err))
	}
	return kube.Explain(err, "create", machines.String(), old.Namespace)
}

func (w *Writer) sendUntilAnswered(ctx context.Context, evidence Basis, change Change) error {
	if err := ctx.Err(); err != nil { // Until makes its first try even after an interrupt
		return err
	}
	o := change.object
	unanswered := false
	return kube.Backoff().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		if err := w.admit(evidence, change); err != nil {
			return true, err
		}
		// An interrupt lets a request in flight finish, so that we can say what happened.
		err := w.sendOnce(context.WithoutCancel(ctx), change)
		if err == nil {
			delete(w.doubts, o.UID)
			return true, nil
		}
		if kube.Transient(err) && !unanswered {
			unanswered = true
			w.doubt(change, err)
		}
		// A changed UID shows as a conflict or as an invalid patch.
		maybeGone := apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err)
		if !unanswered && !maybeGone {
			return true, kube.Explain(err, change.verb(), o.Resource.String(), o.Namespace)
		}
		now, unread := kube.Current(ctx, w.client, w.report, o)
		if unread != nil {
			return true, unread
		}
		applied := unanswered && change.shows(now)
		if !applied && now != nil && kube.Transient(err) {
			return false, nil
		}
		delete(w.doubts, o.UID)
		return true, outcome(change, applied, now, err)
	})
}

func outcome(change Change, applied bool, now *metav1.ObjectMeta, err error) error {
	o := change.object
	switch {
	case applied:
		return nil
	case now == nil:
		return ErrGone
	case apierrors.IsConflict(err):
		return fmt.Errorf("%w: %s %s keeps changing", ErrStale, o.Kind, o.Name)
	}
	return kube.Explain(err, change.verb(), o.Resource.String(), o.Namespace)
}

func (w *Writer) admit(evidence Basis, change Change) error {
	if err := w.gate.admit(evidence); err != nil {
		return err
	}
	o := change.object
	switch {
	case !w.gate.Allows(change):
		return ending.Refused("this change to %s %s was not in the plan that was confirmed", o.Kind, o.Name)
	case o.UID == "" || o.ResourceVersion == "":
		return fmt.Errorf("will not %s %s %s without a precondition", change.verb(), o.Kind, o.Name)
	case w.claim == nil && change.needsClaim:
		return fmt.Errorf("%w: %s %s now needs a claim", ErrStale, o.Kind, o.Name)
	case w.claim != nil && !w.claim.covers(evidence):
		return fmt.Errorf("%w: the claim on %s has lapsed", ErrStale, w.claim.subject.title)
	}
	return nil
}

func (w *Writer) doubt(change Change, err error) {
	request := change.verb() + " " + change.object.Name
	w.doubts[change.object.UID] = request
	w.report.Warn("No answer to the request to %s (%s); reconnecting to see whether it was applied", request, kube.Cause(err))
}

// sendOnce may be called from any goroutine.
func (w *Writer) sendOnce(ctx context.Context, change Change) error {
	seen := w.latest(change.object)
	version, err := change.send(ctx, w.client, seen.version)
	if err == nil && version != seen.version {
		w.ownVersions.Store(seen, objectVersion{seen.uid, version})
	}
	return err
}

type objectVersion struct{ uid, version string }

// latest is the version that was seen, or the one that this writer has made of it since.
func (w *Writer) latest(o kube.Object) objectVersion {
	seen := objectVersion{o.UID, o.ResourceVersion}
	for next, ours := w.ownVersions.Load(seen); ours; next, ours = w.ownVersions.Load(seen) {
		seen = next.(objectVersion)
	}
	return seen
}
