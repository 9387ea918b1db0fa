package dump

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

// Catalog says which objects to keep.
type Catalog struct {
	Resources []kube.Resource
	// Other describes a kind that Resources does not list, or returns false.
	Other func(schema.GroupVersionKind) (kube.Resource, bool)
	// Home is the namespace of an object, by API group, whose manifest names none.
	Home map[string]string
	// ConfigMap is the one whose data is kept although it has no label.
	ConfigMap string
	// ClusterOf names the cluster of an object that identifies one, and is empty for any other.
	ClusterOf func(metav1.Object) string
}

func (c Catalog) resource(apiVersion, kind string) (kube.Resource, bool) {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	if gvk.Group == newEvents.Group && kind == newEvents.Kind {
		return newEvents, true
	}
	var found kube.Resource
	for _, r := range c.Resources {
		if r.Group != gvk.Group || r.Kind != kind {
			continue
		}
		if r.Version == gvk.Version {
			return r, true
		}
		// An alpha version is most like the oldest that is known.
		isAlpha := strings.Contains(gvk.Version, "alpha")
		if found.Kind == "" || isAlpha && r.Version < found.Version {
			found = r
		}
	}
	if found.Kind == "" && c.Other != nil {
		return c.Other(gvk)
	}
	return found, found.Kind != ""
}

// misspelt is an error for an object that would be read but for its capitals.
func (c Catalog) misspelt(apiVersion, kind string) error {
	group := schema.FromAPIVersionAndKind(apiVersion, kind).Group
	for _, r := range c.Resources {
		if strings.EqualFold(r.Group, group) && strings.EqualFold(r.Kind, kind) {
			return fmt.Errorf("%s should be spelt %s", schema.GroupKind{Group: group, Kind: kind}, groupKind(r))
		}
	}
	return nil
}

// decoded has no Object if that is of no use, or could not be read.
type decoded struct {
	metav1.Object
	resource kube.Resource
	kind     string
	err      error
}

func (c Catalog) decode(kind metav1.TypeMeta, data []byte) decoded {
	none := func(err error) decoded { return decoded{kind: kind.Kind, err: err} }
	r, ok := c.resource(kind.APIVersion, kind.Kind)
	if !ok {
		return none(c.misspelt(kind.APIVersion, kind.Kind))
	}
	if bytes.Count(data, []byte("{")) > mostParts {
		return none(fmt.Errorf("a %s has more than %d parts, and %w", r.Kind, mostParts, errTooLarge))
	}
	object, err := r.Decode(data)
	if err != nil {
		return none(err)
	}
	r, object = asCoreEvent(r, object)
	object.SetName(cmp.Or(object.GetName(), object.GetGenerateName()))
	if object.GetName() == "" {
		return none(fmt.Errorf("a %s has no name", r.Kind))
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), c.Home[r.Group]))
	if configMap, ok := object.(*corev1.ConfigMap); ok && len(configMap.Labels) == 0 && configMap.Name != c.ConfigMap {
		configMap.Data, configMap.BinaryData = nil, nil // records have a label; the rest is only bulk
	}
	if pod, ok := object.(*corev1.Pod); ok && isManifest(pod) && pod.Spec.NodeName == "" && pod.Status.Phase == "" {
		return none(nil) // it says nothing of what runs
	}
	return decoded{Object: object, resource: r, kind: kind.Kind}
}
