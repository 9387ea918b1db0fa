package cluster

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// checkWorkloadCluster disowns the evidence of a cluster that is not shown to be the Machines' own.
func (r *references) checkWorkloadCluster() {
	s := r.snapshot
	if !r.view.read("Node", facts.EvidenceNodes) || r.isWorkloadCluster() {
		return
	}
	s.Nodes, s.Pods, s.Budgets, s.Volumes = map[string]*corev1.Node{}, nil, nil, nil
	reason := "no Node has the providerID of any Machine of " + s.Cluster.InfraID + ", so nothing shows that this is its workload cluster"
	for _, evidence := range []facts.Evidence{facts.EvidenceNodes, facts.EvidencePods, facts.EvidenceBudgets, facts.EvidenceVolumes} {
		s.Gaps = append(s.Gaps, facts.Gap{Evidence: evidence, Reason: reason})
	}
}

// isWorkloadCluster wants proof of a cluster that the user has named, since clusters share the names of their Nodes.
// Cluster API's own Secret, and files, are believed unless their Nodes are seen to run on other instances.
func (r *references) isWorkloadCluster() bool {
	s := r.snapshot
	if slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return r.nodes[m.Instance.ProviderID] != nil }) {
		return true
	}
	named := !s.Offline && r.view.site.client.config.Workload != nil && r.view.site.cluster != ""
	if !slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return m.Node != "" && m.Deletion == nil }) {
		return !named || r.isAtItsEndpoint()
	}
	if named {
		return false
	}
	return len(r.nodes) == 0 || slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return s.Nodes[m.Node] != nil })
}

// isAtItsEndpoint is the proof for a cluster without a linked Machine. A Node's annotations are none, since a namesake's are the same.
func (r *references) isAtItsEndpoint() bool {
	address, _, err := rest.DefaultServerUrlFor(r.view.site.client.config.Workload)
	if err != nil || r.cluster == nil {
		return false
	}
	endpoint := r.cluster.Spec.ControlPlaneEndpoint
	host := strings.TrimPrefix(endpoint.Host, "https://") // as EKS states it
	return strings.EqualFold(host, address.Hostname()) && strconv.Itoa(endpoint.Port) == cmp.Or(address.Port(), "443")
}
