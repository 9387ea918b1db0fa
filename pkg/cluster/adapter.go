package cluster

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// adapter holds all that is particular to one Machine API.
type adapter interface {
	machines() kube.Resource
	// resources lists every custom resource that it reads.
	resources() []kube.Resource
	home() string
	// homeOfFiles is the namespace of a manifest that names none.
	homeOfFiles(contextNamespace string) string
	// clusterOf names a Machine's workload cluster; empty if that is the cluster which holds the Machine.
	clusterOf(machine metav1.Object) string
	// remediationEvent is the reason of the event with which a health check condemns a Machine.
	remediationEvent() string
	// wants lists what else to read, given what has been read so far.
	wants(ctx context.Context, v *View, s *facts.Snapshot) []*listing
	// assemble adds the API's own objects to a snapshot that already has its nodes.
	assemble(v *View, s *facts.Snapshot)
}

// noErrorRecorded stands in for the message of a Machine that has failed without one.
const noErrorRecorded = "no error is recorded"

func adapters() []adapter {
	return []adapter{newOpenShift(), newClusterAPI("v1beta2"), newClusterAPI("v1beta1"), newLegacy()}
}

func refOf(group, kind string, object metav1.Object) model.Ref {
	return model.Ref{APIGroup: group, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: string(object.GetUID())}
}

func ownerOf(object metav1.Object) model.Ref {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return model.Ref{}
	}
	group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group
	return model.Ref{APIGroup: group, Kind: owner.Kind, Namespace: object.GetNamespace(), Name: owner.Name, UID: string(owner.UID)}
}

// newMachine fills in what every API's Machine has.
func newMachine(traits api.Traits, object metav1.Object) *facts.Machine {
	m := &facts.Machine{
		Ref: refOf(traits.Group, "Machine", object), API: traits, Owner: ownerOf(object),
		ResourceVersion: object.GetResourceVersion(), Created: object.GetCreationTimestamp().Time,
		Labels: object.GetLabels(), Annotations: object.GetAnnotations(), Finalizers: object.GetFinalizers(),
	}
	for _, owner := range object.GetOwnerReferences() {
		if string(owner.UID) != m.Owner.UID {
			m.OtherOwners = append(m.OtherOwners, owner)
		}
	}
	if detachment := record.DetachmentOf(m); detachment != nil && m.Owner.Name == "" {
		m.Owner, m.Detached = detachment.Set, true
	}
	if _, skipped := m.Annotations[traits.SkipDrainAnnotation]; skipped {
		m.Drain.Skipped = "it has annotation " + traits.SkipDrainAnnotation
	}
	if deleted := object.GetDeletionTimestamp(); deleted != nil {
		m.Deletion = &facts.Deletion{RequestedAt: deleted.Time, Since: deleted.Time}
	} else if !m.Created.IsZero() && !slices.Contains(m.Finalizers, traits.Finalizer) {
		m.Faults = append(m.Faults, facts.Fault{Kind: facts.FaultNoFinalizer, Key: traits.Finalizer, Object: m.Ref})
	}
	return m
}

func noteProgress(d *facts.Deletion, times ...metav1.Time) {
	for _, t := range times {
		if t.After(d.Since) {
			d.Since = t.Time
		}
	}
}

func addresses(own []string, node *corev1.Node) []string {
	if len(own) == 0 && node != nil {
		own = nodes.Addresses(node)
	}
	slices.Sort(own)
	return slices.Compact(own)
}

// shareRegion gives a cluster that states no region the one that its Machines agree on, and that to the Machines that lack one.
func shareRegion(s *facts.Snapshot) {
	var regions []string
	for _, m := range s.Machines {
		if region := m.Instance.Region; region != "" && !slices.Contains(regions, region) {
			regions = append(regions, region)
		}
	}
	if s.Cluster.Region != "" || len(regions) != 1 {
		return
	}
	s.Cluster.Region = regions[0]
	for _, m := range s.Machines {
		m.Instance.Region = regions[0]
	}
}

const pausedAnnotation = "cluster.x-k8s.io/paused"

// selectorOf is for the Machine APIs, where an absent selector matches everything.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	return drain.Selector(cmp.Or(selector, &metav1.LabelSelector{}))
}
