package sandbox

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func listOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return list
}

// Reset empties the plane for the next test, which is far quicker than starting another.
func (p *Plane) Reset(t T) {
	t.Helper()
	p.kubelet.suspend(true)
	defer p.kubelet.suspend(false)
	admission, apps, core := admissionv1.SchemeGroupVersion.WithKind, appsv1.SchemeGroupVersion.WithKind, corev1.SchemeGroupVersion.WithKind
	kinds := []schema.GroupVersionKind{
		admission("MutatingWebhookConfiguration"), admission("ValidatingWebhookConfiguration"), admission("ValidatingAdmissionPolicyBinding"), admission("ValidatingAdmissionPolicy"),
		apps("Deployment"), apps("ReplicaSet"), apps("StatefulSet"), apps("DaemonSet"), batchv1.SchemeGroupVersion.WithKind("Job"),
		policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"), coordinationv1.SchemeGroupVersion.WithKind("Lease"),
		certificatesv1.SchemeGroupVersion.WithKind("CertificateSigningRequest"),
		core("Node"), core("ConfigMap"), core("Secret"), core("PersistentVolume"), core("Pod"),
	}
	for _, crd := range p.crds {
		kinds = append(kinds, kindOf(crd))
	}
	// A controller may make one more object after its owner is gone, so the last pass must find nothing.
	Eventually(t, "the cluster is empty", func() bool {
		kinds = slices.DeleteFunc(kinds, func(kind schema.GroupVersionKind) bool { return p.removeAll(t, kind) == 0 })
		return len(kinds) == 0 && p.removeAll(t, apps("ReplicaSet"))+p.removeAll(t, core("Pod")) == 0
	})
	p.removeAll(t, core("Event"))
}

func (p *Plane) removeAll(t T, kind schema.GroupVersionKind) int {
	ctx, list := context.Background(), listOf(kind) // a test's own context has ended by now
	Must(t, p.Client.List(ctx, list))
	namespaces := map[string]bool{}
	for _, object := range list.Items {
		if object.Namespace == metav1.NamespaceSystem {
			continue
		}
		namespaces[object.Namespace] = true
		if len(object.Finalizers) > 0 {
			object.SetGroupVersionKind(kind)
			Must(t, client.IgnoreNotFound(p.Client.Patch(ctx, &object, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))
		}
	}
	for namespace := range namespaces {
		all := &metav1.PartialObjectMetadata{}
		all.SetGroupVersionKind(kind)
		_ = p.Client.DeleteAllOf(ctx, all, client.InNamespace(namespace), client.GracePeriodSeconds(0)) // the next pass sees what is left
	}
	return len(namespaces)
}
