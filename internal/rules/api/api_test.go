package api

import (
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestEveryRowStatesTheEssentials(t *testing.T) {
	for i, group := range Groups() {
		row := Of(group)
		if slices.Index(Groups(), group) != i {
			t.Errorf("%s has two rows", group)
		}
		for field, stated := range map[string]bool{
			"Group": group != "", "Version": row.Version != "", "Providers": row.Providers != 0, "Proof": row.Proof != 0,
			"Finalizer": row.Finalizer != "", "CLI": row.CLI != "", "NodeAnnotation": row.NodeAnnotation != "",
			"DeleteAnnotations or ManualScaling": len(row.DeleteAnnotations) > 0 || row.ManualScaling != "",
		} {
			if !stated {
				t.Errorf("%s states no %s", group, field)
			}
		}
	}
}

func TestAnUnknownGroupProvesNothing(t *testing.T) {
	for _, group := range []string{"", "machine.sapcloud.io", "infrastructure.cluster.x-k8s.io"} {
		if got := Of(group); !reflect.DeepEqual(got, Traits{Group: group}) || got.Proof == ControllerLog || got.Proof == InfraMachineCondition {
			t.Errorf("%q has traits: %+v", group, got)
		}
	}
}

func TestMachinesOfNamesEachMachineOnce(t *testing.T) {
	const openShift, name, namespace = "machine.openshift.io/machine", "cluster.x-k8s.io/machine", "cluster.x-k8s.io/cluster-namespace"
	a := model.Ref{APIGroup: "machine.openshift.io", Kind: "Machine", Namespace: "one", Name: "a"}
	b := model.Ref{APIGroup: "cluster.x-k8s.io", Kind: "Machine", Namespace: "two", Name: "b"}
	for _, tt := range []struct {
		annotations map[string]string
		want        []model.Ref
	}{
		{nil, nil},
		{map[string]string{openShift: "one/a"}, []model.Ref{a}},
		{map[string]string{openShift: "a"}, nil},
		{map[string]string{name: "b", namespace: "two"}, []model.Ref{b}},
		{map[string]string{namespace: "two"}, nil},
		{map[string]string{openShift: "one/a", name: "b", namespace: "two"}, []model.Ref{a, b}},
	} {
		if got := MachinesOf(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: tt.annotations}}); !slices.Equal(got, tt.want) {
			t.Errorf("%v: got %v, want %v", tt.annotations, got, tt.want)
		}
	}
}
