package preflight_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// pooled puts the masters and the workers in pools that are at rest.
func (f *fixture) pooled() (workers *facts.ConfigPool) {
	for name, node := range f.Nodes {
		node.Annotations = map[string]string{}
		f.configure(name, "currentConfig", "old", "desiredConfig", "old", "state", "Done")
		node.Labels["pool"] = either(name[0] == 'm', "master", "worker")
	}
	for _, name := range []string{"master", "worker"} {
		f.ConfigPools = append(f.ConfigPools, facts.ConfigPool{
			Ref: model.Ref{Kind: "MachineConfigPool", Name: name}, Selector: labels.Set{"pool": name}.AsSelector(), MaxUnavailable: intstr.FromInt32(1), Target: "old",
		})
	}
	return &f.ConfigPools[1]
}

// configure takes keys and values in turn.
func (f *fixture) configure(node string, pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		f.Nodes[node].Annotations[nodes.ConfigKey+pair[0]] = pair[1]
	}
}

func (f *fixture) cordonFor(node string, age time.Duration) {
	f.Nodes[node].Spec.Unschedulable = true
	taint := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule, TimeAdded: new(metav1.NewTime(now.Add(-age)))}
	f.Nodes[node].Spec.Taints = append(f.Nodes[node].Spec.Taints, taint)
}

// draining has the operator drain a Node, since this long ago.
func (f *fixture) draining(node string, age time.Duration) {
	f.ConfigPools[either(node[0] == 'm', 0, 1)].Target = "new"
	f.configure(node, "desiredConfig", "new", "state", "Working", "desiredDrain", "drain-new")
	f.cordonFor(node, age)
	f.Machineless = append(f.Machineless, nodes.StandIn(f.Nodes[node]))
}

func (f *fixture) quota(pods string, used int64) {
	f.Quotas = []facts.Quota{{
		Ref: model.Ref{Namespace: "shop", Name: "pods"}, Namespaces: []string{"shop"},
		Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse(pods)}, Used: corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(used, "")},
	}}
}

// guards gives each of these masters a guard pod, under a budget that needs two.
func (f *fixture) guards(masters ...string) {
	pods := f.app("openshift-etcd/guard", masters...)
	for _, pod := range pods {
		pod.OwnerReferences, pod.Labels["app"] = nil, "guard"
	}
	f.protect("guard", 2, pods...)
}

