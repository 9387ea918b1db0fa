package cluster

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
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
		Overrides map[string]json.RawMessage `json:"unsupportedConfigOverrides"`
	} `json:"spec"`
	Status struct {
		Conditions     []metav1.Condition `json:"conditions"`
		LatestRevision int                `json:"latestAvailableRevision"`
		Nodes          []struct {
			Name     string `json:"nodeName"`
			Revision int    `json:"currentRevision"`
		} `json:"nodeStatuses"`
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
		plane.GuardOff, plane.Overrides = etcd.overrides()
		plane.Rollout = etcd.rollout()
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
		if len(plane.Unhealthy) > 0 && meta.IsStatusConditionFalse(conditions, "EtcdMembersDegraded") {
			plane.Since = s.Time // the operator writes them one by one, so this fault has only just ended
		}
		if reason := doubtCount(plane, conditions); reason != "" {
			s.Gaps = append(s.Gaps, facts.Gap{Evidence: facts.EvidenceEtcd, Reason: reason})
		}
	}
	for _, infrastructure := range objects[*configv1.Infrastructure](v, facts.EvidenceIdentity) {
		plane.Fenced = infrastructure.Status.ControlPlaneTopology == configv1.DualReplicaTopologyMode
	}
	for _, configMap := range objects[*corev1.ConfigMap](v, facts.EvidenceVoters) {
		plane.Voters = configMap.Data
	}
	countOnlyVoters(s, &plane)
	plane.APIServers = apiServers(v, s)
	return plane
}

func (e *etcdOperator) overrides() (guardOff bool, kind facts.Overrides) {
	value, switched := e.Spec.Overrides[succession.GuardKey]
	guardOff, _ = strconv.ParseBool(strings.Trim(string(value), `"`)) // anything else leaves it on
	switch others := len(e.Spec.Overrides); {
	case e.Spec.Overrides == nil:
		return false, facts.NoOverrides
	case others == 0, others == 1 && switched:
		return guardOff, facts.OnlyTheGuard
	}
	return guardOff, facts.OtherOverrides
}

func (e *etcdOperator) rollout() facts.Rollout {
	if len(e.Status.Nodes) == 0 {
		return facts.Rollout{}
	}
	rollout := facts.Rollout{Latest: e.Status.LatestRevision}
	for _, node := range e.Status.Nodes {
		if node.Revision != rollout.Latest {
			rollout.Behind = append(rollout.Behind, node.Name)
		}
		if node.Revision == 0 {
			rollout.Bare = append(rollout.Bare, node.Name)
		}
	}
	if c := meta.FindStatusCondition(e.Status.Conditions, "NodeInstallerProgressing"); c != nil {
		inStep := (c.Status == metav1.ConditionTrue) == (len(rollout.Behind) > 0)
		if inStep {
			rollout.Since = c.LastTransitionTime.Time
		}
	}
	return rollout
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
