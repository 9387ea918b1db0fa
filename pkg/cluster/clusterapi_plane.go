package cluster

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/distribution"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// ownsPlane is true of the owners of control-plane Machines, other than sets.
func ownsPlane(owner model.Ref) bool {
	return strings.HasSuffix(owner.Kind, "ControlPlane") || distribution.OfKind(owner.Kind) != nil
}

// planeKind is that of the provider which is responsible for a Machine; empty if nothing says.
func (r *references) planeKind(m *facts.Machine) string {
	if ownsPlane(m.Owner) || r.cluster == nil {
		return m.Owner.Kind
	}
	return r.cluster.Spec.ControlPlaneRef.Kind
}

// addRole returns the provider of a control-plane Machine; nil for a worker, and where it is not known.
func (r *references) addRole(m *facts.Machine) *distribution.Plane {
	plane := cmp.Or(distribution.OfLabels(m.Labels), distribution.OfKind(r.planeKind(m)))
	_, servesAPI := m.Labels[clusterv1.MachineControlPlaneLabel]
	holdsEtcd := servesAPI || ownsPlane(m.Owner)
	switch {
	case plane == distribution.Etcdadm:
		holdsEtcd = true
	case plane == nil || plane.Hosted: // whose control plane has no Machines, so that this one is a surprise
		plane, servesAPI = nil, holdsEtcd
	case plane.EtcdLabel != "" && distribution.OfLabels(m.Labels) != nil:
		holdsEtcd, servesAPI = distribution.HasRole(m.Labels, plane.EtcdLabel), distribution.HasRole(m.Labels, plane.APILabel)
	default:
		holdsEtcd, servesAPI = holdsEtcd && !r.external(m.Owner, plane), holdsEtcd
	}
	if node := r.snapshot.Nodes[m.Node]; !holdsEtcd && !servesAPI && node != nil && nodes.HoldsEtcd(node) {
		plane, holdsEtcd, servesAPI = nil, true, nodes.ControlPlane(node) // no provider has claimed it
	}
	switch {
	case holdsEtcd && servesAPI:
		m.Role = facts.Master
	case holdsEtcd:
		m.Role = facts.EtcdOnly
	case servesAPI:
		m.Role = facts.APIOnly
	default:
		return nil
	}
	m.Nodeless = plane != nil && plane.Nodeless
	r.notePlane(m, plane)
	return plane
}

func (r *references) notePlane(m *facts.Machine, plane *distribution.Plane) {
	state := &r.snapshot.ControlPlane
	switch {
	case plane == nil:
		state.Unknown = cmp.Or(r.planeKind(m), "a control plane without a provider")
	case m.HoldsEtcd():
		state.LeavesFirst = plane.LeavesFirst
	default:
		state.External = true
	}
}

// external is true if a control plane's object shows that its data lives elsewhere.
func (r *references) external(owner model.Ref, plane *distribution.Plane) bool {
	object := r.infra[owner.Kind+"/"+owner.Name]
	if object == nil || len(plane.Datastore) == 0 {
		return false
	}
	var spec map[string]any
	_ = json.Unmarshal(object.Spec, &spec) // without a spec, nothing is shown
	value, _, _ := unstructured.NestedMap(spec, plane.Datastore...)
	return len(value) > 0
}

func hooksOf(m *facts.Machine, plane *distribution.Plane) []facts.Hook {
	var hooks []facts.Hook
	for _, key := range slices.Sorted(maps.Keys(m.Annotations)) {
		hook := facts.Hook{Name: key[strings.LastIndex(key, "/")+1:], Owner: m.Annotations[key], Annotation: key}
		switch {
		case strings.HasPrefix(key, clusterv1.PreDrainDeleteHookAnnotationPrefix):
			hook.Stage = facts.StagePreDrainHook
		case strings.HasPrefix(key, clusterv1.PreTerminateDeleteHookAnnotationPrefix):
			hook.Stage = facts.StagePreTerminateHook
		default:
			continue
		}
		hook.Etcd = distribution.GuardsEtcd(hook.Name)
		hook.Ours = key == record.HookKey
		hook.Suspect = m.ControlPlane() && plane == nil && key != m.API.LateHookAnnotation
		hooks = append(hooks, hook)
	}
	return hooks
}

var strangerMember = regexp.MustCompile(`(?i)etcd member (\S+) does not have a corresponding machine`)

