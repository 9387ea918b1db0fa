package sandbox

import (
	"maps"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	operatorv1 "github.com/openshift/api/operator/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// Names in the OpenShift cluster.
const (
	InfraID      = "shop-k7x2p"
	Namespace    = standin.MachineNamespace
	ClusterLabel = "machine.openshift.io/cluster-api-cluster"
	SetLabel     = "machine.openshift.io/cluster-api-machineset"
)

const awsSpec = `{"apiVersion":"machine.openshift.io/v1beta1","kind":"AWSMachineProviderConfig","ami":{"id":"ami-1"},"instanceType":"m6i.xlarge",
"placement":{"region":"` + standin.Region + `","availabilityZone":"` + standin.Zone + `"},"userDataSecret":{"name":"user-data"},"credentialsSecret":{"name":"aws"}}`

// OpenShift is a cluster on AWS with three masters, etcd's guards and a running Machine controller.
type OpenShift struct {
	Cluster
	// Masters are Machine names. The controller starts on the last.
	Masters []string
	Etcd    *Etcd
}

// NewOpenShift fills an empty plane that serves OpenShiftCRDs. The flags are for test/cmd/controllers.
func NewOpenShift(t T, plane *Plane, controllerFlags ...string) *OpenShift {
	t.Helper()
	c := &OpenShift{Cluster: Cluster{plane, t}}
	c.Namespaces(Namespace, standin.EtcdNamespace, standin.APIServerNamespace, standin.CloudNamespace, AppNamespace)
	c.identify()
	c.addMasters()
	controller := Controller()
	template := &controller.Spec.Template
	maps.Copy(template.Labels, map[string]string{"api": "clusterapi", "k8s-app": "controller"})
	template.Spec.Containers[0] = corev1.Container{Name: "machine-controller", Image: controllersImage, Args: controllerFlags}
	template.Spec.NodeSelector, template.Spec.Tolerations = map[string]string{standin.MasterRole: ""}, []corev1.Toleration{{Key: standin.MasterRole, Operator: corev1.TolerationOpExists}}
	prefer(template, NodeOf(c.Masters[2]))
	guards := NewBudget(standin.EtcdNamespace, "etcd-guard-pdb", "guard", 2)
	c.Create(controller, guards)
	c.AwaitRunning(c.Masters...)
	c.runOperators()
	Eventually(t, "etcd is guarded and the controller has its lease", func() bool {
		return c.Exists(guards) && guards.Status.CurrentHealthy == 3 && c.Exists(&coordinationv1.Lease{ObjectMeta: Meta(Namespace, "cluster-api-provider-aws-leader")})
	})
	return c
}

func (c *OpenShift) identify() {
	infra, version := &configv1.Infrastructure{ObjectMeta: Meta("", "cluster")}, &configv1.ClusterVersion{ObjectMeta: Meta("", "version")}
	version.Spec.ClusterID = configv1.ClusterID(uuid.NewUUID())
	etcd := &operatorv1.Etcd{ObjectMeta: Meta("", "cluster")}
	etcd.Spec.ManagementState = operatorv1.Managed
	c.Create(infra, version, etcd, &configv1.DNS{ObjectMeta: Meta("", "cluster")})
	c.PatchStatus(infra, `{"status":{"infrastructureName":%q,"platformStatus":{"type":"AWS","aws":{"region":%q}}}}`, InfraID, standin.Region)
	c.SetVersion("4.20.2")
}

// SetVersion changes the release that the cluster says it runs.
func (c *OpenShift) SetVersion(version string) {
	c.PatchStatus(&configv1.ClusterVersion{ObjectMeta: Meta("", "version")},
		`{"status":{"desired":{"version":%q,"image":"release"},"observedGeneration":1,"versionHash":"","availableUpdates":[]}}`, version)
}

// Controller addresses the Machine controller's Deployment.
func Controller() *appsv1.Deployment { return NewDeployment(Namespace, "machine-api-controllers", 1) }

// StopController scales the controller to zero.
func (c *OpenShift) StopController() {
	c.Patch(Controller(), `{"spec":{"replicas":0}}`)
	Eventually(c.T, "the controller is gone", func() bool { return len(c.Pods(client.InNamespace(Namespace))) == 0 })
}

// Machine addresses a Machine.
func Machine(name string) *machinev1.Machine {
	return &machinev1.Machine{ObjectMeta: Meta(Namespace, name)}
}

// Set addresses a MachineSet.
func Set(name string) *machinev1.MachineSet {
	return &machinev1.MachineSet{ObjectMeta: Meta(Namespace, name)}
}

// NodeOf names the Node that a Machine's instance brings.
func NodeOf(machine string) string { return standin.InstanceOf(Machine(machine)).Node }

// NewMachine is a healthy worker.
func NewMachine(name string) *machinev1.Machine {
	m := Machine(name)
	m.Labels, m.Annotations = map[string]string{ClusterLabel: InfraID, standin.RoleLabel: "worker"}, map[string]string{}
	m.Spec.Labels = map[string]string{"node-role.kubernetes.io/worker": ""}
	m.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(awsSpec)}
	return m
}

