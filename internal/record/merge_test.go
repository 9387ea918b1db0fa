package record

import (
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestLaterPendingCopyDoesNotHideAnOrphan(t *testing.T) {
	late := model.Record{Machine: model.Ref{UID: "a"}, State: model.StatePending}
	orphan := late
	late.UpdatedAt, orphan.State = time.Now(), model.StateRecorded
	for _, copies := range [][]model.Record{{late, orphan}, {orphan, late}} {
		if merged := Merge(copies); len(merged) != 1 || merged[0].State != model.StateRecorded {
			t.Errorf("got %+v", merged)
		}
	}
}

func TestOnlyARunThatWatchedWithdrawsADoubt(t *testing.T) {
	earlier := model.Record{Machine: model.Ref{UID: "a"}, State: model.StatePending}
	earlier.Doubt = "it was stuck"
	for reason, want := range map[string]string{AheadReason: earlier.Doubt, "it was watched": ""} {
		later := model.Record{Machine: model.Ref{UID: "a"}, State: model.StatePending}
		later.Reason, later.UpdatedAt = reason, time.Now()
		results := []model.Record{Completed(later, earlier), Merge([]model.Record{later, earlier})[0], Merge([]model.Record{earlier, later})[0]}
		for _, got := range results {
			if got.Doubt != want {
				t.Errorf("%s: got %q", reason, got.Doubt)
			}
		}
	}
}
