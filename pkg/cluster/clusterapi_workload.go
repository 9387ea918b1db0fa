package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// checkWorkloadCluster disowns the evidence of a cluster that is not shown to be the Machines' own.
func (r *references) checkWorkloadCluster() {
	s := r.snapshot
	if !r.view.read("Node", model.EvidenceNodes) || r.isWorkloadCluster() {
		return
	}
	s.Nodes, s.Pods, s.Budgets, s.Volumes = map[string]*corev1.Node{}, nil, nil, nil
	reason := "no Node has the providerID of any Machine of " + s.Cluster.InfraID + ", so nothing shows that this is its workload cluster"
	for _, evidence := range []model.Evidence{model.EvidenceNodes, model.EvidencePods, model.EvidenceBudgets, model.EvidenceVolumes} {
		s.Gaps = append(s.Gaps, model.Gap{Evidence: evidence, Reason: reason})
	}
}

// isWorkloadCluster wants proof of a cluster that the user has named, since clusters share the names of their Nodes.
// Cluster API's own Secret, and files, are believed unless their Nodes are seen to run on other instances.
func (r *references) isWorkloadCluster() bool {
	s := r.snapshot
	if slices.ContainsFunc(s.Machines, func(m *model.Machine) bool { return r.nodes[m.Instance.ProviderID] != nil }) {
		return true
	}
	named := !s.Offline && r.view.site.client.config.Workload != nil
	if !slices.ContainsFunc(s.Machines, func(m *model.Machine) bool { return m.Node != "" && m.Deletion == nil }) {
		return !named || nodesSayItIs(s)
	}
	if named {
		return false
	}
	return len(r.nodes) == 0 || slices.ContainsFunc(s.Machines, func(m *model.Machine) bool { return s.Nodes[m.Node] != nil })
}

// nodesSayItIs goes by Cluster API's annotations, for a cluster that has no linked Machine to go by.
func nodesSayItIs(s *model.Snapshot) bool {
	for _, node := range s.Nodes {
		if name := node.Annotations[clusterv1.ClusterNameAnnotation]; name != "" {
			return name == s.Cluster.InfraID && node.Annotations[clusterv1.ClusterNamespaceAnnotation] == s.Namespace
		}
	}
	return len(s.Machines) > 0 || len(s.Nodes) == 0
}
