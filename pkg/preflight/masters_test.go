package preflight_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// killFirstMaster makes a master's Node unreachable since yesterday, and has the operator say so.
func (f *fixture) killFirstMaster() {
	const master = "m0"
	f.unplug(master)
	f.Nodes[master].Status.Conditions[0].LastTransitionTime.Time = yesterday
	f.ControlPlane.Unhealthy, f.ControlPlane.Available = []string{master}, 2
	f.ControlPlane.Voters = map[string]string{"a": "10.0.0.1"}
	f.m(master).Instance.Lookup.Addresses = []string{"10.0.0.1"}
}

func rollingOut(age time.Duration, behind ...string) facts.Rollout {
	return facts.Rollout{Latest: 9, Behind: behind, Since: now.Add(-age)}
}

func unbalanced(name string, fires, otherwise model.Severity, build func(*fixture, bool)) pair {
	return pair{check: "api-load-balancer", name: name, targets: "m0", fires: fires, otherwise: otherwise, says: "UserManaged", build: func(f *fixture, bad bool) {
		f.m("m0").Unbalanced = &facts.Unbalanced{Reason: "it is UserManaged"}
		build(f, bad)
	}}
}

var masterPairs = []pair{
	pair{check: "etcd-revision", name: "died in a rollout", targets: "m0", fires: model.Error, says: "never remove member m0", build: func(f *fixture, bad bool) {
		f.killFirstMaster()
		f.ControlPlane.Rollout = either(bad, rollingOut(time.Minute, "m0"), rollingOut(time.Minute))
	}}.advising("member remove a", ""),
	{check: "etcd-revision", name: "on the release without the gate", targets: "m0", fires: model.Error, build: func(f *fixture, bad bool) {
		f.killFirstMaster()
		f.ControlPlane.Rollout, f.Cluster.Version = rollingOut(time.Minute, "m0"), either(bad, "4.17.9", "4.18.9")
	}},
	pair{check: "etcd-revision", name: "dead while the others roll", targets: "m0", fires: model.Error, otherwise: model.Info, says: "successor's Node", build: func(f *fixture, bad bool) {
		if bad {
			f.killFirstMaster()
		}
		f.ControlPlane.Rollout = rollingOut(time.Minute, "m1")
	}}.advising("once it has ended", "member remove"),
	pair{check: "etcd-revision", name: "healthy in a stalled rollout", targets: "m0", fires: model.Error, otherwise: model.Info, build: func(f *fixture, bad bool) {
		f.ControlPlane.Rollout = rollingOut(either(bad, 2*time.Hour, time.Minute), "m1")
	}}.advising("installer pods", "member remove"),
	{check: "etcd-revision", name: "a working member on a lost Node", targets: "m0", fires: model.Error, says: "counts its member as healthy", build: func(f *fixture, bad bool) {
		f.ControlPlane.Rollout = rollingOut(time.Hour)
		f.unplug("m0")
		f.m("m0").Instance.State = either(bad, "running", "stopped")
	}},
	{check: "etcd-revision", name: "stalled", fires: model.Warning, says: "yet to reach m1", build: func(f *fixture, bad bool) {
		f.ControlPlane.Rollout = rollingOut(either(bad, 2*time.Hour, 20*time.Minute), "m1")
	}},
	unbalanced("under an Active set", model.Error, "", func(f *fixture, bad bool) {
		if !bad {
			f.m("m0").Unbalanced = nil
		}
	}),
	unbalanced("by a copy", model.Error, model.Warning, func(f *fixture, bad bool) {
		f.ControlPlane.Manager, f.intent.Operation = model.Ref{}, either(bad, model.Replace, model.Delete)
	}),
	unbalanced("in a cluster that may be private", model.Error, model.Warning, func(f *fixture, bad bool) { f.m("m0").Unbalanced.Doubtful = !bad }),
	pair{check: "etcd-backup", targets: "m0", fires: model.Info, build: func(f *fixture, bad bool) {
		f.m("m0").Role = either(bad, facts.Master, facts.APIOnly)
	}}.advising("node/m1 -- chroot /host /usr/local/bin/cluster-backup.sh", ""),
	{check: "etcd-quorum", name: "the last API server that works", targets: "m0", fires: model.Error, says: "m1, m2", build: func(f *fixture, bad bool) {
		f.ControlPlane.APIServers = map[string]bool{"m0": true, "m1": false, "m2": !bad}
	}},
	{check: "control-plane-replacement", name: "while another master halts the set", targets: "m0", fires: model.Error, says: "until m1", build: func(f *fixture, bad bool) {
		f.ControlPlane.HaltedBy = either(bad, []string{"m1"}, nil)
	}},
}

