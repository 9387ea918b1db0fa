package cluster

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// gone is true of an object that was looked for, and is not there.
func (r *references) gone(ref model.Ref) bool {
	key := ref.Kind + "/" + ref.Name
	listed := r.view.read(ref.Kind, facts.EvidenceReferences, facts.EvidenceSets, facts.EvidenceInfraCluster, facts.EvidenceControlPlane)
	if r.owners[key] != nil || r.infra[key] != nil {
		return false
	}
	return listed || r.view.site.unserved(ref.APIGroup, ref.Kind)
}

// infraCluster is zero where the Cluster names none, or was not read.
func (r *references) infraCluster() model.Ref {
	if r.cluster == nil {
		return model.Ref{}
	}
	return r.cluster.Spec.InfrastructureRef.in(r.cluster.Namespace)
}

// object is nil if it is gone or was not read.
func (r *references) object(ref model.Ref) metav1.Object {
	key := ref.Kind + "/" + ref.Name
	if owner := r.owners[key]; owner != nil {
		return owner
	}
	if object := r.infra[key]; object != nil {
		return object
	}
	return nil
}

// addFaults follows a Machine's references, to the Cluster, its owners and its infrastructure.
func (r *references) addFaults(m *facts.Machine) {
	if r.view.site.mirrors[m.Name] {
		m.Faults = []facts.Fault{{Kind: facts.FaultMirror, Key: "MachineAPI"}}
		return
	}
	cluster := model.Ref{APIGroup: api.ClusterAPI.Group, Kind: "Cluster", Namespace: m.Namespace, Name: m.Cluster}
	if r.gone(cluster) {
		m.Faults = append(m.Faults, facts.Fault{Kind: facts.FaultNoOwner, Object: cluster})
	}
	if r.cluster != nil && r.cluster.Spec.Paused {
		m.Faults = append(m.Faults, facts.Fault{Kind: facts.FaultPaused, Object: cluster})
	} else if _, paused := m.Annotations[pausedAnnotation]; paused {
		m.Faults = append(m.Faults, facts.Fault{Kind: facts.FaultPaused, Key: pausedAnnotation, Object: m.Ref})
	}
	r.follow(m, m.Owner, facts.FaultNoOwner, facts.FaultOwnerPaused)
	if set := r.owners[m.Owner.Kind+"/"+m.Owner.Name]; set != nil {
		r.follow(m, ownerOf(set), facts.FaultNoOwner, facts.FaultOwnerPaused)
	}
	if m.ControlPlane() && !ownsPlane(m.Owner) && r.cluster != nil {
		r.follow(m, r.cluster.Spec.ControlPlaneRef.in(m.Namespace), facts.FaultNoOwner, facts.FaultOwnerPaused)
	}
	if m.Infra != nil {
		r.follow(m, m.Infra.Ref, facts.FaultNoInfra, facts.FaultInfraPaused)
	}
	r.follow(m, r.infraCluster(), facts.FaultNoInfraCluster, facts.FaultInfraPaused)
}

func (r *references) follow(m *facts.Machine, ref model.Ref, ifGone, ifPaused facts.FaultKind) {
	if r.gone(ref) {
		m.Faults = append(m.Faults, facts.Fault{Kind: ifGone, Object: ref})
	} else if object := r.object(ref); object != nil && isPaused(object) {
		m.Faults = append(m.Faults, facts.Fault{Kind: ifPaused, Key: pausedAnnotation, Object: ref})
	}
}

// clusterComplaint is the InfraCluster's error, such as that its credentials have expired; nil if it has none.
func (r *references) clusterComplaint() *facts.Complaint {
	ref := r.infraCluster()
	object := r.infra[ref.Kind+"/"+ref.Name]
	if object == nil || isPaused(object) {
		return nil
	}
	if message := object.model(kube.Resource{}).Error; message != "" {
		return &facts.Complaint{Source: ref.Kind + " " + ref.Name, Message: message}
	}
	return nil
}
