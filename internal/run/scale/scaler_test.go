package scale

import (
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// A watch may show the set as a colleague has left it, while it still shows the old Machine detached.
func TestSuccessorIsRememberedWhenOnlyTheOldMachineBearsTheMarker(t *testing.T) {
	state := grown()
	s := &scaler{Operation: model.Replace, Machine: state.Old.Ref, Set: state.Set.Ref, Writer: &write.Writer{}, Successor: ref("next")}
	detachment := record.Detachment{Set: state.Set.Ref, Label: "set", Value: "workers"}
	state.Old.Detached, state.Old.Annotations = true, map[string]string{record.DetachedKey: detachment.Encode()}
	machineset.Complete(state.Snapshot)

	if _, err := s.note(state.Reading); err != nil {
		t.Fatal(err)
	}
	if !s.Begun || s.Successor != ref("next") {
		t.Errorf("begun %v, with successor %q", s.Begun, s.Successor.Name)
	}
}
