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

// Look is one reading of a site.
type Look struct {
	*facts.Snapshot
	View *cluster.View
	// Since is when the reading began, by this computer's clock.
	Since time.Time
}

// Basis is the look as the basis of a write that needs the Machines and these kinds.
func (l Look) Basis(needs ...facts.Evidence) write.Basis {
	evidence := write.Basis{Since: l.Since}
	for _, gap := range l.Gaps {
		if gap.Evidence == facts.EvidenceMachines || slices.Contains(needs, gap.Evidence) {
			evidence.Gaps = append(evidence.Gaps, gap)
		}
	}
	return evidence
}

// Look reads afresh, and rides out an outage of the API server.
func (r Reader) Look(ctx context.Context, intent model.Intent) (Look, error) {
	var look Look
	err := kube.Persist(ctx, r.Report, func() (err error) {
		look.Since = time.Now()
		look.View, err = r.Site.Read(ctx, intent)
		return err
	})
	if err != nil {
		return Look{}, err
	}
	look.Snapshot = look.View.Snapshot()
	return look, nil
}

// Outline reads only the Machines, their owners, the Nodes and etcd.
func (r Reader) Outline(ctx context.Context) (Look, error) { return r.Look(ctx, model.Intent{}) }

// Await watches an outline until done is true.
func (r Reader) Await(ctx context.Context, done func(*facts.Snapshot) bool) error {
	look, err := r.Outline(ctx)
	if err != nil || done(look.Snapshot) {
		return err
	}
	watch := r.Watch(ctx, look.View)
	defer watch.Stop()
	for {
		if err := watch.Next(ctx); err != nil {
			return err
		}
		if done(look.View.Snapshot()) {
			return nil
		}
	}
}
