package cluster

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// etcdOperator is the part of etcds.operator.openshift.io that says how the members are.
type etcdOperator struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ObservedConfig struct {
			ControlPlane struct {
				Replicas int `json:"replicas"`
			} `json:"controlPlane"`
		} `json:"observedConfig"`
		Overrides struct {
			// GuardOff is a boolean, or one in quotes.
			GuardOff json.RawMessage `json:"useUnsupportedUnsafeNonHANonProductionUnstableEtcd"`
		} `json:"unsupportedConfigOverrides"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

var (
	memberCount     = regexp.MustCompile(`(\d+)(?: of (\d+))? members are available`)
	unhealthyMember = regexp.MustCompile(`([^\s,]+) (?:is unhealthy|has not started)`)
)

func controlPlane(v *View, s *facts.Snapshot) facts.ControlPlane {
	var plane facts.ControlPlane
	for _, etcd := range objects[*etcdOperator](v, facts.EvidenceEtcd) {
		plane.Operator, plane.Replicas = refOf(etcds.Group, etcds.Kind, etcd), etcd.Spec.ObservedConfig.ControlPlane.Replicas
		conditions := etcd.Status.Conditions
		plane.Complaints = complaints(conditions)
		plane.GuardOff, _ = strconv.ParseBool(strings.Trim(string(etcd.Spec.Overrides.GuardOff), `"`)) // anything else leaves it on
		plane.Changing = meta.IsStatusConditionTrue(conditions, "EtcdMembersProgressing")
		for _, kind := range []string{"EtcdMembersDegraded", "EtcdMembersAvailable"} {
			c := meta.FindStatusCondition(conditions, kind)
			if c == nil {
				continue
			}
			if m := memberCount.FindStringSubmatch(c.Message); m != nil {
				plane.Message = c.Message
				plane.Available, _ = strconv.Atoi(m[1])
				plane.Members, _ = strconv.Atoi(cmp.Or(m[2], m[1]))
			}
			for _, m := range unhealthyMember.FindAllStringSubmatch(c.Message, -1) {
				plane.Unhealthy = append(plane.Unhealthy, m[1])
			}
			plane.NoQuorum = kind == "EtcdMembersAvailable" && c.Status == metav1.ConditionFalse
			if kind == "EtcdMembersDegraded" && c.Status == metav1.ConditionTrue {
				plane.Since = c.LastTransitionTime.Time
			}
		}
		slices.Sort(plane.Unhealthy)
		plane.Unhealthy = slices.Compact(plane.Unhealthy) // both conditions name them
		if reason := doubtCount(plane, conditions); reason != "" {
			s.Gaps = append(s.Gaps, facts.Gap{Evidence: facts.EvidenceEtcd, Reason: reason})
		}
	}
	for _, infrastructure := range objects[*configv1.Infrastructure](v, facts.EvidenceIdentity) {
		plane.Fenced = infrastructure.Status.ControlPlaneTopology == configv1.DualReplicaTopologyMode
	}
	leaveOutLearners(v, s, &plane)
	for _, set := range objects[*machinev1.ControlPlaneMachineSet](v, facts.EvidenceControlPlane) {
		plane.Manager = refOf(api.OpenShift.Group, "ControlPlaneMachineSet", set)
		plane.Replicas = cmp.Or(plane.Replicas, int(ptr.Deref(set.Spec.Replicas, 0)))
		if set.Spec.State != machinev1.ControlPlaneMachineSetStateActive {
			plane.Idle = "Inactive"
			continue
		}
		if c := meta.FindStatusCondition(set.Status.Conditions, "Degraded"); c != nil && c.Status == metav1.ConditionTrue {
			plane.Idle, plane.Ailing = "Degraded ("+cmp.Or(c.Message, c.Reason)+")", true
		}
		if c := meta.FindStatusCondition(set.Status.Conditions, "Error"); c != nil && c.Status == metav1.ConditionTrue {
			plane.Idle, plane.Ailing = "failing ("+cmp.Or(c.Message, c.Reason)+")", true
		}
	}
	return plane
}

// complaints leaves out the count of the members, which is quoted anyway.
func complaints(conditions []metav1.Condition) []string {
	var all []string
	for _, suffix := range []string{"Degraded", "Progressing"} {
		for _, c := range conditions {
			if c.Status == metav1.ConditionTrue && strings.HasSuffix(c.Type, suffix) && c.Type != "EtcdMembersDegraded" {
				all = append(all, c.Type+": "+cmp.Or(c.Message, c.Reason))
			}
		}
	}
	return all
}

// doubtCount says why the operator's count is no evidence; empty if it is.
func doubtCount(plane facts.ControlPlane, conditions []metav1.Condition) string {
	if c := meta.FindStatusCondition(conditions, "EtcdMembersControllerDegraded"); c != nil && c.Status == metav1.ConditionTrue {
		return "etcd's operator fails to count the members (" + text.Clip(c.Message) + ")"
	}
	if plane.Members == 0 {
		return "etcd's operator gives no count of the members"
	}
	return ""
}

// etcdEndpoints is the ConfigMap that holds the address of each voter.
const etcdEndpoints = "etcd-endpoints"

// voterListing is nil until etcd's operator is known to be there.
func voterListing(v *View) *listing {
	if len(objects[*etcdOperator](v, facts.EvidenceEtcd)) == 0 {
		return nil
	}
	return v.listing(facts.EvidenceVoters, kube.Query{Resource: kube.ConfigMaps, Namespace: "openshift-etcd", Fields: kube.Named(etcdEndpoints)})
}

// leaveOutLearners corrects the operator's count, which takes a learner for a member like any other.
func leaveOutLearners(v *View, s *facts.Snapshot, plane *facts.ControlPlane) {
	for _, configMap := range objects[*corev1.ConfigMap](v, facts.EvidenceVoters) {
		plane.Voters = configMap.Data
	}
	voters := slices.Collect(maps.Values(plane.Voters))
	learners := plane.Members - len(voters)
	if len(voters) == 0 || learners <= 0 {
		return
	}
	votes := func(address string) bool { return slices.Contains(voters, address) }
	for name, node := range s.Nodes {
		if nodes.HoldsEtcd(node) && !slices.ContainsFunc(addressesOf(s, node), votes) {
			plane.Learners = append(plane.Learners, name)
		}
	}
	plane.Unhealthy = slices.DeleteFunc(plane.Unhealthy, func(name string) bool {
		return slices.Contains(plane.Learners, name) || strings.HasPrefix(name, "NAME-PENDING-")
	})
	plane.Members, plane.Changing = len(voters), true
	plane.Available = min(plane.Available, len(voters)-len(plane.Unhealthy))
}

func addressesOf(s *facts.Snapshot, node *corev1.Node) []string {
	all := addresses(nil, node)
	for _, m := range s.Machines {
		if m.Node == node.Name {
			all = append(all, m.Instance.Lookup.Addresses...)
		}
	}
	return all
}
