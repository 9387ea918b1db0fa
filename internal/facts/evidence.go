package facts

import (
	"slices"
)

// Unread says why a resource could not be read in a namespace ("": in all of them); empty if it was read.
func (s *Snapshot) Unread(evidence Evidence, namespace string) string {
	for _, gap := range s.Gaps {
		if gap.Evidence == evidence && !slices.Contains(gap.Except, namespace) {
			return gap.Reason
		}
	}
	return ""
}

// Evidence is a kind of thing that checks read.
type Evidence string

// The kinds of Evidence.
const (
	EvidenceIdentity        Evidence = "identity"
	EvidenceMachines        Evidence = "machines"
	EvidenceSets            Evidence = "sets"
	EvidenceHealthChecks    Evidence = "health checks"
	EvidenceHosts           Evidence = "hosts"
	EvidenceReferences      Evidence = "references"
	EvidenceInfraCluster    Evidence = "infrastructure cluster"
	EvidencePlacement       Evidence = "placement"
	EvidenceVoters          Evidence = "voters"
	EvidenceAPIServers      Evidence = "API servers"
	EvidenceWitnesses       Evidence = "witnesses"
	EvidenceProviders       Evidence = "providers"
	EvidenceDrainRules      Evidence = "drain rules"
	EvidenceController      Evidence = "controller"
	EvidenceLog             Evidence = "log"
	EvidenceEtcd            Evidence = "etcd"
	EvidenceControlPlane    Evidence = "control plane"
	EvidenceEvents          Evidence = "events"
	EvidenceNodeEvents      Evidence = "events of Nodes"
	EvidenceQuotas          Evidence = "quotas"
	EvidenceAttachLimits    Evidence = "attach limits"
	EvidenceConfigPools     Evidence = "config pools"
	EvidenceConfigNodes     Evidence = "config nodes"
	EvidenceRecords         Evidence = "records"
	EvidenceNodes           Evidence = "nodes"
	EvidencePods            Evidence = "pods"
	EvidenceBudgets         Evidence = "budgets"
	EvidenceWorkloads       Evidence = "workloads"
	EvidenceJobs            Evidence = "jobs"
	EvidenceVolumes         Evidence = "volumes"
	EvidenceWebhooks        Evidence = "webhooks"
	EvidenceVirtualMachines Evidence = "virtual machines"
	EvidenceJoinRequests    Evidence = "join requests"
	EvidenceNodePools       Evidence = "node pools"
	EvidenceDeployments     Evidence = "deployments"
)

// Gap is evidence that could not be read, other than in the namespaces of Except.
type Gap struct {
	Evidence Evidence
	Except   []string
	Reason   string
	// Advisory is true of evidence that can raise no error.
	Advisory bool
}

// PodQuery selects pods. The zero value selects all of them.
type PodQuery struct {
	Node, Namespace, Selector string
	// Unscheduled selects the pods that are on no node.
	Unscheduled bool
}
