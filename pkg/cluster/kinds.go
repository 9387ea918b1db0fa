package cluster

import (
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

// kind is one row of the table of evidence. With every flag left out it is read beside the Machines, and its lack stops a run.
type kind struct {
	evidence facts.Evidence
	// resources are those that it takes under any Machine API; an adapter lists its own. Files are searched for them all.
	resources []kube.Resource
	// inWorkload is true of what is read in the cluster of the Nodes.
	inWorkload bool
	// essential evidence is watched from the start; the rest only once a wait needs explaining.
	essential bool
	// advisory evidence can raise no error.
	advisory bool
	// optional is true where a cluster need not serve the custom resource, so that a 404 means none.
	optional bool
	// wants says what to read, given what has been read so far. It is nil where the adapter or the drain's prediction asks.
	wants func(*View, *facts.Snapshot) []kube.Query
	// fill puts it in a snapshot, before the adapter's turn. It is nil where the adapter does that.
	fill func(*View, *facts.Snapshot)
}

func kinds() []kind {
	type resources = []kube.Resource
	return []kind{
		{evidence: facts.EvidenceMachines, essential: true},
		{evidence: facts.EvidenceSets, essential: true},
		{evidence: facts.EvidenceReferences, essential: true},
		{evidence: facts.EvidenceIdentity, optional: true},
		{evidence: facts.EvidenceInfraCluster, essential: true, optional: true},
		{evidence: facts.EvidenceControlPlane, essential: true, optional: true},
		{evidence: facts.EvidenceEtcd, essential: true, optional: true},
		{evidence: facts.EvidenceVoters, essential: true},
		{evidence: facts.EvidenceAPIServers, essential: true, advisory: true},
		{evidence: facts.EvidenceNodePools, essential: true, optional: true},
		{evidence: facts.EvidenceHosts, optional: true},
		{evidence: facts.EvidenceDrainRules, optional: true},
		{evidence: facts.EvidenceHealthChecks, advisory: true, optional: true},
		{evidence: facts.EvidencePlacement, advisory: true, optional: true},
		{evidence: facts.EvidenceWitnesses, advisory: true, optional: true},
		{evidence: facts.EvidenceProviders, advisory: true},
		{evidence: facts.EvidenceLog, advisory: true},
		{evidence: facts.EvidenceController, resources: resources{kube.Leases}},
		{
			evidence: facts.EvidenceNodes, resources: resources{kube.Nodes}, inWorkload: true, essential: true,
			wants: wantNodes, fill: fillNodes,
		},
		{evidence: facts.EvidencePods, resources: resources{kube.Pods}, inWorkload: true, fill: fillPods},
		{
			evidence: facts.EvidenceBudgets, resources: resources{kube.Budgets}, inWorkload: true,
			wants: wantBudgets, fill: fillBudgets,
		},
		{
			evidence: facts.EvidenceJoinRequests, resources: resources{kube.Certificates}, inWorkload: true, advisory: true,
			wants: wantJoinRequests, fill: fillJoinRequests,
		},
		{
			evidence: facts.EvidenceRecords, resources: resources{kube.ConfigMaps}, advisory: true,
			wants: wantRecords, fill: fillRecords,
		},
		{
			evidence: facts.EvidenceEvents, resources: resources{kube.Events}, advisory: true,
			wants: wantEvents, fill: fillEvents,
		},
		{evidence: facts.EvidenceNodeEvents, inWorkload: true, advisory: true, wants: wantNodeEvents},
		{
			evidence: facts.EvidenceVolumes, resources: resources{kube.Volumes}, inWorkload: true,
			wants: wantVolumes, fill: fillVolumes,
		},
		{
			evidence: facts.EvidenceWebhooks, resources: resources{validatingWebhooks, mutatingWebhooks, kube.Namespaces},
			inWorkload: true, advisory: true, wants: wantWebhooks, fill: fillWebhooks,
		},
		{
			evidence: facts.EvidenceVirtualMachines, resources: resources{virtualMachines}, inWorkload: true, optional: true,
			wants: wantVirtualMachines, fill: fillVirtualMachines,
		},
		{
			evidence: facts.EvidenceWorkloads, resources: resources{kube.ReplicaSets, kube.StatefulSets}, inWorkload: true,
			wants: wantWorkloads, fill: fillWorkloads,
		},
		{evidence: facts.EvidenceJobs, resources: resources{kube.Jobs}, inWorkload: true, advisory: true, wants: wantJobs, fill: fillJobs},
		{
			evidence: facts.EvidenceQuotas, resources: resources{kube.Quotas, clusterQuotas}, inWorkload: true, advisory: true,
			wants: wantQuotas, fill: fillQuotas,
		},
		{
			evidence: facts.EvidenceAttachLimits, resources: resources{kube.CSINodes}, inWorkload: true, advisory: true,
			wants: wantAttachLimits, fill: fillAttachLimits,
		},
		{
			evidence: facts.EvidenceConfigPools, resources: resources{configPools}, inWorkload: true, advisory: true, optional: true,
			wants: wantConfigPools, fill: fillConfigPools,
		},
		{
			evidence: facts.EvidenceConfigNodes, resources: resources{configNodes}, inWorkload: true, advisory: true, optional: true,
			wants: wantConfigNodes, fill: fillConfigNodes,
		},
		{evidence: facts.EvidenceDeployments, resources: resources{kube.Deployments}, inWorkload: true, advisory: true, fill: fillDeployments},
	}
}

// kindOf panics for evidence without a row, so that the first test which reads it fails.
func kindOf(evidence facts.Evidence) kind {
	for _, row := range kinds() {
		if row.evidence == evidence {
			return row
		}
	}
	panic("the table of evidence has no row for " + evidence)
}

func (k kind) gap(reason string) facts.Gap {
	return facts.Gap{Evidence: k.evidence, Reason: reason, Advisory: k.advisory}
}

// tableListings are those that the rows ask for. An outline has only the essential ones.
func (v *View) tableListings(s *facts.Snapshot) []*listing {
	var listings []*listing
	for _, row := range kinds() {
		unwanted := v.outline() && !row.essential
		if row.wants == nil || unwanted {
			continue
		}
		for _, query := range row.wants(v, s) {
			listings = append(listings, v.listing(row.evidence, query))
		}
	}
	return listings
}

// listing is nil if the cluster of the Machines does not serve the resource.
func (v *View) listing(evidence facts.Evidence, q kube.Query) *listing {
	row := kindOf(evidence)
	switch {
	case row.inWorkload:
		return v.workloadListing(row, q)
	case v.site.client.serves(q.Resource):
		return &listing{kind: row, source: v.site.client.source, query: q}
	}
	return nil
}

func (v *View) workloadListing(row kind, q kube.Query) *listing {
	row.inWorkload = true
	return &listing{kind: row, source: v.workload, query: q, elsewhere: v.workload != v.site.client.source}
}
