package cluster

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1"
	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
)

// missingNode matches the error with which a ControlPlaneMachineSet stops, for as long as a Machine names a Node that is gone.
var missingNode = regexp.MustCompile(`failed to get Node "([^"]+)".*not found`)

func addControlPlaneSet(v *View, s *facts.Snapshot) {
	plane := &s.ControlPlane
	for _, set := range objects[*machinev1.ControlPlaneMachineSet](v, facts.EvidenceControlPlane) {
		plane.Manager = refOf(api.OpenShift.Group, "ControlPlaneMachineSet", set)
		plane.Replicas = cmp.Or(plane.Replicas, int(ptr.Deref(set.Spec.Replicas, 0)))
		switch {
		case set.Spec.State != machinev1.ControlPlaneMachineSetStateActive:
			plane.Idle = "Inactive"
		case set.DeletionTimestamp != nil:
			plane.Idle = "being deleted"
		default:
			plane.OneSurge = set.Spec.Strategy.Type != machinev1.OnDelete
			addSetFaults(s, set.Status.Conditions)
		}
	}
}

// addSetFaults tells the faults that end with some Machine from those that someone has to mend.
func addSetFaults(s *facts.Snapshot, conditions []metav1.Condition) {
	plane := &s.ControlPlane
	degraded, failure := trueCondition(conditions, "Degraded"), trueCondition(conditions, "Error")
	lostNode := missingNode.FindStringSubmatch(failure.Message)
	for _, m := range s.Machines {
		if m.Role == facts.Master && halts(s, m, lostNode) {
			plane.HaltedBy = append(plane.HaltedBy, m.Name)
		}
	}
	if degraded.Status != "" && !passes(s, degraded.Reason) {
		plane.Idle, plane.Ailing = "Degraded ("+cmp.Or(degraded.Message, degraded.Reason)+")", true
	}
	if failure.Status != "" && lostNode == nil {
		plane.Idle, plane.Ailing = "failing ("+cmp.Or(failure.Message, failure.Reason)+")", true
	}
}

// trueCondition is zero unless the condition is True.
func trueCondition(conditions []metav1.Condition, kind string) metav1.Condition {
	if !meta.IsStatusConditionTrue(conditions, kind) {
		return metav1.Condition{}
	}
	return *meta.FindStatusCondition(conditions, kind)
}

// halts goes by the Nodes where it can, since the set reports a missing one only after 15 tries.
func halts(s *facts.Snapshot, m *facts.Machine, lostNode []string) bool {
	switch {
	case m.Node == "":
		return m.Stands() && m.Error != "" && len(quorum.InSameIndex(s, m)) > 0
	case s.Unread(facts.EvidenceNodes, "") == "":
		return s.Nodes[m.Node] == nil
	}
	return lostNode != nil && lostNode[1] == m.Node
}

// passes is true of a reason for Degraded that the Machines account for.
func passes(s *facts.Snapshot, reason string) bool {
	switch reason {
	case "FailedReplacement":
		return len(s.ControlPlane.HaltedBy) > 0
	case "ExcessUpdatedReplicas": // under OnDelete it counts the Machine that is being replaced
		return slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return !m.Stands() && len(quorum.InSameIndex(s, m)) == 1 })
	}
	return false
}

// addBalancers judges the spec that each master's successor would have: an Active set's template, or else its own.
func addBalancers(v *View, read map[*facts.Machine]*machinev1beta1.Machine, platform json.RawMessage) {
	for m, object := range read {
		if m.Role != facts.Master {
			continue
		}
		spec := rawOf(object.Spec.ProviderSpec.Value)
		for _, set := range objects[*machinev1.ControlPlaneMachineSet](v, facts.EvidenceControlPlane) {
			if set.Spec.State == machinev1.ControlPlaneMachineSetStateActive {
				template := cmp.Or(set.Spec.Template.OpenShiftMachineV1Beta1Machine, &machinev1.OpenShiftMachineV1Beta1MachineTemplate{})
				spec = rawOf(template.Spec.ProviderSpec.Value)
			}
		}
		m.Unbalanced = provider.Unbalanced(m.Instance.Provider, spec, platform)
	}
}

// apiServerListing is nil until etcd's operator is known to be there.
func apiServerListing(v *View) *listing {
	if len(objects[*etcdOperator](v, facts.EvidenceEtcd)) == 0 {
		return nil
	}
	return v.listing(facts.EvidenceAPIServers, kube.Query{Resource: kube.Pods, Namespace: "openshift-kube-apiserver", Labels: "apiserver=true"})
}

// apiServers takes a master without a pod for one that does not serve, once any pod is seen.
func apiServers(v *View, s *facts.Snapshot) map[string]bool {
	pods := objects[*corev1.Pod](v, facts.EvidenceAPIServers)
	if len(pods) == 0 {
		return nil
	}
	servers := map[string]bool{}
	for name, node := range s.Nodes {
		if nodes.ControlPlane(node) {
			servers[name] = false
		}
	}
	for _, pod := range pods {
		servers[pod.Spec.NodeName] = drain.Ready(pod)
	}
	return servers
}
