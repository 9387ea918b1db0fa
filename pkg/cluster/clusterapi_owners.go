package cluster

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// owner is what both versions of Cluster, MachineSet and MachineDeployment spell alike.
type owner struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ClusterName          string               `json:"clusterName"`
		Paused               bool                 `json:"paused"`
		Replicas             *int32               `json:"replicas"`
		Selector             metav1.LabelSelector `json:"selector"`
		InfrastructureRef    reference            `json:"infrastructureRef"`
		ControlPlaneRef      reference            `json:"controlPlaneRef"`
		ControlPlaneEndpoint endpoint             `json:"controlPlaneEndpoint"`
		Template             struct {
			Metadata clusterv1.ObjectMeta `json:"metadata"`
			Spec     machineTemplate      `json:"spec"`
		} `json:"template"`
		Topology topology `json:"topology"`
		// The first is v1beta1's, and the second v1beta2's.
		Strategy strategy `json:"strategy"`
		Rollout  struct {
			Strategy strategy `json:"strategy"`
		} `json:"rollout"`
		Deletion struct {
			Order string `json:"order"`
		} `json:"deletion"`
	} `json:"spec"`
	Status anyStatus `json:"status"`
}

type endpoint struct {
	Host string `json:"host"`
	Port int    `json:"port"`
}

// machineTemplate is the part of a template whose change takes a new Machine.
type machineTemplate struct {
	Version           string    `json:"version"`
	InfrastructureRef reference `json:"infrastructureRef"`
	Bootstrap         struct {
		ConfigRef reference `json:"configRef"`
	} `json:"bootstrap"`
}

// reference has the fields of both versions.
type reference struct {
	APIGroup   string `json:"apiGroup"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
}

func (r reference) in(namespace string) model.Ref {
	group := cmp.Or(r.APIGroup, schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).Group)
	return model.Ref{APIGroup: group, Kind: r.Kind, Namespace: namespace, Name: r.Name}
}

// clusterObject is nil if the site's Cluster is missing or was not read.
func clusterObject(v *View) *owner {
	for _, o := range objects[*owner](v, facts.EvidenceReferences) {
		if o.Kind == "Cluster" && o.Name == v.site.cluster {
			return o
		}
	}
	return nil
}

func isPaused(object metav1.Object) bool {
	_, paused := object.GetAnnotations()[pausedAnnotation]
	return paused
}

// idle says why the controller of an object in this cluster does nothing; empty if it works.
func (r *references) idle(object metav1.Object) string {
	switch {
	case object.GetDeletionTimestamp() != nil:
		return "being deleted"
	case isPaused(object):
		return "paused"
	case r.cluster != nil && r.cluster.Spec.Paused:
		return "paused along with its Cluster"
	}
	return ""
}

// deploymentOf is nil for a set that has none, or whose own was not read.
func (r *references) deploymentOf(set *owner) *owner {
	ref := ownerOf(set)
	return r.owners[ref.Kind+"/"+ref.Name]
}

// owed counts the replicas that a deployment has passed to none of its sets, and charges them to the newest.
func (r *references) owed(deployment, set *owner) int {
	owed := int(ptr.Deref(deployment.Spec.Replicas, 0))
	for _, other := range r.owners {
		if other.Kind != "MachineSet" || r.deploymentOf(other) != deployment {
			continue
		}
		if other.CreationTimestamp.After(set.CreationTimestamp.Time) {
			return 0
		}
		owed -= int(ptr.Deref(other.Spec.Replicas, 1))
	}
	return max(owed, 0)
}

func (r *references) set(o *owner) *facts.Set {
	set := &facts.Set{
		Ref: refOf(api.ClusterAPI.Group, "MachineSet", o), Replicas: int(ptr.Deref(o.Spec.Replicas, 1)), Selector: selectorOf(&o.Spec.Selector),
		Labels: o.Spec.Template.Metadata.Labels, Settled: o.Status.ObservedGeneration >= o.Generation, CountsDeleting: true,
	}
	set.Idle = r.idle(o)
	countOwner := o
	if deployment := r.deploymentOf(o); deployment != nil {
		countOwner, set.Owed, set.Deployment = deployment, r.owed(deployment, o), deployment.Name
	}
	// HyperShift sets both bounds to zero where it does not autoscale. An earlier revision's empty set never grows.
	bounds := autoscaler(countOwner.Annotations, "cluster.x-k8s.io/cluster-api-autoscaler-node-group-")
	if bounds != nil && bounds.Max > 0 && set.Replicas > 0 && !isPaused(countOwner) {
		set.Autoscaler = bounds
	}
	set.Trouble = r.trouble(o)
	set.Capacity = capacityIn(countOwner.Annotations)
	r.addCountOwner(set, o)
	set.Unscalable = cmp.Or(r.updateInPlace(o), set.Unscalable)
	return set
}

// trouble says why a set makes no Machines; empty if nothing is seen against that.
func (r *references) trouble(set *owner) string {
	// From v1.12 every set of a deployment has it, and the current one says false.
	if value, present := set.Annotations[clusterv1.DisableMachineCreateAnnotation]; present && value != "false" {
		return "it has annotation " + clusterv1.DisableMachineCreateAnnotation
	}
	if r.cluster != nil && r.cluster.DeletionTimestamp != nil {
		return "its Cluster is being deleted"
	}
	if infra := r.infraCluster(); r.gone(infra) {
		return infra.Kind + " " + infra.Name + " is gone"
	}
	for _, c := range set.Status.Conditions {
		blocked := c.Type == clusterv1.MachineSetScalingUpCondition && strings.Contains(c.Message, "blocked")
		notCreated := c.Type == "MachinesCreated" && c.Status == string(metav1.ConditionFalse)
		if blocked || notCreated {
			return cmp.Or(c.Message, c.Reason)
		}
	}
	return ""
}
