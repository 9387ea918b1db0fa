package cluster

import (
	"reflect"
	"testing"

	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"
)

func TestAMachinesStatusIsReadLikeAnyOther(t *testing.T) {
	for seed := range int64(200) {
		var status machinev1beta1.MachineStatus
		randfill.NewWithSeed(seed).Funcs(
			func(*runtime.RawExtension, randfill.Continue) {},
			func(t *metav1.Time, c randfill.Continue) { *t = metav1.Unix(c.Int63n(1<<31), 0) },
		).Fill(&status)
		if got, want := machineStatus(status), reencode(status); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: got %+v, want %+v", seed, got, want)
		}
	}
}
