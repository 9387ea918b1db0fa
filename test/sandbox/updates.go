package sandbox

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

var configGroup = schema.GroupVersion{Group: "machineconfiguration.openshift.io", Version: "v1"}

const oldConfig, newConfig = "rendered-old", "rendered-new"

// Updates is an OpenShift cluster without a Machine API, under the real node and drain controllers of the Machine Config Operator.
// It also has Kubernetes' controllers of quotas, Jobs and volumes.
type Updates struct{ Cluster }

// NewUpdates starts a plane of its own.
func NewUpdates(t T) Updates {
	t.Helper()
	settings := schema.GroupVersion{Group: "config.openshift.io", Version: "v1"}
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, kind := range []schema.GroupVersionKind{
		configGroup.WithKind("MachineConfigPool"), configGroup.WithKind("MachineConfig"), configGroup.WithKind("ControllerConfig"),
		settings.WithKind("Scheduler"), settings.WithKind("ClusterVersion"), settings.WithKind("Infrastructure"),
	} {
		crd := SchemalessCRD(kind)
		crd.Spec.Scope = apiextensionsv1.ClusterScoped
		crd.Spec.Versions[0].Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
		crds = append(crds, crd)
	}
	u := Updates{Cluster{NewPlane(t, crds...).Run("resourcequota", "persistentvolume-binder"), t}}
	u.Namespaces(AppNamespace)
	u.createFrom(configGroup.WithKind("ControllerConfig"), `""`, "machine-config-controller", "{infra: {status: {controlPlaneTopology: HighlyAvailable}}}")
	u.createFrom(settings.WithKind("ClusterVersion"), `""`, "version", "{}")
	// These controllers take a cordoned Node like any other, as that release's do.
	u.PatchStatus(standin.Address(settings.WithKind("ClusterVersion"), "", "version"), `{"status":{"desired":{"version":"4.12.0"}}}`)
	u.serve("mco", "-config="+u.Kubeconfig)
	u.repeat((&standin.ConfigDaemon{Client: u.cachedClient(nil)}).Sync)
	return u
}

// ConfigPool addresses a MachineConfigPool.
func ConfigPool(name string) client.Object {
	return standin.Address(configGroup.WithKind("MachineConfigPool"), "", name)
}

// AddConfigPool creates a pool at rest, with these Nodes.
func (c Cluster) AddConfigPool(name, maxUnavailable string, nodes ...*corev1.Node) {
	c.createFrom(configGroup.WithKind("MachineConfigPool"), `""`, name, fmt.Sprintf(
		"{maxUnavailable: %s, nodeSelector: {matchLabels: {%s: %s}}, configuration: {name: %s}}", maxUnavailable, poolLabel, name, oldConfig))
	for _, node := range nodes {
		node.Labels[poolLabel] = name
		node.Annotations = map[string]string{
			standin.ConfigKey + "currentConfig": oldConfig, standin.ConfigKey + "desiredConfig": oldConfig, standin.ConfigKey + "state": "Done",
		}
		c.Create(node.DeepCopy())
		time.Sleep(time.Second) // so that each has an age of its own, as real Nodes mostly do
	}
}

// Update gives a pool a new configuration, as the renderer would.
func (c Cluster) Update(pool string) {
	c.Patch(ConfigPool(pool), `{"spec":{"configuration":{"name":%q}}}`, newConfig)
}

// IsUpdated is true once the daemon is done with a Node.
func IsUpdated(node corev1.Node) bool {
	return node.Annotations[standin.ConfigKey+"currentConfig"] == newConfig
}