func TestEveryFindingGivesADeadMasterTheSameFirstCommand(t *testing.T) {
	owners := map[string]func(*fixture){
		"Active":   func(*fixture) {},
		"Inactive": func(f *fixture) { f.ControlPlane.Idle = "Inactive" },
		"halted":   func(f *fixture) { f.ControlPlane.HaltedBy = []string{"m0"} },
		"none":     func(f *fixture) { f.ControlPlane.Manager = model.Ref{} },
	}
	deaths := map[string]func(*fixture){
		"stopped": func(*fixture) {},
		"terminated": func(f *fixture) {
			delete(f.Nodes, "m0")
			f.m("m0").Error = "the instance is gone"
		},
		"while the others roll": func(f *fixture) { f.ControlPlane.Rollout = rollingOut(time.Minute, "m1") },
		"in a rollout":          func(f *fixture) { f.ControlPlane.Rollout = rollingOut(time.Hour, "m0") },
	}
	for owner, own := range owners {
		for death, die := range deaths {
			var first []string
			for _, targets := range [][]string{nil, {"m0"}, {"m1"}} {
				f := healthy()
				f.killFirstMaster()
				own(f)
				die(f)
				for _, finding := range f.run(targets...) {
					aboutIt := finding.Object.Name == "m0" || strings.HasPrefix(finding.Check, "etcd-") && finding.Severity != model.Info
					if aboutIt && finding.Check != "etcd-backup" && len(finding.Remedy.Commands) > 0 {
						first = append(first, finding.Remedy.Commands[0])
					}
				}
			}
			agreed := len(first) > 2 && len(slices.Compact(slices.Clone(first))) == 1
			if !agreed || !strings.HasSuffix(first[0], "oc machine replace m0 -n openshift-machine-api") {
				t.Errorf("%s, %s: %q", owner, death, first)
			}
		}
	}
}

func TestRemovalByHandIsOfferedOnlyWhereNothingElseHelps(t *testing.T) {
	joined := func(f *fixture) {
		f.ControlPlane.Voters = map[string]string{"a": "10.0.0.1", "b": "", "c": "", "d": ""}
		f.m("m0").Instance.Lookup.Addresses = []string{"10.0.0.1"}
	}
	dead := func(f *fixture) { f.killFirstMaster() }
	restarting := func(f *fixture) {
		joined(f)
		f.ControlPlane.Unhealthy, f.ControlPlane.Since = []string{"m0"}, now
	}
	rebooting := func(f *fixture) {
		f.killFirstMaster()
		f.Nodes["m0"].Status.Conditions[0].LastTransitionTime.Time = now.Add(-2 * time.Minute)
	}
	newNode := rollingOut(time.Minute, "m3")
	newNode.Bare = newNode.Behind
	for _, c := range []struct {
		name    string
		member  func(*fixture)
		rollout facts.Rollout
		offered bool
	}{
		{"healthy, in a rollout", joined, rollingOut(30*time.Minute, "m0"), false},
		{"healthy, in a stalled rollout", joined, rollingOut(3*time.Hour, "m1"), false},
		{"restarting for the rollout", restarting, rollingOut(30*time.Minute, "m0"), false},
		{"rebooting", rebooting, rollingOut(time.Minute, "m0"), false},
		{"healthy, just after the rollout", joined, rollingOut(9 * time.Minute), false},
		{"healthy, long after the rollout", joined, rollingOut(11 * time.Minute), true},
		{"dead, while the others roll", dead, rollingOut(time.Minute, "m1"), false},
		{"dead, in a stalled rollout", dead, rollingOut(3*time.Hour, "m1"), true},
		{"dead, and behind", dead, rollingOut(time.Minute, "m0"), true},
		{"dead, beside a new Node", dead, newNode, true},
	} {
		f := healthy()
		c.member(f)
		f.deleting("m0", facts.StagePreDrainHook, 40*time.Minute)
		f.ControlPlane.Rollout = c.rollout
		if findings := fmt.Sprint(f.run()); strings.Contains(findings, "member remove a") != c.offered {
			t.Errorf("%s: %s", c.name, findings)
		}
	}
}
