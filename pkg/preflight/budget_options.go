package preflight

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/operator"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// budgetOwner is who maintains a budget, and so whether an edit to it would last.
type budgetOwner int

const (
	byPerson budgetOwner = iota
	byControlPlane
	byOperator
	byController
	byPlatform
)

func ownerOfBudget(pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) budgetOwner {
	switch {
	case guardsControlPlane(pod):
		return byControlPlane
	case operator.OfBudget(pdb, pod) != nil:
		return byOperator
	case len(pdb.OwnerReferences) > 0:
		return byController
	case strings.HasPrefix(pdb.Namespace, "openshift-"):
		return byPlatform
	}
	return byPerson
}

// describeOwner says whose a budget is, after a space; empty for one that a person keeps.
func describeOwner(pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) string {
	switch ownerOfBudget(pdb, pod) {
	case byControlPlane:
		return " It is a guard of the control plane, and must stay as it is."
	case byOperator:
		owner := operator.OfBudget(pdb, pod)
		if owner.Why == "" {
			return fmt.Sprintf(" It belongs to %s, so do not edit it.", owner.Name)
		}
		return fmt.Sprintf(" It belongs to %s, so do not edit it. %s.", owner.Name, owner.Why)
	case byController:
		owner := pdb.OwnerReferences[0]
		return fmt.Sprintf(" It belongs to %s %s, whose controller would revert an edit.", owner.Kind, owner.Name)
	case byPlatform:
		return " It is in a namespace of the platform, whose operators revert an edit to their own budgets."
	}
	return ""
}

// relaxBudget offers the ways past a budget. It changes only one that no controller owns.
func relaxBudget(s *facts.Snapshot, p *drain.Prediction, pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) []remedy.Option {
	switch owner := ownerOfBudget(pdb, pod); {
	case owner == byControlPlane:
		return append(mendControlPlane(s, s.MachineOn(pod.Spec.NodeName)), mendPods(s, pdb))
	case owner == byOperator:
		return p.Fixes(operator.OfBudget(pdb, pod), pdb, pod)
	case owner == byController:
		return []remedy.Option{mendPodsIfShort(s, pdb), askOwner(s, pdb)}
	case owner == byPlatform && drain.NeverAllows(pdb): // the platform ships none like that
		return []remedy.Option{remedy.Safe("Have whatever runs the pod add a replica", s.WorkloadCLI.On("describe", podRef(pod))), liftBudget(s, pdb)}
	case owner == byPlatform:
		return []remedy.Option{mendPods(s, pdb)}
	}
	return []remedy.Option{mendPodsIfShort(s, pdb), addReplicas(s, p, pdb, pod), evictUnready(s, pdb, pod), liftBudget(s, pdb)}
}

func mendPods(s *facts.Snapshot, pdb *policyv1.PodDisruptionBudget) remedy.Option {
	list := shell.Command(s.WorkloadCLI, "-n", pdb.Namespace, "get", "pods", "-l", drain.Selector(pdb.Spec.Selector).String(), "-o", "wide")
	return remedy.Safe("Get the budget's other pods ready, with a node for each", list)
}

func mendPodsIfShort(s *facts.Snapshot, pdb *policyv1.PodDisruptionBudget) remedy.Option {
	if drain.NeverAllows(pdb) {
		return remedy.Option{}
	}
	return mendPods(s, pdb)
}

func askOwner(s *facts.Snapshot, pdb *policyv1.PodDisruptionBudget) remedy.Option {
	ref := pdb.OwnerReferences[0]
	group := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group
	owner := model.Ref{APIGroup: group, Kind: ref.Kind, Namespace: pdb.Namespace, Name: ref.Name}
	return remedy.Safe("Look for a setting of its owner that adds a replica or changes the budget", s.WorkloadCLI.On("describe", owner))
}

