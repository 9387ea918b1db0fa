package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1"
	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	openShiftHome       = "openshift-machine-api"
	authorityClusterAPI = machinev1beta1.MachineAuthorityClusterAPI
)

var (
	infrastructures  = kube.ResourceOf[configv1.Infrastructure](configv1.GroupName, "v1", "infrastructures", "Infrastructure")
	clusterVersions  = kube.ResourceOf[configv1.ClusterVersion](configv1.GroupName, "v1", "clusterversions", "ClusterVersion")
	healthChecks     = kube.ResourceOf[machinev1beta1.MachineHealthCheck](api.OpenShift.Group, "v1beta1", "machinehealthchecks", "MachineHealthCheck")
	controlPlaneSets = kube.ResourceOf[machinev1.ControlPlaneMachineSet](
		api.OpenShift.Group, "v1", "controlplanemachinesets", "ControlPlaneMachineSet",
	)
	etcds = kube.ResourceOf[etcdOperator]("operator.openshift.io", "v1", "etcds", "Etcd")
	hosts = kube.ResourceOf[bareMetalHost]("metal3.io", "v1alpha1", "baremetalhosts", "BareMetalHost")

	providerLease = regexp.MustCompile(`^((cluster|machine)-api-provider-.*-leader|controller-leader-election-capbm)$`)
	otherLease    = regexp.MustCompile(`-(machineset|nodelink|healthcheck)-`)
)

// openShift serves the Machine API, and its forerunner, whose objects have the same shape.
type openShift struct {
	api                   api.Traits
	namespace, deployment string
}

func newOpenShift() openShift {
	return openShift{api.OpenShift, openShiftHome, "machine-api-controllers"}
}

func newLegacy() openShift {
	return openShift{api.Legacy, clusterAPIHome, "clusterapi-manager-controllers"}
}

func (a openShift) machines() kube.Resource {
	return kube.ResourceOf[machinev1beta1.Machine](a.api.Group, a.api.Version, "machines", "Machine")
}

func (a openShift) sets() kube.Resource {
	return kube.ResourceOf[machinev1beta1.MachineSet](a.api.Group, a.api.Version, "machinesets", "MachineSet")
}

func (a openShift) resources() []kube.Resource {
	return []kube.Resource{
		a.machines(), a.sets(), infrastructures, clusterVersions, healthChecks, controlPlaneSets, etcds, hosts,
		machineConfigurations, credentialsRequests,
	}
}

func (a openShift) remediationEvent() string       { return "MachineDeleted" }
func (a openShift) home() string                   { return a.namespace }
func (a openShift) homeOfFiles(string) string      { return a.namespace }
func (a openShift) clusterOf(metav1.Object) string { return "" }

func (a openShift) wants(_ context.Context, v *View, s *facts.Snapshot) []*listing {
	if c := v.site.client; c.machineless && !c.isOpenShift() {
		return nil
	}
	listings := []*listing{
		v.listing(facts.EvidenceIdentity, kube.Query{Resource: infrastructures}),
		v.listing(facts.EvidenceIdentity, kube.Query{Resource: clusterVersions}),
	}
	plane := []*listing{
		v.listing(facts.EvidenceEtcd, kube.Query{Resource: etcds}),
		v.listing(facts.EvidenceControlPlane, kube.Query{Resource: controlPlaneSets, Namespace: s.Namespace}),
		voterListing(v),
		apiServerListing(v),
	}
	if v.site.client.machineless {
		return append(listings, plane...)
	}
	listings = append(listings, v.listing(facts.EvidenceSets, kube.Query{Resource: a.sets(), Namespace: s.Namespace}))
	if v.outline() {
		return append(listings, plane...)
	}
	listings = append(listings,
		v.listing(facts.EvidenceController, kube.Query{Resource: kube.Pods, Namespace: a.namespace, Labels: "api=clusterapi,k8s-app=controller"}),
		v.listing(facts.EvidenceController, kube.Query{Resource: kube.Leases, Namespace: a.namespace}),
		bootImageListing(v, s), credentialsListing(v, s))
	if a.api.Group == api.OpenShift.Group {
		listings = append(listings, v.listing(facts.EvidenceHealthChecks, kube.Query{Resource: healthChecks, Namespace: s.Namespace}))
	}
	isMaster := func(m *facts.Machine) bool { return m.ControlPlane() }
	succeedsTarget := func(pair succession.Pair) bool {
		return slices.ContainsFunc(v.intent.Targets, func(target model.Ref) bool { return target.UID == pair.Machine.UID })
	}
	if v.intent.Diagnose || slices.ContainsFunc(v.subjects(s), isMaster) || slices.ContainsFunc(succession.All(s), succeedsTarget) {
		listings = append(listings, plane...)
	}
	if slices.ContainsFunc(s.Machines, onHost) {
		listings = append(listings, v.listing(facts.EvidenceHosts, kube.Query{Resource: hosts, Namespace: s.Namespace}))
	}
	return listings
}

