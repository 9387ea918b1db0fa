package preflight_test

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func (f *fixture) strayNode() *corev1.Node {
	const name = "stray"
	f.add(name)
	f.Machines = slices.DeleteFunc(f.Machines, func(m *facts.Machine) bool { return m.Name == name })
	return f.Nodes[name]
}

// lostMachine is a Node whose Machine was stripped of its finalizer, with a pod that a budget holds.
func (f *fixture) lostMachine() {
	node := f.strayNode()
	node.Spec.ProviderID = "aws:///a/i-1"
	node.Annotations = map[string]string{f.Machines[0].API.NodeAnnotation: f.Namespace + "/lost"}
	f.Machineless = []*facts.Machine{nodes.StandIn(node)}
	f.protect("db", 1, f.app("db", node.Name)...)
}

func (f *fixture) recordStray(state model.RecordState) {
	f.Records = []model.Record{{Machine: f.ref("Machine", "lost"), InfraID: "shop", Provider: "aws", InstanceID: "i-1", State: state}}
}

var fleetPairs = []pair{
	{check: "machine-failed", fires: model.Warning, says: "no capacity", build: only(func(f *fixture) { f.m("w0").Error = "no capacity" })},
	{check: "node-missing", fires: model.Warning, build: func(f *fixture, bad bool) {
		delete(f.Nodes, "w0")
		if !bad {
			f.deleting("w0", facts.StageInstance, 0)
		}
	}},
	{check: "node-missing", name: "unread", fires: model.Warning, otherwise: model.Unknown, build: func(f *fixture, bad bool) {
		delete(f.Nodes, "w0")
		f.Gaps = either(bad, nil, []facts.Gap{{Evidence: facts.EvidenceNodes, Reason: "no right"}})
	}},
	{check: "node-without-machine", name: "overdue", fires: model.Warning, otherwise: model.Info,
		build: func(f *fixture, bad bool) { f.strayNode().CreationTimestamp.Time = either(bad, yesterday, now) }},
	{check: "node-without-machine", name: "not managed", fires: model.Warning,
		build: func(f *fixture, bad bool) { f.strayNode().Spec.ProviderID = either(bad, "aws:///a/i-1", "") }},
	{check: "node-without-machine", name: "until recorded", fires: model.Warning, says: "instance i-1. Its Machine lost is gone", offers: "drain stray",
		build: func(f *fixture, bad bool) {
			f.lostMachine()
			f.recordStray(either(bad, model.StateGone, model.StateRunning))
		}},
	{check: "node-without-machine", name: "with work", fires: model.Warning, says: "Its drain would meet pdb-blocks-drain", build: only((*fixture).lostMachine)},
	{check: "node-without-machine", name: "of a name that is taken again", fires: model.Warning, build: func(f *fixture, bad bool) {
		f.lostMachine()
		f.add("lost").Node = either(bad, "lost", "")
	}},
	{check: "open-orphan", name: "with work", fires: model.Warning, says: "Node stray still runs", offers: "orphans terminate lost", build: func(f *fixture, bad bool) {
		f.lostMachine()
		f.recordStray(either(bad, model.StateRunning, model.StateUnexplained))
	}},
	{check: "duplicate-instance", targets: "w0", fires: model.Error, says: "also belongs to w1", build: func(f *fixture, bad bool) {
		f.m("w1").Instance = f.m("w0").Instance
		f.m("w1").Instance.ProviderID, f.m("w1").Instance.Zone = "", either(bad, "", "another")
	}},
	{check: "duplicate-instance", name: "deleting twin", targets: "w0", fires: model.Error, build: func(f *fixture, bad bool) {
		f.m("w1").Instance = f.m("w0").Instance
		f.deleting("w1", either(bad, facts.StageDrain, facts.StageInstance), 0)
	}},
	{check: "foreign-cluster", name: "label", fires: model.Warning, says: "labelled for cluster other", build: func(f *fixture, bad bool) { f.m("w0").Cluster = either(bad, "other", "shop") }},
	{check: "foreign-cluster", name: "region", fires: model.Warning, says: "us-east-1", build: func(f *fixture, bad bool) { f.m("w0").Instance.Region = either(bad, "us-east-1", "") }},
	{check: "foreign-cluster", name: "spec", targets: "w0", fires: model.Warning, says: "names region eu-west-1", build: func(f *fixture, bad bool) {
		f.m("w0").Instance.Misplaced = either(bad, "region eu-west-1, not us-east-2", "")
	}},
	{check: "paused", fires: model.Warning, otherwise: model.Info, says: "is paused",
		build: func(f *fixture, bad bool) {
			f.fault("w0", facts.Fault{Kind: either(bad, facts.FaultPaused, facts.FaultMirror)})
		}},
	{check: "open-orphan", name: "state", fires: model.Warning, build: func(f *fixture, bad bool) {
		f.Records = []model.Record{{InfraID: "shop", InstanceID: "i-1", State: either(bad, model.StateUnconfirmed, model.StateGone)}}
	}},
	{check: "open-orphan", name: "cluster", fires: model.Warning,
		build: func(f *fixture, bad bool) {
			f.Records = []model.Record{{InfraID: either(bad, "shop", "shop-2"), InstanceID: "i-1"}}
		}},
}

