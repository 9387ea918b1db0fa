package sandbox

import (
	"fmt"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// Sizing is what owns a pool's count.
type Sizing string

// The sizings.
const (
	ByMachineSet Sizing = "MachineSet"
	ByDeployment Sizing = "MachineDeployment"
	ByTopology   Sizing = "Cluster"
	ByNodePool   Sizing = "NodePool"
)

// Sizings is all of them.
var Sizings = []Sizing{ByMachineSet, ByDeployment, ByTopology, ByNodePool}

const (
	poolLabel         = "sandbox.test/pool"
	poolVersion       = "v1.34.0"
	nodePoolNamespace = "clusters"
)

// WithPools is the flag of NewClusterAPI that runs the controllers and webhooks which a Pool needs.
func WithPools(t T) string {
	return "-pools=" + filepath.Join(moduleDir(t, "sigs.k8s.io/cluster-api"), "config/webhook/manifests.yaml")
}

// Pool is a group of Cluster API workers.
type Pool struct {
	c      *ClusterAPI
	Name   string
	Sizing Sizing
}

func (c Cluster) createFrom(kind schema.GroupVersionKind, namespace, name, spec string) {
	c.T.Helper()
	object := &unstructured.Unstructured{}
	manifest := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, spec: %s}", kind.GroupVersion(), kind.Kind, namespace, name, spec)
	Must(c.T, yaml.Unmarshal([]byte(manifest), object))
	Must(c.T, client.IgnoreAlreadyExists(c.Client.Create(c.T.Context(), object)))
}

// AddTemplate adds an infrastructure template.
func (c *ClusterAPI) AddTemplate(name string) {
	c.createFrom(standin.TemplateOf(standin.InfraKind), CAPINamespace, name, "{template: {spec: {instanceType: "+name+"}}}")
}

// AddPool adds a pool, and waits until its Machines are Ready.
func (c *ClusterAPI) AddPool(sizing Sizing, name string, replicas int) Pool {
	c.T.Helper()
	p := Pool{c, name, sizing}
	c.AddTemplate("small")
	spec := fmt.Sprintf(`{clusterName: %[1]s, replicas: %d, selector: {matchLabels: {%[3]s: %[4]s}}, template: {metadata: {labels: {%[3]s: %[4]s}},
		spec: {clusterName: %[1]s, bootstrap: {dataSecretName: bootstrap}, infrastructureRef: {apiGroup: %[5]s, kind: AWSMachineTemplate, name: small}}}}`,
		CAPICluster, replicas, poolLabel, name, standin.InfraKind.Group)
	switch sizing {
	case ByTopology:
		c.addTopology()
		entry := fmt.Sprintf(`{"name":%q,"class":"worker","replicas":%d,"metadata":{"labels":{%q:%[1]q}}}`, name, replicas, poolLabel)
		c.patchJSON(CAPIClusterObject(), `[{"op":"add","path":"/spec/topology/workers/machineDeployments/-","value":%s}]`, entry)
	case ByNodePool:
		c.Namespaces(nodePoolNamespace)
		c.createFrom(standin.NodePoolKind, nodePoolNamespace, name, fmt.Sprintf("{replicas: %d}", replicas))
		c.createFrom(clusterv1.GroupVersion.WithKind(string(ByDeployment)), CAPINamespace, name, spec)
		c.Patch(p.Deployment(), `{"metadata":{"annotations":{%q:"%s/%s"}}}`, standin.NodePoolAnnotation, nodePoolNamespace, name)
	default:
		c.createFrom(clusterv1.GroupVersion.WithKind(string(sizing)), CAPINamespace, name, spec)
	}
	p.AwaitReady(replicas)
	return p
}

func (c *ClusterAPI) patchJSON(object client.Object, format string, args ...any) {
	c.T.Helper()
	Must(c.T, c.Client.Patch(c.T.Context(), object, client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, format, args...))))
}

// addTopology puts the Cluster under a ClusterClass, with a first entry that has no Machines.
func (c *ClusterAPI) addTopology() {
	cluster := CAPIClusterObject()
	if c.Exists(cluster) && cluster.Spec.Topology.IsDefined() {
		return
	}
	template := func(kind schema.GroupVersionKind, name, spec string) string {
		kind = standin.TemplateOf(kind)
		c.createFrom(kind, CAPINamespace, name, "{template: {spec: {"+spec+"}}}")
		return fmt.Sprintf("templateRef: {apiVersion: %s, kind: %s, name: %s}", kind.GroupVersion(), kind.Kind, name)
	}
	machines := template(standin.InfraKind, "small", "instanceType: small")
	c.createFrom(clusterv1.GroupVersion.WithKind("ClusterClass"), CAPINamespace, "stock", fmt.Sprintf(
		`{infrastructure: {%s}, controlPlane: {%s, machineInfrastructure: {%s}},
		workers: {machineDeployments: [{class: worker, bootstrap: {%s}, infrastructure: {%[3]s}}]}}`,
		template(standin.InfraClusterKind, "stock", "name: stock"), template(standin.ControlPlaneKind, "stock", "kubeadmConfigSpec: {format: cloud-config}"),
		machines, template(standin.BootstrapKind, "stock", "format: cloud-config")))
	class := &clusterv1.ClusterClass{ObjectMeta: Meta(CAPINamespace, "stock")}
	Eventually(c.T, "the ClusterClass is reconciled", func() bool { return c.Exists(class) && class.Status.ObservedGeneration == class.Generation })
	c.Patch(cluster, `{"metadata":{"annotations":{%q:""}},"spec":{"topology":{"classRef":{"name":"stock"},"version":%q,
		"workers":{"machineDeployments":[{"name":"empty","class":"worker","replicas":0}]}}}}`, clusterv1.ClusterTopologyUnsafeUpdateClassNameAnnotation, poolVersion)
	Eventually(c.T, "the topology has a control plane", func() bool { return c.Exists(cluster) && cluster.Spec.ControlPlaneRef.Name != "" })
	plane := standin.Address(standin.ControlPlaneKind, CAPINamespace, cluster.Spec.ControlPlaneRef.Name)
	c.PatchStatus(plane, `{"status":{"version":%q,"initialization":{"controlPlaneInitialized":true}}}`, poolVersion)
}

