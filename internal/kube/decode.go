package kube

import (
	"fmt"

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
	items := make([]metav1.Object, len(list.Items))
	for i, raw := range list.Items {
		var err error
		if items[i], err = r.Decode(raw); err != nil {
			return nil, nil, err
		}
	}
	return items, &list.Metadata, nil
}
