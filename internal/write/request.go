package write

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

// patch is a JSON merge patch.
type patch struct {
	Metadata patchMetadata     `json:"metadata"`
	Spec     *patchSpec        `json:"spec,omitempty"`
	Data     map[string]string `json:"data,omitempty"`
}

type patchMetadata struct {
	UID             string                   `json:"uid"`
	ResourceVersion string                   `json:"resourceVersion,omitempty"`
	Annotations     Annotations              `json:"annotations,omitempty"`
	Labels          map[string]*string       `json:"labels,omitempty"`
	Finalizers      *[]string                `json:"finalizers,omitempty"`
	OwnerReferences *[]metav1.OwnerReference `json:"ownerReferences,omitempty"`
}

type patchSpec struct {
	Replicas      *int            `json:"replicas,omitempty"`
	Taints        *[]corev1.Taint `json:"taints,omitempty"`
	Unschedulable *bool           `json:"unschedulable,omitempty"`
	Template      *patchTemplate  `json:"template,omitempty"`
}

type patchTemplate struct {
	Metadata struct {
		Annotations Annotations `json:"annotations"`
	} `json:"metadata"`
}

func (c Change) verb() string {
	if c.patch == nil {
		return "delete"
	}
	return "patch"
}

// send returns the object's new resourceVersion.
func (c Change) send(ctx context.Context, client *kube.Client, version string) (string, error) {
	o := c.object
	if c.patch == nil {
		return client.Delete(ctx, o.Resource, o.Namespace, o.Name, metav1.Preconditions{UID: new(types.UID(o.UID)), ResourceVersion: &version})
	}
	return client.Patch(ctx, o.Resource, o.Namespace, o.Name, c.body(version))
}

// body is the patch with its preconditions, as either kind that the client sends.
func (c Change) body(version string) any {
	guarded := *c.patch
	guarded.Metadata.UID = c.object.UID
	guarded.Metadata.ResourceVersion = version
	if c.field != "" {
		return guarded.operations(c.field)
	}
	return guarded
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// operations spells a resize as a JSON patch. The claim has seen to it that the object has annotations to add to.
func (p patch) operations(field string) []kube.Operation {
	quoted := func(value string) json.RawMessage {
		data, _ := json.Marshal(value) // a string cannot fail
		return data
	}
	operations := []kube.Operation{
		{Op: "replace", Path: "/metadata/uid", Value: quoted(p.Metadata.UID)},
		{Op: "replace", Path: "/metadata/resourceVersion", Value: quoted(p.Metadata.ResourceVersion)},
		{Op: "replace", Path: field, Value: json.RawMessage(strconv.Itoa(*p.Spec.Replicas))},
	}
	for key, marker := range p.Metadata.Annotations {
		path := "/metadata/annotations/" + pointerEscapes.Replace(key)
		operations = append(operations, kube.Operation{Op: "add", Path: path, Value: quoted(*marker)})
	}
	return operations
}

// shows is true if an object bears the change. now is nil if the object is gone.
func (c Change) shows(now *metav1.ObjectMeta) bool {
	switch {
	case c.patch == nil:
		return now == nil || now.DeletionTimestamp != nil
	case c.patch.Metadata.Finalizers != nil:
		return now == nil || len(now.Finalizers) == 0
	case now == nil || len(c.patch.Metadata.Annotations) == 0:
		return false
	}
	for key, wanted := range c.patch.Metadata.Annotations {
		value, present := now.Annotations[key]
		removed := wanted == nil && !present
		set := wanted != nil && present && value == *wanted
		if !removed && !set {
			return false
		}
	}
	return true
}
