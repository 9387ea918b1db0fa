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

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	openShiftGroup      = api.OpenShiftGroup
	openShiftHome       = "openshift-machine-api"
	legacyGroup         = "cluster.k8s.io"
	authorityClusterAPI = machinev1beta1.MachineAuthorityClusterAPI
)

var (
	infrastructures  = kube.ResourceOf[configv1.Infrastructure](configv1.GroupName, "v1", "infrastructures", "Infrastructure")
	clusterVersions  = kube.ResourceOf[configv1.ClusterVersion](configv1.GroupName, "v1", "clusterversions", "ClusterVersion")
	healthChecks     = kube.ResourceOf[machinev1beta1.MachineHealthCheck](openShiftGroup, "v1beta1", "machinehealthchecks", "MachineHealthCheck")
	controlPlaneSets = kube.ResourceOf[machinev1.ControlPlaneMachineSet](openShiftGroup, "v1", "controlplanemachinesets", "ControlPlaneMachineSet")
	etcds            = kube.ResourceOf[etcdOperator]("operator.openshift.io", "v1", "etcds", "Etcd")
	hosts            = kube.ResourceOf[bareMetalHost]("metal3.io", "v1alpha1", "baremetalhosts", "BareMetalHost")

	providerLease = regexp.MustCompile(`^((cluster|machine)-api-provider-.*-leader|controller-leader-election-capbm)$`)
	otherLease    = regexp.MustCompile(`-(machineset|nodelink|healthcheck)-`)
)

// openShift serves the Machine API, and its forerunner, whose objects have the same shape.
type openShift struct {
	api                                model.API
	namespace, deployment, labelPrefix string
}

func newOpenShift() openShift {
	return openShift{
		api: model.API{
			Group: openShiftGroup, Version: "v1beta1", Finalizer: machinev1beta1.MachineFinalizer,
			SkipDrainAnnotation: "machine.openshift.io/exclude-node-draining", SkipDrainSkipsHooks: true, SerialDrains: true, UnhealthyTies: true,
			NodeAnnotation: api.OpenShiftNodeAnnotation,
		},
		namespace: openShiftHome, deployment: "machine-api-controllers", labelPrefix: "machine.openshift.io/cluster-api-",
	}
}

func newLegacy() openShift {
	a := newOpenShift()
	a.api.Group, a.api.Version, a.api.Finalizer = legacyGroup, "v1alpha1", "machine.cluster.k8s.io"
	a.api.ManualScaling = "Change the replicas of its MachineSet by hand; this API lets nobody choose which Machine goes."
	a.namespace, a.deployment, a.labelPrefix = clusterAPIHome, "clusterapi-manager-controllers", "sigs.k8s.io/cluster-api-"
	return a
}

func (a openShift) machines() kube.Resource {
	return kube.ResourceOf[machinev1beta1.Machine](a.api.Group, a.api.Version, "machines", "Machine")
}

func (a openShift) sets() kube.Resource {
	return kube.ResourceOf[machinev1beta1.MachineSet](a.api.Group, a.api.Version, "machinesets", "MachineSet")
}

func (a openShift) resources() []kube.Resource {
	return []kube.Resource{a.machines(), a.sets(), infrastructures, clusterVersions, healthChecks, controlPlaneSets, etcds, hosts}
}

func (a openShift) home() string                   { return a.namespace }
func (a openShift) clusterOf(metav1.Object) string { return "" }

