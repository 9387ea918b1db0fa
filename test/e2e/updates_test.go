package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func TestUpdateIsForecastExplainedAndFreed(t *testing.T) {
	t.Parallel()
	u := newUpdates(t)
	var nodes []*corev1.Node
	for _, name := range []string{"a", "b", "c"} {
		nodes = append(nodes, standin.NewNode(standin.Instance{Node: name}, 1))
	}
	u.AddConfigPool("worker", "1", nodes...)
	u.Deploy("db", 1, "b")
	budget := sandbox.NewBudget(sandbox.AppNamespace, "db", "db", 1)
	u.Create(budget)
	sandbox.Eventually(t, "the budget is counted", func() bool { return u.Exists(budget) && budget.Status.CurrentHealthy == 1 })
	admin := sandbox.NewShell(t, u.Kubeconfig)

	admin.Plugin("doctor", "--upgrade").Exits(2).Says("would not finish", "It stops at Node b", "shop/db")
	admin.Plugin("doctor", "--upgrade", "--pool", "workers").Exits(1).Says("did you mean worker?")
	admin.Plugin("doctor", "--node", "b").Exits(2).Says("If you drain it", "pdb-blocks-drain")
	admin.Plugin("doctor", "--node", "a").Exits(0).Says("in 1 Node")
	admin.Plugin("doctor", "--node", "z").Exits(1).Says(`no Node "z"`)
	admin.Plugin("list", "--drain").Exits(0).Says("node/a", "node/b", "refused")
	admin.Plugin("delete", "b").Exits(1).Says("has no Machine API")

	u.Update("worker")
	stuck := diagnosis(t, admin, "update-stuck", "stuck at the drain")
	expect(t, stuck.Object.Name == "b", "got %+v", stuck)
	u.Patch(sandbox.Node("c"), `{"metadata":{"annotations":{%q:"can't reconcile config"}}}`, standin.ConfigError)
	u.Delete(budget)
	diagnosis(t, admin, "update-stuck", "Degraded: can't reconcile")
	admin.Plugin("doctor", "--upgrade").Exits(2).Says("Node c is Degraded")
	u.Patch(sandbox.Node("c"), `{"metadata":{"annotations":{%q:null,%q:"Working"}}}`, standin.ConfigError, standin.ConfigKey+"state")
	sandbox.Eventually(t, "the pool is updated", func() bool {
		return !slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return !u.Exists(node) || !sandbox.IsUpdated(*node) })
	})
	admin.Plugin("doctor").Exits(0).Says("No problems in 3 Nodes")
	admin.Plugin("doctor", "--upgrade").Exits(0).Says("would finish in 1 pool")
}

// Only a pod on a Node that no successor could use keeps them out of the other zone.
func TestAnotherPodsAversionToAZoneIsSeen(t *testing.T) {
	w := newWorld(t)
	names := []string{"a", "far"}
	for i := range 12 {
		names = append(names, fmt.Sprint("spare-", i))
	}
	w.AddWorkers(names...)
	w.Patch(sandbox.Node(sandbox.NodeOf("a")), `{"metadata":{"labels":{%q:"other"}}}`, corev1.LabelTopologyZone)
	w.Deploy("web", 2, sandbox.NodeOf("a"))
	budget := sandbox.NewBudget(sandbox.AppNamespace, "web", "web", 1)
	w.Create(budget)
	sandbox.Eventually(t, "the budget is counted", func() bool { return w.Exists(budget) && budget.Status.CurrentHealthy == 2 })
	w.Plugin("delete", "a", "--dry-run").Exits(0)

	w.Namespaces("elsewhere")
	w.Patch(sandbox.Node(sandbox.NodeOf("far")), `{"spec":{"taints":[{"key":"dedicated","effect":"NoSchedule"}]}}`)
	averse := &corev1.Pod{ObjectMeta: sandbox.Meta("elsewhere", "averse"), Spec: sandbox.NewDeployment("", "averse", 1).Spec.Template.Spec}
	term := corev1.PodAffinityTerm{LabelSelector: budget.Spec.Selector, Namespaces: []string{sandbox.AppNamespace}, TopologyKey: corev1.LabelTopologyZone}
	averse.Spec.NodeName = sandbox.NodeOf("far")
	averse.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}}
	w.Create(averse)
	diagnosisOf := func() sandbox.Result { return w.Plugin("delete", "a", "--dry-run") }
	sandbox.Eventually(t, "the server's cache has the pod", func() bool { return diagnosisOf().Code == 2 })
	diagnosisOf().Says("pdb-blocks-drain", "anti-affinity")
}

func TestFullQuotaKeepsADeploymentFromMovingFirst(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.Deploy("web", 1, sandbox.NodeOf("a"))
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.AppNamespace, Name: "full"}}
	quota.Spec.Hard = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}
	w.Create(quota)
	t.Cleanup(func() { sandbox.Must(t, client.IgnoreNotFound(w.Client.Delete(context.Background(), quota))) })
	w.PatchStatus(quota, `{"status":{"hard":{"pods":"1"},"used":{"pods":"1"}}}`)
	sandbox.Eventually(t, "the plan names the quota", func() bool {
		return w.Plugin("delete", "a", "--move-first", "--dry-run").Exits(0).Contains("quota shop/full has reached its limit on pods")
	})
}
