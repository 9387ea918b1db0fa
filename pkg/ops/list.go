package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// ListOptions pick the Machines to list. The empty selection is all of them.
type ListOptions struct {
	Selection
	// Drain judges each Machine's deletion, as if it were the only one.
	Drain bool
}

// List returns the Machines, by namespace and name. Emit hears of whatever could not be read.
func (o *Operator) List(ctx context.Context, options ListOptions) ([]model.Listed, error) {
	ctx = o.noticingDelays(ctx)
	inv, err := o.inventory(ctx)
	if err != nil {
		return nil, err
	}
	sites, chosen, err := inv.bySite(ctx, options.Selection)
	if err != nil {
		return nil, err
	}
	if options.empty() {
		chosen = inv.acting()
	}
	if sites, err = inv.addBareNodes(ctx, options, sites, chosen); err != nil {
		return nil, err
	}
	snapshots, err := observe.ReadSites(ctx, sites, func(site *cluster.Site) model.Intent { return options.intent(chosen[site]) })
	if err != nil {
		return nil, err
	}
	listed := []model.Listed{}
	unread := slices.Clone(inv.fleet.Problems)
	for i, s := range snapshots {
		rows, reasons := options.rows(s, chosen[sites[i]])
		listed, unread = append(listed, rows...), append(unread, reasons...)
	}
	slices.Sort(unread)
	for _, reason := range slices.Compact(unread) {
		o.report().Warn("Not read: %s.", text.Clip(reason))
	}
	if len(listed) == 0 {
		o.report().Note("%s", inv.nothingFound(options.Selection))
	}
	slices.SortFunc(listed, inListOrder)
	return listed, nil
}

func inListOrder(a, b model.Listed) int {
	return cmp.Or(strings.Compare(a.Machine.Path(), b.Machine.Path()), strings.Compare(a.Node, b.Node))
}

// addBareNodes chooses the Nodes without a Machine too: for a list of drains, and where there are no Machines to list.
func (inv *inventory) addBareNodes(
	ctx context.Context, options ListOptions, sites []*cluster.Site, chosen map[*cluster.Site][]model.Ref,
) ([]*cluster.Site, error) {
	onlyNode := options.Node != "" && options.filter() == "--node "+options.Node
	if !options.empty() && !onlyNode || !options.Drain && len(inv.machines) > 0 {
		return sites, nil
	}
	all, err := inv.overviews(ctx)
	listed := map[types.UID]bool{} // OpenShift's two APIs share their Nodes
	for _, site := range inv.fleet.Sites {
		if all[site] == nil {
			continue
		}
		if reason := all[site].Unread(facts.EvidenceNodes, ""); reason != "" && !inv.operator.Cluster.HasMachineAPI() {
			return nil, errors.New("the cluster has no Machine API, and its Nodes were not read: " + text.Clip(reason))
		}
		for _, node := range nodes.WithoutMachine(all[site]) {
			if listed[node.UID] && node.UID != "" || onlyNode && node.Name != options.Node {
				continue
			}
			listed[node.UID], chosen[site] = true, append(chosen[site], model.NodeRef(node.Name))
			if !slices.Contains(sites, site) {
				sites = append(sites, site)
			}
		}
	}
	return sites, err
}

// acting returns every Machine, other than the mirror of one that is there too.
func (inv *inventory) acting() map[*cluster.Site][]model.Ref {
	all := map[*cluster.Site][]model.Ref{}
	acts := func(twin located) bool { return !twin.site.OutOfScope && !twin.isMirror() }
	for _, m := range inv.machines {
		if !m.isMirror() || !slices.ContainsFunc(inv.twins(m), acts) {
			all[m.site] = append(all[m.site], m.Ref)
		}
	}
	return all
}

func (o ListOptions) intent(machines []model.Ref) model.Intent {
	if !o.Drain {
		return model.Intent{}
	}
	return model.Intent{Targets: machines, Alone: true}
}

// rows also says why anything in them is unknown.
func (o ListOptions) rows(s *facts.Snapshot, machines []model.Ref) (rows []model.Listed, unread []string) {
	if reason := s.Unread(facts.EvidenceNodes, ""); reason != "" {
		unread = append(unread, reason)
	}
	findings := map[model.Ref][]model.Finding{}
	if o.Drain && len(machines) > 0 {
		for _, f := range preflight.Run(s, o.intent(machines)) {
			findings[f.Object] = append(findings[f.Object], f)
			if f.Unread != "" {
				unread = append(unread, f.Unread)
			}
		}
	}
	pods := drain.NewIndex(s)
	for _, ref := range machines {
		m := s.Machine(ref)
		if node := s.Nodes[ref.Name]; ref.IsNode() && node != nil {
			m = nodes.StandIn(node)
		}
		if m == nil {
			continue
		}
		row := listed(s, m)
		if o.Drain {
			row.Drain = outlook(m, findings[ref], pods.PodCount(m))
		}
		rows = append(rows, row)
	}
	return rows, unread
}

func listed(s *facts.Snapshot, m *facts.Machine) model.Listed {
	row := model.Listed{
		Machine: m.Ref, Set: m.Owner.Name, Zone: s.ZoneOf(m), InstanceType: m.Instance.Type, InstanceID: m.Instance.ID,
		Phase: m.Phase, Node: m.Node, NodeStatus: nodes.Describe(s, m), CreatedAt: m.Created.UTC(), Age: s.Time.Sub(m.Created),
		Outdated: m.Outdated,
	}
	if m.IsNode() {
		row.Machine = model.Ref{}
	}
	if m.Deletion != nil { // a Machine that the controller rejects keeps its old phase
		row.Phase = "Deleting"
	}
	if node := s.Nodes[m.Node]; node != nil {
		row.InstanceType = cmp.Or(row.InstanceType, node.Labels[corev1.LabelInstanceTypeStable])
	}
	return row
}

// outlook puts an unknown above a warning, since it may hide a refusal.
func outlook(m *facts.Machine, findings []model.Finding, pods int) *model.Outlook {
	o := &model.Outlook{Verdict: model.VerdictOK, Pods: pods, Checks: []string{}}
	for _, severity := range []model.Severity{model.Error, model.Unknown, model.Warning} {
		for _, f := range findings {
			if f.Severity != severity || slices.Contains(o.Checks, f.Check) {
				continue
			}
			o.Checks = append(o.Checks, f.Check)
			if o.Verdict == model.VerdictOK {
				o.Verdict = verdictOf(m, severity)
			}
		}
	}
	return o
}

// verdictOf refuses no Machine that is deleting already, since that deletion is only watched.
func verdictOf(m *facts.Machine, severity model.Severity) model.Verdict {
	switch {
	case severity == model.Error && m.Deletion == nil:
		return model.VerdictRefused
	case severity == model.Unknown:
		return model.VerdictUnknown
	}
	return model.VerdictWarning
}
