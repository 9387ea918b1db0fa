package preflight_test

import (
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// only applies a change to the faulty cluster, and leaves the look-alike healthy.
func only(change func(*fixture)) func(*fixture, bool) {
	return func(f *fixture, bad bool) {
		if bad {
			change(f)
		}
	}
}

// faulty gives the fault to w0 in the faulty cluster, and to its neighbour in the look-alike.
func faulty(fault facts.Fault) func(*fixture, bool) {
	return func(f *fixture, bad bool) { f.fault(either(bad, "w0", "w1"), fault) }
}

var machinePairs = []pair{
	{check: "hosts-controller", targets: "m2", fires: model.Warning, says: "controller-0", build: func(f *fixture, bad bool) { f.Controller.Node = either(bad, "m2", "m1") }},
	{check: "hosts-controller", name: "on 4.1", targets: "m2", fires: model.Error, otherwise: model.Warning, says: "refuses",
		build: func(f *fixture, bad bool) { f.Cluster.Version = either(bad, "4.1.9", "4.10.9") }},
	{check: "hosts-controller", name: "with nowhere to go", targets: "m2", fires: model.Error, otherwise: model.Warning, says: "no other node",
		build: func(f *fixture, bad bool) {
			f.ControlPlane.Idle = "Inactive"
			f.Nodes["m0"].Spec.Unschedulable, f.Nodes["m1"].Spec.Unschedulable = true, bad
		}},
	{check: "missing-provider-spec", targets: "w0", fires: model.Warning, says: "never finish", build: faulty(facts.Fault{Kind: facts.FaultNoProviderSpec})},
	{check: "missing-labels", targets: "w0", fires: model.Warning, says: "the/label", build: faulty(facts.Fault{Kind: facts.FaultNoClusterLabel, Key: "the/label"})},
	{check: "missing-finalizer", targets: "w0", fires: model.Warning, says: "leaves the instance running", build: func(f *fixture, bad bool) {
		f.fault("w0", facts.Fault{Kind: facts.FaultNoFinalizer, Key: openShift.Finalizer})
		if m := f.m("w0"); !bad {
			m.Instance, m.Node, m.Phase = facts.Instance{}, "", ""
		}
	}},
	{check: "lifecycle-hook", targets: "m0", fires: model.Warning, says: "owner backup", build: only(func(f *fixture) {
		f.m("m0").Hooks = append(f.m("m0").Hooks, facts.Hook{Name: "Backup", Owner: "backup", Stage: facts.StagePreTerminateHook})
	})},
	{check: "controller-down", fires: model.Warning, says: "no pod", build: func(f *fixture, bad bool) {
		f.Controller.Down, f.Controller.Handover = either(bad, "it has no pod", ""), !bad
	}},
	{check: "missing-reference", targets: "w0", fires: model.Warning, says: "Cluster edge", build: faulty(facts.Fault{Kind: facts.FaultNoOwner, Object: model.Ref{Kind: "Cluster", Name: "edge"}})},
	{check: "missing-reference", name: "InfraMachine", targets: "w0", fires: model.Warning, says: "terminate no instance", build: faulty(facts.Fault{Kind: facts.FaultNoInfra})},
	{check: "baremetal-host", name: "wipes", targets: "w0", fires: model.Warning, says: "wipes the disks", build: func(f *fixture, bad bool) { f.bareMetal(facts.Host{Wipes: bad}) }},
	{check: "baremetal-host", name: "error", fires: model.Warning, says: "BMC timeout", build: func(f *fixture, bad bool) { f.bareMetal(facts.Host{Error: either(bad, "BMC timeout", "")}) }},
	{check: "baremetal-host", name: "no spare", targets: "w0", fires: model.Error, says: "No spare", build: func(f *fixture, bad bool) {
		f.intent.Operation, f.Hosts = model.Replace, []facts.Host{{Spare: !bad}}
		f.bareMetal(facts.Host{})
	}},
}

var controlPlanePairs = []pair{
	{check: "etcd-quorum", name: "beside a failed master", targets: "m0", fires: model.Error, says: "m1 is unhealthy", build: func(f *fixture, bad bool) {
		f.ControlPlane.Available, f.ControlPlane.Unhealthy = 2, []string{either(bad, "m1", "m0")}
	}},
	{check: "etcd-quorum", name: "by node health", targets: "m0", fires: model.Error, says: "leave 1 healthy", build: func(f *fixture, bad bool) {
		f.ControlPlane.Members = 0
		f.unplug(either(bad, "m1", "m0"))
	}},
	{check: "etcd-quorum", name: "unnamed failing member", targets: "m0", fires: model.Error, build: only(func(f *fixture) { f.ControlPlane.Available = 2 })},
	{check: "etcd-quorum", name: "beside a deleting master", targets: "m0", fires: model.Error, says: "already deleting",
		build: func(f *fixture, bad bool) { f.deleting(either(bad, "m1", "w1"), facts.StagePreDrainHook, time.Minute) }},
	{check: "etcd-quorum", name: "two unmanaged", targets: "m0 m1", fires: model.Error, says: "m0 goes too", build: only(func(f *fixture) { f.ControlPlane.Idle = "Inactive" })},
	{check: "etcd-quorum", name: "two together", targets: "m0 m1", fires: model.Error, build: func(f *fixture, bad bool) { f.intent.Together = bad }},
	{check: "control-plane-replacement", targets: "m0", fires: model.Error, says: "Degraded", build: only(func(f *fixture) { f.ControlPlane.Idle = "Degraded" })},
	{check: "control-plane-replacement", name: "surplus voter", targets: "m0", fires: model.Error, build: func(f *fixture, bad bool) {
		f.ControlPlane.Idle = "Inactive"
		if !bad {
			f.add("m3").Role, f.ControlPlane.Members, f.ControlPlane.Available = facts.Master, 4, 4
		}
	}},
	{check: "control-plane-replacement", name: "dead master", targets: "m0", fires: model.Warning, says: "a member short", build: func(f *fixture, bad bool) {
		f.ControlPlane.Idle, f.ControlPlane.Available = either(bad, "Inactive", ""), 2
		f.unplug("m0")
	}},
	{check: "control-plane-cordoned", targets: "m0", fires: model.Error, says: "m1", build: func(f *fixture, bad bool) {
		f.Nodes["m1"].Spec.Unschedulable, f.Nodes["m0"].Spec.Unschedulable = true, !bad
	}},
	{check: "skip-drain-hooks", name: "by flag", targets: "m0", fires: model.Error, says: "still a member of etcd", build: func(f *fixture, bad bool) {
		f.intent.SkipDrain, f.m("m0").Hooks[0].Stage = true, either(bad, facts.StagePreDrainHook, facts.StagePreTerminateHook)
	}},
	{check: "skip-drain-hooks", name: "by annotation", targets: "m0", fires: model.Error, says: "annotation", build: func(f *fixture, bad bool) {
		f.m("m0").Drain.Skipped, f.m("m0").API.SkipDrainSkipsHooks = "it has an annotation", bad
	}},
	{check: "skip-drain-hooks", name: "unlinked master", targets: "m0", fires: model.Error, says: "never linked to its Node m0", build: func(f *fixture, bad bool) {
		f.m("m0").Node = ""
		if !bad {
			delete(f.Nodes, "m0")
		}
	}},
	{check: "etcd-quorum", name: "unlinked master", targets: "m0", fires: model.Error, build: func(f *fixture, bad bool) {
		f.m("m0").Node, f.ControlPlane.Available, f.ControlPlane.Unhealthy = "", 2, []string{either(bad, "m1", "m0")}
	}},
	{check: "etcd-quorum", name: "beside a stale copy", targets: "m0", fires: model.Error, build: func(f *fixture, bad bool) {
		f.Machines = append(f.Machines, &facts.Machine{Ref: f.ref("Machine", "copy"), Role: facts.Master, Instance: f.m("m0").Instance})
		f.ControlPlane.Available, f.ControlPlane.Unhealthy = 2, []string{either(bad, "m1", "m0")}
	}},
	{check: "unchecked", name: "unattended", targets: "w0", fires: model.Error, says: "no right", build: func(f *fixture, bad bool) {
		f.intent.Unattended, f.Gaps = bad, []facts.Gap{{Evidence: facts.EvidenceBudgets, Reason: "no right"}}
	}},
	{check: "unchecked", name: "quorum", targets: "m0", fires: model.Error, says: "etcd-quorum", build: func(f *fixture, bad bool) {
		f.Gaps = []facts.Gap{{Evidence: either(bad, facts.EvidenceEtcd, facts.EvidenceVolumes), Reason: "no right"}}
	}},
}