// Launch creates a Machine whose instance is already running.
func (c *OpenShift) Launch(m *machinev1.Machine) {
	c.T.Helper()
	Must(c.T, standin.Cloud{Client: c.Client, KubeletPort: c.kubelet.port}.Launch(c.T.Context(), m, false))
	m.Finalizers = append(m.Finalizers, machinev1.MachineFinalizer)
	if m.Annotations[standin.NeverJoins] == "" {
		m.Spec.ProviderID = new(standin.InstanceOf(m).ProviderID)
	}
	c.Create(m)
}

// AwaitRunning waits until the controller has linked these Machines to their Nodes.
func (c *OpenShift) AwaitRunning(names ...string) {
	c.T.Helper()
	for _, name := range names {
		c.AwaitPhase(name, machinev1.PhaseRunning)
	}
}

// AwaitPhase waits until a Machine is in a phase.
func (c *OpenShift) AwaitPhase(name, phase string) {
	c.T.Helper()
	Eventually(c.T, name+" is "+phase, func() bool {
		m := Machine(name)
		return c.Exists(m) && m.Status.Phase != nil && *m.Status.Phase == phase
	})
}

// AddWorkers adds Machines that belong to no set.
func (c *OpenShift) AddWorkers(names ...string) {
	c.T.Helper()
	for _, name := range names {
		c.Launch(NewMachine(name))
	}
	c.AwaitRunning(names...)
}

// AddSet adds a MachineSet with running Machines of these names.
func (c *OpenShift) AddSet(name string, machines ...string) {
	c.T.Helper()
	template := NewMachine("")
	template.Labels[SetLabel] = name
	for _, machine := range machines {
		m := template.DeepCopy()
		m.Name = machine
		c.Launch(m)
	}
	c.AwaitRunning(machines...)
	set := Set(name)
	set.Annotations = map[string]string{standin.Adopting: "true"}
	set.Spec = machinev1.MachineSetSpec{
		Replicas: new(int32(len(machines))), Selector: metav1.LabelSelector{MatchLabels: map[string]string{SetLabel: name}},
		Template: machinev1.MachineTemplateSpec{ObjectMeta: machinev1.ObjectMeta{Labels: template.Labels}, Spec: template.Spec},
	}
	c.Create(set)
	Eventually(c.T, name+" has adopted its Machines", func() bool { return c.Exists(set) && int(set.Status.Replicas) == len(machines) })
	c.Patch(set, `{"metadata":{"annotations":{%q:null}}}`, standin.Adopting)
}

// Members returns the Machines of a set that are not being deleted.
func (c *OpenShift) Members(set string) []string {
	var list machinev1.MachineList
	Must(c.T, c.Client.List(c.T.Context(), &list, client.MatchingLabels{SetLabel: set}))
	var names []string
	for _, m := range list.Items {
		if m.DeletionTimestamp == nil {
			names = append(names, m.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Annotate sets an annotation on a Machine, such as one of the cloud's faults.
func (c *OpenShift) Annotate(machine, key, value string) {
	c.T.Helper()
	m := Machine(machine)
	before := client.MergeFrom(m.DeepCopy())
	m.Annotations = map[string]string{key: value}
	Must(c.T, c.Client.Patch(c.T.Context(), m, before))
}

// Running is true while a Machine's instance exists.
func (c Cluster) Running(machine string) bool { return c.Exists(standin.InstanceObject(machine)) }
