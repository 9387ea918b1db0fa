package standin

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// InfraKind is the stand-in provider's InfraMachine.
var InfraKind = schema.GroupVersionKind{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta2", Kind: "AWSMachine"}

// InfraFinalizer holds an InfraMachine until its instance is gone.
const InfraFinalizer = "awsmachine.infrastructure.cluster.x-k8s.io"

// NodeShape, on an InfraMachine, holds the Shape of its Node as JSON.
const NodeShape = "sandbox.test/node-shape"

// Shape is what sets a Node apart.
type Shape struct {
	Labels map[string]string
	CPU    string
}

// InfraMachine addresses one InfraMachine.
func InfraMachine(namespace, name string) *metav1.PartialObjectMetadata {
	return Address(InfraKind, namespace, name)
}

// Address addresses an object of any kind.
func Address(kind schema.GroupVersionKind, namespace, name string) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	object.SetGroupVersionKind(kind)
	return object
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

// InfraProvider launches the instance of an InfraMachine that a set has made, and terminates that of a deleted one.
type InfraProvider struct {
	Client   client.Client
	Workload func(ctx context.Context, cluster client.ObjectKey) (client.Client, error)
}

func (p InfraProvider) launch(ctx context.Context, infra *metav1.PartialObjectMetadata) error {
	if infra.Annotations[clusterv1.TemplateClonedFromNameAnnotation] == "" || len(infra.Finalizers) > 0 {
		return nil
	}
	if message := infra.Annotations[CreateError]; message != "" {
		return p.Client.Patch(ctx, infra, mergePatch(`{"metadata":{"finalizers":[%q]},"status":{"failureMessage":%q}}`, InfraFinalizer, message))
	}
	workload, err := p.Workload(ctx, client.ObjectKey{Namespace: infra.Namespace, Name: infra.Labels[clusterv1.ClusterNameLabel]})
	if err != nil {
		return err
	}
	instance := InstanceOf(infra)
	if err := client.IgnoreAlreadyExists(p.Client.Create(ctx, InstanceObject(infra.Name))); err != nil {
		return err
	}
	const launched = `{"metadata":{"finalizers":[%q]},"spec":{"providerID":%q},"status":{"initialization":{"provisioned":true}}}`
	if err := p.Client.Patch(ctx, infra, mergePatch(launched, InfraFinalizer, instance.ProviderID)); err != nil {
		return err
	}
	node := NewNode(instance, 0)
	if _, controls := infra.Labels[clusterv1.MachineControlPlaneLabel]; controls {
		node.Labels[ControlPlaneRole] = ""
		node.Spec.Taints = []corev1.Taint{{Key: ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}}
	} else {
		node.Labels["node-role.kubernetes.io/worker"] = ""
	}
	var shape Shape
	if json.Unmarshal([]byte(infra.Annotations[NodeShape]), &shape) == nil {
		maps.Copy(node.Labels, shape.Labels)
		node.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse(shape.CPU)
	}
	for _, pressure := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		// Without these, no Machine is available, and a rollout stalls.
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: pressure, Status: corev1.ConditionFalse})
	}
	node.Annotations, node.Status.Conditions[0].Status = map[string]string{Booting: "true"}, corev1.ConditionFalse
	return workload.Create(ctx, node)
}

// Reconcile implements reconcile.Reconciler.
func (p InfraProvider) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	infra := InfraMachine(request.Namespace, request.Name)
	if err := p.Client.Get(ctx, request.NamespacedName, infra); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if infra.DeletionTimestamp == nil {
		return reconcile.Result{}, client.IgnoreNotFound(p.launch(ctx, infra))
	}
	return reconcile.Result{}, client.IgnoreNotFound(p.terminate(ctx, infra))
}

// terminate reports as the AWS provider does: the instance's condition first, and the finalizer in a patch of its own.
func (p InfraProvider) terminate(ctx context.Context, infra *metav1.PartialObjectMetadata) error {
	const reported = `{"status":{"conditions":[{"type":"InstanceReady","status":"False","reason":%q,"message":%q}]}}`
	if infra.Annotations[Lingers] != "" {
		return nil
	}
	if message := infra.Annotations[DeleteError]; message != "" {
		return p.Client.Patch(ctx, infra, mergePatch(reported, "DeletingFailed", message))
	}
	if err := p.Client.Delete(ctx, InstanceObject(infra.Name)); client.IgnoreNotFound(err) != nil {
		return err
	}
	if infra.Annotations[Silent] == "" {
		if err := p.Client.Patch(ctx, infra, mergePatch(reported, "Deleted", "")); err != nil {
			return err
		}
	}
	others, _ := json.Marshal(slices.DeleteFunc(infra.Finalizers, func(finalizer string) bool { return finalizer == InfraFinalizer }))
	return p.Client.Patch(ctx, infra, mergePatch(`{"metadata":{"finalizers":%s}}`, others))
}
