package reclaim

import (
	"context"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// maxMissing bounds how many Machines' instances are looked up one by one, for not being in the list.
const maxMissing = 20

// blindSpots says where a leak could be without the scan having found it. listed are all the accounts that were scanned.
func (a *account) blindSpots(ctx context.Context, listed []*account, known []model.Record) []string {
	spots := slices.Clone(a.unseen)
	if _, err := a.marked(ctx); err != nil {
		spots = append(spots, err.Error())
	}
	if reason := a.home.Unread(facts.EvidenceNodes, ""); reason != "" {
		spots = append(spots, "the Nodes of "+a.owner.InfraID+" were not read: "+reason)
	}
	for _, reason := range []string{a.placeLeftOut(known), a.machineLeftOut(ctx, listed)} {
		if reason != "" {
			spots = append(spots, reason)
		}
	}
	return spots
}

// placeLeftOut is for a cluster that spans more than these credentials reach, such as two vCenters.
func (a *account) placeLeftOut(known []model.Record) string {
	for _, m := range a.machines() {
		if reason := a.Outside(provider.RecordOf(m, a.home.Cluster)); reason != "" && m.Instance.ID != "" {
			return "the place of Machine " + m.Name + " was not scanned: " + reason
		}
	}
	for _, place := range a.owner.Places {
		if reason := a.Outside(a.recordOf(place)); reason != "" && len(place.Lookup.Scope) > 0 {
			return "a place in the cluster's configuration was not scanned: " + reason
		}
	}
	for _, stored := range openAmong(known) {
		if stored.Provider != a.provider || !record.Of(stored, a.home.Cluster) {
			continue
		}
		if reason := a.Outside(stored); reason != "" {
			return "the place of " + record.Title(stored) + " was not scanned: " + reason
		}
	}
	return ""
}

// machineLeftOut names a Machine whose instance exists and was not listed, since a leak like it would not be either.
func (a *account) machineLeftOut(ctx context.Context, listed []*account) string {
	marked := map[string]bool{}
	for _, other := range listed {
		instances, _ := other.marked(ctx)
		for _, instance := range instances {
			marked[strings.ToLower(instance.ID)] = true
		}
	}
	missing := where(a.machines(), func(m *facts.Machine) bool {
		return m.Instance.ID != "" && !marked[strings.ToLower(m.Instance.ID)] && a.Outside(provider.RecordOf(m, a.home.Cluster)) == ""
	})
	for _, m := range missing[:min(len(missing), maxMissing)] {
		switch found, err := a.Find(ctx, provider.RecordOf(m, a.home.Cluster)); {
		case slices.ContainsFunc(found, isLive):
			return "the instance of Machine " + m.Name + " is not listed under the cluster's mark, so the scan is blind to any leak like it"
		case err != nil && !cloud.IsUnseen(err):
			return "the instance of Machine " + m.Name + " could not be looked up: " + err.Error()
		case len(found) == 0 && m.Deletion == nil && nodes.Ready(a.home.Nodes[m.Node]):
			return "these credentials do not see the instance of Machine " + m.Name + ", whose Node is Ready"
		}
	}
	if len(missing) > maxMissing {
		return "the list lacks the instances of " + text.Count(len(missing), "Machine")
	}
	return ""
}
