package reclaim

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// maxProbes is how many Machines, and then how many Nodes, may have lost their instances before the credentials are doubted.
const maxProbes = 5

// search is a way to look an instance up. Credentials may find by ID what their lists lack, as those of OpenStack's administrators do.
type search int

const (
	byID search = iota
	byName
)

func searchFor(stored model.Record) search {
	if stored.InstanceID == "" {
		return byName
	}
	return byID
}

var errNoProbe = errors.New("no Machine has an instance to look for")

// seesCluster returns cloud.Unseen unless the credentials are shown to see this very cluster, and not a namesake or nothing.
func (a *account) seesCluster(ctx context.Context, how search) error {
	err := a.probe(ctx, how)
	if !errors.Is(err, errNoProbe) {
		return err
	}
	if !a.hasUniqueName() {
		return cloud.Unseen("no Machine's instance is left to show that these credentials see this " + a.owner.InfraID +
			", and not a namesake in another account")
	}
	marked, err := a.marked(ctx)
	switch {
	case len(marked) > 0:
		return nil
	case err != nil && !errors.Is(err, cloud.ErrNoMark):
		return err
	}
	return cloud.Unseen("these credentials see nothing else of " + a.owner.InfraID + ", so they may be for another account")
}

// probe looks for an instance that is known to be the cluster's, once for each way of searching.
func (a *account) probe(ctx context.Context, how search) error {
	err, done := a.probed[how]
	if !done {
		err = a.runProbes(ctx, how)
		a.probed[how] = err
	}
	return err
}

func (a *account) runProbes(ctx context.Context, how search) error {
	ofMachines, ofNodes := a.machineProbes(), a.nodeProbes()
	var unseen error
	for _, candidate := range slices.Concat(ofMachines, ofNodes) {
		seen, err := a.shows(ctx, candidate, how)
		switch {
		case seen:
			return nil
		case err != nil && !cloud.IsUnseen(err):
			return err
		}
		unseen = cmp.Or(unseen, err)
	}
	if len(ofMachines)+len(ofNodes) == 0 {
		return errNoProbe
	}
	if unseen != nil {
		return unseen
	}
	return cloud.Unseen("these credentials see no instance of " + a.owner.InfraID + "'s Machines, so they may be for another account")
}

// machineProbes begins with those that are surest to exist.
func (a *account) machineProbes() []model.Record {
	var sure, unsure []model.Record
	for _, m := range a.machines() {
		candidate := provider.RecordOf(m, a.home.Cluster)
		switch {
		case candidate.InstanceID == "" || a.Outside(candidate) != "":
		case m.Deletion == nil && nodes.Ready(a.home.Nodes[m.Node]):
			sure = append(sure, candidate)
		default:
			unsure = append(unsure, candidate)
		}
	}
	return spread(sure, unsure)
}

// nodeProbes is for a cluster whose masters have no Machines, or that has just lost its last one.
func (a *account) nodeProbes() []model.Record {
	var ready []model.Record
	for _, h := range a.hosts() {
		if candidate := a.recordOf(h.instance); nodes.Ready(h.node) && a.Outside(candidate) == "" {
			ready = append(ready, candidate)
		}
	}
	return spread(ready, nil)
}

// spread picks from all over the list, since neighbours share a set, and so a zone and its outages.
func spread(sure, unsure []model.Record) []model.Record {
	var picked []model.Record
	for i := 0; i < len(sure); i += 1 + (len(sure)-1)/maxProbes {
		picked = append(picked, sure[i])
	}
	return append(picked, unsure[:min(len(unsure), maxProbes)]...)
}

// recordOf is what it takes to look an instance up.
func (a *account) recordOf(instance facts.Instance) model.Record {
	m := &facts.Machine{Ref: model.Ref{APIGroup: a.owner.APIGroup, Namespace: a.owner.Namespace}, Instance: instance}
	return provider.RecordOf(m, a.home.Cluster)
}

func (a *account) shows(ctx context.Context, candidate model.Record, how search) (bool, error) {
	found, err := a.Find(ctx, candidate)
	if len(found) == 0 || how == byID {
		return len(found) > 0, err
	}
	candidate.InstanceID, candidate.Lookup.Name = "", found[0].Name
	named, err := a.Find(ctx, candidate)
	return slices.ContainsFunc(named, func(instance cloud.Instance) bool { return instance.Handle == found[0].Handle }), err
}
