package drain

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// database is a CloudNativePG primary on a, and its replica on another node.
func (f *fixture) database(replicaOn string) {
	primary, replica := f.app("db", "a")[0], f.app("standby", replicaOn)[0]
	primary.Labels["cnpg.io/cluster"], replica.Labels["cnpg.io/cluster"], replica.Labels["role"] = "db", "db", "replica"
	pdb := f.budget("db", 1)
	pdb.Name, pdb.Spec.Selector.MatchLabels["cnpg.io/cluster"] = "db-primary", "db"
}

// guards makes masters of all three, each with OpenShift's guard pod.
func (f *fixture) guards() {
	for _, pod := range f.app("guard", "a", "b", "c") {
		pod.Namespace, pod.OwnerReferences = "openshift-etcd", nil
		f.machine(pod.Spec.NodeName).Role = facts.Master
		f.Nodes[pod.Spec.NodeName].Labels["node-role.kubernetes.io/master"] = ""
	}
	f.budget("guard", 2)
}

func TestWaits(t *testing.T) {
	for _, tt := range []struct {
		name string
		wait Wait // the longest
		why  string
		set  func(f *fixture)
	}{
		{"one to spare", Brief, "", func(f *fixture) { f.app("web", "a", "b"); f.budget("web", 1) }},
		{"one after the other", Brief, "", func(f *fixture) { f.app("web", "a", "a"); f.budget("web", 1) }},
		{"none to spare", Forever, "it needs 2 of its 2 pods", func(f *fixture) { f.app("web", "a", "b"); f.budget("web", 2) }},
		{"a budget elsewhere", Brief, "", func(f *fixture) { f.app("web", "b"); f.budget("web", 1) }},
		{"another namespace's", Brief, "", func(f *fixture) { f.app("web", "a"); f.budget("web", 1).Namespace = "other" }},
		{"no selector", Brief, "", func(f *fixture) { f.app("web", "a"); f.budget("web", 1).Spec.Selector = nil }},
		{"no drain", Brief, "", func(f *fixture) { f.app("web", "a"); f.budget("web", 1); f.intent.SkipDrain = true }},
		{"a pending pod", Brief, "", func(f *fixture) { f.app("web", "a")[0].Status.Phase = corev1.PodPending; f.budget("web", 1) }},
		{"a starting peer", ForPod, "pod web-1 has yet to start", func(f *fixture) { f.starting(f.app("web", "a", "b")[1]); f.budget("web", 1) }},
		{"a pending peer that fits", Brief, "", func(f *fixture) { f.starting(f.app("web", "a", "")[1]); f.budget("web", 1) }},
		{"a terminating peer", Brief, "", func(f *fixture) { f.app("web", "a", "b")[1].DeletionTimestamp = &metav1.Time{}; f.budget("web", 1) }},
		{"a crashing peer", Forever, "web-1 is not ready and shows no sign", func(f *fixture) {
			f.crashing(f.app("web", "a", "b")[1])
			f.budget("web", 1)
		}},
		{"unready, in a budget that is met", Brief, "", func(f *fixture) { f.crashing(f.app("web", "a", "b")[0]); f.budget("web", 1) }},
		{"unready, in one that is not", Forever, "it needs 1 of its 1", func(f *fixture) { f.crashing(f.app("web", "a")[0]); f.budget("web", 1) }},
		{"unready, in one that wants none", Forever, "does not set unhealthyPodEvictionPolicy", func(f *fixture) {
			f.crashing(f.app("web", "a")[0])
			f.budget("web", 0)
		}},
		{"unready, and always allowed", Brief, "", func(f *fixture) {
			f.crashing(f.app("web", "a")[0])
			f.budget("web", 1).Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
		}},
		{"the first successor fits nowhere", Forever, "fits on no remaining node (2 short of cpu)", func(f *fixture) {
			f.app("web", "a", "a")
			f.budget("web", 1)
			f.fill(4, "b", "c")
		}},
		{"it fits on the next node", ForNode, "fits on no remaining node", func(f *fixture) {
			f.app("web", "a", "a")
			f.budget("web", 1)
			f.fill(4, "b", "c")
			f.inSet("a")
		}},
		{"it cannot be placed", Uncertain, "it uses scheduler volcano", func(f *fixture) {
			for _, pod := range f.app("web", "a", "a") {
				pod.Spec.SchedulerName = "volcano"
			}
			f.budget("web", 1)
		}},
		{"a race for the last room", Uncertain, "it depends on the order", func(f *fixture) {
			f.app("web", "a", "a")
			f.app("batch", "a")
			f.budget("web", 1)
			f.fill(3, "b")
			f.Nodes["c"].Spec.Unschedulable = true
		}},
		{"two targets share a budget", Forever, "fits on no remaining node", func(f *fixture) {
			f.app("web", "a", "b")
			f.budget("web", 1)
			f.fill(4, "c")
			f.target("a", "b")
			f.intent.Together = true
		}},
		{"two targets in turn", Brief, "", func(f *fixture) { f.app("web", "a", "b"); f.budget("web", 1); f.target("a", "b") }},
		{"another deletion", Forever, "it needs 1 of its 1", func(f *fixture) {
			f.app("web", "b")
			f.budget("web", 1)
			f.machine("b").Deletion = &facts.Deletion{Stage: facts.StageDrain}
		}},
		{"another deletion, past its drain", Brief, "", func(f *fixture) {
			f.app("web", "b")
			f.budget("web", 1)
			f.machine("b").Deletion = &facts.Deletion{Stage: facts.StageVolumes}
		}},
		{"a StatefulSet waits for its first pod", Forever, "web-0 is not ready", func(f *fixture) {
			f.crashing(f.app("web", "b", "a", "a")[0])
			f.Workloads[0].Ordered = true
			f.budget("web", 1)
		}},
		{"a budget that fails to sync", Forever, "cannot compute it (no scale)", func(f *fixture) {
			f.app("web", "a", "b")
			failed := metav1.Condition{Type: policyv1.DisruptionAllowedCondition, Reason: policyv1.SyncFailedReason, Message: "no scale"}
			f.budget("web", 1).Status.Conditions = []metav1.Condition{failed}
		}},
		{"no expected pods", Forever, "no controller to count them by", func(f *fixture) {
			f.app("web", "a")
			f.budget("web", 0).Status.ExpectedPods = 0
		}},
		{"no status yet", Uncertain, "has not been computed", func(f *fixture) {
			f.app("web", "a")
			pdb := f.budget("web", 0)
			pdb.Generation, pdb.Status = 1, policyv1.PodDisruptionBudgetStatus{}
		}},
		{"a primary with a standby", ForOperator, "switches over", func(f *fixture) { f.database("b") }},
		{"its standby leaves too", Forever, "it needs 1 of its 1", func(f *fixture) { f.database("b"); f.target("a", "b") }},
		{"one master", Brief, "", func(f *fixture) { f.guards() }},
		{"two masters", Forever, "nothing recreates pod guard-0", func(f *fixture) { f.guards(); f.target("a", "b") }},
		{"two masters with successors", ForNode, "a new node's guard pod", func(f *fixture) {
			f.guards()
			f.target("a", "b")
			f.intent.Together, f.ControlPlane.Manager.Name = true, "cluster"
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := newFixture()
			tt.set(f)
			var longest Hold
			for _, h := range f.predict().Holds {
				if h.Wait > longest.Wait {
					longest = h
				}
			}
			if longest.Wait != tt.wait || !strings.Contains(longest.Why, tt.why) {
				t.Errorf("got wait %d (%q), want %d (%q)", longest.Wait, longest.Why, tt.wait, tt.why)
			}
		})
	}
}

