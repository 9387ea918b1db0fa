// Package observe reads and watches a site for an operation, and says so whenever it cannot see.
package observe

import (
	"context"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Site is where the Machines are.
type Site interface {
	Read(context.Context, model.Intent) (*cluster.View, error)
}

// Reader reads one site on behalf of one Machine.
type Reader struct {
	Site   Site
	Report *progress.Reporter
}

// Reading is a site as it was read once.
type Reading struct {
	*facts.Snapshot
	View *cluster.View
	// Since is when the reading began, by this computer's clock.
	Since time.Time
}

// Basis is the reading as the basis of a write that needs the Machines and these kinds.
func (r Reading) Basis(needs ...facts.Evidence) write.Basis {
	evidence := write.Basis{Since: r.Since}
	for _, gap := range r.Gaps {
		if gap.Evidence == facts.EvidenceMachines || slices.Contains(needs, gap.Evidence) {
			evidence.Gaps = append(evidence.Gaps, gap)
		}
	}
	return evidence
}

// Read reads afresh, and rides out an outage of the API server.
func (r Reader) Read(ctx context.Context, intent model.Intent) (Reading, error) {
	var reading Reading
	err := kube.Persist(ctx, r.Report, func() (err error) {
		reading.Since = time.Now()
		reading.View, err = r.Site.Read(ctx, intent)
		return err
	})
	if err != nil {
		return Reading{}, err
	}
	reading.Snapshot = reading.View.Snapshot()
	return reading, nil
}

// Overview reads only the Machines, their owners, the Nodes and etcd.
func (r Reader) Overview(ctx context.Context) (Reading, error) { return r.Read(ctx, model.Intent{}) }

// steadyFor outlasts the moment between a change of etcd's members and the revision that follows it.
const steadyFor = 5 * time.Second

// AwaitSteady is Await for a state that may show for a moment before it is reached.
func (r Reader) AwaitSteady(ctx context.Context, done func(*facts.Snapshot) bool) error {
	for {
		if err := r.Await(ctx, done); err != nil {
			return err
		}
		if !kube.Sleep(ctx, steadyFor) {
			return ctx.Err()
		}
		reading, err := r.Overview(ctx)
		if err != nil || done(reading.Snapshot) {
			return err
		}
	}
}

// Await watches an overview until done is true.
func (r Reader) Await(ctx context.Context, done func(*facts.Snapshot) bool) error {
	reading, err := r.Overview(ctx)
	if err != nil || done(reading.Snapshot) {
		return err
	}
	watch := r.Watch(ctx, reading.View)
	defer watch.Stop()
	for {
		if err := watch.Next(ctx); err != nil {
			return err
		}
		if done(reading.View.Snapshot()) {
			return nil
		}
	}
}
