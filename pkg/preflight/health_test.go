package preflight_test

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// away makes a node unreachable, since this long ago.
func (f *fixture) away(node string, age time.Duration) {
	f.unplug(node)
	f.Nodes[node].Status.Conditions[0].LastTransitionTime.Time = now.Add(-age)
}

// watched has a health check that remediates the workers once they have been unreachable for an hour.
func (f *fixture) watched(maxUnhealthy string) *facts.HealthCheck {
	check := f.healthCheck("workers", maxUnhealthy)
	check.Conditions = []facts.UnhealthyCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	check.Conditions[0].Timeout = time.Hour
	return check
}

// unjoined takes w0's Node away, and gives it this age.
func (f *fixture) unjoined(age time.Duration) *facts.Machine {
	m := f.m("w0")
	delete(f.Nodes, "w0")
	m.Node, m.Created = "", now.Add(-age)
	return m
}

// awayUnder is a worker that has been unreachable for 40 minutes, and what is said of its health check.
func awayUnder(says string, change func(*fixture)) pair {
	return pair{check: "node-unhealthy", name: says, fires: model.Warning, says: says, build: only(func(f *fixture) {
		f.away("w0", 40*time.Minute)
		change(f)
	})}
}

var nodePairs = []pair{
	{check: "node-unhealthy", fires: model.Warning, otherwise: model.Info, says: "unreachable for 40m, since 2026-01-01 11:20:00 UTC",
		build: func(f *fixture, bad bool) { f.away("w0", either(bad, 40*time.Minute, time.Minute)) }},
	{check: "node-unhealthy", name: "update", fires: model.Warning, otherwise: model.Info, says: "during an update", build: func(f *fixture, bad bool) {
		f.away("w0", either(bad, time.Hour, 15*time.Minute))
		f.Nodes["w0"].Annotations = map[string]string{"machineconfiguration.openshift.io/state": "Working"}
	}},
	{check: "node-unhealthy", name: "not ready", fires: model.Warning, otherwise: model.Info, says: "kubelet says: PLEG is not healthy", build: func(f *fixture, bad bool) {
		f.Nodes["w0"].Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Message: "PLEG is not healthy"}
		f.Nodes["w0"].CreationTimestamp.Time = either(bad, yesterday, now.Add(-10*time.Minute))
	}},
	{check: "node-unhealthy", name: "stopped", fires: model.Warning, says: "as Deallocated", build: func(f *fixture, bad bool) {
		f.m("w0").Instance.State = "Deallocated"
		f.Nodes["w0"].Status.Conditions[0].LastTransitionTime.Time = either(bad, yesterday, now)
	}},
	{check: "node-unhealthy", name: "without a Machine", fires: model.Warning, says: "This Node", build: func(f *fixture, bad bool) {
		f.strayNode()
		if bad {
			f.away("stray", time.Hour)
		}
	}},
	{check: "node-unhealthy", name: "in a deletion", targets: "w0", fires: model.Info, build: only(func(f *fixture) { f.away("w0", time.Hour) })},
	awayUnder("No health check covers it", func(*fixture) {}),
	awayUnder("will remediate it in 20m", func(f *fixture) { f.watched("1") }),
	awayUnder("1 are unhealthy, and maxUnhealthy is 0", func(f *fixture) { f.watched("0") }),
	awayUnder("no condition for this state", func(f *fixture) { f.watched("1").Conditions[0].Status = corev1.ConditionFalse }),
	awayUnder("no owner", func(f *fixture) { f.watched("1"); f.m("w0").Owner = model.Ref{} }),
	awayUnder("will act is not known", func(f *fixture) { f.Gaps = []facts.Gap{{Evidence: facts.EvidenceHealthChecks, Reason: "no right"}} }),
}

