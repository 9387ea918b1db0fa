package write

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	claimLife  = 15 * time.Second
	renewEvery = 3 * time.Second
	// claimMargin is how much sooner the holder stops trusting its claim than others may take it, for the clocks' sake.
	claimMargin = 4 * time.Second
	askEvery    = 250 * time.Millisecond
)

// claim is this run's hold on a subject.
type claim struct {
	subject Subject
	id      string
	taken   time.Time
	stop    func()

	mu      sync.Mutex
	renewed time.Time
}

// covers is true if the claim has been held from before the evidence was read until now.
func (c *claim) covers(evidence Basis) bool {
	return c.valid() && !evidence.Since.Before(c.taken)
}

func (c *claim) valid() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return elapsed(c.renewed) < claimLife-claimMargin
}

// Under runs an attempt while it holds the claim on a subject, and repeats it as Retry does.
// While someone else holds that claim it waits, and says for whom.
func (w *Writer) Under(ctx context.Context, subject Subject, attempt func() error) error {
	if err := w.gate.admit(Basis{Since: time.Now()}); err != nil {
		return err
	}
	turn := w.gate.turn(subject.anchor.Ref)
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	defer w.release(ctx)
	id := rand.Text()
	return Retry(ctx, func() error {
		// Whatever made the last attempt stale may have cost the claim too.
		if err := w.acquire(ctx, subject, id); err != nil {
			return err
		}
		return attempt()
	})
}

// CheckClaim is stale if a claim was taken, and its anchor's annotations no longer show it.
// A change to the anchor at that same version is then under the claim, whatever any clock says.
func (w *Writer) CheckClaim(annotations map[string]string) error {
	if w.claim == nil {
		return nil
	}
	if holder := record.ClaimIn(annotations); holder == nil || holder.ID != w.claim.id {
		return fmt.Errorf("%w: someone else took the claim on %s", ErrStale, w.claim.subject.title)
	}
	return nil
}

func (g *Gate) turn(anchor model.Ref) chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.turns[anchor] == nil {
		g.turns[anchor] = make(chan struct{}, 1)
	}
	return g.turns[anchor]
}

func (w *Writer) acquire(ctx context.Context, subject Subject, id string) error {
	if w.claim != nil {
		w.claim.stop() // it is kept, so that a failure here still releases it
	}
	queue := queue{subject: subject, client: w.client, report: w.report}
	for {
		anchor, lapsed, err := queue.wait(ctx, id)
		if err != nil {
			return err
		}
		if lapsed != nil {
			err = w.fence(ctx, subject, *lapsed)
		}
		asked := time.Now()
		if err == nil {
			err = w.stake(ctx, subject, anchor, id)
		}
		if err == nil {
			w.keep(ctx, &claim{subject: subject, id: id, taken: asked, renewed: asked})
			return nil
		}
		// The next read shows who got there first, or whether a request with no answer was applied.
		contested := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || kube.Transient(err)
		if !contested {
			return fmt.Errorf("cannot claim %s: %w", subject.title, err)
		}
		if !kube.Sleep(ctx, askEvery) {
			return ctx.Err()
		}
	}
}

// stake writes our claim, unless the anchor has changed since it was read.
func (w *Writer) stake(ctx context.Context, subject Subject, anchor kube.Object, id string) error {
	computer, _ := os.Hostname() // the user's name will do
	ours := record.Claim{
		User: w.client.User(ctx), Computer: computer, ID: id,
		Machine: subject.machine.Ref, Expires: w.client.Now().Add(claimLife).UTC(),
	}
	if anchor.UID == "" {
		return createAnchor(ctx, w.client, anchor, ours)
	}
	err := w.sendOnce(ctx, Annotate(anchor, Annotations{record.ClaimKey: new(ours.Encode())}))
	return kube.Explain(err, "patch", anchor.Resource.String(), anchor.Namespace)
}

// fence changes the Machine that a lapsed claim was for, so that its holder's DELETE fails if it is still on its way.
// A set needs no fence: taking its claim changes the very object that is to be resized.
func (w *Writer) fence(ctx context.Context, subject Subject, lapsed record.Claim) error {
	if !subject.fenced || lapsed.Machine.UID == "" || lapsed.Machine.Namespace != subject.machine.Namespace {
		return nil
	}
	machine := kube.Object{Ref: lapsed.Machine, Resource: subject.machine.Resource}
	now, err := kube.Current(ctx, w.client, w.report, machine)
	if err != nil || now == nil || now.DeletionTimestamp != nil {
		return err
	}
	machine.ResourceVersion = now.ResourceVersion
	err = w.sendOnce(ctx, Annotate(machine, Annotations{record.RetryKey: new(time.Now().UTC().Format(time.RFC3339Nano))}))
	return kube.Explain(err, "patch", machine.Resource.String(), machine.Namespace)
}

// keep renews a claim in the background, also after an interrupt, until it is stopped.
func (w *Writer) keep(ctx context.Context, c *claim) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for kube.Sleep(ctx, renewEvery) && c.valid() {
			w.renew(ctx, c)
		}
	})
	c.stop = func() {
		cancel()
		renewing.Wait()
	}
	w.claim = c
}

// renew may fail: the claim then lapses, and the gate sees that.
func (w *Writer) renew(ctx context.Context, c *claim) {
	asked := time.Now()
	anchor, holder, err := c.subject.read(ctx, w.client)
	if err != nil || holder == nil || holder.ID != c.id || w.stake(ctx, c.subject, anchor, c.id) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.renewed = asked
}

// release may fail: the claim then expires. While a change is in doubt it has to, so that the next holder fences it off.
func (w *Writer) release(ctx context.Context) {
	c := w.claim
	if c == nil {
		return
	}
	c.stop()
	w.claim = nil
	if w.InDoubt() {
		return
	}
	ctx, cancel := Tidying(ctx)
	defer cancel()
	_ = Retry(ctx, func() error {
		anchor, holder, err := c.subject.read(ctx, w.client)
		if err != nil || holder == nil || holder.ID != c.id {
			return err
		}
		err = w.sendOnce(ctx, Annotate(anchor, Annotations{record.ClaimKey: nil}))
		if apierrors.IsConflict(err) || kube.Transient(err) {
			return errors.Join(ErrStale, err)
		}
		return err
	})
}
