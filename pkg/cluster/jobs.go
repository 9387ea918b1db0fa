package cluster

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/jobs"
)

// wantJobs asks afresh, since a Job that a cache lacks would pass for deleted.
func wantJobs(v *View, s *facts.Snapshot) []kube.Query {
	leaving := v.leavingNodes(s)
	ofJob := func(pod *corev1.Pod) bool {
		return leaving[pod.Spec.NodeName] && drain.Live(pod) && jobs.Of(pod).Name != ""
	}
	if !slices.ContainsFunc(s.Pods, ofJob) {
		return nil
	}
	return []kube.Query{{Resource: kube.Jobs}}
}

func fillJobs(v *View, s *facts.Snapshot) { s.Jobs = objects[*batchv1.Job](v, facts.EvidenceJobs) }
