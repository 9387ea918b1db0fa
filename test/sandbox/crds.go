package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// OpenShiftCRDs are upstream's own, read from its Go module.
func OpenShiftCRDs(t T) []*apiextensionsv1.CustomResourceDefinition {
	claims := SchemalessCRD(schema.GroupVersionKind{Group: "ipam.cluster.x-k8s.io", Version: "v1beta1", Kind: "IPAddressClaim"}) // which vSphere's actuator lists
	crds := readCRDs(t, moduleDir(t, "github.com/openshift/api"),
		"machine/v1beta1/*/*_machines-Default", "machine/v1beta1/*/*_machinesets-Default", "machine/v1beta1/*/*_machinehealthchecks",
		"machine/v1/*/*_controlplanemachinesets-Default", "operator/v1/*/*_etcds-Default",
		"config/v1/zz*/*_infrastructures-Default", "config/v1/zz*/*_clusterversions-Default", "config/v1/zz*/*_dnses")
	return append(crds, claims)
}

// ClusterAPICRDs serve only the storage version, since the others need a conversion webhook.
func ClusterAPICRDs(t T) []*apiextensionsv1.CustomResourceDefinition {
	crds := readCRDs(t, filepath.Join(moduleDir(t, "sigs.k8s.io/cluster-api"), "config/crd/bases"),
		"*_clusters", "*_clusterclasses", "*_extensionconfigs", "*_machines", "*_machinesets", "*_machinedeployments", "*_machinedrainrules", "*_machinepools", "*_machinehealthchecks")
	kubeadm := readCRDs(t, filepath.Join(moduleDir(t, "sigs.k8s.io/cluster-api"), "controlplane/kubeadm/config/crd/bases"), "*_kubeadmcontrolplanes")[0]
	kubeadm.Labels = map[string]string{"cluster.x-k8s.io/v1beta2": standin.ControlPlaneKind.Version}
	crds = append(crds, kubeadm)
	for _, crd := range crds {
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Storage })
	}
	provided := []schema.GroupVersionKind{standin.TemplateOf(standin.ControlPlaneKind)}
	for _, kind := range []schema.GroupVersionKind{standin.InfraKind, standin.InfraClusterKind, standin.BootstrapKind} {
		provided = append(provided, kind, standin.TemplateOf(kind))
	}
	for _, kind := range provided {
		crd := SchemalessCRD(kind)
		crd.Labels = map[string]string{"cluster.x-k8s.io/v1beta2": kind.Version}
		crds = append(crds, crd)
	}
	return append(crds, SchemalessCRD(standin.NodePoolKind))
}

// SchemalessCRD serves a namespaced kind with any content.
func SchemalessCRD(kind schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition {
	plural := strings.ToLower(kind.Kind) + "s"
	if strings.HasSuffix(kind.Kind, "ch") {
		plural = strings.ToLower(kind.Kind) + "es"
	}
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + kind.Group, Annotations: map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: "unapproved, for tests"}},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: kind.Group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: plural, Kind: kind.Kind},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: kind.Version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
			}},
		},
	}
}

func readCRDs(t T, dir string, patterns ...string) []*apiextensionsv1.CustomResourceDefinition {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, pattern := range patterns {
		files, _ := filepath.Glob(filepath.Join(dir, pattern+".*yaml"))
		if len(files) != 1 {
			t.Fatalf("%s matches %d files in %s", pattern, len(files), dir)
		}
		data, err := os.ReadFile(files[0])
		Must(t, err)
		crd := &apiextensionsv1.CustomResourceDefinition{}
		Must(t, yaml.Unmarshal(data, crd))
		crds = append(crds, crd)
	}
	return crds
}

func kindOf(crd *apiextensionsv1.CustomResourceDefinition) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name, Kind: crd.Spec.Names.Kind}
}

// Install adds resources, and waits until they are served.
func (p *Plane) Install(t T, crds ...*apiextensionsv1.CustomResourceDefinition) {
	for _, crd := range crds {
		Must(t, p.Client.Create(t.Context(), crd.DeepCopy()))
	}
	for _, crd := range crds {
		Eventually(t, crd.Name+" is served", func() bool { return p.Client.List(t.Context(), listOf(kindOf(crd))) == nil })
	}
}

// Borrow adds a resource until the test ends.
func (p *Plane) Borrow(t T, crd *apiextensionsv1.CustomResourceDefinition) {
	p.Install(t, crd)
	t.Cleanup(func() {
		Must(t, p.Client.Delete(context.Background(), crd))
		Eventually(t, crd.Name+" is gone", func() bool {
			return apierrors.IsNotFound(p.Client.Get(context.Background(), client.ObjectKeyFromObject(crd), crd.DeepCopy()))
		})
	})
}
