package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
)

// appliedByRancher is on what Rancher generates, and writes again whenever it changes.
const appliedByRancher = "objectset.rio.cattle.io/owner-gvk"

// topology is what both versions of a Cluster's spell alike.
type topology struct {
	Version string `json:"version"`
	Workers struct {
		MachineDeployments []topologyEntry `json:"machineDeployments"`
	} `json:"workers"`
}

type topologyEntry struct {
	Name     string `json:"name"`
	Replicas *int32 `json:"replicas"`
}

// addCountOwner finds the highest object that states a set's count. A change further down would be put back, after a Machine has gone.
func (r *references) addCountOwner(set *facts.Set, o *owner) {
	top := o
	if ref := ownerOf(o); ref.Kind == "MachineDeployment" {
		top = r.deploymentOf(o)
		if top == nil {
			set.Unscalable = cmp.Or(r.snapshot.Unread(facts.EvidenceReferences, ""), "its MachineDeployment "+ref.Name+" is gone")
			return
		}
	}
	_, ofTopology := top.Labels[clusterv1.ClusterTopologyOwnedLabel]
	switch foreign := ownerOf(top); {
	case ofTopology:
		r.sizeByTopology(set, top)
	case top.Annotations[nodePoolAnnotation] != "":
		r.sizeByNodePool(set, top)
	case top.Annotations[appliedByRancher] != "":
		set.Unscalable = "Rancher owns the count of " + top.Kind + " " + top.Name + ", so change its machine pool there"
	case foreign.Name != "" && foreign.Kind != "Cluster":
		set.Unscalable = fmt.Sprintf("%s %s controls %s %s, and may put its count back", foreign.Kind, foreign.Name, top.Kind, top.Name)
	default:
		r.sizeBy(set, top, ownCount(top))
	}
	if top != o {
		set.Rolling = r.isRolling(top, o)
		set.Unscalable = cmp.Or(set.Unscalable, r.whyNotPassedOn(top, set))
	}
}

// count is where an object states a set's replicas. pool is empty except in a topology.
type count struct {
	field, pool string
	replicas    *int32
}

func ownCount(o *owner) count { return count{field: kube.ReplicasField, replicas: o.Spec.Replicas} }

func (r *references) sizeBy(set *facts.Set, countOwner *owner, c count) {
	kind := countOwner.GroupVersionKind()
	set.CountOwner = &facts.CountOwner{Ref: refOf(kind.Group, kind.Kind, countOwner), Version: kind.Version, Shared: true}
	set.CountOwner.Field, set.CountOwner.Pool = c.field, c.pool
	set.CountOwner.Replicas = int(ptr.Deref(c.replicas, 1))
	set.CountOwner.ResourceVersion = countOwner.ResourceVersion
	set.GitOps = gitOpsOwning(countOwner, c.pool)
	set.Annotations = machineset.Own(countOwner.Annotations, func(name string) bool {
		// The marker of a set that a rollout has removed is shown by those in use.
		exists := slices.ContainsFunc(objects[*owner](r.view, facts.EvidenceSets), func(o *owner) bool { return o.Name == name })
		if name == set.Name {
			return false
		}
		return exists || set.Replicas == 0
	})
}

func (r *references) sizeByTopology(set *facts.Set, deployment *owner) {
	if r.cluster == nil {
		set.Unscalable = "its Cluster, whose topology may own its count, was not read"
		return
	}
	topology := r.cluster.Spec.Topology
	entries := topology.Workers.MachineDeployments
	name := deployment.Labels[clusterv1.ClusterTopologyMachineDeploymentNameLabel]
	i := slices.IndexFunc(entries, func(entry topologyEntry) bool { return entry.Name == name })
	switch {
	case i < 0:
		set.Unscalable = "the Cluster's topology no longer has " + name
		return
	case entries[i].Replicas == nil:
		r.sizeBy(set, deployment, ownCount(deployment))
		return
	}
	field := fmt.Sprintf("/spec/topology/workers/machineDeployments/%d/replicas", i)
	r.sizeBy(set, r.cluster, count{field, name, entries[i].Replicas})
	if isPaused(r.cluster) {
		set.Unscalable = "Cluster " + r.cluster.Name + " is paused"
	} else if topology.Version != deployment.Spec.Template.Spec.Version {
		set.Unscalable = "an upgrade to " + topology.Version + " is pending, and until then the topology passes on no change"
	}
}

func (r *references) sizeByNodePool(set *facts.Set, top *owner) {
	path := top.Annotations[nodePoolAnnotation]
	pools := objects[*owner](r.view, facts.EvidenceNodePools)
	i := slices.IndexFunc(pools, func(pool *owner) bool { return keyOf(pool) == path })
	switch {
	case i < 0:
		set.Unscalable = cmp.Or(r.snapshot.Unread(facts.EvidenceNodePools, ""), "NodePool "+path+", which owns its count, was not found")
	case pools[i].Spec.Replicas != nil:
		r.sizeBy(set, pools[i], ownCount(pools[i]))
	default: // it autoscales
		r.sizeBy(set, top, ownCount(top))
		if set.Autoscaler != nil {
			set.Autoscaler.Name, set.Autoscaler.Clamps = "NodePool "+path, true
		}
	}
}

// whyNotPassedOn is empty if a change of a deployment's count would reach this set, and no other.
func (r *references) whyNotPassedOn(deployment *owner, set *facts.Set) string {
	if idle := r.idle(deployment); idle != "" {
		return "MachineDeployment " + deployment.Name + " is " + idle
	}
	if set.Rolling {
		return "MachineDeployment " + deployment.Name + " is rolling out, and would choose for itself which of its sets to resize"
	}
	return ""
}

func (r *references) isRolling(deployment, set *owner) bool {
	rolling := len(templateDrift(set.Spec.Template.Spec, deployment.Spec.Template.Spec)) > 0
	for _, other := range r.owners {
		isSibling := other != set && other.Kind == "MachineSet" && r.deploymentOf(other) == deployment
		if isSibling && ptr.Deref(other.Spec.Replicas, 1) > 0 {
			rolling = true
		}
	}
	return rolling
}
