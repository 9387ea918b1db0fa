package cluster_test

import (
	"testing"
	"time"
)

// hosted has a NodePool of this spec, which says what HyperShift does of one without Machines.
func hosted(name, spec string) (*input, *object) {
	in := kubeadm()
	in.find("Cluster", "edge").annotations = "hypershift.openshift.io/cluster: clusters/shop"
	in.find("MachineDeployment", "pool").annotations = "hypershift.openshift.io/nodePool: clusters/pool"
	pool := in.add(object{apiVersion: "hypershift.openshift.io/v1beta1", kind: "NodePool", namespace: "clusters", name: name, spec: spec})
	for _, condition := range []string{
		`type: AutoscalingEnabled, status: "False", reason: AsExpected`,
		`type: UpdatingVersion, status: "False", reason: AsExpected`,
		`type: AllMachinesReady, status: "False", reason: NotFound, message: No Machines are created`,
		`type: ReachedIgnitionEndpoint, status: "False", reason: ignitionNotReached`,
		`type: KubeVirtNodesLiveMigratable, status: "False", reason: KubeVirtNodesNotLiveMigratable`,
	} {
		pool.says(condition, time.Hour)
	}
	return in, pool
}

func TestNodePoolWithoutMachinesSaysWhy(t *testing.T) {
	for _, kind := range []string{"ValidReleaseImage", "UpdateManagementEnabled"} {
		in, pool := hosted("gpu", "clusterName: shop, replicas: 2")
		pool.says("type: "+kind+`, status: "False", reason: ValidationFailed, message: that will not do`, time.Hour)
		in.doctor(t).has("unsettled warning gpu.*that will not do")
		in.doctor(t, "w0").lacks("unsettled (warning|info)")
	}
	in, _ := hosted("gpu", "clusterName: shop, replicas: 2")
	in.doctor(t).has("unsettled warning gpu")
}

func TestNodePoolIsHeardForItsOwnMachines(t *testing.T) {
	in, pool := hosted("pool", "clusterName: shop, replicas: 2")
	in.doctor(t).lacks("unsettled (warning|info)")
	pool.says(`type: ValidMachineConfig, status: "False", reason: ValidationFailed, message: no such ConfigMap`, time.Hour)
	in.doctor(t, "w0").has("unsettled warning pool.*no such ConfigMap")
}

func TestNodePoolThatWantsNoneOrIsAnothersIsNoFinding(t *testing.T) {
	for _, spec := range []string{"clusterName: shop, replicas: 0", "clusterName: bank, replicas: 2"} {
		in, _ := hosted("gpu", spec)
		in.doctor(t).lacks("unsettled (warning|info)")
	}
}

func TestFilesOfAHostedClusterWithoutNodePoolsLeaveThemUnknown(t *testing.T) {
	in := kubeadm()
	in.doctor(t).lacks("unsettled unknown.*holds no nodepools")
	in.find("Cluster", "edge").annotations = "hypershift.openshift.io/cluster: clusters/shop"
	in.doctor(t).has("unsettled unknown.*holds no nodepools")
}
