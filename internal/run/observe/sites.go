package observe

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/pending"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const concurrentSites = 8

// ReadSites reads several sites at once, each for its own intent.
func ReadSites(ctx context.Context, sites []*cluster.Site, intent func(*cluster.Site) model.Intent) ([]*facts.Snapshot, error) {
	snapshots := make([]*facts.Snapshot, len(sites))
	var group errgroup.Group
	group.SetLimit(concurrentSites)
	for i, site := range sites {
		group.Go(func() (err error) {
			snapshots[i], err = site.Snapshot(ctx, intent(site))
			return err
		})
	}
	return snapshots, group.Wait()
}

// AddLog gives a snapshot its controller's log, if that could settle one of these records. A log that cannot be read settles none.
func AddLog(ctx context.Context, site *cluster.Site, s *facts.Snapshot, records []model.Record) {
	i := slices.IndexFunc(records, func(r model.Record) bool { return pending.AwaitsLog(r, s) })
	if i < 0 || len(s.Controller.Log) > 0 {
		return
	}
	view, err := site.Read(ctx, model.Intent{Targets: []model.Ref{records[i].Machine}})
	if err != nil {
		return
	}
	view.ReadLog(ctx)
	s.Controller.Log = view.Snapshot().Controller.Log
}