func TestTwoBudgetsKeepAPodThatEitherWouldLetGo(t *testing.T) {
	f := newFixture()
	f.app("web", "a", "b")
	f.budget("web", 0)
	f.budget("web", 1)
	if d := displacedWebPod(t, f.predict()); len(d.Budgets) != 2 || d.Fate != Ends {
		t.Errorf("got %d budgets and fate %d", len(d.Budgets), d.Fate)
	}
}

func TestOverlapQueries(t *testing.T) {
	front := &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "front"}}
	for name, tt := range map[string]struct {
		namespace string
		selector  *metav1.LabelSelector
		want      []facts.PodQuery
	}{
		"another label":     {"shop", front, []facts.PodQuery{{Namespace: "shop", Selector: "app=web,tier=front"}}},
		"every pod":         {"shop", &metav1.LabelSelector{}, []facts.PodQuery{{Namespace: "shop", Selector: "app=web"}}},
		"another value":     {"shop", selecting("db"), nil},
		"another namespace": {"other", front, nil},
		"no pod":            {"shop", nil, nil},
	} {
		f := newFixture()
		f.budget("web", 1)
		other := f.budget("other", 1)
		other.Namespace, other.Spec.Selector = tt.namespace, tt.selector
		if got := OverlapQueries(f.Snapshot); !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}

func TestGoesDark(t *testing.T) {
	for _, tt := range []struct {
		name string
		want bool
		set  func(f *fixture)
	}{
		{"its only pod", true, func(f *fixture) { f.app("web", "a") }},
		{"both pods on the node", true, func(f *fixture) { f.app("web", "a", "a") }},
		{"a budget keeps one up", false, func(f *fixture) { f.app("web", "a", "a"); f.budget("web", 1) }},
		{"a peer stays", false, func(f *fixture) { f.app("web", "a", "b") }},
		{"that peer is unready", true, func(f *fixture) { f.starting(f.app("web", "a", "b")[1]) }},
		{"it goes at the same time", true, func(f *fixture) { f.app("web", "a", "b"); f.target("b", "a"); f.intent.Together = true }},
		{"it has moved before", false, func(f *fixture) { f.app("web", "a", "b"); f.target("b", "a") }},
		{"it has found no room before", true, func(f *fixture) { f.app("web", "a", "b"); f.target("b", "a"); f.fill(4, "c") }},
	} {
		f := newFixture()
		tt.set(f)
		p := f.predict()
		if got := p.GoesDark(displacedWebPod(t, p)); got != tt.want {
			t.Errorf("%s: got %v", tt.name, got)
		}
	}
}
