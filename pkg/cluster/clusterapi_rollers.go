package cluster

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// strategy is how a MachineDeployment or a control plane rolls.
type strategy struct {
	Type          string `json:"type"`
	RollingUpdate struct {
		MaxSurge       *intstr.IntOrString `json:"maxSurge"`
		MaxUnavailable *intstr.IntOrString `json:"maxUnavailable"`
		// DeletePolicy is v1beta1's place for the order.
		DeletePolicy string `json:"deletePolicy"`
	} `json:"rollingUpdate"`
}

// planeRollout holds each place where a control plane's provider states its strategy.
type planeRollout struct {
	Replicas        int      `json:"replicas"`
	RolloutStrategy strategy `json:"rolloutStrategy"`
	Rollout         struct {
		Strategy strategy `json:"strategy"`
	} `json:"rollout"`
}

func (r *references) addRollers() {
	s := r.snapshot
	for _, key := range slices.Sorted(maps.Keys(r.infra)) {
		object := r.infra[key]
		owns := func(m *facts.Machine) bool {
			return m.ControlPlane() && m.Owner.Kind == object.Kind && m.Owner.Name == object.Name
		}
		if i := slices.IndexFunc(s.Machines, owns); i >= 0 {
			s.Rollers = append(s.Rollers, planeRoller(s.Machines[i].Owner, object))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(r.owners)) {
		o := r.owners[key]
		if o.Kind != "MachineDeployment" || o.Spec.ClusterName != r.view.site.cluster {
			continue
		}
		chosen := cmp.Or(o.Spec.Rollout.Strategy, o.Spec.Strategy)
		s.Rollers = append(s.Rollers, facts.Roller{
			Ref: refOf(api.ClusterAPI.Group, o.Kind, o), Replicas: int(ptr.Deref(o.Spec.Replicas, 1)), Paused: o.Spec.Paused || isPaused(o),
			MaxSurge:       ptr.Deref(chosen.RollingUpdate.MaxSurge, intstr.FromInt32(1)),
			MaxUnavailable: ptr.Deref(chosen.RollingUpdate.MaxUnavailable, intstr.FromInt32(0)),
			OnDelete:       chosen.Type == onDelete, Order: cmp.Or(o.Spec.Deletion.Order, chosen.RollingUpdate.DeletePolicy),
		})
	}
}

func planeRoller(ref model.Ref, object *providerObject) facts.Roller {
	var spec planeRollout
	_ = json.Unmarshal(object.Spec, &spec) // providers differ; take what fits
	chosen := cmp.Or(spec.Rollout.Strategy, spec.RolloutStrategy)
	return facts.Roller{
		Ref: ref, Replicas: spec.Replicas, Paused: isPaused(object), Order: "Oldest", OnDelete: chosen.Type == onDelete,
		MaxSurge: ptr.Deref(chosen.RollingUpdate.MaxSurge, intstr.FromInt32(1)),
	}
}
