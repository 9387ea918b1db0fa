package preflight_test

import (
	"fmt"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const patchesBudget = "patch poddisruptionbudgets"

// database runs a primary on w0, under a budget, and a replica on the given node.
func (f *fixture) database(budget string, primary, replica labels.Set, replicaNode string) {
	pods := f.app("db", "w0", replicaNode)
	pods[0].Labels, pods[1].Labels = primary, replica
	f.protect(budget, 1, pods[0])
}

// guarded runs one pod on w0 with these labels, under a budget that allows nothing.
func (f *fixture) guarded(budget string, podLabels labels.Set) *policyv1.PodDisruptionBudget {
	pod := f.app("app", "w0")[0]
	pod.Labels = podLabels
	return f.protect(budget, 1, pod)
}

func (f *fixture) webhook(name string, exempt bool) {
	f.Webhooks = append(f.Webhooks, facts.EvictionWebhook{
		Name: name, Configuration: model.Ref{APIGroup: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration", Name: "guard"},
		Exempt: map[string]bool{"shop": exempt},
	})
}

func (f *fixture) virtualMachine(strategy, immovable string) {
	pod := f.app("launcher", "w0")[0]
	pod.Labels["kubevirt.io"], pod.OwnerReferences[0].Name = "virt-launcher", "vm"
	f.VirtualMachines = []facts.VirtualMachine{{Ref: model.Ref{Namespace: "shop", Name: "vm"}, EvictionStrategy: strategy, Immovable: immovable}}
}

// refused has a webhook refuse a pod's eviction, as OpenShift's controller logs it.
func (f *fixture) refused(pod, webhook, why string) {
	f.log(time.Second, fmt.Sprintf(`error when evicting pods/%q -n "shop" (will retry after 5s): admission webhook %q denied the request: %s`, pod, webhook, why))
	f.log(0, "w0: failed to drain node for machine: requeue in: 20s")
}

var (
	kafka           = labels.Set{"strimzi.io/kind": "Kafka", "strimzi.io/cluster": "events"}
	instanceManager = labels.Set{"longhorn.io/component": "instance-manager"}
)

var operatorPairs = []pair{
	blocks("CloudNativePG", "belongs to CloudNativePG", model.Warning, func(f *fixture, bad bool) {
		f.database("db-primary", labels.Set{"cnpg.io/cluster": "db", "role": "primary"}, labels.Set{"cnpg.io/cluster": "db", "role": "replica"}, either(bad, "w0", "w1"))
	}).advising(`"enablePDB":false`, patchesBudget),
	blocks("Zalando", "does not make it switch over", "", func(f *fixture, bad bool) {
		member := func(role string) labels.Set {
			return labels.Set{"application": "spilo", "cluster-name": "db", "spilo-role": role}
		}
		f.database("postgres-db-pdb", member("master"), member("replica"), "w1")
		f.Pods[1].Spec.NodeName = either(bad, "w0", "w2")
	}).advising("switchover --candidate db-1", "scale"),
	blocks("Rook", "belongs to Rook", model.Warning, func(f *fixture, bad bool) {
		f.guarded(either(bad, "rook-ceph-mon-pdb", "rook-ceph-osd-zone-a"), labels.Set{"app": either(bad, "rook-ceph-mon", "rook-ceph-osd")})
	}).advising("ceph status", patchesBudget),
	blocks("a person's budget on KubeVirt's pod", "", model.Warning, func(f *fixture, bad bool) {
		f.guarded(either(bad, "mine", "kubevirt-disruption-budget-x7q5w"), labels.Set{"kubevirt.io": "virt-launcher"})
	}).advising(patchesBudget, "scale"),
	blocks("a person's budget on Longhorn's pod", "", model.Warning, func(f *fixture, bad bool) {
		f.guarded(either(bad, "mine", "instance-manager-1"), instanceManager)
	}),
	blocks("Strimzi", "belongs to Strimzi", model.Warning, func(f *fixture, bad bool) {
		f.guarded("events-kafka", kafka)
		f.webhook("strimzi-drain-cleaner.strimzi.io", bad)
	}).advising("manual-rolling-update", patchesBudget),
	blocks("ECK", "belongs to Elastic's ECK", "", only(func(f *fixture) {
		f.guarded("logs-es-default", labels.Set{"elasticsearch.k8s.elastic.co/cluster-name": "logs"})
	})).advising("/spec/podDisruptionBudget", patchesBudget),
	blocks("another controller's", "Redis cache, whose controller would revert", "", only(func(f *fixture) {
		f.guarded("cache", labels.Set{"app": "cache"}).OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Redis", Name: "cache"}}
	})).advising("describe redis.example.com/cache", patchesBudget),
	blocks("no room for another replica", "", "", only(func(f *fixture) {
		f.protect("web", 3, apart(f.app("web", "w0", "w1", "w2"))...)
		f.intent.Operation = model.ScaleDown
	})).
		advising(patchesBudget, "scale"),
	stuck("Longhorn", "last healthy replica", facts.StageDrain, func(f *fixture, bad bool) {
		f.deleting("w0", facts.StageDrain, either(bad, time.Hour, time.Minute))
		f.guarded("instance-manager-1", instanceManager)
	}).advising("evictionRequested", patchesBudget),
}

var webhookPairs = []pair{
	{check: "eviction-webhook", targets: "w0", fires: model.Info, says: "guard.example.com", build: func(f *fixture, bad bool) {
		f.pod()
		f.webhook("guard.example.com", !bad)
	}},
	{check: "eviction-webhook", name: "Strimzi", targets: "w0", fires: model.Warning, otherwise: model.Info, says: "Drain Cleaner", build: func(f *fixture, bad bool) {
		f.pod().Labels = either(bad, kafka, nil)
		f.webhook("strimzi-drain-cleaner.strimzi.io", false)
	}},
	{check: "eviction-webhook", name: "KubeVirt", targets: "w0", fires: model.Error, otherwise: model.Warning, says: "PVC is not shared", offers: "virtctl stop vm",
		build: func(f *fixture, bad bool) { f.virtualMachine("LiveMigrate", either(bad, "PVC is not shared", "")) }},
	{check: "eviction-webhook", name: "KubeVirt may shut it down", targets: "w0", fires: model.Error,
		build: func(f *fixture, bad bool) {
			f.virtualMachine(either(bad, "LiveMigrate", "LiveMigrateIfPossible"), "PVC is not shared")
		}},
	{check: "unchecked", name: "webhooks can raise no error", targets: "w0", fires: model.Error, build: func(f *fixture, bad bool) {
		f.intent.Unattended = true
		f.Gaps = []facts.Gap{{Evidence: either(bad, facts.EvidenceBudgets, facts.EvidenceWebhooks), Reason: "no right"}}
	}},
	stuck("Strimzi's webhook", "will be rolled by", facts.StageDrain, func(f *fixture, bad bool) {
		f.deleting("w0", facts.StageDrain, either(bad, time.Hour, time.Minute))
		f.pod().Labels = kafka
		f.webhook("strimzi-drain-cleaner.strimzi.io", false)
		f.refused("web-0", "strimzi-drain-cleaner.strimzi.io", "The pod will be rolled by the Strimzi Cluster Operator")
	}).advising("describe kafkas.kafka.strimzi.io/events", ""),
	stuck("KubeVirt's migration", "must migrate live and cannot", facts.StageDrain, func(f *fixture, bad bool) {
		f.virtualMachine("LiveMigrate", either(bad, "PVC is not shared", ""))
		f.log(0, "w0: failed to drain node for machine: requeue in: 20s")
	}),
	stuck("an event behind a bare retry", "denied the request: not now", facts.StageDrain, func(f *fixture, bad bool) {
		f.deleting("w0", facts.StageDrain, 5*time.Minute)
		f.pod()
		f.log(0, "w0: failed to drain node for machine: requeue in: 20s")
		f.Events = []facts.Event{{Object: model.Ref{UID: "w0"}, Reason: "DrainRequeued", Time: now.Add(-time.Minute),
			Message: `error when evicting pods/"web-0" -n "shop": admission webhook "guard.example.com" denied the request: not now`}}
		if bad { // in the look-alike, the webhook has since been removed
			f.webhook("guard.example.com", false)
		}
	}).advising("describe validatingwebhookconfigurations", ""),
}
