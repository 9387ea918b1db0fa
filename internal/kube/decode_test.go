package kube

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"
)

func TestDecodeAgreesWithTheStandardLibrary(t *testing.T) {
	filler := randfill.NewWithSeed(1).NilChance(0.3).NumElements(0, 2).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewMilliQuantity(c.Int63n(1e6), resource.DecimalSI)
		},
		func(at *metav1.Time, c randfill.Continue) { at.Time = time.Unix(c.Int63n(2e9), 0) },
		func(value *intstr.IntOrString, c randfill.Continue) { *value = intstr.FromInt32(c.Int31()) },
		func(source *corev1.VolumeSource, c randfill.Continue) { // a volume has one
			c.Fill([]any{&source.Projected, &source.PersistentVolumeClaim, &source.EmptyDir, &source.Ephemeral}[c.Intn(4)])
		},
		func(fields *metav1.FieldsV1, _ randfill.Continue) { *fields = metav1.FieldsV1{} },
	)
	for _, r := range []Resource{Pods, Nodes, Deployments, ReplicaSets, StatefulSets, Jobs, Budgets, Volumes, Quotas, Events} {
		for range 60 {
			original, plain := r.New(), r.New()
			filler.Fill(original)
			data, err := json.Marshal(original)
			if err == nil {
				err = json.Unmarshal(data, plain)
			}
			if err != nil {
				t.Fatal(err)
			}
			fast, err := r.Decode(data)
			if want := trim(plain); err != nil || !equality.Semantic.DeepEqual(fast, want) {
				t.Fatalf("%s: %v\n%s", r.Kind, err, diff.Diff(want, fast))
			}
		}
	}
}

func TestDecodeNamesAnObjectThatItCannotRead(t *testing.T) {
	_, err := Nodes.Decode([]byte(`{"metadata":{"labels":{"a":true},"name":"w0"}}`))
	if err == nil || !strings.HasPrefix(err.Error(), "Node w0: ") {
		t.Errorf("got %v", err)
	}
}