const strategy = "machine.openshift.io/remediation-strategy"

var healthCheckPairs = []pair{
	{check: "mhc-strategy", name: "retired", fires: model.Warning, says: "deletes unhealthy", build: func(f *fixture, bad bool) {
		f.healthCheck("check", "100%").Annotations[either(bad, "healthchecking.openshift.io/strategy", "example.com/owner")] = "reboot"
	}},
	{check: "mhc-strategy", name: "misspelt", fires: model.Warning, says: "deletes unhealthy", build: func(f *fixture, bad bool) {
		check := f.healthCheck("check", "100%")
		check.Annotations[strategy], check.HasTemplate = "external-bare-metal", !bad
	}},
	{check: "mhc-strategy", name: "not on bare metal", fires: model.Warning, says: "Only the bare-metal", build: func(f *fixture, bad bool) {
		f.healthCheck("check", "100%").Annotations[strategy] = "external-baremetal"
		for _, m := range f.Machines {
			m.Instance.Provider = either(bad, "aws", "baremetal")
		}
	}},
	{check: "mhc-blocked", name: "now", fires: model.Warning, says: "2 of 3 Machines are unhealthy", build: func(f *fixture, bad bool) {
		f.healthCheck("check", either(bad, "1", "2"))
		f.unplug("w0")
		f.unplug("w1")
	}},
	{check: "mhc-blocked", name: "rounds to zero", fires: model.Warning, says: "33% of 3, which rounds down to 0", build: func(f *fixture, bad bool) { f.healthCheck("check", either(bad, "33%", "34%")) }},
	{check: "mhc-selector", name: "nothing", fires: model.Warning, says: "matches no Machine", build: func(f *fixture, bad bool) {
		check := f.healthCheck("check", "100%")
		check.Selector, check.Stock = labels.Set{"spot": ""}.AsSelector(), !bad
	}},
	{check: "mhc-selector", name: "everything", fires: model.Warning, says: "every Machine",
		build: func(f *fixture, bad bool) {
			f.healthCheck("check", "100%").Selector = either(bad, labels.Everything(), f.Sets[0].Selector)
		}},
	{check: "mhc-overlap", fires: model.Warning, says: "also selects w0", build: func(f *fixture, bad bool) {
		f.healthCheck("check", "100%")
		f.healthCheck(either(bad, "other", "machine-api-termination-handler"), "100%")
	}},
	{check: "mhc-conditions", name: "status", fires: model.Warning, says: "Ready=false", build: func(f *fixture, bad bool) {
		f.healthCheck("check", "100%").Conditions = []facts.UnhealthyCondition{{Type: "Ready", Status: either(bad, "false", corev1.ConditionFalse)}}
	}},
	{check: "mhc-conditions", name: "type", fires: model.Warning, says: "no Node reports", build: func(f *fixture, bad bool) {
		f.Nodes["w0"].Status.Conditions = append(f.Nodes["w0"].Status.Conditions, corev1.NodeCondition{Type: "KernelDeadlock"})
		f.healthCheck("check", "100%").Conditions = []facts.UnhealthyCondition{{Type: either[corev1.NodeConditionType](bad, "KernelPanicked", "KernelDeadlock"), Status: "True"}}
	}},
	{check: "mhc-impact", name: "beside a starting Machine", targets: "w0", fires: model.Warning, build: func(f *fixture, bad bool) {
		f.healthCheck("check", "1")
		f.intent.Operation, f.m("w2").Node = model.Replace, ""
		marker := record.Marker{Operation: model.Replace, Step: record.Grown, Machine: f.m(either(bad, "w1", "w0")).Ref, Successor: f.m("w2").Ref}
		f.Sets[0].Annotations[marker.Key()] = marker.Encode()
	}},
	{check: "mhc-impact", targets: "w0", fires: model.Warning, says: "2 of 4", build: func(f *fixture, bad bool) { f.healthCheck("check", either(bad, "1", "2")) }},
}

func ambiguous(name, says string, build func(*fixture, bool)) pair {
	return pair{check: "scale-down-ambiguous", name: name, targets: "w0", fires: model.Error, says: says, build: func(f *fixture, bad bool) {
		f.intent.Operation = model.ScaleDown
		build(f, bad)
	}}
}

