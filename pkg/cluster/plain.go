package cluster

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

// These kinds of evidence go into a snapshot as they are read.

func wantNodes(v *View, _ *facts.Snapshot) []kube.Query {
	return []kube.Query{{Resource: kube.Nodes, Cached: v.surveys() && v.intent.Diagnose}}
}

func fillNodes(v *View, s *facts.Snapshot) {
	s.Nodes = map[string]*corev1.Node{}
	for _, node := range objects[*corev1.Node](v, facts.EvidenceNodes) {
		s.Nodes[node.Name] = node
	}
}

func wantBudgets(v *View, _ *facts.Snapshot) []kube.Query {
	return []kube.Query{{Resource: kube.Budgets, Cached: v.surveys()}}
}

func fillBudgets(v *View, s *facts.Snapshot) {
	s.Budgets = objects[*policyv1.PodDisruptionBudget](v, facts.EvidenceBudgets)
}

func wantVolumes(v *View, s *facts.Snapshot) []kube.Query {
	if len(v.leavingNodes(s)) == 0 {
		return nil
	}
	return []kube.Query{{Resource: kube.Volumes}}
}

func fillVolumes(v *View, s *facts.Snapshot) {
	s.Volumes = objects[*corev1.PersistentVolume](v, facts.EvidenceVolumes)
}
