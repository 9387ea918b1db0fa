package record

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Each folder of testdata was written by the code of the release that it is named after. They must never be edited.

var releasedRequester = Requester{By: "kim", Why: `disk <sda> is "failing"`}

func machineRef(name string) model.Ref {
	return model.Ref{APIGroup: "machine.openshift.io", Kind: "Machine", Namespace: "openshift-machine-api", Name: name, UID: "uid-" + name}
}

func minute(n int) time.Time { return time.Date(2026, 1, 1, 12, n, 0, 250_000_000, time.UTC) }

func readAnnotations(t *testing.T, name string) map[string]string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	var annotations map[string]string
	if err := json.Unmarshal(data, &annotations); err != nil {
		t.Fatal(err)
	}
	return annotations
}

func TestAnnotationsOf8a68ae1OpenWhole(t *testing.T) {
	type annotation interface{ Encode() string }
	for _, c := range []struct {
		name, key, writtenUnder string
		read                    func(map[string]string) annotation
		want                    annotation
	}{
		{
			"requested", "kubectl-machine.io/requested", RequestedKey,
			func(stored map[string]string) annotation { return RequesterOf(&facts.Machine{Annotations: stored}) },
			releasedRequester,
		},
		{
			"replaces", "kubectl-machine.io/replaces", SuccessionKey,
			func(stored map[string]string) annotation {
				if succession, marked := SuccessionOf(&facts.Machine{Annotations: stored}); marked {
					return succession
				}
				return nil
			},
			Succession{Machine: machineRef("master-0"), Node: "node-0", Member: "8e9e05c52164694d", Requester: releasedRequester},
		},
		{
			"steering", "kubectl-machine.io/steering", SteeringKey,
			func(stored map[string]string) annotation {
				node := &corev1.Node{}
				node.Annotations = stored
				return SteeringOf(node)
			},
			&Steering{Run: "run-1", Until: minute(7), Cordoned: true},
		},
		{
			"claim", "kubectl-machine.io/claim", ClaimKey,
			func(stored map[string]string) annotation { return ClaimIn(stored) },
			&Claim{User: "kim", Computer: "laptop", ID: "run-2", Machine: machineRef("a"), Expires: minute(9)},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			stored := readAnnotations(t, "8a68ae1/"+c.name)
			got := c.read(stored)
			if !reflect.DeepEqual(got, c.want) {
				t.Fatalf("read %#v\nwant %#v", got, c.want)
			}
			if c.writtenUnder != c.key || got.Encode() != stored[c.key] {
				t.Errorf("wrote %s: %s\nwant  %s: %s", c.writtenUnder, got.Encode(), c.key, stored[c.key])
			}
		})
	}
}

func TestMarkersOf8a68ae1OpenWhole(t *testing.T) {
	stored := readAnnotations(t, "8a68ae1/markers")
	markers := Markers(&facts.Set{Ref: model.Ref{Name: "workers"}, Annotations: stored})
	if len(markers) != 5 {
		t.Fatalf("got %+v", markers)
	}
	for i, c := range []struct {
		machine   string
		operation model.Operation
		step      Step
	}{
		{"a", model.Replace, Queued},
		{"b", model.Replace, Grown},
		{"c", model.Replace, RollingBack},
		{"d", model.ScaleDown, Shrunk},
		{"e", model.Replace, Verified},
	} {
		got, want := markers[i], Marker{
			Operation: c.operation, Step: c.step, Machine: machineRef(c.machine), Set: "workers", Selection: "-l pool=workers",
			Members: []string{c.machine, "z"}, Successor: machineRef(c.machine + "-next"),
			At: minute(5), Started: minute(1), Replicas: 3, Requester: releasedRequester,
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("read %+v\nwant %+v", got, want)
		}
		if key := "operation.kubectl-machine.io/uid-" + c.machine; got.Key() != key || got.Encode() != stored[key] {
			t.Errorf("wrote %s: %s\nwant  %s: %s", got.Key(), got.Encode(), key, stored[key])
		}
	}
}

// These are stored too, and have no format beyond their spelling.
func TestNamesOf8a68ae1Stay(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{LeavingTaint.ToString(), "kubectl-machine.io/leaving:PreferNoSchedule"},
		{RetryKey, "kubectl-machine.io/retry"},
		{RestartedAtKey, "kubectl-machine.io/restartedAt"},
		{KubectlRestartedAtKey, "kubectl.kubernetes.io/restartedAt"},
		{ControlPlaneClaimName, "kubectl-machine-control-plane"},
		{DeleteAnnotationValue(model.Replace), "kubectl-machine/replace"},
		{DeleteAnnotationValue(model.ScaleDown), "kubectl-machine"},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}

func TestScanOfE735cecWithoutAnAPIGroupIsOpenShifts(t *testing.T) {
	data, err := os.ReadFile("testdata/e735cec/scan.json")
	if err != nil {
		t.Fatal(err)
	}
	got, err := Decode(data)
	want := model.Ref{APIGroup: "machine.openshift.io", Namespace: "openshift-machine-api"}
	if err != nil || got.Machine != want || got.InstanceID != "i-0abc" {
		t.Errorf("got %+v, %v", got, err)
	}
}
