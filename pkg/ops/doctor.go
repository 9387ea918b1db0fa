package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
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
	if err := inv.checkExamined(ctx); err != nil {
		return report, err
	}
	if selection.Node != "" && len(chosen) == 0 {
		if sites, chosen, err = inv.bareNode(ctx, selection); err != nil {
			return report, err
		}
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
		countExamined(&report, s, selection, chosen[sites[i]])
	}
	report.Cluster, report.Survey = sharedCluster(snapshots), survey(snapshots)
	if report.Nodes == 0 && selection.empty() && !o.Cluster.HasMachineAPI() {
		reason := cmp.Or(snapshots[0].Unread(facts.EvidenceNodes, ""), "it has no Nodes either")
		return report, errors.New("the cluster has no Machine API, and " + text.Clip(reason))
	}
	if report.Machines+report.Nodes == 0 {
		o.report().Note("%s", inv.nothingFound(selection))
	}
	report.Findings = append(report.Findings, notRead(inv.fleet.Problems)...)
	slices.SortStableFunc(report.Findings, func(a, b model.Finding) int { return b.Severity.Compare(a.Severity) })
	return report, nil
}

// notRead returns a finding for each list of Machines that could not be read.
func notRead(problems []string) []model.Finding {
	var findings []model.Finding
	for _, problem := range problems {
		findings = append(findings, judge.Unchecked(model.Unknown, model.Ref{}, "Not read: "+text.Clip(problem)))
	}
	return findings
}

func countExamined(report *model.Report, s *facts.Snapshot, selection Selection, chosen []model.Ref) {
	switch {
	case selection.empty() && len(s.Machines) == 0:
		report.Nodes += len(s.Nodes)
	case selection.empty():
		report.Machines += len(s.Machines)
	case len(chosen) > 0 && chosen[0].IsNode():
		report.Nodes += len(chosen)
	default:
		report.Machines += len(chosen)
	}
}

// sharedCluster is no more than the server, if the snapshots are of several clusters.
func sharedCluster(snapshots []*facts.Snapshot) model.Cluster {
	if len(snapshots) == 0 {
		return model.Cluster{}
	}
	first := snapshots[0].Cluster
	if slices.ContainsFunc(snapshots, func(s *facts.Snapshot) bool { return s.Cluster.InfraID != first.InfraID }) {
		return model.Cluster{Server: first.Server}
	}
	return first
}

// checkExamined fails where a namespace was asked for that does not exist.
func (inv *inventory) checkExamined(ctx context.Context) error {
	if len(inv.machines) > 0 || slices.ContainsFunc(inv.fleet.Sites, (*cluster.Site).HasCluster) {
		return nil
	}
	return inv.operator.Cluster.CheckNamespace(ctx)
}

// bareNode finds a selection's Node, which has no Machine, or fails.
func (inv *inventory) bareNode(ctx context.Context, selection Selection) ([]*cluster.Site, map[*cluster.Site][]model.Ref, error) {
	all, err := inv.overviews(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, site := range inv.fleet.Sites {
		isIt := func(node *corev1.Node) bool { return node.Name == selection.Node }
		if s := all[site]; s != nil && slices.ContainsFunc(nodes.WithoutMachine(s), isIt) {
			return []*cluster.Site{site}, map[*cluster.Site][]model.Ref{site: {model.NodeRef(selection.Node)}}, nil
		}
	}
	if len(inv.machines) == 0 {
		return nil, nil, fmt.Errorf("there is no Node %q", selection.Node)
	}
	return nil, nil, errors.New(inv.nothingFound(selection))
}

func diagnose(s *facts.Snapshot, selection Selection, chosen []model.Ref) []model.Finding {
	if len(chosen) > 0 && chosen[0].IsNode() {
		now := preflight.Narrow(s, preflight.Run(s, model.Intent{Diagnose: true}), chosen)
		return append(now, preflight.Run(s, model.Intent{Diagnose: true, Targets: chosen})...)
	}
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
	if !selection.byName() {
		return nil
	}
	var moments []model.Moment
	for _, ref := range chosen {
		moments = append(moments, preflight.Timeline(s, ref)...)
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
