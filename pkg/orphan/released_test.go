package orphan

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// testdata/8a68ae1 was written by that release, with every field set. It must never be edited.
func TestRecordOf8a68ae1OpensWhole(t *testing.T) {
	const folder, file = "testdata/8a68ae1", "orphan-uid-a-4a0f86ad.json"
	want := model.Record{
		FormatVersion: 1,
		Machine: model.Ref{
			APIGroup: "machine.openshift.io", Kind: "Machine", Namespace: "openshift-machine-api", Name: "shop-k7x2p-worker-a", UID: "uid-a",
		},
		Provider: "gcp", ProviderID: "gce://shop-prod/us-east1-b/vm-a", InstanceID: "vm-a", Region: "us-east1", Zone: "us-east1-b",
		InfraID: "shop-k7x2p", ClusterID: "cluster-1", Node: "node-a", Finalizers: []string{"machine.machine.openshift.io"},
		Lookup: model.Lookup{
			Name: "name-a", Addresses: []string{"10.0.12.34"},
			Tags: map[string]string{"kubernetes-io-cluster-shop-k7x2p": "owned"}, Scope: map[string]string{"project": "shop-prod"},
		},
		Reason: "forced", RecordedAt: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), RecordedBy: "kim", Why: "stuck for a day",
		UpdatedAt: time.Date(2026, 1, 2, 12, 0, 0, 250_000_000, time.UTC), UpdatedBy: "lee", UpdatedWhy: "weekly clean-up",
		State: model.StateLeftovers, Server: "https://api.shop.example.com:6443", ServerCA: "sha256:9f86d081",
		Leftovers: []model.Leftover{{Kind: "disk", ID: "disk-1", Name: "vm-a-data"}},
	}
	records, problems := must(NewStore(folder, nil)).List(t.Context())
	if len(problems) > 0 || !reflect.DeepEqual(records, []model.Record{want}) {
		t.Fatalf("read %+v, %v\nwant %+v", records, problems, want)
	}

	stored := string(must(os.ReadFile(filepath.Join(folder, file))))
	shared, err := record.FromConfigMap(&corev1.ConfigMap{Data: map[string]string{"record.json": stored}})
	if err != nil || !reflect.DeepEqual(shared, want) {
		t.Errorf("a ConfigMap gives %+v, %v", shared, err)
	}

	dir := t.TempDir()
	if _, err := must(NewStore(dir, nil)).Save(t.Context(), records[0]); err != nil {
		t.Fatal(err)
	}
	if written, err := os.ReadFile(filepath.Join(dir, file)); string(written) != stored {
		t.Errorf("wrote %s, %v\nwant %s", written, err, stored)
	}
}
