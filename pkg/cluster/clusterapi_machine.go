package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// references indexes the objects that Cluster API Machines point to.
type references struct {
	view       *View
	snapshot   *facts.Snapshot
	cluster    *owner
	owners     map[string]*owner          // by kind/name
	infra      map[string]*providerObject // by kind/name
	nodes      map[string]*corev1.Node    // by providerID
	placement  placement
	rules      []*clusterv1.MachineDrainRule
	namespaces []*corev1.Namespace
	updating   []metav1.Object
}

func newReferences(v *View, s *facts.Snapshot) *references {
	r := &references{
		view: v, snapshot: s, owners: map[string]*owner{}, infra: map[string]*providerObject{}, nodes: map[string]*corev1.Node{},
		rules:      objects[*clusterv1.MachineDrainRule](v, facts.EvidenceDrainRules),
		namespaces: objects[*corev1.Namespace](v, facts.EvidenceDrainRules),
	}
	for _, o := range slices.Concat(objects[*owner](v, facts.EvidenceReferences), objects[*owner](v, facts.EvidenceSets)) {
		r.owners[o.Kind+"/"+o.Name] = o
	}
	r.cluster = clusterObject(v)
	for _, evidence := range []facts.Evidence{facts.EvidenceReferences, facts.EvidenceInfraCluster, facts.EvidenceControlPlane} {
		for _, object := range objects[*providerObject](v, evidence) {
			r.infra[object.Kind+"/"+object.Name] = object
		}
	}
	r.placement = r.readPlacement()
	r.addUpdating()
	for _, node := range s.Nodes {
		if node.Spec.ProviderID != "" {
			r.nodes[node.Spec.ProviderID] = node
		}
	}
	return r
}

func (r *references) machine(traits api.Traits, object metav1.Object, machine *clusterv1.Machine) *facts.Machine {
	m := newMachine(traits, object)
	m.Joining = clusterAPIJoining(machine)
	m.Cluster, m.Phase, m.Node = machine.Spec.ClusterName, machine.Status.Phase, machine.Status.NodeRef.Name
	plane := r.addRole(m)
	if old := deprecated(machine); old.FailureMessage != nil || old.FailureReason != nil { //nolint:staticcheck // older controllers set them
		m.Error = cmp.Or(ptr.Deref(old.FailureMessage, ""), string(ptr.Deref(old.FailureReason, ""))) //nolint:staticcheck // as above
	}
	if m.Phase == string(clusterv1.MachinePhaseFailed) { //nolint:staticcheck // as above
		m.Error = cmp.Or(m.Error, noErrorRecorded)
	}
	r.addInstance(m, object, machine)
	m.Complaint = cmp.Or(clusterAPIComplaint(m, machine), r.clusterComplaint())
	m.Outdated = r.outdated(m, machine)
	r.addFaults(m)
	r.addDrainPolicy(m, machine)
	m.Hooks = hooksOf(m, plane)
	r.addComponents(m, machine, plane)
	if m.Deletion != nil {
		addClusterAPIStage(m, machine)
	}
	return m
}

func (r *references) addInstance(m *facts.Machine, object metav1.Object, machine *clusterv1.Machine) {
	ref := machine.Spec.InfrastructureRef
	clues := provider.Clues{
		ProviderID: machine.Spec.ProviderID, Kind: ref.Kind, Name: cmp.Or(ref.Name, m.Name), Namespace: m.Namespace, Cluster: m.Cluster,
		Zone: machine.Spec.FailureDomain, OwnershipTag: provider.OwnershipTag(api.ClusterAPI.Group, m.Cluster),
		MachineName: m.Name, ClusterSpec: r.placement.clusterSpec, VM: r.placement.vms[ref.Name],
	}
	for _, address := range machine.Status.Addresses {
		clues.Addresses = append(clues.Addresses, address.Address)
	}
	var infraObject metav1.Object
	if infra := r.infra[ref.Kind+"/"+ref.Name]; infra != nil {
		infraObject, m.Infra = infra, infra.model(r.view.site.knownInfra(ref.APIGroup, ref.Kind))
		clues.Annotations = infra.Annotations
		clues.Spec, clues.Status, clues.ProviderID = infra.Spec, infra.Status, cmp.Or(clues.ProviderID, infra.providerID())
		if len(infra.Finalizers) == 0 && !m.Created.IsZero() && m.Deletion == nil && clues.ProviderID != "" {
			m.Faults = append(m.Faults, facts.Fault{Kind: facts.FaultNoFinalizer, Object: m.Infra.Ref})
		}
	} else if r.gone(model.Ref{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}) && m.Deletion == nil {
		missing := model.Ref{APIGroup: ref.APIGroup, Kind: ref.Kind, Namespace: m.Namespace, Name: ref.Name}
		m.Faults = append(m.Faults, facts.Fault{Kind: facts.FaultNoInfra, Object: missing})
	}
	node := r.nodes[clues.ProviderID]
	if named := r.snapshot.Nodes[m.Node]; node == nil && named != nil {
		if clues.ProviderID == "" || named.Spec.ProviderID == "" {
			node = named
		} else {
			delete(r.snapshot.Nodes, m.Node) // a namesake on another instance
		}
	}
	if node != nil {
		m.Node, clues.ProviderID = node.Name, cmp.Or(clues.ProviderID, node.Spec.ProviderID)
	}
	clues.Addresses = addresses(clues.Addresses, node)
	m.Instance = r.view.identify(object, infraObject, clues)
	m.Hosts = hostSelector(m.Instance.Provider, clues.Spec)
}
