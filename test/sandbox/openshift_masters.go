package sandbox

import (
	"fmt"
	"strings"

	cpmsv1 "github.com/openshift/api/machine/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	operatorv1 "github.com/openshift/api/operator/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// EtcdOperator addresses the object in which etcd's operator reports.
func EtcdOperator() *operatorv1.Etcd { return &operatorv1.Etcd{ObjectMeta: Meta("", "cluster")} }

// ControlPlaneSet addresses the ControlPlaneMachineSet.
func ControlPlaneSet() *cpmsv1.ControlPlaneMachineSet {
	return &cpmsv1.ControlPlaneMachineSet{ObjectMeta: Meta(Namespace, "cluster")}
}

func newMaster(name string) *machinev1.Machine {
	m := NewMachine(name)
	m.Labels[standin.RoleLabel], m.Labels["machine.openshift.io/cluster-api-machine-type"] = "master", "master"
	m.Spec.Labels = map[string]string{standin.MasterRole: ""}
	m.Spec.Taints = []corev1.Taint{{Key: standin.MasterRole, Effect: corev1.TaintEffectNoSchedule}}
	m.Spec.ProviderSpec.Value.Raw = []byte(strings.Replace(awsSpec, "{", `{"loadBalancers":[{"name":"`+InfraID+`-int","type":"network"}],`, 1))
	return m
}

// addMasters leaves etcd as an installation does: three voters, all at the first revision.
func (c *OpenShift) addMasters() {
	var instances []standin.Instance
	var entries []string
	for i := range 3 {
		master := newMaster(fmt.Sprintf("%s-master-%d", InfraID, i))
		master.Spec.LifecycleHooks.PreDrain = []machinev1.LifecycleHook{standin.EtcdHook}
		c.Launch(master)
		c.Masters = append(c.Masters, master.Name)
		instances = append(instances, standin.InstanceOf(master))
		entries = append(entries, fmt.Sprintf(`{"nodeName":%q,"currentRevision":%%[1]d}`, NodeOf(master.Name)))
	}
	c.Etcd = newEtcd(c.T)
	Must(c.T, c.Etcd.found(instances...))
	status := `{"status":{"latestAvailableRevision":1,"nodeStatuses":[` + strings.Join(entries, ",") + `]}}`
	c.PatchStatus(EtcdOperator(), strings.ReplaceAll(status, `,"currentRevision":%[1]d`, "")) // the schema lets no entry begin with one
	c.PatchStatus(EtcdOperator(), status, 1)
}

// runOperators starts the stand-ins for etcd's operator and the ControlPlaneMachineSet's.
func (c *OpenShift) runOperators() {
	cached := c.cachedClient(map[client.Object]cache.ByObject{
		&corev1.Pod{}:       {Namespaces: map[string]cache.Config{standin.EtcdNamespace: {}, standin.APIServerNamespace: {}}},
		&corev1.ConfigMap{}: {Namespaces: map[string]cache.Config{standin.EtcdNamespace: {}}},
	})
	etcd := &standin.EtcdOperator{Client: cached, Etcd: c.Etcd}
	boot := standin.NewMasterBoot(standin.Cloud{Client: cached, KubeletPort: c.kubelet.port})
	// Masters boot between the operator's passes, so that a busy computer slows both alike.
	c.repeat(etcd.Sync, boot.Sync)
	c.repeat((&standin.ControlPlaneSet{Client: cached, Direct: c.Client}).Sync)
}

// ManageControlPlane adds an Active ControlPlaneMachineSet.
func (c *OpenShift) ManageControlPlane() {
	c.T.Helper()
	c.AddControlPlaneSet(cpmsv1.ControlPlaneMachineSetStateActive, cpmsv1.RollingUpdate)
}

// AddControlPlaneSet returns once the set has judged the masters, and if it is Active has adopted them.
func (c *OpenShift) AddControlPlaneSet(state cpmsv1.ControlPlaneMachineSetState, strategy cpmsv1.ControlPlaneMachineSetStrategyType) {
	c.T.Helper()
	master, set := newMaster(""), ControlPlaneSet()
	set.Spec = cpmsv1.ControlPlaneMachineSetSpec{
		State: state, Strategy: cpmsv1.ControlPlaneMachineSetStrategy{Type: strategy},
		Replicas: new(int32(3)), Selector: metav1.LabelSelector{MatchLabels: master.Labels},
		Template: cpmsv1.ControlPlaneMachineSetTemplate{
			MachineType: cpmsv1.OpenShiftMachineV1Beta1MachineType,
			OpenShiftMachineV1Beta1Machine: &cpmsv1.OpenShiftMachineV1Beta1MachineTemplate{
				ObjectMeta: cpmsv1.ControlPlaneMachineSetTemplateObjectMeta{Labels: master.Labels}, Spec: master.Spec,
			},
		},
	}
	c.Create(set)
	Eventually(c.T, "the set has a status", func() bool { return c.Exists(set) && len(set.Status.Conditions) > 0 })
}
