package cluster

import (
	"regexp"
	"strconv"

	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
)

func machineSet(traits api.Traits, object *machinev1beta1.MachineSet) *facts.Set {
	set := &facts.Set{
		Ref: refOf(traits.Group, "MachineSet", object), Annotations: object.Annotations,
		Replicas: int(ptr.Deref(object.Spec.Replicas, 1)), Selector: selectorOf(&object.Spec.Selector),
		OldestFirst: object.Spec.DeletePolicy == string(machinev1beta1.OldestMachineSetDeletePolicy),
		Settled:     object.Status.ObservedGeneration >= object.Generation,
		Trouble:     ptr.Deref(object.Status.ErrorMessage, ""),
		Labels:      object.Spec.Template.Labels, NodeLabels: object.Spec.Template.Spec.Labels, NodeTaints: object.Spec.Template.Spec.Taints,
		Capacity:   capacityIn(object.Annotations),
		GitOps:     gitOpsOwning(object, ""),
		Autoscaler: autoscaler(object.Annotations, "machine.openshift.io/cluster-api-autoscaler-node-group-"),
	}
	if traits.ManualScaling == "" {
		set.CountOwner = &facts.CountOwner{
			Ref: set.Ref, Version: traits.Version, ResourceVersion: object.ResourceVersion, Field: kube.ReplicasField, Replicas: set.Replicas,
		}
	}
	if _, ok := object.Annotations["metal3.io/autoscale-to-hosts"]; ok {
		set.Autoscaler = &facts.Autoscaler{Name: "annotation metal3.io/autoscale-to-hosts", Fixed: true, Instead: "Remove that annotation first"}
	}
	// Where the pool autoscales, Hive leaves any size within its bounds alone.
	if pool := object.Labels["hive.openshift.io/machine-pool"]; pool != "" && set.Autoscaler == nil {
		set.Autoscaler = &facts.Autoscaler{
			Name: "Hive's MachinePool " + pool, Fixed: true, Instead: "Change the size of the machine pool, in the service or on the hub",
		}
	}
	switch authority := object.Status.AuthoritativeAPI; {
	case object.DeletionTimestamp != nil:
		set.Idle = "being deleted"
	case authority != "" && authority != machinev1beta1.MachineAuthorityMachineAPI:
		set.Idle = "paused, since its authority is " + string(authority)
	}
	return set
}

func autoscaler(annotations map[string]string, prefix string) *facts.Autoscaler {
	least, errMin := strconv.Atoi(annotations[prefix+"min-size"])
	most, errMax := strconv.Atoi(annotations[prefix+"max-size"])
	if errMin != nil || errMax != nil {
		return nil
	}
	name := "the cluster autoscaler"
	if owner := annotations["autoscaling.openshift.io/machineautoscaler"]; owner != "" {
		name = "MachineAutoscaler " + owner
	}
	return &facts.Autoscaler{Name: name, Min: least, Max: most}
}

// stockHealthCheck matches the spot handler, and the health checks of ROSA, OpenShift Dedicated and ARO.
var stockHealthCheck = regexp.MustCompile(`^(machine-api-termination-handler|srep-.+|aro-machinehealthcheck)$`)

func healthCheck(object *machinev1beta1.MachineHealthCheck) facts.HealthCheck {
	status := object.Status
	check := facts.HealthCheck{
		Ref: refOf(api.OpenShift.Group, "MachineHealthCheck", object), Annotations: object.Annotations, Selector: selectorOf(&object.Spec.Selector),
		MaxUnhealthy: ptr.Deref(object.Spec.MaxUnhealthy, intstr.FromString("100%")), HasTemplate: object.Spec.RemediationTemplate != nil,
		LimitField: "spec.maxUnhealthy",
		Counted:    status.ExpectedMachines != nil && status.CurrentHealthy != nil,
		Expected:   ptr.Deref(status.ExpectedMachines, 0), Healthy: ptr.Deref(status.CurrentHealthy, 0),
	}
	check.Paused, check.Stock = isPaused(object), stockHealthCheck.MatchString(object.Name)
	for _, c := range object.Spec.UnhealthyConditions {
		condition := facts.UnhealthyCondition{Type: c.Type, Status: c.Status, Timeout: c.Timeout.Duration}
		check.Conditions = append(check.Conditions, condition)
	}
	return check
}
