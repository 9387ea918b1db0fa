package cluster

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
)

const (
	// clusterAPIHome is where OpenShift keeps its Cluster API Machines.
	clusterAPIHome  = "openshift-cluster-api"
	clusterAPILease = "controller-leader-election-capi"
)

type clusterAPI struct{ api api.Traits }

func newClusterAPI(version string) clusterAPI {
	traits := api.ClusterAPI
	traits.Version = version
	// v1beta2 came with v1.11, long after an annotation had begun to outrank ill health.
	traits.UnhealthyTies = version == "v1beta1"
	return clusterAPI{traits}
}

func (a clusterAPI) machines() kube.Resource {
	if a.api.Version == "v1beta1" {
		return kube.ResourceOf[clusterv1beta1.Machine](api.ClusterAPI.Group, a.api.Version, "machines", "Machine")
	}
	return kube.ResourceOf[clusterv1.Machine](api.ClusterAPI.Group, a.api.Version, "machines", "Machine")
}

func (a clusterAPI) owners(kind string) kube.Resource {
	return kube.ResourceOf[owner](api.ClusterAPI.Group, a.api.Version, strings.ToLower(kind)+"s", kind)
}

func (a clusterAPI) drainRules() kube.Resource {
	return kube.ResourceOf[clusterv1.MachineDrainRule](api.ClusterAPI.Group, a.api.Version, "machinedrainrules", "MachineDrainRule")
}

func (a clusterAPI) resources() []kube.Resource {
	return []kube.Resource{
		hosts, nodePools,
		a.machines(), a.owners("Cluster"), a.owners("MachineSet"), a.owners("MachineDeployment"), a.drainRules(), a.healthChecks(),
	}
}

func (a clusterAPI) remediationEvent() string { return "MachineMarkedUnhealthy" }

func (a clusterAPI) home() string { return clusterAPIHome }

func (a clusterAPI) homeOfFiles(contextNamespace string) string {
	return cmp.Or(contextNamespace, metav1.NamespaceDefault)
}

func (a clusterAPI) clusterOf(machine metav1.Object) string { return latest(machine).Spec.ClusterName }

// latest converts a Machine with upstream's own conversion, so that there is one shape to read.
func latest(object metav1.Object) *clusterv1.Machine {
	switch machine := object.(type) {
	case *clusterv1.Machine:
		return machine
	case *clusterv1beta1.Machine:
		converted := &clusterv1.Machine{}
		_ = clusterv1beta1.Convert_v1beta1_Machine_To_v1beta2_Machine(machine, converted, nil) // no part of it can fail
		// Upstream leaves these references to its webhook.
		ref := machine.Spec.InfrastructureRef
		converted.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{
			APIGroup: ref.GroupVersionKind().Group, Kind: ref.Kind, Name: ref.Name,
		}
		if config := machine.Spec.Bootstrap.ConfigRef; config != nil {
			converted.Spec.Bootstrap.ConfigRef = clusterv1.ContractVersionedObjectReference{
				APIGroup: config.GroupVersionKind().Group, Kind: config.Kind, Name: config.Name,
			}
		}
		return converted
	}
	return &clusterv1.Machine{}
}

func (a clusterAPI) own(v *View) []metav1.Object {
	return slices.DeleteFunc(objects[metav1.Object](v, facts.EvidenceMachines), func(object metav1.Object) bool {
		return a.clusterOf(object) != v.site.cluster
	})
}

func (a clusterAPI) wants(ctx context.Context, v *View, s *facts.Snapshot) []*listing {
	in := func(r kube.Resource) kube.Query { return kube.Query{Resource: r, Namespace: s.Namespace} }
	listings := []*listing{
		v.listing(facts.EvidenceReferences, in(a.owners("Cluster"))),
		v.listing(facts.EvidenceReferences, in(a.owners("MachineDeployment"))),
		v.listing(facts.EvidenceSets, in(a.owners("MachineSet"))),
	}
	listings = slices.Concat(listings, a.providerListings(ctx, v), nodePoolListings(v))
	if v.outline() {
		return listings
	}
	listings = append(listings,
		v.listing(facts.EvidenceDrainRules, in(a.drainRules())),
		v.listing(facts.EvidenceHealthChecks, in(a.healthChecks())),
		providerListing(v),
	)
	listings = append(listings, a.controllerListings(v, s)...)
	if slices.ContainsFunc(s.Machines, onHost) {
		listings = append(listings, v.listing(facts.EvidenceHosts, in(hosts)))
	}
	selectsNamespaces := func(p clusterv1.MachineDrainRulePodSelector) bool { return !selectorOf(p.NamespaceSelector).Empty() }
	for _, rule := range objects[*clusterv1.MachineDrainRule](v, facts.EvidenceDrainRules) {
		if slices.ContainsFunc(rule.Spec.Pods, selectsNamespaces) {
			listings = append(listings, v.workloadListing(kindOf(facts.EvidenceDrainRules), kube.Query{Resource: kube.Namespaces}))
		}
	}
	return listings
}

func (a clusterAPI) assemble(v *View, s *facts.Snapshot) {
	config := v.site.client.config
	s.CLI = append([]string{a.api.CLI}, config.Flags...)
	s.WorkloadCLI = s.CLI
	switch {
	case config.Workload != nil:
		s.WorkloadCLI = append([]string{a.api.CLI}, config.WorkloadFlags...)
	case v.workload != v.site.client.source || s.Offline:
		s.WorkloadCLI = []string{"kubectl", "--kubeconfig", v.site.cluster + ".kubeconfig"}
	}
	r := newReferences(v, s)
	s.Cluster.InfraID = v.site.cluster
	if cluster := r.cluster; cluster != nil {
		s.Paused = cluster.Spec.Paused
		s.Cluster.ClusterID, s.Cluster.Platform = string(cluster.UID), strings.TrimSuffix(cluster.Spec.InfrastructureRef.Kind, "Cluster")
	}
	for _, set := range objects[*owner](v, facts.EvidenceSets) {
		if cmp.Or(set.Spec.ClusterName, v.site.cluster) == v.site.cluster {
			s.Sets = append(s.Sets, r.set(set))
		}
	}
	for _, object := range objects[*bareMetalHost](v, facts.EvidenceHosts) {
		s.Hosts = append(s.Hosts, object.host())
	}
	for _, check := range objects[*clusterAPIHealthCheck](v, facts.EvidenceHealthChecks) {
		if check.Spec.ClusterName == v.site.cluster {
			s.HealthChecks = append(s.HealthChecks, check.model())
		}
	}
	read := map[*facts.Machine]*clusterv1.Machine{}
	for _, object := range a.own(v) {
		machine := latest(object)
		m := r.machine(a.api, object, machine)
		s.Machines, read[m] = append(s.Machines, m), machine
	}
	if len(s.Machines) == 0 {
		r.placeCluster(s)
	}
	r.addControlPlane()
	r.skipDrains()
	r.checkWorkloadCluster()
	a.controller(v, s)
	if v.intent.Diagnose {
		s.Providers = providerControllers(v)
		r.addWitnesses(read)
		r.addRollers()
	}
}