var updatePairs = []pair{
	{check: "update-stuck", fires: model.Warning, says: "at the drain, 60s after its cordon. Budget shop/db", offers: "replicas", build: func(f *fixture, bad bool) {
		f.pooled()
		f.draining("w0", time.Minute)
		f.protect("db", either[int32](bad, 1, 0), f.app("db", "w0")...)
	}},
	{check: "update-stuck", name: "slow drain", fires: model.Warning, says: "The operator says: webhook denied", build: func(f *fixture, bad bool) {
		f.pooled()
		f.pod()
		f.draining("w0", either(bad, 2*time.Hour, 20*time.Minute))
		f.DrainErrors = map[string]string{"w0": "webhook denied"}
	}},
	{check: "update-stuck", name: "daemon", fires: model.Warning, says: "Degraded: unexpected on-disk state", offers: "Put what was changed", build: only(func(f *fixture) {
		f.pooled()
		f.configure("w0", "state", "Degraded", "reason", "unexpected on-disk state")
	})},
	{check: "update-stuck", name: "reboot", fires: model.Warning, says: "at the reboot", offers: "console", build: func(f *fixture, bad bool) {
		f.pooled()
		f.draining("w0", time.Hour)
		f.configure("w0", "lastAppliedDrain", "drain-new")
		f.away("w0", either(bad, 50*time.Minute, 10*time.Minute))
	}},
	{check: "update-stuck", name: "stale request", fires: model.Warning, says: "desiredDrain is drain-old", build: only(func(f *fixture) {
		f.pooled()
		f.cordonFor("w0", time.Hour)
		f.configure("w0", "desiredDrain", "drain-old", "lastAppliedDrain", "drain-old")
	})},
	{check: "pdb-blocks-drain", name: "guard of a rebooting master", fires: model.Warning, says: "allows no eviction", build: func(f *fixture, bad bool) {
		f.pooled()
		f.guards("m1", "m2")
		if !bad {
			f.draining("m0", time.Minute)
		}
	}},
	{check: "node-cordoned", fires: model.Warning, otherwise: model.Info, says: "cordoned for 2d", offers: "uncordon w0",
		build: func(f *fixture, bad bool) { f.cordonFor("w0", either(bad, 48*time.Hour, time.Minute)) }},
	{check: "node-cordoned", name: "by a tool", fires: model.Warning, build: func(f *fixture, bad bool) {
		f.cordonFor("w0", 48*time.Hour)
		f.Nodes["w0"].Spec.Taints[0].Key = either(bad, corev1.TaintNodeUnschedulable, "medik8s.io/drain")
	}},
	{check: "update-blocked", fires: model.Warning, says: "Node w0 is cordoned. That halts the pool", offers: "uncordon", build: func(f *fixture, bad bool) {
		f.pooled().Target = either(bad, "new", "old")
		f.cordonFor("w0", time.Minute)
	}},
	{check: "update-blocked", name: "deletion halts it", targets: "w0", fires: model.Warning, says: "cordon counts",
		build: func(f *fixture, bad bool) { f.pooled().Target = either(bad, "new", "old") }},
	{check: "update-blocked", name: "it undoes the cordon", targets: "w0", fires: model.Warning, says: "uncordons it", build: only(func(f *fixture) {
		f.pooled()
		f.draining("w0", time.Minute)
	})},
	{check: "pdb-blocks-drain", name: "quota", targets: "w0", fires: model.Error, says: "quota shop/pods has reached its limit on pods", build: func(f *fixture, bad bool) {
		f.protect("web", 1, f.app("web", "w0", "w0")...)
		f.quota(either(bad, "1", "2"), 2)
	}},
	{check: "no-room", name: "quota demands a limit", targets: "w0", fires: model.Unknown, says: "demands limits.memory", build: only(func(f *fixture) {
		f.pod()
		f.quota("9", 2)
		f.Quotas[0].Hard["limits.memory"] = resource.MustParse("1Gi")
	})},
	{check: "no-room", name: "a rival for the quota", targets: "w0", fires: model.Unknown, says: "same room", build: func(f *fixture, bad bool) {
		f.pod()
		f.app("db", "")
		db := &f.Workloads[len(f.Workloads)-1]
		db.Namespace, db.Replicas, db.Short, db.Ordered = "shop", 2, true, !bad
		f.quota("3", 3)
	}},
	{check: "no-room", name: "attach limit", targets: "w0", fires: model.Warning, says: "room for volumes of disk", build: func(f *fixture, bad bool) {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
		f.pod().Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
		f.volume(corev1.LabelHostname, "w0", "w1", "w2")
		f.Volumes[0].Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disk"}
		f.AttachLimits = map[string]map[string]int{"w1": {"disk": 0}, "w2": {"disk": either(bad, 0, 1)}}
	}},
	{check: "no-room", name: "attach limit of an ephemeral volume", targets: "w0", fires: model.Warning, build: func(f *fixture, bad bool) {
		pod := f.pod()
		pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}
		f.volume(corev1.LabelHostname, "w0")
		f.Volumes[0].Spec.ClaimRef.Name, f.Volumes[0].Spec.CSI = pod.Name+"-scratch", &corev1.CSIPersistentVolumeSource{Driver: "disk"}
		f.AttachLimits = map[string]map[string]int{"w1": {"disk": 0}, "w2": {"disk": either(bad, 0, 1)}}
	}},
	{check: "no-room", name: "a shared volume counts once", targets: "w0", fires: model.Warning, build: func(f *fixture, bad bool) {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
		for _, pod := range f.app("web", "w0", "w1") {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
		}
		f.volume(corev1.LabelHostname, "w0", either(bad, "w2", "w1"))
		f.Volumes[0].Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disk"}
		f.AttachLimits = map[string]map[string]int{"w1": {"disk": 1}, "w2": {"disk": 0}}
	}},
	{check: "eviction-webhook", name: "match conditions", targets: "w0", fires: model.Unknown, otherwise: model.Info, says: "match conditions",
		build: func(f *fixture, bad bool) {
			f.pod()
			f.Webhooks = []facts.EvictionWebhook{{Name: "gate", Conditional: bad}}
		}},
}