// isOpenShift does not go by the Machine API, which an installer can leave out.
func (c *Client) isOpenShift() bool {
	return len(c.versions(configv1.GroupName)) > 0 || c.dump != nil && c.dump.Has(configv1.GroupName)
}

func (a openShift) assemble(v *View, s *facts.Snapshot) {
	s.CLI = append([]string{a.api.CLI}, v.site.client.config.Flags...)
	if v.site.client.machineless && !v.site.client.isOpenShift() {
		s.CLI[0] = "kubectl"
	}
	s.WorkloadCLI = s.CLI
	platform := identity(v, s)
	templates := newTemplates()
	for _, object := range objects[*machinev1beta1.MachineSet](v, facts.EvidenceSets) {
		s.Sets = append(s.Sets, machineSet(a.api, object))
		templates.add(object)
		template := provider.Clues{Spec: rawOf(object.Spec.Template.Spec.ProviderSpec.Value), Platform: platform}
		s.Places = append(s.Places, v.identify(object, nil, template))
	}
	read := map[*facts.Machine]*machinev1beta1.Machine{}
	for _, object := range objects[*machinev1beta1.Machine](v, facts.EvidenceMachines) {
		m := a.machine(v, s, object, platform)
		m.Outdated = templates.outdated(m, object)
		s.Machines = append(s.Machines, m)
		read[m] = object
	}
	for _, object := range objects[*machinev1beta1.MachineHealthCheck](v, facts.EvidenceHealthChecks) {
		s.HealthChecks = append(s.HealthChecks, healthCheck(object))
	}
	for _, object := range objects[*bareMetalHost](v, facts.EvidenceHosts) {
		host := object.host()
		host.StaysOn = object.staysOn(s.Cluster.Version)
		s.Hosts = append(s.Hosts, host)
	}
	s.ControlPlane = controlPlane(v, s)
	for _, infrastructure := range objects[*configv1.Infrastructure](v, facts.EvidenceIdentity) {
		s.ControlPlane.SingleReplica = infrastructure.Status.ControlPlaneTopology == configv1.SingleReplicaTopologyMode
	}
	addControlPlaneSet(v, s)
	addBalancers(v, read, platform)
	if v.intent.Diagnose {
		s.BootImage = bootImage(v)
		a.addWitnesses(v, s, read)
	}
	s.Controller = facts.Controller{Namespace: a.namespace, Deployment: a.deployment, Container: "machine-controller"}
	findController(v, s, func(name string) bool { return providerLease.MatchString(name) && !otherLease.MatchString(name) })
	if s.Controller.Pod != nil {
		s.Controller.Node = s.Controller.Pod.Spec.NodeName
	}
}

// identity fills in the cluster, and returns its platformStatus.
func identity(v *View, s *facts.Snapshot) (platform json.RawMessage) {
	for _, infra := range objects[*configv1.Infrastructure](v, facts.EvidenceIdentity) {
		s.Cluster.InfraID, s.Cluster.Server = infra.Status.InfrastructureName, cmp.Or(s.Cluster.Server, infra.Status.APIServerURL)
		s.Cluster.Platform = string(infra.Status.Platform) //nolint:staticcheck // the only field that 4.1 fills
		if status := infra.Status.PlatformStatus; status != nil {
			platform, _ = json.Marshal(status)
			s.Cluster.Platform, s.Cluster.Region = cmp.Or(string(status.Type), s.Cluster.Platform), provider.Region(platform)
			s.Places = append(s.Places, v.identify(infra, nil, provider.Clues{Platform: platform}))
		}
		for _, vCenter := range ptr.Deref(infra.Spec.PlatformSpec.VSphere, configv1.VSpherePlatformSpec{}).VCenters {
			scope := map[string]string{"server": vCenter.Server}
			s.Places = append(s.Places, facts.Instance{Provider: provider.VSphere, Lookup: model.Lookup{Scope: scope}})
		}
	}
	for _, version := range objects[*configv1.ClusterVersion](v, facts.EvidenceIdentity) {
		s.Cluster.ClusterID, s.Cluster.Version = string(version.Spec.ClusterID), version.Status.Desired.Version
	}
	return platform
}
