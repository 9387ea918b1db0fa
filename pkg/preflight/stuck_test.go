package preflight_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// stuck is a young deletion of w0, which is slow in the look-alike and stuck otherwise.
func stuck(name, says string, stage facts.Stage, build func(*fixture, bool)) pair {
	return pair{check: "deletion-stuck", name: name, fires: model.Warning, otherwise: model.Info, says: says, build: func(f *fixture, bad bool) {
		f.deleting("w0", stage, 30*time.Second)
		build(f, bad)
	}}
}

func (f *fixture) log(age time.Duration, line string) {
	f.Controller.Log = append(f.Controller.Log, now.Add(-age).Format(time.RFC3339)+" E0101 controller.go:1] "+line)
}

var stuckPairs = []pair{
	stuck("overdue", "for 60m", facts.StageInstance, only(func(f *fixture) { f.deleting("w0", facts.StageInstance, time.Hour) })),
	stuck("error from before the deletion", "denied", facts.StageInstance, func(f *fixture, bad bool) {
		f.log(either(bad, time.Second, time.Hour), "w0: failed to delete machine: denied")
	}),
	stuck("error of a Machine with a longer name", "denied", facts.StageInstance, func(f *fixture, bad bool) {
		f.log(0, either(bad, "w0", "xw0")+": failed to delete machine: denied")
	}),
	stuck("FailedDelete as progress", "FailedDelete event", facts.StageInstance, func(f *fixture, bad bool) {
		f.m("w0").Instance.Provider = "vsphere"
		f.Events = []facts.Event{{Object: model.Ref{UID: "w0"}, Reason: "FailedDelete", Time: now, Message: either(bad, "login failed", "destroying vm in progress, requeuing")}}
	}),
	stuck("bare metal", "BMC timeout", facts.StageInstance, func(f *fixture, bad bool) {
		f.deleting("w0", facts.StageInstance, 30*time.Minute)
		f.bareMetal(facts.Host{State: "deprovisioning", Error: either(bad, "BMC timeout", "")})
	}),
	stuck("another API", "authoritative API is Migrating", facts.StageAccepted, func(f *fixture, bad bool) {
		f.deleting("w0", facts.StageAccepted, either(bad, time.Hour, time.Minute))
		f.fault("w0", facts.Fault{Kind: facts.FaultMirror, Key: "Migrating"})
	}),
	stuck("missing Cluster, or only its set", "never finish", facts.StageAccepted, func(f *fixture, bad bool) {
		f.fault("w0", facts.Fault{Kind: facts.FaultNoOwner, Object: model.Ref{Kind: either(bad, "Cluster", "MachineSet")}})
	}),
	stuck("volumes", "disk-1", facts.StageVolumes, func(f *fixture, bad bool) {
		f.deleting("w0", facts.StageVolumes, either(bad, time.Hour, time.Minute))
		f.Nodes["w0"].Status.VolumesAttached = []corev1.AttachedVolume{{Name: "disk-1"}}
	}),
	stuck("backoff", "backoff", facts.StageDrain, func(f *fixture, bad bool) {
		f.deleting("w0", facts.StageDrain, either(bad, time.Hour, 15*time.Minute))
		f.pod()
		f.log(time.Minute, "w0: failed to drain node for machine: global timeout reached")
	}),
	{check: "force-unsafe", name: "hook", targets: "w0", fires: model.Error, says: "Backup", build: func(f *fixture, bad bool) {
		f.intent.Force, f.m("w0").Hooks = true, []facts.Hook{{Name: "Backup", Stage: facts.StagePreDrainHook}}
		f.deleting("w0", either(bad, facts.StagePreDrainHook, facts.StageInstance), time.Hour)
	}},
	{check: "force-unsafe", name: "drain", targets: "w0", fires: model.Error, says: "cut short a drain", build: func(f *fixture, bad bool) {
		f.intent.Force, f.Controller.Down = true, either(bad, "", "it has no pod")
		f.pod()
		f.deleting("w0", facts.StageDrain, time.Hour)
	}},
}

func TestForcingIsAlwaysTheLastRemedy(t *testing.T) {
	for stage := facts.StageAccepted; stage <= facts.StageFinalizers; stage++ {
		f := healthy()
		f.pod()
		f.m("w0").Hooks = []facts.Hook{{Name: "Drain", Stage: facts.StagePreDrainHook}, {Name: "Terminate", Stage: facts.StagePreTerminateHook}}
		f.deleting("w0", stage, 2*time.Hour)
		commands := preflight.Progress(f.Snapshot, f.m("w0")).Cause.Remedy.Commands
		if all := strings.Join(commands, "\n"); len(commands) < 2 || strings.Count(all, "--force-finalizers") != 1 || !strings.Contains(commands[len(commands)-1], "--force-finalizers") {
			t.Errorf("stage %d: %q", stage, commands)
		}
	}
}
