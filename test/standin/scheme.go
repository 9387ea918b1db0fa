package standin

import (
	configv1 "github.com/openshift/api/config/v1"
	cpmsv1 "github.com/openshift/api/machine/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	operatorv1 "github.com/openshift/api/operator/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"
)

// Upstream's webhook decodes with the default scheme, so everything in the sandbox uses that one.
func init() {
	builder := runtime.NewSchemeBuilder(
		configv1.Install, cpmsv1.Install, machinev1.Install, operatorv1.Install, apiextensionsv1.AddToScheme,
		clusterv1.AddToScheme, runtimev1.AddToScheme, bootstrapv1.AddToScheme, controlplanev1.AddToScheme,
	)
	utilruntime.Must(builder.AddToScheme(scheme.Scheme))
}
