package ops

import (
	"context"
	"errors"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/manifest"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// Doctor reports what is wrong with the fleet, or with the part of it that a selection's filters pick.
// For Machines that are given by their own or their Node's name, it adds what deleting them would do.
func (o *Operator) Doctor(ctx context.Context, selection Selection) (model.Report, error) {
	ctx = o.noticingDelays(ctx)
	report := newReport()
	inv, err := o.inventory(ctx)
	if err != nil {
		return report, err
	}
	if selection.empty() {
		inv.fleet.AddBareClusters(ctx)
	}
	sites, chosen, err := inv.bySite(ctx, selection)
	if err != nil {
		return report, err
	}
	if err := inv.checkExamined(ctx, selection, len(chosen)); err != nil {
		return report, err
	}
	diagnosis := func(site *cluster.Site) model.Intent {
		if selection.byName() {
			return model.Intent{Diagnose: true, Targets: chosen[site]}
		}
		return model.Intent{Diagnose: true}
	}
	snapshots, err := observe.ReadSites(ctx, sites, diagnosis)
	if err != nil {
		return report, err
	}
	local, unread := o.localRecords(ctx)
	seen := map[string]bool{}
	for i, s := range snapshots {
		s.Records = record.Merge(local, s.Records)
		s.Gaps = append(s.Gaps, unread...)
		observe.AddLog(ctx, sites[i], s, s.Records)
		if o.Records != nil {
			s.SavedSuccessors = manifest.Saved(o.Records.Dir(), s.Cluster)
		}
		// Sites share a controller, so some findings come from each of them.
		for _, f := range diagnose(s, selection, chosen[sites[i]]) {
			if key := f.Check + f.Object.Path() + f.Object.UID + f.Message; !seen[key] {
				seen[key], report.Findings = true, append(report.Findings, f)
			}
		}
		report.Timeline = append(report.Timeline, timeline(s, selection, chosen[sites[i]])...)
		report.Machines += len(chosen[sites[i]])
		if selection.empty() {
			report.Machines += len(s.Machines)
		}
		if i == 0 {
			report.Cluster = s.Cluster
		} else if s.Cluster.InfraID != report.Cluster.InfraID {
			report.Cluster = model.Cluster{Server: s.Cluster.Server}
		}
	}
	report.Survey = survey(snapshots)
	if report.Machines == 0 {
		o.report().Note("%s", inv.nothingFound(selection))
	}
	for _, problem := range inv.fleet.Problems {
		report.Findings = append(report.Findings, judge.Unchecked(model.Unknown, model.Ref{}, "Not read: "+text.Clip(problem)))
	}
	slices.SortStableFunc(report.Findings, func(a, b model.Finding) int { return b.Severity.Compare(a.Severity) })
	return report, nil
}

// checkExamined fails where a namespace or a Node was asked for, and there is nothing of it to examine.
func (inv *inventory) checkExamined(ctx context.Context, selection Selection, matches int) error {
	if len(inv.machines) == 0 && !slices.ContainsFunc(inv.fleet.Sites, (*cluster.Site).HasCluster) {
		if err := inv.operator.Cluster.CheckNamespace(ctx); err != nil {
			return err
		}
	}
	if selection.Node != "" && matches == 0 && !selection.IgnoreNotFound {
		return errors.New(inv.nothingFound(selection))
	}
	return nil
}

func diagnose(s *facts.Snapshot, selection Selection, chosen []model.Ref) []model.Finding {
	if selection.byName() {
		return preflight.Run(s, model.Intent{Diagnose: true, Targets: inOrder(s, chosen)})
	}
	findings := preflight.Run(s, model.Intent{Diagnose: true})
	if selection.empty() {
		return findings
	}
	return preflight.Narrow(s, findings, chosen)
}

func timeline(s *facts.Snapshot, selection Selection, chosen []model.Ref) []model.Moment {
	var moments []model.Moment
	for _, ref := range chosen {
		if selection.byName() {
			moments = append(moments, preflight.Timeline(s, ref)...)
		}
	}
	return moments
}

// localRecords returns the records on this computer, and a gap for each that cannot be read.
func (o *Operator) localRecords(ctx context.Context) ([]model.Record, []facts.Gap) {
	if o.Records == nil {
		return nil, nil
	}
	records, problems := o.Records.Local().List(ctx)
	var gaps []facts.Gap
	for _, problem := range problems {
		gaps = append(gaps, facts.Gap{Evidence: facts.EvidenceRecords, Reason: problem.Error()})
	}
	return records, gaps
}