// addControlPlane reads the owner of etcd's Machines, or where there are none that of the API servers'.
func (r *references) addControlPlane() {
	plane := &r.snapshot.ControlPlane
	var members []*facts.Machine
	for _, m := range r.snapshot.Machines {
		if m.HoldsEtcd() {
			members = append(members, m)
		}
		preferred := m.HoldsEtcd() || plane.Manager.Name == ""
		if ownsPlane(m.Owner) && preferred {
			plane.Manager = m.Owner
		}
	}
	if plane.Unknown != "" && !slices.ContainsFunc(members, func(m *facts.Machine) bool { return m.Node != "" }) {
		for _, m := range members {
			m.Nodeless = true
		}
	}
	object := r.infra[plane.Manager.Kind+"/"+plane.Manager.Name]
	if r.gone(plane.Manager) {
		plane.Idle = "gone"
	}
	if object == nil {
		return
	}
	state := object.planeState()
	plane.Idle = r.idle(object)
	if state.failure != "" {
		plane.Idle, plane.Ailing = "failing ("+state.failure+")", true
	}
	r.addPreconditions(state)
	if len(members) == 0 {
		return
	}
	plane.Replicas, plane.Message, plane.Since = state.replicas, state.etcdTrouble, cmp.Or(state.since, plane.Since)
	for _, match := range strangerMember.FindAllStringSubmatch(state.etcdTrouble, -1) {
		plane.Strangers = append(plane.Strangers, match[1])
	}
	// The owner overlooks a stranger among the members while a Machine has no Node, and its word is old unless it counts these Machines.
	joining := slices.ContainsFunc(members, func(m *facts.Machine) bool { return m.Node == "" })
	plane.MembersMatch = state.etcdHealthy && state.counted == len(members) && !joining && plane.Idle == ""
	if slices.ContainsFunc(members, func(m *facts.Machine) bool { return m.Nodeless && m.Node == "" }) {
		r.countByOwner(members, state)
	}
}

// countByOwner is for members without Nodes, where their owner's word is the only evidence of health.
func (r *references) countByOwner(members []*facts.Machine, state planeState) {
	started, settled := 0, 0
	for _, m := range members {
		if m.HasInstance() {
			started++
		}
		if m.HasInstance() && r.snapshot.Time.Sub(m.Created) > drain.JoinAllowance(m) {
			settled++
		}
	}
	plane := &r.snapshot.ControlPlane
	switch {
	case distribution.OfKind(plane.Manager.Kind) == distribution.Etcdadm && state.whole:
		plane.Members, plane.Available = started, started
	case distribution.OfKind(plane.Manager.Kind) == distribution.Etcdadm: // it does not say how many are down
		plane.Members, plane.Available = started, max(started-1, 0)
	case state.ready != nil:
		plane.Available = min(*state.ready, started)
		plane.Members = max(plane.Available, settled)
	}
}

// planeState is what the providers of control planes spell alike.
type planeState struct {
	replicas, counted    int
	etcdHealthy          bool
	ready                *int
	whole                bool
	failure, etcdTrouble string
	since                time.Time
	version              string
	conditions           []metav1.Condition
	// recent is false before v1.9. Only from v1.10 does it wait for its topology, but nothing tells those two apart.
	recent bool
}

func (o *providerObject) planeState() planeState {
	var spec struct {
		Replicas int
		Version  string
	}
	var status struct {
		Replicas       int
		ReadyReplicas  *int
		Ready          bool
		FailureMessage string
		Conditions     []metav1.Condition
		// V1Beta2 is where v1.9 and v1.10 keep the conditions of the next version.
		V1Beta2 struct{ Conditions []metav1.Condition }
	}
	_ = json.Unmarshal(o.Spec, &spec) // providers differ; take what fits
	_ = json.Unmarshal(o.Status, &status)
	state := planeState{replicas: spec.Replicas, ready: status.ReadyReplicas, whole: status.Ready, failure: status.FailureMessage}
	state.counted, state.version = status.Replicas, spec.Version
	state.recent = !strings.HasSuffix(o.APIVersion, "/v1beta1") || len(status.V1Beta2.Conditions) > 0
	state.conditions = slices.Concat(status.V1Beta2.Conditions, status.Conditions)
	for _, c := range status.Conditions {
		if strings.HasPrefix(c.Type, "EtcdClusterHealthy") && c.Status == metav1.ConditionTrue {
			state.etcdHealthy = true
		}
		if strings.HasPrefix(c.Type, "EtcdClusterHealthy") && c.Status != metav1.ConditionTrue {
			state.etcdTrouble, state.since = cmp.Or(c.Message, c.Reason), c.LastTransitionTime.Time
		}
	}
	return state
}
