package cluster

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/distribution"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// The conditions that KubeadmControlPlane keeps on its Machines. Some other providers borrow those of etcd.
const (
	apiServerHealthy         = "APIServerPodHealthy"
	controllerManagerHealthy = "ControllerManagerPodHealthy"
	schedulerHealthy         = "SchedulerPodHealthy"
	etcdPodHealthy           = "EtcdPodHealthy"
	etcdMemberHealthy        = "EtcdMemberHealthy"
)

// upgradeStep names the version that a chained upgrade has reached, on the way to the topology's.
const upgradeStep = "topology.internal.cluster.x-k8s.io/upgrade-step"

// notAVoter matches what each release says of a Machine that etcd has not admitted, or not yet promoted.
var notAVoter = regexp.MustCompile(`^Missing etcd member|doesn't have an etcd member|is not included|learner`)

// inDoubt is true of a condition that is present and not True: a member that cannot be reached is reported Unknown.
func inDoubt(c metav1.Condition) bool { return c.Status != "" && c.Status != metav1.ConditionTrue }

// addComponents reads what a control plane says of one of its Machines. provider may be nil.
func (r *references) addComponents(m *facts.Machine, machine *clusterv1.Machine, provider *distribution.Plane) {
	plane := &r.snapshot.ControlPlane
	// A dead member stays "healthy" for as long as etcd lists it; only its pod's condition tells.
	member, pod := conditionOf(machine, etcdMemberHealthy), conditionOf(machine, etcdPodHealthy)
	if m.HoldsEtcd() && (inDoubt(member) || inDoubt(pod)) {
		plane.Unhealthy = append(plane.Unhealthy, cmp.Or(m.Node, m.Name))
	}
	if inDoubt(pod) && pod.LastTransitionTime.After(plane.Since) {
		plane.Since = pod.LastTransitionTime.Time
	}
	if provider == nil || !provider.WantsHealthyPeers {
		return
	}
	if m.Node != "" && member.Status == metav1.ConditionFalse && notAVoter.MatchString(member.Message) {
		plane.NonVoters = append(plane.NonVoters, m.Node)
	}
	if server := conditionOf(machine, apiServerHealthy); m.Node != "" && server.Status != "" {
		if plane.APIServers == nil {
			plane.APIServers = map[string]bool{}
		}
		plane.APIServers[m.Node] = !inDoubt(server)
	}
	addAilments(m, machine)
}

func addAilments(m *facts.Machine, machine *clusterv1.Machine) {
	if m.Node == "" {
		m.Ailments = []string{"no Node"}
		return
	}
	kinds := []string{apiServerHealthy, controllerManagerHealthy, schedulerHealthy}
	if m.HoldsEtcd() {
		kinds = append(kinds, etcdPodHealthy, etcdMemberHealthy)
	}
	for _, kind := range kinds {
		c := conditionOf(machine, kind)
		m.Unreported = m.Unreported || c.Status == ""
		if inDoubt(c) {
			m.Ailments = append(m.Ailments, fmt.Sprintf("%s %s (%s)", kind, c.Status, text.Clip(cmp.Or(c.Message, c.Reason))))
		}
	}
}

// addPreconditions reads what else would keep the control plane from making a Machine.
func (r *references) addPreconditions(state planeState) {
	plane := &r.snapshot.ControlPlane
	scaling := cmp.Or(meta.FindStatusCondition(state.conditions, clusterv1.ScalingUpCondition), &metav1.Condition{})
	if scaling.Status == metav1.ConditionTrue {
		plane.Scaling = scaling.Message
	}
	if provider := distribution.OfKind(plane.Manager.Kind); provider == nil || !provider.WantsHealthyPeers {
		return
	}
	switch certificates := meta.FindStatusCondition(state.conditions, "CertificatesAvailable"); {
	case strings.Contains(scaling.Message, "would be blocked"):
		plane.Blocked = "it says: " + scaling.Message
	case certificates != nil && inDoubt(*certificates):
		plane.Blocked = "its certificates are not available: " + cmp.Or(certificates.Message, certificates.Reason)
	case state.recent && r.awaitsVersion(state.version):
		plane.Blocked = "it waits for the Cluster's topology to pass on version " + r.cluster.Spec.Topology.Version
	}
}

func (r *references) awaitsVersion(version string) bool {
	if r.cluster == nil || r.cluster.Spec.Topology.Version == "" || version == "" {
		return false
	}
	return version != r.cluster.Spec.Topology.Version && version != r.cluster.Annotations[upgradeStep]
}