var joinPairs = []pair{
	{check: "no-node", name: "not joined", fires: model.Warning, otherwise: model.Info, says: "no certificate request pending",
		build: func(f *fixture, bad bool) { f.unjoined(either(bad, time.Hour, time.Minute)) }},
	pair{check: "no-node", name: "no instance", fires: model.Warning, otherwise: model.Info, says: "has no instance",
		build: func(f *fixture, bad bool) {
			f.unjoined(either(bad, time.Hour, time.Minute)).Instance = facts.Instance{}
		}}.advising("describe", "certificate"),
	{check: "no-node", name: "to be deleted", targets: "w0", fires: model.Warning, says: "nothing to drain", build: only(func(f *fixture) { f.unjoined(time.Hour) })},
	pair{check: "no-node", name: "own request", fires: model.Warning, otherwise: model.Info, says: "csr-own", build: func(f *fixture, bad bool) {
		f.unjoined(15 * time.Minute).Instance.Lookup.Addresses = []string{"ip-10-0-0-1"}
		f.JoinRequests = []facts.JoinRequest{
			{Name: "csr-other", Node: "elsewhere", Created: yesterday},
			{Name: "csr-own", Node: "ip-10-0-0-1.ec2.internal", Created: now.Add(-either(bad, 10*time.Minute, time.Second))},
		}
	}}.advising("oc adm certificate approve csr-own", "csr-other"),
	pair{check: "no-node", name: "nameless request", fires: model.Warning, says: "may be this instance's", build: only(func(f *fixture) {
		f.unjoined(time.Hour)
		f.JoinRequests = []facts.JoinRequest{{Name: "csr-renewal", Node: "w1"}, {Name: "csr-1"}}
	})}.advising("disruptive [oc adm certificate approve csr-1]", "csr-renewal"),
}

func failedUpdate(f *fixture, message string, count int, age time.Duration) {
	f.Events = []facts.Event{{Object: model.Ref{UID: "w0"}, Reason: "FailedUpdate", Message: message, Count: count, Time: now.Add(-age)}}
}

var providerPairs = []pair{
	{check: "provider-error", name: "quota", fires: model.Warning, says: "cannot create the instance, says its providerStatus: over quota", build: func(f *fixture, bad bool) {
		m := f.unjoined(time.Minute)
		m.Complaint, m.Error = &facts.Complaint{Source: "its providerStatus", Message: "over quota", Creating: true}, either(bad, "", "over quota")
	}},
	{check: "provider-error", name: "before a deletion", targets: "w0", fires: model.Warning, says: "AuthFailure. Unless that is fixed, the termination will fail too",
		build: func(f *fixture, bad bool) { failedUpdate(f, "AuthFailure", 9, either(bad, time.Minute, time.Hour)) }},
	{check: "provider-error", name: "one retry", fires: model.Warning, build: func(f *fixture, bad bool) { failedUpdate(f, "throttled", either(bad, 9, 1), 0) }},
	{check: "provider-error", name: "routine", fires: model.Warning, build: func(f *fixture, bad bool) { failedUpdate(f, either(bad, "denied", "requeue in: 20s"), 9, 0) }},
}

