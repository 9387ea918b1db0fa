package cluster

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/move"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// wantWorkloads finds the owners of the leaving pods in one request per kind.
func wantWorkloads(v *View, s *facts.Snapshot) []kube.Query {
	leaving := v.leavingNodes(s)
	const mostHashes = 200
	known := map[string]bool{}
	for _, workload := range s.Workloads {
		known[workload.UID] = true
	}
	var queries []kube.Query
	var hashes []string
	if v.intent.Upgrade { // also those that have no pod yet
		return []kube.Query{{Resource: kube.StatefulSets, Cached: true}, {Resource: kube.ReplicaSets, Cached: true}}
	}
	for _, pod := range s.Pods {
		owner := ownerOf(pod)
		if !leaving[pod.Spec.NodeName] || known[owner.UID] {
			continue
		}
		switch owner.Kind {
		case "StatefulSet":
			queries = append(queries, kube.Query{Resource: kube.StatefulSets, Cached: true})
		case "ReplicaSet":
			hashes = append(hashes, pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		}
	}
	slices.Sort(hashes)
	hashes = slices.Compact(hashes)
	if len(hashes) > 0 {
		q := kube.Query{Resource: kube.ReplicaSets, Cached: true}
		if hashes[0] != "" && len(hashes) <= mostHashes && v.site.client.live != nil {
			q.Labels = appsv1.DefaultDeploymentUniqueLabelKey + " in (" + strings.Join(hashes, ",") + ")"
		}
		queries = append(queries, q)
	}
	return queries
}

func fillWorkloads(v *View, s *facts.Snapshot) {
	add := func(kind string, object metav1.Object, replicas *int32, ready int32, template corev1.PodTemplateSpec) {
		s.Workloads = append(s.Workloads, facts.Workload{
			Ref: refOf(appsv1.GroupName, kind, object), Owner: ownerOf(object),
			Replicas: int(ptr.Deref(replicas, 1)), Ready: int(ready), Node: template.Spec.NodeName,
		})
	}
	for _, set := range objects[*appsv1.ReplicaSet](v, facts.EvidenceWorkloads) {
		add("ReplicaSet", set, set.Spec.Replicas, set.Status.ReadyReplicas, set.Spec.Template)
		s.Workloads[len(s.Workloads)-1].Short = set.Status.Replicas < ptr.Deref(set.Spec.Replicas, 1)
	}
	for _, set := range objects[*appsv1.StatefulSet](v, facts.EvidenceWorkloads) {
		add("StatefulSet", set, set.Spec.Replicas, set.Status.ReadyReplicas, set.Spec.Template)
		s.Workloads[len(s.Workloads)-1].Ordered = set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
		s.Workloads[len(s.Workloads)-1].Short = set.Status.Replicas < ptr.Deref(set.Spec.Replicas, 1)
	}
}

// deploymentListings read the Deployments that might be moved ahead of a drain.
func (v *View) deploymentListings(s *facts.Snapshot, intent model.Intent) []*listing {
	const mostNamespaces = 8
	namespaces := move.Namespaces(s, intent)
	if len(namespaces) > mostNamespaces {
		namespaces = []string{""}
	}
	var listings []*listing
	for _, namespace := range namespaces {
		listings = append(listings, v.listing(facts.EvidenceDeployments, kube.Query{Resource: kube.Deployments, Namespace: namespace}))
	}
	return listings
}

func fillDeployments(v *View, s *facts.Snapshot) {
	s.Deployments = objects[*appsv1.Deployment](v, facts.EvidenceDeployments)
}