// addReplicas applies only where the new pods would start, stay, and make the budget allow an eviction.
func addReplicas(s *facts.Snapshot, p *drain.Prediction, pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) remedy.Option {
	least, workload := pdb.Spec.MinAvailable, p.Workload(pod)
	if !drain.NeverAllows(pdb) || least == nil || least.Type != intstr.Int || workload == nil || pdb.Status.ExpectedPods == 0 {
		return remedy.Option{}
	}
	owner := workload.Ref
	if workload.Owner.Kind == "Deployment" {
		owner = workload.Owner
	}
	healthy := drain.Ready(pod) && nodes.Ready(s.Nodes[pod.Spec.NodeName]) && pdb.Status.CurrentHealthy >= pdb.Status.ExpectedPods
	hasOtherOwner := owner == workload.Ref && workload.Owner.Kind != ""
	operated := operator.OfPod(pod) != nil || hasOtherOwner
	stateful := workload.Kind == "StatefulSet"
	sharesVolume := !stateful && len(drain.Claims(pod)) > 0
	if !healthy || operated || sharesVolume || workload.Node != "" || !p.HasRoomForAnother(pod) {
		return remedy.Option{}
	}
	scale := func(replicas int) string {
		return s.WorkloadCLI.On("scale", owner, "--replicas="+strconv.Itoa(replicas))
	}
	enough := workload.Replicas + int(least.IntVal-pdb.Status.ExpectedPods) + 1
	option := remedy.Safe(fmt.Sprintf("Run %d replicas, if the application allows that", enough))
	if stateful {
		const summary = "Run %d replicas, but only if the application replicates its data: a new one starts with an empty volume"
		option = remedy.Disruptive(fmt.Sprintf(summary, enough))
	}
	return option.Then(scale(enough)).UndoneBy(scale(workload.Replicas))
}

// budgetLimits is the part of a budget's spec that a patch sets. A nil field is removed.
type budgetLimits struct {
	MinAvailable   *intstr.IntOrString                      `json:"minAvailable"`
	MaxUnavailable *intstr.IntOrString                      `json:"maxUnavailable"`
	Unhealthy      *policyv1.UnhealthyPodEvictionPolicyType `json:"unhealthyPodEvictionPolicy"`
}

func limitsOf(pdb *policyv1.PodDisruptionBudget) budgetLimits {
	return budgetLimits{pdb.Spec.MinAvailable, pdb.Spec.MaxUnavailable, pdb.Spec.UnhealthyPodEvictionPolicy}
}

func changeLimits(s *facts.Snapshot, summary string, pdb *policyv1.PodDisruptionBudget, wanted budgetLimits) remedy.Option {
	patch := func(limits budgetLimits) string {
		return s.WorkloadCLI.On("patch", budgetRef(pdb), mergePatch(`{"spec":`+jsonOf(limits)+`}`)...)
	}
	return remedy.Disruptive(summary, patch(wanted)).UndoneBy(patch(limitsOf(pdb)))
}

func evictUnready(s *facts.Snapshot, pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) remedy.Option {
	limits := limitsOf(pdb)
	heldOnceReady := drain.NeverAllows(pdb) && pod.Status.Phase == corev1.PodPending && !drain.Failing(pod, s.Time)
	if drain.Ready(pod) || heldOnceReady || ptr.Deref(limits.Unhealthy, "") == policyv1.AlwaysAllow {
		return remedy.Option{}
	}
	limits.Unhealthy = new(policyv1.AlwaysAllow)
	return changeLimits(s, "Let pods that are not ready be evicted; the budget goes on protecting the ready ones", pdb, limits)
}

func liftBudget(s *facts.Snapshot, pdb *policyv1.PodDisruptionBudget) remedy.Option {
	limits := budgetLimits{MinAvailable: new(intstr.FromInt32(0)), Unhealthy: new(policyv1.AlwaysAllow)}
	return changeLimits(s, "Lift the budget until the drain is over; the application may be down meanwhile", pdb, limits)
}

// separateBudgets takes away the last of a pod's budgets that a person keeps.
func separateBudgets(s *facts.Snapshot, d *drain.Displaced) []remedy.Option {
	for _, pdb := range slices.Backward(d.Budgets) {
		if ownerOfBudget(pdb, d.Pod) != byPerson {
			continue
		}
		again := policyv1.PodDisruptionBudget{
			TypeMeta:   metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "PodDisruptionBudget"},
			ObjectMeta: metav1.ObjectMeta{Namespace: pdb.Namespace, Name: pdb.Name, Labels: pdb.Labels, Annotations: pdb.Annotations},
			Spec:       pdb.Spec,
		}
		recreate := shell.Command([]string{"printf", "%s"}, jsonOf(again)) + " | " + shell.Command(s.WorkloadCLI, "create", "-f", "-")
		return []remedy.Option{
			remedy.Safe("Narrow one budget's selector", s.WorkloadCLI.On("edit", budgetRef(pdb))),
			remedy.Disruptive("Delete budget "+pdb.Name+"; pods that no other selects go unprotected", s.WorkloadCLI.On("delete", budgetRef(pdb))).
				UndoneBy(recreate),
		}
	}
	return one(remedy.Safe("Controllers own all of them, so change the settings of one of those",
		s.WorkloadCLI.On("describe", budgetRef(d.Budgets[0]))))
}
