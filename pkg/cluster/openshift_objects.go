package cluster

import (
	"regexp"
	"strconv"

	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func machineSet(group string, object *machinev1beta1.MachineSet) *model.Set {
	set := &model.Set{
		Ref: refOf(group, "MachineSet", object), ResourceVersion: object.ResourceVersion, Annotations: object.Annotations,
		Replicas: int(ptr.Deref(object.Spec.Replicas, 1)), Selector: selectorOf(&object.Spec.Selector),
		OldestFirst: object.Spec.DeletePolicy == string(machinev1beta1.OldestMachineSetDeletePolicy),
		Settled:     object.Status.ObservedGeneration >= object.Generation,
		Trouble:     ptr.Deref(object.Status.ErrorMessage, ""),
		Labels:      object.Spec.Template.Labels, NodeLabels: object.Spec.Template.Spec.Labels, NodeTaints: object.Spec.Template.Spec.Taints,
		Capacity:   capacityIn(object.Annotations),
		GitOps:     gitOpsOwning(object, api.ReplicasField),
		Autoscaler: autoscaler(object.Annotations, "machine.openshift.io/cluster-api-autoscaler-node-group-"),
	}
	if _, ok := object.Annotations["metal3.io/autoscale-to-hosts"]; ok {
		set.Autoscaler = &model.Autoscaler{Name: "annotation metal3.io/autoscale-to-hosts", Fixed: true, Instead: "Remove that annotation first"}
	}
	// Where the pool autoscales, Hive leaves any size within its bounds alone.
	if pool := object.Labels["hive.openshift.io/machine-pool"]; pool != "" && set.Autoscaler == nil {
		set.Autoscaler = &model.Autoscaler{Name: "Hive's MachinePool " + pool, Fixed: true, Instead: "Change the size of the machine pool, in the service or on the hub"}
	}
	switch authority := object.Status.AuthoritativeAPI; {
	case object.DeletionTimestamp != nil:
		set.Idle = "being deleted"
	case authority != "" && authority != machinev1beta1.MachineAuthorityMachineAPI:
		set.Idle = "paused, since its authority is " + string(authority)
	}
	return set
}

func autoscaler(annotations map[string]string, prefix string) *model.Autoscaler {
	least, errMin := strconv.Atoi(annotations[prefix+"min-size"])
	most, errMax := strconv.Atoi(annotations[prefix+"max-size"])
	if errMin != nil || errMax != nil {
		return nil
	}
	name := "the cluster autoscaler"
	if owner := annotations["autoscaling.openshift.io/machineautoscaler"]; owner != "" {
		name = "MachineAutoscaler " + owner
	}
	return &model.Autoscaler{Name: name, Min: least, Max: most}
}

// stockHealthCheck matches the spot handler, and the health checks of ROSA, OpenShift Dedicated and ARO.
var stockHealthCheck = regexp.MustCompile(`^(machine-api-termination-handler|srep-.+|aro-machinehealthcheck)$`)

func healthCheck(object *machinev1beta1.MachineHealthCheck) model.HealthCheck {
	status := object.Status
	check := model.HealthCheck{
		Ref: refOf(openShiftGroup, "MachineHealthCheck", object), Annotations: object.Annotations, Selector: selectorOf(&object.Spec.Selector),
		MaxUnhealthy: ptr.Deref(object.Spec.MaxUnhealthy, intstr.FromString("100%")), HasTemplate: object.Spec.RemediationTemplate != nil,
		LimitField: "spec.maxUnhealthy",
		Counted:    status.ExpectedMachines != nil && status.CurrentHealthy != nil,
		Expected:   ptr.Deref(status.ExpectedMachines, 0), Healthy: ptr.Deref(status.CurrentHealthy, 0),
	}
	check.Paused, check.Stock = isPaused(object), stockHealthCheck.MatchString(object.Name)
	for _, c := range object.Spec.UnhealthyConditions {
		check.Conditions = append(check.Conditions, corev1.NodeCondition{Type: c.Type, Status: c.Status})
		check.Timeouts = append(check.Timeouts, c.Timeout.Duration)
	}
	return check
}
