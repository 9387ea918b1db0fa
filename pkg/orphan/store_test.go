package orphan

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// testdata/v1 is what users have on disk. It must never be edited.
func TestFormatV1OpensWhole(t *testing.T) {
	records, problems := must(NewStore("testdata/v1", nil)).List(t.Context())
	if len(records) != 1 || len(problems) > 0 {
		t.Fatalf("got %v, %v", records, problems)
	}
	var stored, read map[string]any
	must(0, json.Unmarshal(must(os.ReadFile("testdata/v1/record.json")), &stored))
	must(0, json.Unmarshal(must(json.Marshal(records[0])), &read))
	for field, want := range stored {
		if !reflect.DeepEqual(read[field], want) {
			t.Errorf("%s is %v, want %v", field, read[field], want)
		}
	}
	where := record.LabelOf(records[0]) + " " + record.DataKey + " " + record.Name(records[0])
	if where != "kubectl-machine.io/orphan record.json orphan-6f1c2a9e-3b7d-4c55-9a10-2d8e4f7b0c31" {
		t.Errorf("stored ConfigMaps would not be found under %s", where)
	}
}

func TestSaveNeverOverwritesWhatItCannotRead(t *testing.T) {
	r := model.Record{Machine: model.Ref{UID: "../../uid"}, InfraID: "shop"}
	for content, says := range map[string]string{`{"formatVersion":2,"machine":7}`: "newer format", `{"format`: "damaged", `{}`: "damaged"} {
		dir := t.TempDir()
		store := must(NewStore(dir, nil))
		for range 2 {
			if _, err := store.Save(t.Context(), r); err != nil {
				t.Fatal(err)
			}
		}
		files := must(filepath.Glob(filepath.Join(dir, "*")))
		if len(files) != 1 {
			t.Fatalf("want one file, inside the folder: %v", files)
		}
		must(0, os.WriteFile(files[0], []byte(content), 0o600))
		_, err := store.Save(t.Context(), r)
		must(0, store.Forget(t.Context(), r))
		if err == nil || !strings.Contains(err.Error(), says) || string(must(os.ReadFile(files[0]))) != content {
			t.Errorf("%s: got %v", content, err)
		}
	}
}

func TestSecondSaveKeepsWhatOnlyTheFirstKnew(t *testing.T) {
	store, bare := must(NewStore(t.TempDir(), nil)), model.Record{Machine: model.Ref{UID: "uid"}, Reason: "again"}
	full := bare
	full.InstanceID, full.Region, full.Lookup.Scope, full.Reason = "i-1", "us-east-2", map[string]string{"server": "vcenter"}, "first"
	for _, r := range []model.Record{full, bare} {
		if _, err := store.Save(t.Context(), r); err != nil {
			t.Fatal(err)
		}
	}
	all, _ := store.List(t.Context())
	if all[0].InstanceID != "i-1" || all[0].Region != "us-east-2" || all[0].Lookup.Scope["server"] != "vcenter" || all[0].Reason != "again" {
		t.Errorf("got %+v", all)
	}
}

func TestPendingRecordNeitherReplacesNorRemovesAnOrphans(t *testing.T) {
	store, orphan := must(NewStore(t.TempDir(), nil)), model.Record{Machine: model.Ref{UID: "uid"}, State: model.StateRecorded}
	pending := orphan
	pending.State = model.StatePending
	for _, r := range []model.Record{pending, orphan, pending} {
		if _, err := store.Save(t.Context(), r); err != nil {
			t.Fatal(err)
		}
	}
	must(0, store.ForgetPending(t.Context(), pending))
	if all, _ := store.List(t.Context()); len(all) != 1 || all[0].State != model.StateRecorded {
		t.Errorf("got %+v", all)
	}
}
