package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/pools"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// Upgrade forecasts the update of each pool, or of those with these names. It changes nothing.
func (o *Operator) Upgrade(ctx context.Context, names ...string) (model.Report, error) {
	ctx = o.noticingDelays(ctx)
	report := newReport()
	inv, err := o.inventory(ctx)
	if err != nil {
		return report, err
	}
	if err := inv.checkExamined(ctx); err != nil {
		return report, err
	}
	sites := slices.DeleteFunc(slices.Clone(inv.fleet.Sites), func(site *cluster.Site) bool { return site.OutOfScope })
	intent := model.Intent{Diagnose: true, Upgrade: true, Pools: names}
	snapshots, err := observe.ReadSites(ctx, sites, func(*cluster.Site) model.Intent { return intent })
	if err != nil {
		return report, err
	}
	report.Pools, report.Survey = []model.PoolOutlook{}, survey(snapshots)
	var known []string
	for _, s := range snapshots {
		findings, outlooks := preflight.Forecast(s, intent)
		isNew := func(pool model.PoolOutlook) bool { return !slices.Contains(report.Pools, pool) }
		if len(outlooks) == 0 || slices.ContainsFunc(outlooks, isNew) { // OpenShift's two APIs share their pools
			report.Findings, report.Pools = append(report.Findings, findings...), append(report.Pools, outlooks...)
		}
		report.Machines += len(s.Machines)
		for _, pool := range pools.Of(s).Pools {
			known = append(known, pool.Name)
		}
	}
	report.Cluster = sharedCluster(snapshots)
	report.Findings = append(report.Findings, notRead(inv.fleet.Problems)...)
	return report, checkPools(report, names, known)
}

// checkPools fails where nothing was forecast, unless a finding says why.
func checkPools(report model.Report, names, known []string) error {
	if slices.ContainsFunc(report.Findings, func(f model.Finding) bool { return f.Unread != "" }) && len(report.Pools) == 0 {
		return nil
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return errors.New(suggest(fmt.Sprintf("no pool %q has Nodes", name), name, known))
		}
	}
	if len(report.Pools) == 0 {
		return errors.New("found no Node whose update could be forecast")
	}
	return nil
}