var setPairs = []pair{
	{check: "will-be-replaced", targets: "w0", fires: model.Info, says: "at once", build: func(f *fixture, bad bool) { f.intent.Operation = either(bad, model.Delete, model.ScaleDown) }},
	{check: "will-be-replaced", name: "afterwards", targets: "w0", fires: model.Info, says: "only after", build: func(f *fixture, bad bool) {
		f.m("w0").API.ReplacesAfterDeletion, f.m("w0").Owner = true, either(bad, f.Sets[0].Ref, model.Ref{})
	}},
	ambiguous("failed sibling", "w1 has failed", func(f *fixture, bad bool) { f.m(either(bad, "w1", "w0")).Error = "gone" }),
	ambiguous("annotated sibling", "w1 is already annotated", func(f *fixture, bad bool) {
		f.m("w1").Annotations = map[string]string{"machine.openshift.io/cluster-api-delete-machine": either(bad, "false", "")}
	}),
	ambiguous("very old sibling", "w1 is a year old", func(f *fixture, bad bool) {
		f.Sets[0].OldestFirst, f.m("w1").Created, f.Cluster.Version = true, now.AddDate(-2, 0, 0), either(bad, "4.9.3", "4.14.0")
	}),
	ambiguous("below strength", "wants 3 Machines and has 2", func(f *fixture, bad bool) {
		f.deleting("w1", facts.StageInstance, 0)
		f.Sets[0].Replicas = either(bad, 3, 2)
	}),
	{check: "autoscaler-conflict", targets: "w0", fires: model.Warning, otherwise: model.Info, says: "range 3 to 6", build: func(f *fixture, bad bool) {
		f.intent.Operation, f.Sets[0].Autoscaler = model.ScaleDown, &facts.Autoscaler{Min: either(bad, 3, 2), Max: 6}
	}},
	{check: "autoscaler-conflict", name: "GitOps", targets: "w0", fires: model.Warning, says: "Flux manages the replicas", build: func(f *fixture, bad bool) {
		f.Sets[0].GitOps, f.intent.Operation = "Flux", either(bad, model.ScaleDown, model.Replace)
	}},
	{check: "autoscaler-conflict", name: "GitOps would let the set choose", targets: "w0", fires: model.Error, otherwise: model.Warning, says: "of its own choice", build: func(f *fixture, bad bool) {
		f.onClusterAPI()
		f.Sets[0].GitOps, f.intent.Operation = "Flux", model.Replace
		marker := record.Marker{Operation: model.Replace, Step: either(bad, record.Queued, record.Grown), Machine: f.m("w0").Ref}
		f.Sets[0].Annotations[marker.Key()] = marker.Encode()
	}},
	{check: "autoscaler-conflict", name: "of a resumed roll", targets: "w0 w1", fires: model.Warning, otherwise: model.Info, build: func(f *fixture, bad bool) {
		f.onClusterAPI()
		marker := record.Marker{Operation: model.Replace, Step: record.Grown, Machine: f.m("w0").Ref}
		f.Sets[0].Annotations[marker.Key()] = marker.Encode()
		f.intent.Operation, f.intent.Parallel, f.Sets[0].Autoscaler = model.Replace, either(bad, 2, 1), &facts.Autoscaler{Max: f.Sets[0].Size()}
	}},
	{check: "operation-abandoned", fires: model.Warning, otherwise: model.Info, says: "grown the set", build: func(f *fixture, bad bool) {
		marker := record.Marker{Operation: model.Replace, Step: record.Grown, Machine: f.m("w0").Ref, At: now.Add(-either(bad, time.Hour, time.Second))}
		f.Sets[0].Annotations[marker.Key()] = marker.Encode()
	}},
	pair{check: "operation-abandoned", name: "hook before the deletion", fires: model.Warning, says: "to go first", build: only(func(f *fixture) {
		marker := record.Marker{Operation: model.ScaleDown, Step: record.Queued, Machine: f.m("w0").Ref, At: yesterday}
		f.Sets[0].Annotations[marker.Key()] = marker.Encode()
		f.m("w0").Annotations = map[string]string{record.HookKey: record.HookOwner(model.ScaleDown, "w0")}
	})}.advising(record.HookKey+"-", ""),
	{check: "operation-abandoned", name: "annotation alone", fires: model.Warning, says: "stopped there", build: func(f *fixture, bad bool) {
		f.m("w0").Annotations = map[string]string{"machine.openshift.io/delete-machine": either(bad, record.DeleteAnnotationValue(model.ScaleDown), "true")}
	}},
}
