package standin

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// The kinds that a ClusterClass and HyperShift need, beside InfraKind.
var (
	BootstrapKind    = schema.GroupVersionKind{Group: "bootstrap.cluster.x-k8s.io", Version: "v1beta2", Kind: "KubeadmConfig"}
	ControlPlaneKind = schema.GroupVersionKind{Group: "controlplane.cluster.x-k8s.io", Version: "v1beta2", Kind: "KubeadmControlPlane"}
	InfraClusterKind = InfraKind.GroupVersion().WithKind("AWSCluster")
	NodePoolKind     = schema.GroupVersionKind{Group: "hypershift.openshift.io", Version: "v1beta1", Kind: "NodePool"}
)

// NodePoolAnnotation names a deployment's NodePool.
const NodePoolAnnotation = "hypershift.openshift.io/nodePool"

// TemplateOf is the kind that objects of a kind are cloned from.
func TemplateOf(kind schema.GroupVersionKind) schema.GroupVersionKind {
	return kind.GroupVersion().WithKind(kind.Kind + "Template")
}

// BootstrapProvider declares every bootstrap configuration ready, and dates its certificates so that nothing asks the Node.
type BootstrapProvider struct{ Client client.Client }

// Reconcile implements reconcile.Reconciler.
func (p BootstrapProvider) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ready := mergePatch(`{"metadata":{"annotations":{%q:"2100-01-01T00:00:00Z"}},
		"status":{"dataSecretName":"bootstrap","initialization":{"dataSecretCreated":true}}}`, clusterv1.MachineCertificatesExpiryDateAnnotation)
	return reconcile.Result{}, client.IgnoreNotFound(p.Client.Patch(ctx, Address(BootstrapKind, request.Namespace, request.Name), ready))
}

// HyperShift keeps each deployment at the replicas of its NodePool.
type HyperShift struct{ Client client.Client }

// Sync makes one pass.
func (h HyperShift) Sync(ctx context.Context) error {
	var deployments clusterv1.MachineDeploymentList
	if err := h.Client.List(ctx, &deployments); err != nil {
		return err
	}
	for _, deployment := range deployments.Items {
		namespace, name, named := strings.Cut(deployment.Annotations[NodePoolAnnotation], "/")
		if !named {
			continue
		}
		pool := &unstructured.Unstructured{}
		pool.SetGroupVersionKind(NodePoolKind)
		if err := h.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, pool); err != nil {
			return err
		}
		if replicas, fixed, _ := unstructured.NestedInt64(pool.Object, "spec", "replicas"); fixed && int32(replicas) != *deployment.Spec.Replicas {
			return h.Client.Patch(ctx, &deployment, mergePatch(`{"spec":{"replicas":%d}}`, replicas))
		}
	}
	return nil
}
