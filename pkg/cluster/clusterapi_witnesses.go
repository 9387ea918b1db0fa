package cluster

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// helperKinds are what an InfraMachine may have made, and be waiting for.
var helperKinds = map[string][]model.Ref{
	kindVSphereMachine: {{APIGroup: "ipam.cluster.x-k8s.io", Kind: "IPAddressClaim"}},
	"OpenStackMachine": {{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "OpenStackServer"}},
	"Metal3Machine": {
		{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "Metal3DataClaim"}, {APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "Metal3Data"},
	},
}

// wantWitnesses asks for the objects that only a diagnosis reads. From files it takes every kind of a provider that they hold.
func (a clusterAPI) wantWitnesses(v *View, want func(facts.Evidence, model.Ref)) {
	for _, object := range a.own(v) {
		machine := latest(object)
		bootstrap := machine.Spec.Bootstrap.ConfigRef
		want(facts.EvidenceWitnesses, model.Ref{APIGroup: bootstrap.APIGroup, Kind: bootstrap.Kind})
		if v.site.client.dump == nil && (!machine.Status.NodeRef.IsDefined() || machine.DeletionTimestamp != nil) {
			for _, helper := range helperKinds[machine.Spec.InfrastructureRef.Kind] {
				want(facts.EvidencePlacement, helper)
			}
		}
	}
	if cluster := clusterObject(v); cluster != nil && hasHostedPlane(cluster) {
		want(facts.EvidenceWitnesses, cluster.Spec.ControlPlaneRef.in(cluster.Namespace))
	}
	if d := v.site.client.dump; d != nil {
		for _, kind := range d.Kinds() {
			if ofProvider(kind) && !v.asked(kind.Kind) && v.asked("Cluster") {
				want(facts.EvidencePlacement, model.Ref{APIGroup: kind.Group, Kind: kind.Kind})
			}
		}
	}
}

