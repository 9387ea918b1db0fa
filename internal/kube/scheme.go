package kube

import (
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// builtIns are the groups that are read as protobuf. client-go's own scheme would link, and register at each start, fifty more.
var builtIns = sync.OnceValue(func() *runtime.Scheme {
	groups := runtime.NewSchemeBuilder(
		corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme, policyv1.AddToScheme,
		admissionv1.AddToScheme, certificatesv1.AddToScheme, coordinationv1.AddToScheme, storagev1.AddToScheme,
	)
	scheme := runtime.NewScheme()
	utilruntime.Must(groups.AddToScheme(scheme))
	return scheme
})
