package cluster

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
)

// clusterAPIHealthCheck has the fields of both versions of a MachineHealthCheck.
type clusterAPIHealthCheck struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ClusterName string               `json:"clusterName"`
		Selector    metav1.LabelSelector `json:"selector"`

		Checks      clusterv1.MachineHealthCheckChecks      `json:"checks"`
		Remediation clusterv1.MachineHealthCheckRemediation `json:"remediation"`

		UnhealthyConditions []clusterv1beta1.UnhealthyCondition `json:"unhealthyConditions"`
		MaxUnhealthy        *intstr.IntOrString                 `json:"maxUnhealthy"`
		UnhealthyRange      string                              `json:"unhealthyRange"`
		RemediationTemplate *corev1.ObjectReference             `json:"remediationTemplate"`
	} `json:"spec"`
	Status struct {
		ExpectedMachines *int `json:"expectedMachines"`
		CurrentHealthy   int  `json:"currentHealthy"`
	} `json:"status"`
}

func (a clusterAPI) healthChecks() kube.Resource {
	return kube.ResourceOf[clusterAPIHealthCheck](api.ClusterAPI.Group, a.api.Version, "machinehealthchecks", "MachineHealthCheck")
}

func (h *clusterAPIHealthCheck) model() facts.HealthCheck {
	spec, trigger := h.Spec, h.Spec.Remediation.TriggerIf
	check := facts.HealthCheck{
		Ref: refOf(api.ClusterAPI.Group, "MachineHealthCheck", h), Selector: selectorOf(&spec.Selector),
		MaxUnhealthy: intstr.FromString("100%"), HasTemplate: spec.RemediationTemplate != nil || spec.Remediation.TemplateRef.Name != "",
		Counted: h.Status.ExpectedMachines != nil, Expected: ptr.Deref(h.Status.ExpectedMachines, 0), Healthy: h.Status.CurrentHealthy,
	}
	check.Paused = isPaused(h)
	var most int
	if _, err := fmt.Sscanf(cmp.Or(trigger.UnhealthyInRange, spec.UnhealthyRange), "[%d-%d]", &check.MinUnhealthy, &most); err == nil {
		check.MaxUnhealthy = intstr.FromInt(most)
	} else if limit := trigger.UnhealthyLessThanOrEqualTo; limit != nil {
		check.MaxUnhealthy, check.LimitField = *limit, "spec.remediation.triggerIf.unhealthyLessThanOrEqualTo"
	} else if spec.MaxUnhealthy != nil {
		check.MaxUnhealthy, check.LimitField = *spec.MaxUnhealthy, "spec.maxUnhealthy"
	}
	for _, c := range spec.Checks.UnhealthyNodeConditions {
		condition := facts.UnhealthyCondition{Type: c.Type, Status: c.Status, Timeout: time.Duration(ptr.Deref(c.TimeoutSeconds, 0)) * time.Second}
		check.Conditions = append(check.Conditions, condition)
	}
	for _, c := range spec.UnhealthyConditions {
		condition := facts.UnhealthyCondition{Type: c.Type, Status: c.Status, Timeout: c.Timeout.Duration}
		check.Conditions = append(check.Conditions, condition)
	}
	return check
}