// addWitnesses follows the references and the owners, from each Machine down and from the Cluster.
func (r *references) addWitnesses(read map[*facts.Machine]*clusterv1.Machine) {
	s, h := r.snapshot, newHearing(r.view, r.snapshot)
	unplaced := r.providerObjects()
	children := map[string][]*providerObject{} // by an owner's UID
	for _, key := range slices.Sorted(maps.Keys(unplaced)) {
		for _, owner := range unplaced[key].OwnerReferences {
			children[string(owner.UID)] = append(children[string(owner.UID)], unplaced[key])
		}
	}
	// descend returns an object after all that it owns, since those know best.
	var descend func(key string) []*facts.Witness
	descend = func(key string) (chain []*facts.Witness) {
		object := unplaced[key]
		if object == nil {
			return nil
		}
		delete(unplaced, key)
		for _, child := range children[string(object.UID)] {
			chain = append(chain, descend(child.Kind+"/"+child.Name)...)
		}
		return append(chain, h.hearProvider(object))
	}
	for _, m := range s.Machines {
		machine := read[m]
		infra, bootstrap := machine.Spec.InfrastructureRef, machine.Spec.Bootstrap.ConfigRef
		m.Chain = slices.Concat(descend(bootstrap.Kind+"/"+bootstrap.Name), descend(infra.Kind+"/"+infra.Name))
		m.Chain = append(m.Chain, h.hear(api.ClusterAPI.Group, "Machine", machine, reencode(machine.Status)))
	}
	if r.cluster != nil {
		infra, plane := r.cluster.Spec.InfrastructureRef, r.cluster.Spec.ControlPlaneRef
		s.Witnesses = descend(infra.Kind + "/" + infra.Name)
		if object := unplaced[plane.Kind+"/"+plane.Name]; object != nil {
			delete(unplaced, plane.Kind+"/"+plane.Name)
			s.Witnesses = append(s.Witnesses, overseeing(h.hearProvider(object)))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(unplaced)) {
		if object := unplaced[key]; object.Labels[clusterv1.ClusterNameLabel] == r.view.site.cluster || object.Name == s.ControlPlane.Manager.Name {
			w := h.hearProvider(object)
			w.Oversees = ownsPlane(w.Ref)
			s.Witnesses = append(s.Witnesses, w)
		}
	}
	h.hearHosts(r.view, s)
	h.addNodes(s)
	h.hearNodePools(r.view, s)
	r.hearOwners(h)
}

// providerObjects are by kind and name.
func (r *references) providerObjects() map[string]*providerObject {
	all := maps.Clone(r.infra)
	for _, evidence := range []facts.Evidence{facts.EvidenceWitnesses, facts.EvidencePlacement} {
		for _, object := range objects[*providerObject](r.view, evidence) {
			all[object.Kind+"/"+object.Name] = object
		}
	}
	return all
}

// hearOwners ends with the Cluster, which only repeats the others.
func (r *references) hearOwners(h hearing) {
	for _, kind := range []string{"MachineSet", "MachineDeployment", "Cluster"} {
		for _, key := range slices.Sorted(maps.Keys(r.owners)) {
			o := r.owners[key]
			if o.Kind != kind || o != r.cluster && o.Spec.ClusterName != r.view.site.cluster {
				continue
			}
			w := overseeing(h.hear(api.ClusterAPI.Group, kind, o, o.Status))
			w.Paused = w.Paused || o.Spec.Paused
			if o.Spec.Strategy.Type == onDelete || o.Spec.Rollout.Strategy.Type == onDelete { // it rolls only as fast as someone deletes
				w.Statements = slices.DeleteFunc(w.Statements, func(s facts.Statement) bool { return s.Kind == facts.Activity })
			}
			r.snapshot.Witnesses = append(r.snapshot.Witnesses, w)
		}
	}
}

const onDelete = "OnDelete"

func clusterAPIJoining(machine *clusterv1.Machine) facts.Joining {
	ref := machine.Spec.Bootstrap.ConfigRef
	joining := facts.Joining{LacksData: ref.Name != "" && machine.Spec.Bootstrap.DataSecretName == nil}
	if ref.Name != "" {
		joining.Bootstrap = model.Ref{APIGroup: ref.APIGroup, Kind: ref.Kind, Namespace: machine.Namespace, Name: ref.Name}
	}
	for kind, at := range map[string]*time.Time{
		"BootstrapReady": &joining.DataAt, clusterv1.MachineBootstrapConfigReadyCondition: &joining.DataAt,
		clusterv1.MachineInfrastructureReadyCondition: &joining.InstanceAt, clusterv1.MachineUpdatingCondition: &joining.UpdatingSince,
	} {
		if c := conditionOf(machine, kind); c.Status == metav1.ConditionTrue {
			*at = c.LastTransitionTime.Time
		}
	}
	return joining
}

// providerListing finds the pods of every provider, by the label that clusterctl requires of them.
func providerListing(v *View) *listing {
	if !v.intent.Diagnose {
		return nil
	}
	return v.listing(facts.EvidenceProviders, kube.Query{Resource: kube.Pods, Labels: clusterv1.ProviderNameLabel, Cached: true})
}

func providerControllers(v *View) []facts.ProviderController {
	var all []facts.ProviderController
	for _, pod := range objects[*corev1.Pod](v, facts.EvidenceProviders) {
		if drain.Finished(pod) || !mayWatch(pod, v.site.namespace) {
			continue
		}
		found := facts.ProviderController{Label: pod.Labels[clusterv1.ProviderNameLabel], Deployment: deploymentOfPod(pod), Pod: pod}
		if !containerReady(pod, "manager") {
			found.Down = "its pod " + pod.Name + " is " + podTrouble(pod)
		}
		i := slices.IndexFunc(all, func(other facts.ProviderController) bool { return other.Label == found.Label })
		if i < 0 {
			all = append(all, found)
		} else if all[i].Down != "" {
			all[i] = found
		}
	}
	return all
}

// deploymentOfPod is the pod itself where its name does not show a Deployment.
func deploymentOfPod(pod *corev1.Pod) model.Ref {
	owner := ownerOf(pod)
	hash := strings.LastIndex(owner.Name, "-")
	if owner.Kind != "ReplicaSet" || hash < 0 {
		return model.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	}
	return model.Ref{APIGroup: "apps", Kind: "Deployment", Namespace: pod.Namespace, Name: owner.Name[:hash]}
}
