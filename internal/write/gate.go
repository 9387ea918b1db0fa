// Package write is the one way to change a cluster or a cloud.
// A write needs a confirmed plan, fresh evidence without gaps, and a precondition; some also need a claim.
package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	// maxEvidenceAge is long enough for the slowest reading, and catches a run that was suspended after it.
	maxEvidenceAge = time.Minute
	// mostAttempts bounds the retries against objects that keep changing.
	mostAttempts = 20
	// tidyTimeout bounds the writes that clean up after an interrupt or a timeout.
	tidyTimeout = 10 * time.Second
)

var (
	// ErrStale means that nothing was written, since the evidence no longer holds. Read and judge again.
	ErrStale = errors.New("things changed while they were being judged")
	// ErrGone means that the object with that UID no longer exists.
	ErrGone = errors.New("it no longer exists")

	errUnconfirmed = ending.Refused("this would take a change that nobody has confirmed; run the command again")
)

// Gate stands for a confirmed plan. A nil Gate lets nothing through.
type Gate struct {
	confirm func(context.Context, model.Plan) error

	eventFailed atomic.Bool

	mu   sync.Mutex
	plan model.Plan
	// turns lets one job of this run at a time ask for each claim.
	turns map[model.Ref]chan struct{}
}

// Confirm shows a plan to confirm, and opens a gate unless that returns an error.
func Confirm(ctx context.Context, plan model.Plan, confirm func(context.Context, model.Plan) error) (*Gate, error) {
	if confirm == nil {
		return nil, errors.New("Operator.Confirm must be set before anything can be changed")
	}
	if err := confirm(ctx, plan); err != nil {
		return nil, err
	}
	return &Gate{confirm: confirm, plan: plan, turns: map[model.Ref]chan struct{}{}}, nil
}

// Amend asks about what has arisen since the plan was confirmed. The gate then lets through what the amendment touches, too.
func (g *Gate) Amend(ctx context.Context, amendment model.Plan) error {
	if g == nil {
		return errUnconfirmed
	}
	amendment.Amends = true
	if err := g.confirm(ctx, amendment); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.plan.Touches = slices.Concat(g.plan.Touches, amendment.Touches)
	return nil
}

// Allows is true of a change that the plan covers.
func (g *Gate) Allows(change Change) bool { return g.covers(change.warrant) }

func (g *Gate) covers(w warrant) bool {
	if g == nil || w == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return w(g.plan)
}

// admit holds the conditions that every write has to meet.
func (g *Gate) admit(evidence Basis) error {
	switch {
	case g == nil:
		return errUnconfirmed
	case len(evidence.Gaps) > 0:
		return ending.Refused("nothing more was changed, since %s", evidence.Gaps[0].Reason)
	case elapsed(evidence.Since) > maxEvidenceAge:
		return fmt.Errorf("%w: the evidence is over a minute old", ErrStale)
	}
	return nil
}

// Remover is the part of a cloud that writes.
type Remover interface {
	Terminate(context.Context, cloud.Instance) error
	Remove(context.Context, model.Leftover) error
}

// Terminate ends an instance that the confirmed plan names. Its precondition is the instance's handle, which is never reused.
func (g *Gate) Terminate(ctx context.Context, evidence Basis, place Remover, instance cloud.Instance) error {
	if err := g.admit(evidence); err != nil {
		return err
	}
	if !g.covers(terminates(instance.ID, instance.Zone)) {
		return ending.Refused("%s was not in the plan that was confirmed", instance.ID)
	}
	return place.Terminate(ctx, instance)
}

// Remove deletes a leftover that the confirmed plan names, with a proof.
func (g *Gate) Remove(ctx context.Context, evidence Basis, place Remover, part model.Leftover) error {
	if err := g.admit(evidence); err != nil {
		return err
	}
	if part.Proof == "" || !g.covers(clears(part.Kind, part.ID)) {
		return ending.Refused("%s %s was not in the plan that was confirmed", part.Kind, part.Name)
	}
	return place.Remove(ctx, part)
}

// elapsed also counts the time for which the computer slept, which the monotonic clock does not.
func elapsed(since time.Time) time.Duration {
	return max(time.Since(since), time.Now().Round(0).Sub(since))
}

// staleBackoff spreads the attempts over about three and a half seconds.
var staleBackoff = wait.Backoff{Duration: 20 * time.Millisecond, Factor: 1.25, Cap: 360 * time.Millisecond, Steps: mostAttempts}

// Retry repeats an attempt, which must read its evidence afresh, for as long as it ends in ErrStale.
func Retry(ctx context.Context, attempt func() error) error {
	attempts := 0
	return staleBackoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		attempts++
		err := attempt()
		if !errors.Is(err, ErrStale) {
			return true, err
		}
		if attempts == mostAttempts {
			return true, fmt.Errorf("gave up after %d attempts: %s", attempts, err.Error()) // not wrapped, so that no outer Retry goes on
		}
		return false, nil
	})
}

// Tidying gives a clean-up a little time, even after an interrupt.
func Tidying(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
}
