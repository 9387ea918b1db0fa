package preflight_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// copiedMaster has m3 as the copy of m0, made and Ready this long ago, and not yet a member of etcd.
func copiedMaster(age time.Duration) *fixture {
	f := healthy()
	f.ControlPlane.Manager = model.Ref{}
	f.ControlPlane.Voters = map[string]string{"a": "10.0.0.1", "b": "10.0.0.2", "c": "10.0.0.3"}
	successor := f.add("m3")
	successor.Role, successor.Created = facts.Master, now.Add(-age)
	successor.Instance.Lookup.Addresses = []string{"10.0.0.4"}
	successor.Annotations = map[string]string{"kubectl-machine.io/replaces": `{"machine":{"name":"m0","uid":"m0"},"node":"m0","member":"a"}`}
	f.Nodes["m3"].Labels[masterRole] = ""
	f.Nodes["m3"].Status.Conditions[0].LastTransitionTime = metav1.NewTime(now.Add(-age))
	return f
}

func TestSuccessorProgress(t *testing.T) {
	joins := func(f *fixture) {
		f.ControlPlane.Voters["d"], f.ControlPlane.Members, f.ControlPlane.Available = "10.0.0.4", 4, 4
	}
	oldIsDeleted := func(f *fixture) { f.deleting("m0", facts.StagePreDrainHook, time.Minute) }
	oldDrains := func(f *fixture) { f.deleting("m0", facts.StageDrain, time.Minute) }
	oldLeaves := func(f *fixture) {
		delete(f.ControlPlane.Voters, "a")
		f.ControlPlane.Members, f.ControlPlane.Available = 3, 3
	}
	oldIsGone := func(f *fixture) {
		f.Machines = slices.DeleteFunc(f.Machines, func(m *facts.Machine) bool { return m.Name == "m0" })
		delete(f.Nodes, "m0")
	}
	unhealthy := func(node string) func(*fixture) {
		return func(f *fixture) { f.ControlPlane.Unhealthy, f.ControlPlane.Available = []string{node}, 2 }
	}
	unready := func(f *fixture) { f.unplug("m3") }
	type steps []func(*fixture)
	for _, c := range []struct {
		name     string
		age      time.Duration
		steps    steps
		severity model.Severity
		says     string
	}{
		{"starting", time.Minute, steps{unready}, model.Info, "no Ready node yet"},
		{"never started", time.Hour, steps{unready}, model.Warning, "no Ready node yet"},
		{"failed", time.Minute, steps{func(f *fixture) { f.m("m3").Error = "no quota" }}, model.Warning, "has failed: no quota"},
		{"removed", time.Minute, steps{func(f *fixture) { f.deleting("m3", facts.StageDrain, 0) }}, model.Info, "is being removed"},
		{"no voters seen", time.Minute, steps{func(f *fixture) { f.ControlPlane.Voters = nil }}, model.Info, "names no voter"},
		{"not added yet", 25 * time.Minute, nil, model.Info, "yet to add its member"},
		{"not added for too long", 26 * time.Minute, nil, model.Warning, "yet to add its member"},
		{"learner", time.Minute, steps{func(f *fixture) { f.ControlPlane.Learners = []string{"m3"} }}, model.Info, "is a learner"},
		{"another member is down", time.Minute, steps{unhealthy("m1")}, model.Info, "another member is unhealthy (m1)"},
		{"the old member is down", time.Minute, steps{unhealthy("m0")}, model.Info, "does not admit m3"},
		{"the dead member is to be removed", time.Minute, steps{unhealthy("m0"), oldIsDeleted}, model.Info, "yet to remove member m0"},
		{"the healthy member is to be removed", time.Hour, steps{joins, oldIsDeleted}, model.Info, "yet to remove member m0"},
		{"nobody deletes the old Machine", time.Hour, steps{joins}, model.Warning, "old Machine has yet to go"},
		{"only its deletion is left", time.Hour, steps{joins, oldLeaves, oldDrains}, model.Info, "old Machine has yet to go"},
		{"done", time.Minute, steps{joins, oldLeaves, oldIsGone}, model.Info, "etcd is whole"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := copiedMaster(c.age)
			for _, step := range c.steps {
				step(f)
			}
			got := preflight.SuccessorProgress(f.Snapshot, f.ref("Machine", "m0"))
			if got.Cause.Severity != c.severity || !strings.Contains(got.Why, c.says) {
				t.Errorf("want %s that says %q, got %s: %s", c.severity, c.says, got.Cause.Severity, got.Why)
			}
		})
	}
}
