package cluster

import (
	"cmp"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/operator"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var (
	validatingWebhooks = kube.ResourceOf[admissionv1.ValidatingWebhookConfiguration](
		admissionv1.GroupName, "v1", "validatingwebhookconfigurations", "ValidatingWebhookConfiguration",
	)
	mutatingWebhooks = kube.ResourceOf[admissionv1.MutatingWebhookConfiguration](
		admissionv1.GroupName, "v1", "mutatingwebhookconfigurations", "MutatingWebhookConfiguration",
	)
	virtualMachines = kube.ResourceOf[virtualMachineInstance]("kubevirt.io", "v1", "virtualmachineinstances", "VirtualMachineInstance")
)

// webhook is what the validating and the mutating kind spell alike.
type webhook struct {
	configuration                     model.Ref
	Name                              string
	Rules                             []admissionv1.RuleWithOperations
	FailurePolicy                     *admissionv1.FailurePolicyType
	NamespaceSelector, ObjectSelector *metav1.LabelSelector
	MatchConditions                   []admissionv1.MatchCondition
}

func webhooksOnEvictions(v *View) []webhook {
	var all []webhook
	for _, configuration := range objects[*admissionv1.ValidatingWebhookConfiguration](v, facts.EvidenceWebhooks) {
		ref := refOf(admissionv1.GroupName, validatingWebhooks.Kind, configuration)
		for _, w := range configuration.Webhooks {
			all = append(all, webhook{ref, w.Name, w.Rules, w.FailurePolicy, w.NamespaceSelector, w.ObjectSelector, w.MatchConditions})
		}
	}
	for _, configuration := range objects[*admissionv1.MutatingWebhookConfiguration](v, facts.EvidenceWebhooks) {
		ref := refOf(admissionv1.GroupName, mutatingWebhooks.Kind, configuration)
		for _, w := range configuration.Webhooks {
			all = append(all, webhook{ref, w.Name, w.Rules, w.FailurePolicy, w.NamespaceSelector, w.ObjectSelector, w.MatchConditions})
		}
	}
	return slices.DeleteFunc(all, func(w webhook) bool { return !w.seesEvictions() })
}

// seesEvictions tries the object selector on no labels, since it is matched against the Eviction and not against the pod.
func (w webhook) seesEvictions() bool {
	return selectorOf(w.ObjectSelector).Matches(labels.Set{}) && slices.ContainsFunc(w.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return hasAny(rule.Operations, admissionv1.Create, admissionv1.OperationAll) &&
			hasAny(rule.APIGroups, "", "*") &&
			hasAny(rule.Resources, "pods/eviction", "pods/*", "*/eviction", "*/*") &&
			ptr.Deref(rule.Scope, admissionv1.AllScopes) != admissionv1.ClusterScope
	})
}

func hasAny[T comparable](list []T, wanted ...T) bool {
	return slices.ContainsFunc(list, func(item T) bool { return slices.Contains(wanted, item) })
}

type virtualMachineInstance struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		EvictionStrategy string `json:"evictionStrategy"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func wantWebhooks(v *View, s *facts.Snapshot) []kube.Query {
	if len(v.leavingNodes(s)) == 0 {
		return nil
	}
	queries := []kube.Query{{Resource: validatingWebhooks, Cached: true}, {Resource: mutatingWebhooks, Cached: true}}
	if slices.ContainsFunc(webhooksOnEvictions(v), func(w webhook) bool { return !selectorOf(w.NamespaceSelector).Empty() }) {
		queries = append(queries, kube.Query{Resource: kube.Namespaces, Cached: true})
	}
	return queries
}

func wantVirtualMachines(v *View, s *facts.Snapshot) []kube.Query {
	var queries []kube.Query
	leaving := v.leavingNodes(s)
	for _, pod := range s.Pods {
		if leaving[pod.Spec.NodeName] && operator.VirtualMachineOf(pod).Name != "" {
			queries = append(queries, kube.Query{Resource: virtualMachines, Namespace: pod.Namespace})
		}
	}
	return queries
}

func fillWebhooks(v *View, s *facts.Snapshot) {
	for _, w := range webhooksOnEvictions(v) {
		exempt := map[string]bool{}
		selector := selectorOf(w.NamespaceSelector)
		for _, namespace := range objects[*corev1.Namespace](v, facts.EvidenceWebhooks) {
			exempt[namespace.Name] = !selector.Matches(labels.Set(namespace.Labels))
		}
		failsClosed := ptr.Deref(w.FailurePolicy, admissionv1.Fail) == admissionv1.Fail
		s.Webhooks = append(s.Webhooks, facts.EvictionWebhook{
			Name: w.Name, Configuration: w.configuration, Exempt: exempt, FailsClosed: failsClosed, Conditional: len(w.MatchConditions) > 0,
		})
	}
}

func fillVirtualMachines(v *View, s *facts.Snapshot) {
	for _, instance := range objects[*virtualMachineInstance](v, facts.EvidenceVirtualMachines) {
		ref := refOf(virtualMachines.Group, virtualMachines.Kind, instance)
		vm := facts.VirtualMachine{Ref: ref, EvictionStrategy: instance.Spec.EvictionStrategy}
		if c := meta.FindStatusCondition(instance.Status.Conditions, "LiveMigratable"); c != nil && c.Status == metav1.ConditionFalse {
			vm.Immovable = cmp.Or(c.Message, c.Reason, "it gives no reason")
		}
		s.VirtualMachines = append(s.VirtualMachines, vm)
	}
}
