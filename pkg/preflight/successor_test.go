package preflight_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// unmanaged has m0 replaced where there is no ControlPlaneMachineSet.
func unmanaged(name, says string, spoil func(*fixture)) pair {
	return pair{check: "master-successor", name: name, targets: "m0", fires: model.Error, otherwise: model.Info, says: says, build: func(f *fixture, bad bool) {
		f.intent.Operation, f.ControlPlane.Manager = model.Replace, model.Ref{}
		f.ControlPlane.Voters = map[string]string{"a": "10.0.0.1"}
		if bad {
			spoil(f)
		}
	}}
}

var successorPairs = []pair{
	unmanaged("bare metal", "host of its own", func(f *fixture) { f.m("m0").Instance.Provider = "baremetal" }).advising("--print-successor", ""),
	unmanaged("static address", "network.devices.ipAddrs", func(f *fixture) { f.m("m0").Instance.Pinned = "network.devices.ipAddrs" }),
	unmanaged("unknown release", "not known", func(f *fixture) { f.Cluster.Version = "" }),
	unmanaged("no voters seen", "names no voter", func(f *fixture) { f.ControlPlane.Voters = nil }),
	unmanaged("no majority", "without a majority", func(f *fixture) {
		f.unplug("m0")
		f.unplug("m1")
	}).advising("restore quorum", "machine replace"),
	unmanaged("another is unhealthy", "(m1)", func(f *fixture) { f.ControlPlane.Unhealthy, f.ControlPlane.Available = []string{"m1"}, 2 }).advising("machine replace m1", ""),
	unmanaged("an unnamed one is unhealthy", "1 healthy besides", func(f *fixture) { f.ControlPlane.Available = 2 }),
	unmanaged("another is deleting", "one at a time", func(f *fixture) { f.deleting("m1", facts.StagePreDrainHook, 0) }),
	unmanaged("a successor made by hand", "needs no successor", func(f *fixture) { f.add("m3").Role = facts.Master }).advising("machine delete m0", ""),
	{check: "master-successor", name: "whose dead member a stranded Node keeps in", fires: model.Warning, otherwise: model.Info, says: "lost its Machine", build: func(f *fixture, bad bool) {
		f.ControlPlane.Voters, f.ControlPlane.Unhealthy = map[string]string{"a": "10.0.0.1"}, []string{"m0"}
		f.Machines = slices.DeleteFunc(f.Machines, func(m *facts.Machine) bool { return m.Name == "m0" })
		successor := f.add("m3")
		successor.Role, successor.Created = facts.Master, either(bad, yesterday, now)
		successor.Annotations = map[string]string{"kubectl-machine.io/replaces": `{"machine":{"name":"m0","uid":"m0"},"node":"m0","member":"a"}`}
	}},
	pair{check: "master-successor", name: "that has the dead member's address and Node name", fires: model.Warning, otherwise: model.Info, says: "yet to remove", build: func(f *fixture, bad bool) {
		f.ControlPlane.Voters, f.ControlPlane.Unhealthy = map[string]string{"a": "10.0.0.1"}, []string{"m0"}
		f.m("m0").Created = either(bad, yesterday, now)
		f.m("m0").Instance.Lookup.Addresses = []string{"10.0.0.1"}
		f.m("m0").Annotations = map[string]string{"kubectl-machine.io/replaces": `{"machine":{"name":"old","uid":"old"},"node":"m0","member":"a"}`}
	}}.advising("member remove a", "delete nodes"),
	{check: "master-successor", name: "guard left off", fires: model.Warning, says: "guard is off", build: func(f *fixture, bad bool) { f.ControlPlane.GuardOff = bad }},
	unmanaged("unknown provider", "nothing is known", func(f *fixture) { f.m("m0").Instance.Provider = "hcloud" }),
}

func TestOnlyALastingFaultThatTheOperatorSeesDeletesFirst(t *testing.T) {
	for _, c := range []struct {
		since time.Time
		named bool
		says  string
	}{
		{yesterday, true, "without waiting"},
		{yesterday, false, "counts its member as healthy"},
		{now.Add(-time.Minute), true, "may only be restarting"},
	} {
		f := healthy()
		unmanaged("", "", nil).build(f, false)
		f.unplug("m0")
		f.Nodes["m0"].Status.Conditions[0].LastTransitionTime = metav1.NewTime(c.since)
		if c.named {
			f.ControlPlane.Unhealthy, f.ControlPlane.Available = []string{"m0"}, 2
		}
		if plan := fmt.Sprint(f.run("m0")); !strings.Contains(plan, c.says) || strings.Contains(plan, "A copy, ") != (c.says == "without waiting") {
			t.Errorf("%+v: got %s", c, plan)
		}
	}
}
