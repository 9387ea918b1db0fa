package reclaim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/cloud/clouds"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// scanResult is an instance that a scan has found, or the trace of one that is gone.
type scanResult struct {
	account  *account
	instance cloud.Instance
	record   model.Record
}

// scanClusters looks for each cluster's instances in that cluster's own scope, and tells of whatever it could not see.
func (r *Reclaimer) scanClusters(ctx context.Context, inv *inventory) ([]scanResult, error) {
	var all []scanResult
	var listed []*account
	var failures []string
	anyHadMachines := slices.ContainsFunc(inv.sites, r.mayHaveLeaked)
	for i, s := range inv.sites {
		if anyHadMachines && !r.mayHaveLeaked(s) {
			continue
		}
		a, err := r.openToScan(ctx, inv, &inv.sites[i])
		if err == nil {
			var found []scanResult
			found, err = r.scanAccount(ctx, a)
			all = append(all, where(found, func(one scanResult) bool { return !slices.ContainsFunc(all, one.isSame) })...)
		}
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, clouds.ErrUnsupported) || errors.Is(err, cloud.ErrNoMark):
			const distrust = "a scan of %s, on %s, cannot be trusted: %v; compare the provider's list of instances with the Machines by hand"
			failures = append(failures, fmt.Sprintf(distrust, s.Cluster.InfraID, cmp.Or(s.provider(), "an unknown platform"), err))
		case err != nil:
			failures = append(failures, err.Error())
		default:
			listed = append(listed, a)
		}
	}
	failures = slices.Compact(failures)
	if len(listed) == 0 && len(all) == 0 && len(failures) > 0 {
		return nil, errors.New(text.List(failures))
	}
	for _, a := range listed {
		failures = append(failures, a.blindSpots(ctx, listed, r.known)...)
	}
	for _, reason := range slices.Compact(failures) {
		r.unread("The scan is partial, since "+reason+".", errors.New(reason))
	}
	return all, ctx.Err()
}

// mayHaveLeaked is true of a cluster with some trace of a Machine, be it only a record.
func (r *Reclaimer) mayHaveLeaked(s site) bool {
	isItsOrphan := func(stored model.Record) bool { return !stored.State.Closed() && record.Of(stored, s.Cluster) }
	return !s.neverHadMachines() || slices.ContainsFunc(r.known, isItsOrphan)
}

func (s scanResult) isSame(other scanResult) bool {
	return s.instance.ProviderID == other.instance.ProviderID
}

func (r *Reclaimer) openToScan(ctx context.Context, inv *inventory, s *site) (*account, error) {
	if s.Cluster.InfraID == "" {
		return nil, errors.New("cannot scan without the cluster's infraID: " + cmp.Or(s.Unread(facts.EvidenceIdentity, ""), "it has none"))
	}
	if s.Paused {
		return nil, errors.New(s.moving())
	}
	return r.newAccount(inv, s, s.provider()).open(ctx, "")
}

// scanAccount returns what the Nodes lead to even with cloud.ErrNoMark.
func (r *Reclaimer) scanAccount(ctx context.Context, a *account) ([]scanResult, error) {
	marked, errList := a.marked(ctx)
	if cloud.IsUnseen(errList) {
		errList = nil // one of its blind spots
	}
	if errList != nil && !errors.Is(errList, cloud.ErrNoMark) {
		return nil, errList
	}
	if !slices.ContainsFunc(marked, a.isOwnInstance) {
		if err := a.seesCluster(ctx, byID); err != nil {
			return nil, cmp.Or(errList, err)
		}
	}
	var found []scanResult
	for _, instance := range marked {
		if otherOwner(instance, a.owner.APIGroup, a.owner.Namespace) == "" {
			found = append(found, a.scanResult(instance))
		}
	}
	traced, err := r.traceNodes(ctx, a, marked)
	return append(found, traced...), cmp.Or(err, errList)
}

func (a *account) isOwnInstance(instance cloud.Instance) bool {
	return slices.ContainsFunc(a.owner.Instances, func(own facts.Instance) bool { return provider.Same(own, instance.Identity()) })
}

// traceNodes follows each Node that has lost its Machine, and whose instance is not among the marked: it is gone, or lacks the mark.
func (r *Reclaimer) traceNodes(ctx context.Context, a *account, marked []cloud.Instance) ([]scanResult, error) {
	var found []scanResult
	for _, h := range a.hosts() {
		named := api.MachinesOf(h.node)
		if len(named) == 0 || a.inventory.claimant(h.instance) != "" || contains(marked, h.instance) {
			continue
		}
		had := h.instance
		stranded := a.scanResult(cloud.Instance{ID: had.ID, ProviderID: had.ProviderID, Name: named[0].Name, Zone: had.Zone, Scope: had.Lookup.Scope})
		question := stranded.record
		if a.provider == provider.AWS { // which may not show an instance that has only just joined
			question.RecordedAt = h.node.CreationTimestamp.Time
		}
		answer, err := r.ask(ctx, a.inventory, question)
		switch {
		case errors.As(err, &elsewhereError{}):
			a.unseen = append(a.unseen, "the instance of Node "+h.node.Name+" was not looked for: "+err.Error())
		case err != nil:
			return found, err
		case answer.state == model.StateUnconfirmed:
			a.unseen = append(a.unseen, "the instance of Node "+h.node.Name+" is unconfirmed: "+answer.doubt)
		case answer.state == model.StateRunning:
			found = append(found, a.scanResult(answer.live()[0]))
		default:
			stranded.record.State, stranded.record.Leftovers = model.StateLeftovers, where(a.inventory.leftovers(question, answer), isProven)
			found = append(found, stranded)
		}
	}
	return found, nil
}

func contains(instances []cloud.Instance, wanted facts.Instance) bool {
	return slices.ContainsFunc(instances, func(instance cloud.Instance) bool { return provider.Same(wanted, instance.Identity()) })
}

func (a *account) scanResult(instance cloud.Instance) scanResult {
	s := a.home
	found := model.Record{
		Machine:  model.Ref{APIGroup: s.group, Namespace: s.Namespace},
		Provider: a.provider, ProviderID: instance.ProviderID, InstanceID: instance.ID, Region: s.Cluster.Region, Zone: instance.Zone,
		InfraID: s.Cluster.InfraID, ClusterID: s.Cluster.ClusterID, Server: s.Cluster.Server, Finalizers: []string{}, State: model.StateRunning,
		HoldsEtcd: instance.ControlPlane,
		Lookup: model.Lookup{
			Name: instance.Name, Addresses: append([]string{}, instance.Addresses...), Tags: map[string]string{}, Scope: map[string]string{},
		},
	}
	maps.Copy(found.Lookup.Scope, instance.Scope)
	for key, value := range instance.Tags { // the user's own tags may hold anything
		if strings.HasSuffix(key, s.Cluster.InfraID) {
			found.Lookup.Tags[key] = value
		}
	}
	if node := s.nodeOf(instance.Identity()); node != nil {
		found.Node, found.HoldsEtcd = node.Name, nodes.HoldsEtcd(node)
	}
	return scanResult{a, instance, found}
}
