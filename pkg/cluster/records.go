package cluster

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
)

func wantRecords(v *View, s *facts.Snapshot) []kube.Query {
	if !v.intent.Diagnose {
		return nil
	}
	var queries []kube.Query
	for _, label := range record.Labels {
		queries = append(queries, kube.Query{Resource: kube.ConfigMaps, Namespace: s.Namespace, Labels: label})
	}
	return queries
}

func fillRecords(v *View, s *facts.Snapshot) {
	for _, configMap := range objects[*corev1.ConfigMap](v, facts.EvidenceRecords) {
		r, err := record.FromConfigMap(configMap)
		if err != nil {
			s.Gaps = append(s.Gaps, kindOf(facts.EvidenceRecords).gap(err.Error()))
			continue
		}
		s.Records = append(s.Records, r)
	}
}
