// Package standin holds what the sandbox cannot run for real: the cloud, kubeadm, and the operators and providers that are no Go modules.
package standin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"github.com/openshift/machine-api-operator/pkg/controller/machine"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CloudNamespace holds one ConfigMap per running instance, named after its Machine.
const CloudNamespace = "cloud"

// Annotations on a Machine that make the cloud misbehave. The value of an error is its text.
const (
	CreateError = "sandbox.test/create-error"
	DeleteError = "sandbox.test/delete-error"
	ExistsError = "sandbox.test/exists-error"
	// Lingers keeps the instance shutting down for ever.
	Lingers = "sandbox.test/lingers"
	// Silent, on an InfraMachine, has its instance terminated without a word, as on vSphere, GCP and OpenStack.
	Silent = "sandbox.test/silent"
	// NeverJoins gives the instance addresses, but no Node, and no providerID unless one is given.
	NeverJoins = "sandbox.test/never-joins"
	// InstanceID replaces the made-up ID, to match an instance of an emulator.
	InstanceID = "sandbox.test/instance-id"
	// ProviderID replaces the made-up one, for an instance of another cloud.
	ProviderID = "sandbox.test/provider-id"
)

// Adopting is on a set that is to make no Machine yet.
const Adopting = "sandbox.test/adopting"

// Booting marks a Node that the kubelet makes Ready after a moment.
const Booting = "sandbox.test/booting"

// BootHold keeps every new Node from becoming Ready, for as long as it exists.
func BootHold() *corev1.ConfigMap { return InstanceObject("boot-hold") }

// Where every instance is.
const (
	Region = "us-east-2"
	Zone   = Region + "a"
)

// Instance is the identity that the cloud gives a Machine.
type Instance struct{ ID, ProviderID, Node, Address string }

// InstanceOf derives an instance from its Machine's name, so that every process agrees on it.
func InstanceOf(m metav1.Object) Instance {
	sum := sha256.Sum256([]byte(m.GetName()))
	id := cmp.Or(m.GetAnnotations()[InstanceID], fmt.Sprintf("i-0%x", sum[:8]))
	return Instance{
		ID: id, ProviderID: cmp.Or(m.GetAnnotations()[ProviderID], "aws:///"+Zone+"/"+id),
		Node:    fmt.Sprintf("ip-10-%d-%d-%d", sum[8], sum[9], sum[10]),
		Address: fmt.Sprintf("10.%d.%d.%d", sum[8], sum[9], sum[10]),
	}
}

// Cloud is the Machine controller's Actuator.
type Cloud struct {
	Client client.Client
	// KubeletPort is where the Nodes say that their logs are served.
	KubeletPort int32
}

// InstanceObject is the ConfigMap that stands for a Machine's instance.
func InstanceObject(machineName string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: CloudNamespace, Name: machineName}}
}

// NewNode is a Ready Node with 4 CPUs.
func NewNode(instance Instance, kubeletPort int32) *corev1.Node {
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi"), corev1.ResourcePods: resource.MustParse("250")}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: instance.Node, Labels: map[string]string{corev1.LabelHostname: instance.Node, corev1.LabelTopologyZone: Zone}},
		Spec:       corev1.NodeSpec{ProviderID: instance.ProviderID},
		Status: corev1.NodeStatus{
			Capacity: size, Allocatable: size,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: kubeletPort}},
			Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}},
		},
	}
}

// Launch starts a Machine's instance, whose Node is Ready at once unless it is booting.
func (c Cloud) Launch(ctx context.Context, m *machinev1.Machine, booting bool) error {
	if err := c.Client.Create(ctx, InstanceObject(m.Name)); err != nil || m.Annotations[NeverJoins] != "" {
		return err
	}
	if booting && m.Labels[RoleLabel] == "master" { // MasterBoot registers it
		return nil
	}
	return c.register(ctx, m, booting)
}

func (c Cloud) register(ctx context.Context, m *machinev1.Machine, booting bool) error {
	node := NewNode(InstanceOf(m), c.KubeletPort)
	maps.Copy(node.Labels, m.Spec.Labels)
	node.Spec.Taints = m.Spec.Taints
	if booting {
		node.Annotations, node.Status.Conditions[0].Status = map[string]string{Booting: "true"}, corev1.ConditionFalse
	}
	return c.Client.Create(ctx, node)
}

// Create implements the Actuator.
func (c Cloud) Create(ctx context.Context, m *machinev1.Machine) error {
	if message := m.Annotations[CreateError]; message != "" {
		return machine.InvalidMachineConfiguration("%s", message)
	}
	if err := c.Launch(ctx, m, true); err != nil {
		return err
	}
	return c.Update(ctx, m)
}

// Update implements the Actuator.
func (c Cloud) Update(ctx context.Context, m *machinev1.Machine) error {
	instance, joins := InstanceOf(m), m.Annotations[NeverJoins] == ""
	named := joins || m.Annotations[ProviderID] != ""
	if before := client.MergeFrom(m.DeepCopy()); named && m.Spec.ProviderID == nil {
		m.Spec.ProviderID = &instance.ProviderID
		if err := c.Client.Patch(ctx, m, before); err != nil {
			return err
		}
	}
	if len(m.Status.Addresses) > 0 {
		return nil
	}
	before := client.MergeFrom(m.DeepCopy())
	m.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: instance.Address}}
	if joins {
		status, _ := json.Marshal(machinev1.AWSMachineProviderStatus{InstanceID: &instance.ID, InstanceState: new("running")})
		m.Status.ProviderStatus = &runtime.RawExtension{Raw: status}
	}
	return c.Client.Status().Patch(ctx, m, before)
}

// Delete implements the Actuator.
func (c Cloud) Delete(ctx context.Context, m *machinev1.Machine) error {
	if message := m.Annotations[DeleteError]; message != "" {
		return errors.New(message)
	} else if m.Annotations[Lingers] != "" {
		return nil
	}
	return client.IgnoreNotFound(c.Client.Delete(ctx, InstanceObject(m.Name)))
}

// Exists implements the Actuator.
func (c Cloud) Exists(ctx context.Context, m *machinev1.Machine) (bool, error) {
	if message := m.Annotations[ExistsError]; message != "" {
		return false, errors.New(message)
	}
	instance := InstanceObject(m.Name)
	err := c.Client.Get(ctx, client.ObjectKeyFromObject(instance), instance)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}