func (a openShift) wants(_ context.Context, v *View, s *model.Snapshot) []*feed {
	feeds := []*feed{
		v.own(model.EvidenceIdentity, kube.Query{Resource: infrastructures}),
		v.own(model.EvidenceIdentity, kube.Query{Resource: clusterVersions}),
		v.own(model.EvidenceSets, kube.Query{Resource: a.sets(), Namespace: s.Namespace}),
	}
	plane := []*feed{
		v.own(model.EvidenceEtcd, kube.Query{Resource: etcds}),
		v.own(model.EvidenceControlPlane, kube.Query{Resource: controlPlaneSets, Namespace: s.Namespace}),
		voterFeed(v),
	}
	if v.outline() {
		return append(feeds, plane...)
	}
	feeds = append(feeds,
		v.own(model.EvidenceController, kube.Query{Resource: kube.Pods, Namespace: a.namespace, Labels: "api=clusterapi,k8s-app=controller"}),
		v.own(model.EvidenceController, kube.Query{Resource: kube.Leases, Namespace: a.namespace}),
		v.own(model.EvidenceEvents, kube.Query{Resource: kube.Events, Namespace: s.Namespace, Fields: "involvedObject.kind=Machine,type=Warning"}))
	if a.api.Group == openShiftGroup {
		feeds = append(feeds, v.own(model.EvidenceHealthChecks, kube.Query{Resource: healthChecks, Namespace: s.Namespace}))
	}
	isMaster := func(m *model.Machine) bool { return m.ControlPlane }
	wasMaster := func(target model.Ref) bool { return succession.Of(s, target).Successor != nil }
	if v.intent.Diagnose || slices.ContainsFunc(v.subjects(s), isMaster) || slices.ContainsFunc(v.intent.Targets, wasMaster) {
		feeds = append(feeds, plane...)
	}
	if slices.ContainsFunc(s.Machines, onHost) {
		feeds = append(feeds, v.own(model.EvidenceHosts, kube.Query{Resource: hosts, Namespace: s.Namespace}))
	}
	return feeds
}

func (a openShift) assemble(v *View, s *model.Snapshot) {
	s.CLI = append([]string{"oc"}, v.site.client.config.Flags...)
	s.WorkloadCLI = s.CLI
	platform := identity(v, s)
	templates := newTemplates()
	for _, object := range objects[*machinev1beta1.MachineSet](v, model.EvidenceSets) {
		s.Sets = append(s.Sets, machineSet(a.api.Group, object))
		templates.add(object)
		template := provider.Clues{Spec: rawOf(object.Spec.Template.Spec.ProviderSpec.Value), Platform: platform}
		s.Places = append(s.Places, v.identify(object, nil, template))
	}
	for _, object := range objects[*machinev1beta1.Machine](v, model.EvidenceMachines) {
		m := a.machine(v, s, object, platform)
		m.Outdated = templates.outdated(m, object)
		s.Machines = append(s.Machines, m)
	}
	for _, object := range objects[*machinev1beta1.MachineHealthCheck](v, model.EvidenceHealthChecks) {
		s.HealthChecks = append(s.HealthChecks, healthCheck(object))
	}
	for _, object := range objects[*bareMetalHost](v, model.EvidenceHosts) {
		host := object.host()
		host.StaysOn = object.staysOn(s.Cluster.Version)
		s.Hosts = append(s.Hosts, host)
	}
	s.ControlPlane = controlPlane(v, s)
	s.Controller = model.Controller{Namespace: a.namespace, Deployment: a.deployment, Container: "machine-controller"}
	findController(v, s, func(name string) bool { return providerLease.MatchString(name) && !otherLease.MatchString(name) })
	if s.Controller.Pod != nil {
		s.Controller.Node = s.Controller.Pod.Spec.NodeName
	}
}

// identity fills in the cluster, and returns its platformStatus.
func identity(v *View, s *model.Snapshot) (platform json.RawMessage) {
	for _, infra := range objects[*configv1.Infrastructure](v, model.EvidenceIdentity) {
		s.Cluster.InfraID, s.Cluster.Server = infra.Status.InfrastructureName, cmp.Or(s.Cluster.Server, infra.Status.APIServerURL)
		s.Cluster.Platform = string(infra.Status.Platform) //nolint:staticcheck // the only field that 4.1 fills
		if status := infra.Status.PlatformStatus; status != nil {
			platform, _ = json.Marshal(status)
			s.Cluster.Platform, s.Cluster.Region = cmp.Or(string(status.Type), s.Cluster.Platform), provider.Region(platform)
			s.Places = append(s.Places, v.identify(infra, nil, provider.Clues{Platform: platform}))
		}
		for _, vCenter := range ptr.Deref(infra.Spec.PlatformSpec.VSphere, configv1.VSpherePlatformSpec{}).VCenters {
			scope := map[string]string{"server": vCenter.Server}
			s.Places = append(s.Places, model.Instance{Provider: provider.VSphere, Lookup: model.Lookup{Scope: scope}})
		}
	}
	for _, version := range objects[*configv1.ClusterVersion](v, model.EvidenceIdentity) {
		s.Cluster.ClusterID, s.Cluster.Version = string(version.Spec.ClusterID), version.Status.Desired.Version
	}
	return platform
}
