package reclaim

import (
	"cmp"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/pending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// withhold marks each record for which no command that deletes its instance may be printed.
func (inv *inventory) withhold(records []model.Record) []model.Record {
	for i, stored := range records {
		records[i].Withheld = cmp.Or(stored.Withheld, inv.withholdReason(stored))
	}
	return records
}

// withholdReason says why deleting a record's instance by hand could hit something that is in use; empty if nothing says so.
func (inv *inventory) withholdReason(stored model.Record) string {
	home, byName := inv.siteOf(stored), provider.ReusesIDs(stored.Provider)
	identity := idOf(stored)
	if byName || stored.InstanceID == "" {
		identity = provider.InstanceOf(stored)
	}
	cannotAsk := home == nil || inv.incomplete != ""
	mayBeMaster := stored.HoldsEtcd || hasMastersName(cloud.NameOf(stored), stored.InfraID)
	switch claimant := inv.claimant(identity); {
	case stored.State.Closed() || stored.State == model.StateLeftovers:
		return "the instance is gone"
	case stored.State == model.StateUnexplained:
		return stored.Doubt
	case claimant != "":
		return claimant + " claims it"
	case !record.OfMachine(stored):
		return `nothing shows that it ever was a Machine's; "orphans verify" looks for evidence`
	case stored.State == model.StatePending && !inv.showsGone(stored):
		return "its Machine is not known to be gone"
	case byName && cannotAsk:
		return "it is known only by name, and the cluster is unreachable, so a new Machine may have that name"
	case byName && stored.State == model.StateUnconfirmed:
		return "it is known only by name, and another instance may have that name by now"
	case home == nil && mayBeMaster:
		return "it may be a member of etcd, and the cluster cannot be asked"
	case home == nil:
		return ""
	case home.mayBeMoving(stored) != "":
		return home.mayBeMoving(stored)
	}
	return home.mayVote(stored, cloud.Instance{ID: stored.InstanceID, Zone: stored.Zone, Name: cloud.NameOf(stored), Scope: stored.Lookup.Scope})
}

// showsGone is true of a pending record whose Machine is seen to be gone.
func (inv *inventory) showsGone(stored model.Record) bool {
	return slices.ContainsFunc(inv.sites, func(s site) bool { return pending.Unsettled(stored, s.Snapshot) })
}
