package preflight_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

func (f *fixture) testifies(name string, statement facts.Statement) {
	m := f.m(name)
	m.Chain = []*facts.Witness{{Ref: model.Ref{Kind: "Zebra", Name: name}, Statements: []facts.Statement{statement}}, {Ref: m.Ref}}
}

var accountPairs = []pair{
	{check: "unsettled", fires: model.Warning, otherwise: model.Info, says: "Zebra reports Striped False: no stripes", build: func(f *fixture, bad bool) {
		f.testifies("w0", facts.Statement{Subject: "Striped is False", Message: "no stripes", Since: now.Add(-either(bad, time.Hour, time.Minute))})
	}},
	{check: "node-unlinked", targets: "w0", fires: model.Error, says: "kills", offers: "drain w0", build: func(f *fixture, bad bool) {
		f.pod()
		f.m("w0").Node = ""
		if !bad { // a dead namesake from before the Machine
			f.unplug("w0")
			f.m("w0").Created = now.Add(-time.Hour)
		}
	}},
	{check: "node-unlinked", name: "drained by hand", targets: "w0", fires: model.Error, otherwise: model.Warning, build: func(f *fixture, bad bool) {
		f.m("w0").Node, f.PodQueries = "", []facts.PodQuery{{Node: "w0"}}
		f.Nodes["w0"].Spec.Unschedulable = !bad
	}},
	{check: "remediation-loop", fires: model.Warning, says: "3 Machines", offers: "paused=", build: func(f *fixture, bad bool) {
		check := f.healthCheck("workers", "100%")
		for i := range either(bad, 3, 2) {
			f.Events = append(f.Events, facts.Event{
				Object: model.Ref{Name: fmt.Sprint(i)}, Reason: "MachineMarkedUnhealthy", Time: now.Add(time.Duration(i-3) * 5 * time.Minute),
				Message: "Machine a/b has been marked as unhealthy by " + check.Namespace + "/workers",
			})
		}
	}},
	{check: "deletion-stuck", name: "volumes of a dead node", fires: model.Warning, says: "can unmount nothing", offers: "out-of-service",
		build: only(func(f *fixture) {
			f.deleting("w0", facts.StageVolumes, time.Minute)
			f.Nodes["w0"].Status.VolumesAttached = []corev1.AttachedVolume{{Name: "data"}}
			f.unplug("w0")
		})},
	{check: "deletion-stuck", name: "provider outranks volumes", fires: model.Warning, says: "NoPermission", build: only(func(f *fixture) {
		f.deleting("w0", facts.StageVolumes, time.Minute)
		f.Events = []facts.Event{{Object: model.Ref{UID: "w0"}, Reason: "FailedDelete", Message: "ServerFaultCode: NoPermission", Time: now}}
	})},
	{check: "deletion-stuck", name: "mirror", fires: model.Warning, says: "authoritative", never: "sync", build: only(func(f *fixture) {
		f.deleting("w0", facts.StageFinalizers, time.Hour)
		f.m("w0").Finalizers = []string{"sync.machine.openshift.io/finalizer"}
		f.fault("w0", facts.Fault{Kind: facts.FaultMirror, Key: "ClusterAPI"})
	})},
	{check: "deletion-stuck", name: "files without a clock", fires: model.Unknown, otherwise: model.Info, says: "does not show for how long",
		build: func(f *fixture, bad bool) {
			f.deleting("w0", facts.StageInstance, 0)
			f.Unclocked = bad
		}},
	{check: "machine-failed", name: "node still works", fires: model.Warning, says: "has failed", offers: "no hurry", never: "will not recover",
		build: only(func(f *fixture) { f.m("w0").Phase, f.m("w0").Error = "Failed", "a passing error" })},
}

func TestConsequencesNameTheirCause(t *testing.T) {
	f := healthy()
	m := f.unjoined(time.Hour)
	m.Instance, m.Complaint = facts.Instance{}, &facts.Complaint{Source: "its status", Message: "quota exceeded", Creating: true}
	causes := map[string]string{}
	for _, finding := range f.run() {
		if finding.CausedBy != nil {
			causes[finding.Check] = finding.CausedBy.Check
		}
	}
	if len(causes) != 2 || causes["no-node"] != "provider-error" || causes["set-short"] == "" {
		t.Errorf("got %v", causes)
	}
}

func TestTimelineIsShortAndInOrder(t *testing.T) {
	f := healthy()
	m := f.m("w0")
	m.Chain = []*facts.Witness{{Ref: m.Ref, Created: yesterday, Changes: []facts.Change{{Time: now.Add(-90 * time.Second), What: "Ready False"}}}}
	for i := range 20 {
		f.Events = append(f.Events, facts.Event{Object: m.Ref, Reason: "Tried", Message: fmt.Sprint(i), Time: now.Add(time.Duration(i-19) * time.Minute)})
	}
	got := preflight.Timeline(f.Snapshot, m.Ref)
	if len(got) != 8 || got[5].What != "Ready False" || got[7].What != "Tried: 19" {
		t.Errorf("got %v", got)
	}
}
