package kube

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Lenient accepts what encoding/json does, without its second pass over the text.
var Lenient = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// skipping passes over the bulkiest of what trim would drop anyway.
var skipping = json.JoinOptions(Lenient, json.WithUnmarshalers(json.JoinUnmarshalers(
	skip[[]corev1.EnvVar](), skip[[]corev1.VolumeMount](), skip[[]corev1.VolumeMountStatus](), skip[[]corev1.ContainerImage](),
	skip[corev1.Probe](), skip[corev1.SecurityContext](), skip[corev1.ProjectedVolumeSource](), skip[corev1.ContainerStateRunning](),
)))

func skip[T any]() *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *T) error { return decoder.SkipValue() })
}

// Decode reads one object from JSON.
func (r Resource) Decode(data []byte) (metav1.Object, error) {
	object := r.New()
	if err := json.Unmarshal(data, object, skipping); err != nil {
		return nil, fmt.Errorf("%s %s: %w", r.Kind, nameIn(data), err)
	}
	return trim(object), nil
}

// nameIn is for an object whose decoding may have stopped short of its name.
func nameIn(data []byte) string {
	var named struct {
		Metadata struct {
			Name string `json:"name"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(data, &named, Lenient) // then it has none
	return named.Metadata.Name
}

func decodeJSONList(r Resource, data []byte) ([]metav1.Object, metav1.ListInterface, error) {
	var list struct {
		Metadata metav1.ListMeta  `json:"metadata"`
		Items    []jsontext.Value `json:"items"`
	}
	if err := json.Unmarshal(data, &list, Lenient); err != nil {
		return nil, nil, err
	}
	items, err := r.decodeAll(list.Items)
	return items, &list.Metadata, err
}

// decodeAll uses every core, since all else waits for the Machines.
func (r Resource) decodeAll(raw []jsontext.Value) ([]metav1.Object, error) {
	const batch = 32
	items, errs := make([]metav1.Object, len(raw)), make([]error, len(raw))
	var group sync.WaitGroup
	for first := 0; first < len(raw); first += batch {
		group.Go(func() {
			for i := first; i < min(first+batch, len(raw)); i++ {
				items[i], errs[i] = r.Decode(raw[i])
			}
		})
	}
	group.Wait()
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return items, nil
}