// forecasts are a change to a healthy cluster, and a pattern for its pools' lines and then its findings' lines.
var forecasts = map[string]struct {
	build func(f *fixture, workers *facts.ConfigPool)
	want  string
}{
	"guards": {func(f *fixture, _ *facts.ConfigPool) { f.guards("m0", "m1", "m2") }, `^master ok \nworker ok \n$`},
	"guards beside a reboot": {func(f *fixture, _ *facts.ConfigPool) {
		f.guards("m1", "m2")
		f.draining("m0", time.Minute)
	}, `^master ok \nworker ok \n$`},
	"a pod waits for its node": {func(f *fixture, _ *facts.ConfigPool) {
		f.protect("web", 2, apart(f.app("web", "w0", "w1", "w2"))...)
	}, `worker ok \n$`},
	"each blocker, in the order of zones": {func(f *fixture, _ *facts.ConfigPool) {
		f.Nodes["w2"].Labels[corev1.LabelTopologyZone] = "a"
		f.protect("db", 1, f.app("db", "w0")...)
		f.protect("queue", 1, f.app("queue", "w2")...)
	}, `worker refused w2\nerror It stops at Node w2. Budget shop/queue.*\nerror It would also stop at Node w0. Budget shop/db`},
	"two Nodes of one age": {func(f *fixture, _ *facts.ConfigPool) { f.crashesBesideABudget() }, `worker refused w0\n.*the likely course`},
	"the older goes first": {func(f *fixture, _ *facts.ConfigPool) {
		f.crashesBesideABudget()
		f.Nodes["w0"].CreationTimestamp.Time = yesterday.Add(-time.Second)
	}, `worker refused w0\n`},
	"a crashed pod that goes first may have a broken successor": {func(f *fixture, _ *facts.ConfigPool) {
		f.crashesFirstSince(now)
	}, `worker unknown \n`},
	"a replica made since then shows that new ones work": {func(f *fixture, _ *facts.ConfigPool) {
		f.crashesFirstSince(yesterday.Add(-time.Hour))
	}, `worker ok \n`},
	"a standby's successor may stand by too, although the leader is younger": {func(f *fixture, _ *facts.ConfigPool) {
		f.crashesFirstSince(yesterday.Add(-time.Hour))
		for _, pod := range f.Pods {
			pod.Status.ContainerStatuses = nil
		}
		f.Workloads[len(f.Workloads)-1].Ready = 1
	}, `worker unknown \n`},
	"two drains share out a budget": {func(f *fixture, workers *facts.ConfigPool) {
		workers.MaxUnavailable = intstr.FromInt32(3)
		f.protect("web", 4, f.app("web", "w0", "w0", "w1", "w1", "w2", "w2")...)
	}, `worker refused w\d\n.*the likely course`},
	"a pod that is only starting": {func(f *fixture, _ *facts.ConfigPool) {
		db := f.app("db", "w0")
		db[0].Status, db[0].CreationTimestamp.Time = corev1.PodStatus{Phase: corev1.PodPending}, now
		f.protect("db", 1, db...)
	}, `worker refused w0\n`},
	"a crashed pod may recover": {func(f *fixture, _ *facts.ConfigPool) {
		db := f.app("db", "w0")
		db[0].Status.Conditions = nil
		f.protect("db", 1, db...).Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	}, `worker unknown \n`},
	"a pod that has never started may start elsewhere": {func(f *fixture, _ *facts.ConfigPool) {
		db := f.app("db", "w0")
		db[0].Status = corev1.PodStatus{Phase: corev1.PodPending}
		f.protect("db", 1, db...)
	}, `(?s)worker unknown \n.*a successor that becomes ready`},
	"no Node comes after the last": {func(f *fixture, _ *facts.ConfigPool) {
		db := f.app("db", "w2")
		db[0].Status = corev1.PodStatus{Phase: corev1.PodPending}
		f.protect("db", 1, db...)
		f.ConfigPools, f.Nodes = nil, map[string]*corev1.Node{"w0": f.Nodes["w0"], "w2": f.Nodes["w2"]}
	}, `^nodes warning \n`},
	"what is marked for deletion goes first": {func(f *fixture, _ *facts.ConfigPool) {
		f.rolledWith(1)
		f.protect("db", 2, f.app("db", "w0", "w2")...)
		f.m("w2").Annotations = map[string]string{f.m("w2").API.DeleteAnnotations[0]: "yes"}
	}, `^workers refused w2\n`},
	"one budget in two pools": {func(f *fixture, _ *facts.ConfigPool) {
		f.protect("web", 2, f.app("web", "m0", "w1")...)
	}, `^master refused m0\nworker refused w1\n`},
	"one of two pools loses a race": {func(f *fixture, _ *facts.ConfigPool) {
		pods := f.app("web", "m0", "w0")
		pods[0].OwnerReferences, pods[1].OwnerReferences = nil, nil
		f.protect("web", 1, pods...)
		f.ConfigPools[0].MaxUnavailable, f.ConfigPools[1].MaxUnavailable = intstr.FromInt32(3), intstr.FromInt32(3)
	}, `(?s)worker refused w0\n.*another stops instead`},
	"an outage": {func(f *fixture, _ *facts.ConfigPool) { f.app("cache", "w1") }, `worker warning \nwarning .*shop/cache.* no ready replica`},
	"paused":    {func(_ *fixture, workers *facts.ConfigPool) { workers.Paused = true }, `worker refused \nerror .*it is paused`},
	"a quoted number": {
		func(_ *fixture, workers *facts.ConfigPool) { workers.MaxUnavailable = intstr.FromString("2") }, `worker refused \nerror .*neither a number`,
	},
	"a cordon halts": {func(f *fixture, _ *facts.ConfigPool) { f.cordonFor("w2", time.Hour) }, `worker refused w2\nerror .*halts the pool`},
	"a cordon is passed over": {func(f *fixture, workers *facts.ConfigPool) {
		f.cordonFor("w2", time.Hour)
		workers.MaxUnavailable = intstr.FromString("70%")
	}, `worker refused w2\nerror .*does not finish while`},
	"an old release takes it": {func(f *fixture, workers *facts.ConfigPool) {
		f.cordonFor("w2", time.Hour)
		f.Cluster.Version, workers.MaxUnavailable = "4.12.3", intstr.FromInt32(2)
	}, `worker ok \n$`},
	"no pool": {func(f *fixture, _ *facts.ConfigPool) { delete(f.Nodes["w1"].Labels, "pool") }, `warning .*no pool selects it`},
	"two pools": {func(f *fixture, _ *facts.ConfigPool) {
		for _, name := range []string{"gpu", "infra"} {
			f.ConfigPools = append(f.ConfigPools, facts.ConfigPool{Ref: model.Ref{Name: name}, Selector: labels.Set{corev1.LabelHostname: "w1"}.AsSelector()})
		}
	}, `warning .*pools gpu, infra all select it`},
	"a single master": {func(f *fixture, _ *facts.ConfigPool) {
		f.protect("db", 1, f.app("db", "w0")...)
		f.ControlPlane.SingleReplica = true
	}, `worker ok \n$`},
	"a hasty health check": {func(f *fixture, _ *facts.ConfigPool) {
		f.watched("100%").Conditions[0].Timeout = 5 * time.Minute
	}, `worker warning \nwarning Health check workers .* 5m`},
	"stuck for no visible reason": {func(f *fixture, _ *facts.ConfigPool) { f.draining("w0", 3*time.Hour) }, `worker unknown \nunknown .*stuck at the drain`},
	"unread pods": {func(f *fixture, _ *facts.ConfigPool) {
		f.Gaps = []facts.Gap{{Evidence: facts.EvidencePods, Reason: "no right"}}
	}, `^master unknown \nworker unknown \n`},
	"no pools at all": {func(f *fixture, _ *facts.ConfigPool) {
		f.ConfigPools = nil
		f.protect("db", 1, f.app("db", "w1")...)
	}, `^nodes refused w1\n`},
	"a surge makes room":    {func(f *fixture, _ *facts.ConfigPool) { f.rolledWith(1) }, `^workers ok \n`},
	"without it, none does": {func(f *fixture, _ *facts.ConfigPool) { f.rolledWith(0) }, `^workers refused w0\n`},
}