var strengthPairs = []pair{
	pair{check: "etcd-degraded", name: "member down", fires: model.Warning, otherwise: model.Info, says: "2 of 3 members healthy (down: m1). No more may fail",
		build: func(f *fixture, bad bool) { f.away("m1", either(bad, 40*time.Minute, time.Minute)) }}.advising("machine doctor m1", ""),
	{check: "etcd-degraded", name: "by the operator", fires: model.Warning, says: "2 of 3", build: only(func(f *fixture) { f.ControlPlane.Available = 2 })},
	{check: "etcd-degraded", name: "of five", fires: model.Warning, says: "1 more may fail", build: only(func(f *fixture) {
		f.ControlPlane.Members, f.ControlPlane.Available, f.ControlPlane.Replicas = 5, 4, 5
	})},
	{check: "etcd-degraded", name: "no majority", fires: model.Error, otherwise: model.Warning, says: "lost its majority", build: func(f *fixture, bad bool) {
		f.away("m1", time.Hour)
		f.away(either(bad, "m0", "w0"), time.Hour)
	}},
	{check: "etcd-degraded", name: "missing", fires: model.Warning, otherwise: model.Info, says: "is meant to have 3", build: func(f *fixture, bad bool) {
		f.ControlPlane.Members, f.ControlPlane.Available = 2, 2
		delete(f.Nodes, "m0")
		f.m("m0").Node, f.m("m0").Created = "", either(bad, yesterday, now)
	}},
	{check: "etcd-degraded", name: "ailing set", fires: model.Warning, says: "no index", build: func(f *fixture, bad bool) {
		f.ControlPlane.Idle, f.ControlPlane.Ailing = either(bad, "failing (no index)", "Inactive"), bad
	}},
	{check: "set-short", name: "not created", fires: model.Warning, otherwise: model.Info, says: "wants 3 Machines and has 2 working: 1 not created",
		build: func(f *fixture, bad bool) { f.deleting("w0", facts.StageDrain, either(bad, time.Hour, 0)) }},
	{check: "etcd-degraded", name: "restarting member", fires: model.Warning, otherwise: model.Info, build: func(f *fixture, bad bool) {
		f.ControlPlane.Available, f.ControlPlane.Unhealthy, f.ControlPlane.Since = 2, []string{"m1"}, either(bad, yesterday, now)
	}},
	{check: "etcd-degraded", name: "joining member", fires: model.Warning, otherwise: model.Info, build: func(f *fixture, bad bool) {
		f.ControlPlane.Members, f.ControlPlane.Unhealthy = 4, []string{"NAME-PENDING-10.0.0.9"}
		f.m("m2").Created = either(bad, yesterday, now)
	}},
	{check: "set-short", name: "not joined", fires: model.Warning, otherwise: model.Info, says: "w0 has not joined",
		build: func(f *fixture, bad bool) { f.unjoined(either(bad, time.Hour, time.Minute)) }},
	{check: "set-short", name: "failed", fires: model.Warning, says: "w0 has failed", build: func(f *fixture, bad bool) {
		f.unjoined(time.Minute).Error = "over quota"
		f.Sets[0].Replicas = either(bad, 3, 2)
	}},
	{check: "pdb-overlap", name: "in the fleet", fires: model.Warning, says: "shop/again", build: func(f *fixture, bad bool) {
		pods := f.app("web", "w0", "w1")
		f.protect("web", 1, pods...)
		f.protect("again", 1, either(bad, pods, f.app("db", "w0", "w1"))...)
	}},
}

func TestNoFindingSpeaksOfADeletionThatNobodyAskedFor(t *testing.T) {
	aboutDeletion := regexp.MustCompile(`(?i)deleti(on|ng)|nothing to drain|--force-finalizers`)
	for _, p := range allPairs() {
		f := healthy()
		p.build(f, true)
		f.intent = model.Intent{}
		if slices.ContainsFunc(f.Machines, func(m *facts.Machine) bool { return m.Deletion != nil }) {
			continue
		}
		for _, finding := range f.run() {
			if aboutDeletion.MatchString(finding.Message + strings.Join(finding.Remedy.Commands, " ")) {
				t.Errorf("%s %s: %s %q", p.check, p.name, finding.Message, finding.Remedy.Commands)
			}
		}
	}
}

func TestJudgingAloneIsJudgingEachInTurn(t *testing.T) {
	for _, p := range allPairs() {
		f := healthy()
		p.build(f, true)
		var all []model.Ref
		for _, m := range f.Machines {
			all = append(all, m.Ref)
		}
		together := preflight.Run(f.Snapshot, model.Intent{Targets: all, Alone: true})
		for _, ref := range all {
			got := slices.DeleteFunc(slices.Clone(together), func(f model.Finding) bool { return f.Object != ref })
			want := preflight.Run(f.Snapshot, model.Intent{Targets: []model.Ref{ref}})
			want = slices.DeleteFunc(want, func(f model.Finding) bool { return f.Check == "machine-outdated" })
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s %s, %s: got %+v, want %+v", p.check, p.name, ref.Name, got, want)
			}
		}
	}
}
