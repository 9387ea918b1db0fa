package cluster

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// clusterQuota is OpenShift's quota over several namespaces.
type clusterQuota struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Quota corev1.ResourceQuotaSpec `json:"quota"`
	} `json:"spec"`
	Status struct {
		Total      corev1.ResourceQuotaStatus `json:"total"`
		Namespaces []struct {
			Namespace string `json:"namespace"`
		} `json:"namespaces"`
	} `json:"status"`
}

var clusterQuotas = kube.ResourceOf[clusterQuota]("quota.openshift.io", "v1", "clusterresourcequotas", "ClusterResourceQuota")

func wantQuotas(v *View, s *facts.Snapshot) []kube.Query {
	if len(v.leavingNodes(s)) == 0 {
		return nil
	}
	queries := []kube.Query{{Resource: kube.Quotas, Cached: true}}
	client := v.site.client
	mayBeOpenShift := client.dump == nil || client.dump.Has(api.OpenShift.Group) || client.dump.Has(configGroup)
	if v.site.cluster == "" && mayBeOpenShift && client.serves(clusterQuotas) {
		queries = append(queries, kube.Query{Resource: clusterQuotas})
	}
	return queries
}

func fillQuotas(v *View, s *facts.Snapshot) {
	for _, object := range objects[*corev1.ResourceQuota](v, facts.EvidenceQuotas) {
		s.Quotas = append(s.Quotas, quota(refOf("", kube.Quotas.Kind, object), object.Spec, object.Status, object.Namespace))
	}
	for _, object := range objects[*clusterQuota](v, facts.EvidenceQuotas) {
		var namespaces []string
		for _, each := range object.Status.Namespaces {
			namespaces = append(namespaces, each.Namespace)
		}
		ref := refOf(clusterQuotas.Group, clusterQuotas.Kind, object)
		s.Quotas = append(s.Quotas, quota(ref, object.Spec.Quota, object.Status.Total, namespaces...))
	}
}

// quota takes the limits from the status, as the API server does.
func quota(ref model.Ref, spec corev1.ResourceQuotaSpec, status corev1.ResourceQuotaStatus, namespaces ...string) facts.Quota {
	q := facts.Quota{Ref: ref, Namespaces: namespaces, Hard: maps.Clone(status.Hard), Used: status.Used}
	for _, scope := range spec.Scopes {
		q.Scopes = append(q.Scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	if spec.ScopeSelector != nil {
		q.Scopes = append(q.Scopes, spec.ScopeSelector.MatchExpressions...)
	}
	return q
}

func wantAttachLimits(v *View, s *facts.Snapshot) []kube.Query {
	leaving := v.leavingNodes(s)
	if !slices.ContainsFunc(s.Pods, func(pod *corev1.Pod) bool { return leaving[pod.Spec.NodeName] && len(drain.AllClaims(pod)) > 0 }) {
		return nil
	}
	return []kube.Query{{Resource: kube.CSINodes, Cached: true}}
}

func fillAttachLimits(v *View, s *facts.Snapshot) {
	s.AttachLimits = map[string]map[string]int{}
	for _, node := range objects[*storagev1.CSINode](v, facts.EvidenceAttachLimits) {
		s.AttachLimits[node.Name] = map[string]int{}
		for _, driver := range node.Spec.Drivers {
			if driver.Allocatable != nil && driver.Allocatable.Count != nil {
				s.AttachLimits[node.Name][driver.Name] = int(*driver.Allocatable.Count)
			}
		}
	}
}