// Deployment addresses the pool's MachineDeployment, or its lone MachineSet.
func (p Pool) Deployment() client.Object {
	if p.Sizing == ByMachineSet {
		return &clusterv1.MachineSet{ObjectMeta: Meta(CAPINamespace, p.Name)}
	}
	name := p.Name
	if p.Sizing == ByTopology {
		var list clusterv1.MachineDeploymentList
		Must(p.c.T, p.c.Client.List(p.c.T.Context(), &list, client.MatchingLabels{poolLabel: p.Name}))
		name = list.Items[0].Name
	}
	return &clusterv1.MachineDeployment{ObjectMeta: Meta(CAPINamespace, name)}
}

// Sizer addresses the object that owns the pool's count.
func (p Pool) Sizer() client.Object {
	switch p.Sizing {
	case ByTopology:
		return CAPIClusterObject()
	case ByNodePool:
		return standin.Address(standin.NodePoolKind, nodePoolNamespace, p.Name)
	}
	return p.Deployment()
}

func (p Pool) entry() (*clusterv1.Cluster, int) {
	cluster := CAPIClusterObject()
	p.c.Exists(cluster)
	return cluster, slices.IndexFunc(cluster.Spec.Topology.Workers.MachineDeployments, func(e clusterv1.MachineDeploymentTopology) bool { return e.Name == p.Name })
}

// Size reads the count where it is owned.
func (p Pool) Size() int {
	if p.Sizing == ByTopology {
		cluster, i := p.entry()
		return int(*cluster.Spec.Topology.Workers.MachineDeployments[i].Replicas)
	}
	sizer, kind := &unstructured.Unstructured{}, clusterv1.GroupVersion.WithKind(string(p.Sizing))
	if p.Sizing == ByNodePool {
		kind = standin.NodePoolKind
	}
	sizer.SetGroupVersionKind(kind)
	Must(p.c.T, p.c.Client.Get(p.c.T.Context(), client.ObjectKeyFromObject(p.Sizer()), sizer))
	replicas, _, _ := unstructured.NestedInt64(sizer.Object, "spec", "replicas")
	return int(replicas)
}

// Resize sets the count where it is owned.
func (p Pool) Resize(replicas int) {
	if p.Sizing != ByTopology {
		p.c.Patch(p.Sizer(), `{"spec":{"replicas":%d}}`, replicas)
		return
	}
	cluster, i := p.entry()
	p.c.patchJSON(cluster, `[{"op":"replace","path":"/spec/topology/workers/machineDeployments/%d/replicas","value":%d}]`, i, replicas)
}

// Machines returns the pool's, also those that are being deleted.
func (p Pool) Machines() []clusterv1.Machine {
	var list clusterv1.MachineList
	Must(p.c.T, p.c.Client.List(p.c.T.Context(), &list, client.MatchingLabels{poolLabel: p.Name}))
	return list.Items
}

// Members names the Machines that are not being deleted.
func (p Pool) Members() []string {
	var names []string
	for _, m := range p.Machines() {
		if m.DeletionTimestamp == nil {
			names = append(names, m.Name)
		}
	}
	return names
}

// AwaitReady waits until the pool has this many Machines, each with a Ready Node, and returns their names.
func (p Pool) AwaitReady(replicas int) []string {
	p.c.T.Helper()
	Eventually(p.c.T, fmt.Sprintf("pool %s has %d Ready Machines", p.Name, replicas), func() bool {
		machines := p.Machines()
		return len(machines) == replicas && !slices.ContainsFunc(machines, func(m clusterv1.Machine) bool {
			node := Node(m.Status.NodeRef.Name)
			return m.DeletionTimestamp != nil || node.Name == "" || !p.c.Workload.Exists(node) || !standin.NodeReady(node)
		})
	})
	return p.Members()
}

// AwaitNoSurplus waits until the pool's count has come down from its owner, which takes a while, and the set has acted on it.
func (p Pool) AwaitNoSurplus() {
	p.c.T.Helper()
	Eventually(p.c.T, "pool "+p.Name+" has no more Machines than it wants", func() bool {
		return p.topologyIsCurrent() && p.deploymentIsCurrent() && len(p.Members()) <= p.Size()
	})
}

func (p Pool) topologyIsCurrent() bool {
	if p.Sizing != ByTopology {
		return true
	}
	cluster, _ := p.entry()
	reconciled := meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ClusterTopologyReconciledCondition)
	return reconciled != nil && reconciled.ObservedGeneration == cluster.Generation
}

func (p Pool) deploymentIsCurrent() bool {
	deployment, has := p.Deployment().(*clusterv1.MachineDeployment)
	if !has {
		return true
	}
	return p.c.Exists(deployment) && int(*deployment.Spec.Replicas) == p.Size() && deployment.Status.ObservedGeneration == deployment.Generation
}
