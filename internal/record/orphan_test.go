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

func TestDecode(t *testing.T) {
	for _, c := range []struct {
		name, data, group string
		damaged           bool
	}{
		{"a UID alone", `{"formatVersion":1,"machine":{"uid":"a"}}`, "", false},
		{"a providerID alone", `{"formatVersion":1,"providerID":"aws:///i-1"}`, "", false},
		{"neither", `{"formatVersion":1}`, "", true},
		{"no version", `{"machine":{"uid":"a"},"providerID":"aws:///i-1"}`, "", true},
		{"a scan that names its API", `{"formatVersion":1,"reason":"scan","machine":{"apiGroup":"other","uid":"a"}}`, "other", false},
	} {
		if got, err := Decode([]byte(c.data)); (err != nil) != c.damaged || got.Machine.APIGroup != c.group {
			t.Errorf("%s: got group %q, %v", c.name, got.Machine.APIGroup, err)
		}
	}
}

func TestWhoseRecordItIs(t *testing.T) {
	type identity struct{ clusterID, infraID, server string }
	for _, c := range []struct {
		name            string
		record, cluster identity
		want            bool
	}{
		{"both IDs, at another address", identity{"1", "shop", "a"}, identity{"1", "shop", "b"}, true},
		{"a namesake", identity{"1", "shop", "a"}, identity{"2", "shop", "a"}, false},
		{"another infraID", identity{"1", "shop", "a"}, identity{"1", "lab", "a"}, false},
		{"a record without an infraID", identity{"1", "", "a"}, identity{"1", "shop", "b"}, true},
		{"a cluster without an infraID", identity{"1", "shop", "a"}, identity{"1", "", "b"}, true},
		{"only the infraID to go by", identity{"", "shop", "a"}, identity{"1", "shop", "b"}, true},
		{"an address that has passed on", identity{"", "shop", "a"}, identity{"", "lab", "a"}, false},
		{"only the address to go by", identity{"", "", "a"}, identity{"1", "shop", "a"}, true},
		{"another address", identity{"", "", "a"}, identity{"", "", "b"}, false},
		{"a clusterID that the cluster does not show", identity{"1", "", "a"}, identity{"", "", "a"}, false},
	} {
		r := model.Record{ClusterID: c.record.clusterID, InfraID: c.record.infraID, Server: c.record.server}
		if got := Of(r, model.Cluster{ClusterID: c.cluster.clusterID, InfraID: c.cluster.infraID, Server: c.cluster.server}); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
