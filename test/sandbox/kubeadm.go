package sandbox

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// Kubeadm is a ClusterAPI whose three control-plane Machines belong to the real KubeadmControlPlane controller.
type Kubeadm struct {
	*ClusterAPI
	Etcd *Etcd
}

// KubeadmControlPlane addresses the control plane.
func KubeadmControlPlane() *controlplanev1.KubeadmControlPlane {
	return &controlplanev1.KubeadmControlPlane{ObjectMeta: Meta(CAPINamespace, CAPICluster+"-cp")}
}

// NewKubeadm fills two empty planes, as NewClusterAPI does.
func NewKubeadm(t T, management, workload *Plane) *Kubeadm {
	t.Helper()
	c := &Kubeadm{newManagement(t, management, workload, []string{"-kubeadm"}), newEtcd(t)}
	c.runKubeadm()
	c.AddTemplate("small")
	cluster, plane := CAPIClusterObject(), KubeadmControlPlane()
	c.Patch(cluster, `{"spec":{"controlPlaneEndpoint":{"host":"127.0.0.1","port":1},"controlPlaneRef":{"apiGroup":%q,"kind":%q,"name":%q}}}`,
		standin.ControlPlaneKind.Group, standin.ControlPlaneKind.Kind, plane.Name)
	c.createFrom(standin.ControlPlaneKind, plane.Namespace, plane.Name, fmt.Sprintf(`{replicas: 3, version: %s,
		rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}, kubeadmConfigSpec: {format: cloud-config},
		machineTemplate: {spec: {infrastructureRef: {apiGroup: %s, kind: AWSMachineTemplate, name: small}}}}`, poolVersion, standin.InfraKind.Group))
	owner, err := json.Marshal(metav1.NewControllerRef(cluster, clusterv1.GroupVersion.WithKind("Cluster")))
	Must(t, err)
	c.Patch(plane, `{"metadata":{"ownerReferences":[%s],"annotations":{%q:"",%q:""}}}`,
		owner, controlplanev1.SkipCoreDNSAnnotation, controlplanev1.SkipKubeProxyAnnotation)
	c.AwaitWhole()
	return c
}

func (c *Kubeadm) runKubeadm() {
	config := &corev1.ConfigMap{ObjectMeta: Meta(metav1.NamespaceSystem, "kubeadm-config")}
	config.Data = map[string]string{"ClusterConfiguration": "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"}
	c.Workload.Create(config)
	c.T.Cleanup(func() { // Reset spares this namespace
		ctx, inSystem := context.Background(), client.InNamespace(metav1.NamespaceSystem)
		Must(c.T, c.Workload.Client.Delete(ctx, config))
		Must(c.T, c.Workload.Client.DeleteAllOf(ctx, &corev1.Pod{}, inSystem, client.GracePeriodSeconds(0)))
	})
	c.Workload.kubelet.serveEtcd(c.Etcd)
	kubeadm := &standin.Kubeadm{Client: c.Workload.cachedClient(nil), Etcd: c.Etcd, Found: c.Etcd.found, KubeletPort: c.Workload.kubelet.port}
	c.Workload.repeat(kubeadm.Sync)
}

// ControlPlaneMachines include those that are being deleted.
func (c *Kubeadm) ControlPlaneMachines() []clusterv1.Machine {
	var list clusterv1.MachineList
	Must(c.T, c.Client.List(c.T.Context(), &list, client.HasLabels{clusterv1.MachineControlPlaneLabel}))
	return list.Items
}

// AwaitWhole waits until the controller itself calls three Machines ready and up to date, and etcd healthy.
func (c *Kubeadm) AwaitWhole() {
	c.T.Helper()
	Eventually(c.T, "the control plane is whole", func() bool {
		plane, machines := KubeadmControlPlane(), c.ControlPlaneMachines()
		whole := c.Exists(plane) && plane.Status.ObservedGeneration == plane.Generation && len(machines) == 3
		for _, kind := range []string{"EtcdClusterHealthy", "ControlPlaneComponentsHealthy", "MachinesUpToDate"} {
			whole = whole && meta.IsStatusConditionTrue(plane.Status.Conditions, kind)
		}
		for _, m := range machines {
			for _, kind := range []string{"EtcdMemberHealthy", "APIServerPodHealthy", "SchedulerPodHealthy", "UpToDate"} {
				whole = whole && m.DeletionTimestamp == nil && meta.IsStatusConditionTrue(m.Status.Conditions, kind)
			}
		}
		return whole
	})
}