// crashesBesideABudget blocks w0's drain, unless w1's has gone before and the successor of its pod works.
func (f *fixture) crashesBesideABudget() {
	web := f.app("web", "w0", "w1")
	web[1].Status.Conditions = nil
	web[1].Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
	f.protect("web", 1, web...)
}

// rolledWith has Cluster API replace three full workers, of which one holds both pods of a budget.
func (f *fixture) rolledWith(surge int32) {
	f.ConfigPools, f.Sets[0].Deployment = nil, "workers"
	f.Rollers = []facts.Roller{{Ref: model.Ref{Kind: "MachineDeployment", Name: "workers"}, Replicas: 3, MaxSurge: intstr.FromInt32(surge)}}
	web := f.app("web", "w0", "w0")
	f.protect("web", 1, web...)
	for _, pod := range slices.Concat(web, f.app("rest", "w1", "w1", "w2", "w2")) {
		pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}}}}
	}
}

func (f *fixture) crashesFirstSince(since time.Time) {
	f.crashesBesideABudget()
	f.Nodes["w1"].CreationTimestamp.Time = yesterday.Add(-time.Second)
	for _, pod := range f.Pods {
		if pod.CreationTimestamp.Time = yesterday; pod.Name == "web-1" {
			pod.CreationTimestamp.Time = yesterday.Add(-2 * time.Hour)
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(since)}}
		}
	}
}

func TestForecast(t *testing.T) {
	for name, c := range forecasts {
		f := healthy()
		c.build(f, f.pooled())
		findings, pools := preflight.Forecast(f.Snapshot, model.Intent{Diagnose: true, Upgrade: true})
		var got strings.Builder
		for _, pool := range pools {
			fmt.Fprintln(&got, pool.Pool.Name, pool.Verdict, pool.StopsAt)
		}
		for _, finding := range findings {
			fmt.Fprintln(&got, finding.Severity, finding.Message)
		}
		if !regexp.MustCompile(c.want).MatchString(got.String()) {
			t.Errorf("%s: want %s, got:\n%s", name, c.want, &got)
		}
	}
}
