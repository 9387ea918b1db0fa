package sandbox

import (
	"os"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// Names in the management cluster.
const (
	CAPICluster      = "edge"
	CAPINamespace    = "default"
	CAPIControlPlane = "edge-cp-0"
)

// ClusterAPI is a management cluster with one workload cluster, which has one control-plane Machine.
type ClusterAPI struct {
	Cluster
	Workload Cluster
}

// NewClusterAPI fills two empty planes, of which the first serves ClusterAPICRDs. The flags are for test/cmd/controllers.
func NewClusterAPI(t T, management, workload *Plane, controllerFlags ...string) *ClusterAPI {
	t.Helper()
	c := newManagement(t, management, workload, controllerFlags)
	c.AddMachines(CAPIControlPlane)
	return c
}

// newManagement has a Cluster without Machines.
func newManagement(t T, management, workload *Plane, controllerFlags []string) *ClusterAPI {
	t.Helper()
	c := &ClusterAPI{Cluster{management, t}, Cluster{workload, t}}
	c.Namespaces("capi-system", standin.CloudNamespace)
	c.Workload.Namespaces(AppNamespace)
	kubeconfig, err := os.ReadFile(workload.Kubeconfig)
	Must(t, err)
	secret, cluster := KubeconfigSecret(), CAPIClusterObject()
	secret.Data, cluster.Spec.Paused = map[string][]byte{"value": kubeconfig}, new(false)
	controller := NewDeployment("capi-system", "capi-controller-manager", 1)
	controller.Spec.Template.Labels["cluster.x-k8s.io/provider"] = "cluster-api"
	controller.Spec.Template.Spec.Containers[0] = corev1.Container{Name: "manager", Image: controllersImage, Args: append(controllerFlags, "-cluster-api")}
	c.Create(secret, cluster, standin.NewNode(standin.Instance{Node: "management", ProviderID: "kind://management"}, management.kubelet.port))
	c.PatchStatus(cluster, `{"status":{"initialization":{"infrastructureProvisioned":true,"controlPlaneInitialized":true},"conditions":[
		{"type":"ControlPlaneInitialized","status":"True","reason":"Initialized","message":"","lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`)
	c.Create(controller)
	t.Cleanup(func() { management.kubelet.suspend(true) }) // or it would react to all that a Reset removes
	Eventually(t, "the controller has its lease", func() bool {
		return c.Exists(&coordinationv1.Lease{ObjectMeta: Meta("capi-system", "controller-leader-election-capi")})
	})
	return c
}

// KubeconfigSecret addresses the workload cluster's kubeconfig.
func KubeconfigSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: Meta(CAPINamespace, CAPICluster+"-kubeconfig")}
}

// CAPIClusterObject addresses the Cluster.
func CAPIClusterObject() *clusterv1.Cluster {
	return &clusterv1.Cluster{ObjectMeta: Meta(CAPINamespace, CAPICluster)}
}

// CAPIMachine addresses a Machine.
func CAPIMachine(name string) *clusterv1.Machine {
	return &clusterv1.Machine{ObjectMeta: Meta(CAPINamespace, name)}
}

// AddMachines adds running Machines, each with its InfraMachine, instance and Node. Those named like CAPIControlPlane join it.
func (c *ClusterAPI) AddMachines(names ...string) {
	c.T.Helper()
	for _, name := range names {
		m := CAPIMachine(name)
		instance := standin.InstanceOf(m)
		node := standin.NewNode(instance, c.Workload.kubelet.port)
		m.Labels = map[string]string{clusterv1.ClusterNameLabel: CAPICluster}
		if strings.HasPrefix(name, CAPICluster+"-cp-") {
			m.Labels[clusterv1.MachineControlPlaneLabel], node.Labels[standin.ControlPlaneRole] = "", ""
			node.Spec.Taints = []corev1.Taint{{Key: standin.ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}}
		}
		m.Spec = clusterv1.MachineSpec{
			ClusterName: CAPICluster, Bootstrap: clusterv1.Bootstrap{DataSecretName: new("bootstrap")},
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: standin.InfraKind.Group, Kind: standin.InfraKind.Kind, Name: name},
		}
		infra := &unstructured.Unstructured{Object: map[string]any{
			"spec":   map[string]any{"providerID": instance.ProviderID},
			"status": map[string]any{"initialization": map[string]any{"provisioned": true}},
		}}
		infra.SetGroupVersionKind(standin.InfraKind)
		infra.SetNamespace(CAPINamespace)
		infra.SetName(name)
		infra.SetFinalizers([]string{standin.InfraFinalizer})
		c.Workload.Create(node)
		c.Create(standin.InstanceObject(name), infra, m)
	}
	for _, name := range names {
		m := CAPIMachine(name)
		Eventually(c.T, name+" is Running", func() bool { return c.Exists(m) && m.Status.Phase == "Running" })
	}
}
