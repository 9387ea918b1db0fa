package pending

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func pending() model.Record {
	return model.Record{
		Machine: model.Ref{APIGroup: api.OpenShift.Group, Kind: "Machine", Namespace: "machines", Name: "m", UID: "uid"}, Node: "node",
		InfraID: "shop", ProviderID: "aws:///a/i-1", State: model.StatePending, RecordedAt: noon,
	}
}

func TestPendingRecordIsSettledOnlyByWhatTheClusterShows(t *testing.T) {
	const (
		ended   = "2026-01-01T12:01:00Z m: machine deletion successful"
		failed  = "2026-01-01T12:00:30Z m: failed to delete machine: denied"
		created = "2026-01-01T12:00:40Z m: reconciling machine triggers idempotent create"
	)
	logs := func(lines ...string) func(*model.Record, *facts.Snapshot) {
		return func(_ *model.Record, s *facts.Snapshot) { s.Controller.Log = lines }
	}
	for name, c := range map[string]struct {
		change func(*model.Record, *facts.Snapshot)
		want   model.RecordState
	}{
		"nothing is known":      {logs(), model.StatePending},
		"the log has its end":   {logs(failed, ended), model.StateTerminated},
		"the log ends in error": {logs(failed), model.StateRecorded},
		"a namesake ended":      {logs(created, ended), model.StatePending},
		"it was seen to fail":   {func(r *model.Record, _ *facts.Snapshot) { r.Doubt = "it was stuck" }, model.StateRecorded},
		"its Node is left": {func(r *model.Record, s *facts.Snapshot) {
			s.Nodes = map[string]*corev1.Node{"node": {Spec: corev1.NodeSpec{ProviderID: r.ProviderID}}}
		}, model.StateRecorded},
		"its host has rejoined for another Machine": {func(r *model.Record, s *facts.Snapshot) {
			s.Nodes = map[string]*corev1.Node{"node": {Spec: corev1.NodeSpec{ProviderID: r.ProviderID}}}
			s.Machines, s.Controller.Log = []*facts.Machine{{Node: "node"}}, []string{ended}
		}, model.StateTerminated},
		"the controller looked in the wrong place": {func(r *model.Record, s *facts.Snapshot) {
			r.Astray, s.Controller.Log = "it is labelled for another cluster", []string{ended}
		}, model.StateRecorded},
		"its Machine is still there": {func(r *model.Record, s *facts.Snapshot) {
			r.Doubt, s.Machines = "it was stuck", []*facts.Machine{{Ref: r.Machine}}
		}, model.StatePending},
		"its Machine was moved": {func(r *model.Record, s *facts.Snapshot) {
			r.Doubt = "it was stuck"
			s.Machines = []*facts.Machine{{Ref: model.Ref{Name: "m", UID: "new"}, Instance: facts.Instance{ProviderID: r.ProviderID}}}
		}, model.StatePending},
		"another cluster's log": {func(_ *model.Record, s *facts.Snapshot) {
			s.Cluster.InfraID, s.Controller.Log = "other", []string{ended}
		}, model.StatePending},
	} {
		r, s := pending(), &facts.Snapshot{Namespace: "machines", Cluster: model.Cluster{InfraID: "shop"}}
		c.change(&r, s)
		if got := Review(r, s).State; got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
