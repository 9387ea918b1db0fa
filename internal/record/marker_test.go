package record

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// testdata/released.json is what users have on their MachineSets. It must never be edited.
func TestReleasedMarkersOpenWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/released.json")
	if err != nil {
		t.Fatal(err)
	}
	set := &facts.Set{}
	if err := json.Unmarshal(data, &set.Annotations); err != nil {
		t.Fatal(err)
	}
	var steps []Step
	var operations []model.Operation
	for _, marker := range Markers(set) {
		steps = append(steps, marker.Step)
		operations = append(operations, marker.Operation)
		again, _ := json.Marshal(marker)
		if stored := set.Annotations[marker.Key()]; string(again) != stored {
			t.Errorf("stored as %s\nand read as %s", stored, again)
		}
	}
	if !slices.Equal(steps, []Step{Verified, Grown, Queued, RollingBack, Shrunk}) {
		t.Errorf("the steps are %v", steps)
	}
	if !slices.Equal(operations, []model.Operation{model.Replace, model.Replace, model.Replace, model.Replace, model.ScaleDown}) {
		t.Errorf("the operations are %v", operations)
	}
}

// testdata/released-2.json is the second form, with the fields that were added. It must never be edited either.
func TestMarkersOfTheSecondFormOpenWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/released-2.json")
	if err != nil {
		t.Fatal(err)
	}
	set := &facts.Set{Ref: model.Ref{Name: "workers"}}
	if err := json.Unmarshal(data, &set.Annotations); err != nil {
		t.Fatal(err)
	}
	markers := Markers(set)
	if len(markers) != 2 || markers[0].Step != Grown || markers[1].Step != Shrunk {
		t.Fatalf("got %+v", markers)
	}
	for _, marker := range markers {
		if stored := set.Annotations[marker.Key()]; marker.Encode() != stored {
			t.Errorf("stored as %s\nand read as %s", stored, marker.Encode())
		}
	}
}
