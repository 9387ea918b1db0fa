package cluster

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// complete reads in rounds, since each answer shows what else is needed. It returns its last snapshot if that lacks nothing, or else nil.
func (v *View) complete(ctx context.Context, intent model.Intent) *facts.Snapshot {
	for ctx.Err() == nil {
		s, hadGaps := v.Snapshot(), len(v.extraGaps) > 0
		wanted := v.fresh(slices.Concat(v.site.adapter.wants(ctx, v, s), v.tableListings(s), v.leavingPodListings(s)))
		if len(wanted) == 0 && !v.outline() && !intent.Alone && !intent.Upgrade {
			wanted = v.fresh(append(v.podListings(predictionNeeds(s, intent)), v.deploymentListings(s, asIfDeleted(s, intent))...))
		}
		if len(wanted) == 0 {
			fullFromFiles := s.Offline && !v.outline() && !intent.Upgrade
			needsLog := fullFromFiles || len(deleting(s, intent)) > 0
			if v.watching == nil && needsLog {
				v.readLog(ctx, s.Controller)
			}
			if needsLog || hadGaps || len(v.extraGaps) > 0 { // asking what to read renews those gaps
				return nil
			}
			return s
		}
		fetch(ctx, wanted)
		v.listings = append(v.listings, wanted...)
	}
	return nil
}

// outline is true of a view for the empty intent, which holds no pods.
func (v *View) outline() bool { return len(v.intent.Targets) == 0 && !v.intent.Diagnose }

func (v *View) fresh(listings []*listing) []*listing {
	var wanted []*listing
	for _, f := range listings {
		if f != nil && !slices.ContainsFunc(v.listings, f.same) && !slices.ContainsFunc(wanted, f.same) {
			wanted = append(wanted, f)
		}
	}
	return wanted
}

// deleting returns the deleting Machines that the intent asks about.
func deleting(s *facts.Snapshot, intent model.Intent) []*facts.Machine {
	var machines []*facts.Machine
	diagnosesAll := intent.Diagnose && len(intent.Targets) == 0
	targets := sets.New(intent.Targets...)
	for _, m := range s.Machines {
		asked := diagnosesAll || targets.Has(m.Ref)
		if m.Deletion != nil && asked {
			machines = append(machines, m)
		}
	}
	return machines
}

// subjects returns the targets, the Machines that are deleting or pinned, and what stands for Nodes without a Machine.
func (v *View) subjects(s *facts.Snapshot) []*facts.Machine {
	targets := sets.New(v.intent.Targets...)
	leaving := slices.DeleteFunc(slices.Clone(s.Machines), func(m *facts.Machine) bool { return m.Deletion == nil && !targets.Has(m.Ref) })
	return slices.Concat(leaving, s.Machineless, pinned(s, v.intent))
}

// pinned returns, in a diagnosis of the fleet, the Machines whose remedies take the same evidence as their deletion would.
func pinned(s *facts.Snapshot, intent model.Intent) []*facts.Machine {
	if !intent.Diagnose || intent.Upgrade || len(intent.Targets) > 0 {
		return nil
	}
	return drain.Pinned(s)
}

// asIfDeleted gives such a diagnosis its pinned Machines as targets.
func asIfDeleted(s *facts.Snapshot, intent model.Intent) model.Intent {
	for _, m := range pinned(s, intent) {
		intent.Targets = append(intent.Targets, m.Ref)
	}
	return intent
}

// leavingNodes holds the names of the subjects' nodes.
func (v *View) leavingNodes(s *facts.Snapshot) map[string]bool {
	leaving := map[string]bool{}
	if v.intent.Upgrade {
		for name := range s.Nodes {
			leaving[name] = true
		}
	}
	for _, m := range v.subjects(s) {
		if m.Node != "" {
			leaving[m.Node] = true
		}
	}
	return leaving
}

// surveys is true of a view that no write will rest on, so that the API server's cache will do.
func (v *View) surveys() bool { return len(v.intent.Targets) == 0 || v.intent.Alone }
