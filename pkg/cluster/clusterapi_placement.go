package cluster

import (
	"encoding/json"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
)

// These kinds say where an instance is, or how it is marked, which its InfraMachine does not.
const (
	kindEKSControlPlane = "AWSManagedControlPlane"
	kindVSphereMachine  = "VSphereMachine"
	kindVSphereVM       = "VSphereVM"
)

// placement is what those objects say, as clues for the provider.
type placement struct {
	clusterSpec json.RawMessage
	// vms holds each VSphereVM by the name of its VSphereMachine.
	vms map[string]json.RawMessage
}

func (r *references) readPlacement() placement {
	p := placement{vms: map[string]json.RawMessage{}}
	if ref := r.infraCluster(); r.infra[ref.Kind+"/"+ref.Name] != nil {
		p.clusterSpec = r.infra[ref.Kind+"/"+ref.Name].Spec
	}
	for _, object := range objects[*providerObject](r.view, facts.EvidencePlacement) {
		if object.Kind == kindEKSControlPlane && r.cluster != nil && r.cluster.Spec.ControlPlaneRef.Name == object.Name {
			p.clusterSpec = object.Spec
		}
		for _, owner := range object.OwnerReferences {
			if object.Kind == kindVSphereVM && owner.Kind == kindVSphereMachine {
				p.vms[owner.Name], _ = json.Marshal(object) // it was decoded from JSON
			}
		}
	}
	return p
}

// placeCluster says where a cluster is that has no Machine to show it.
func (r *references) placeCluster(s *facts.Snapshot) {
	place := provider.Identify(provider.Clues{Kind: strings.TrimSuffix(s.Cluster.Platform, "Managed"), ClusterSpec: r.placement.clusterSpec})
	s.Places, s.Cluster.Region = append(s.Places, place), place.Region
}
