package preflight_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// onlyOnW0 lets pods run on no other node, except perhaps a new one of the set.
func onlyOnW0(f *fixture, pods ...*corev1.Pod) {
	f.Nodes["w0"].Labels["gpu"] = "yes"
	for _, pod := range pods {
		pod.Spec.NodeSelector = map[string]string{"gpu": "yes"}
	}
}

func requests(pod *corev1.Pod, cpu string) {
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
}

func mounts(claim string) []corev1.Volume {
	return []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
}

func blocks(name, says string, otherwise model.Severity, build func(*fixture, bool)) pair {
	return pair{check: "pdb-blocks-drain", name: name, targets: "w0", fires: model.Error, otherwise: otherwise, says: says, build: build}
}

func cramped(name, says string, build func(*fixture, bool)) pair {
	return pair{check: "no-room", name: name, targets: "w0", fires: model.Warning, says: says, build: func(f *fixture, bad bool) {
		f.intent.Operation = model.ScaleDown
		build(f, bad)
	}}
}

var drainPairs = []pair{
	{check: "pdb-blocks-drain", name: "a new master's guard is yet to come", targets: "m0", fires: model.Error, otherwise: model.Warning, says: "needs 2 of its 2", build: func(f *fixture, bad bool) {
		guards := f.app("openshift-etcd/guard", "m0", "m1")
		for _, pod := range guards {
			pod.OwnerReferences = nil
		}
		f.protect("etcd-guard-pdb", 2, guards...)
		f.ControlPlane.Idle = "Inactive"
		f.Nodes["m2"].CreationTimestamp.Time = either(bad, yesterday, now)
	}},
	blocks("or merely slow", "needs 3 of its 3", "", func(f *fixture, bad bool) {
		f.protect("web", either[int32](bad, 3, 2), f.app("web", "w0", "w0", "w0")...)
	}),
	blocks("after the first eviction", "fits on no remaining node", model.Warning, func(f *fixture, bad bool) {
		pods := f.app("web", "w0", "w0")
		onlyOnW0(f, pods...)
		f.protect("web", 1, pods...)
		f.Sets[0].NodeLabels = map[string]string{"gpu": either(bad, "no", "yes")}
	}),
	blocks("unready pod", "AlwaysAllow", "", func(f *fixture, bad bool) {
		pod := f.app("web", "w0")[0]
		pod.Status.Conditions = nil
		f.protect("web", 0, pod).Spec.UnhealthyPodEvictionPolicy = new(either(bad, policyv1.IfHealthyBudget, policyv1.AlwaysAllow))
	}),
	blocks("unready sibling", "no sign of recovering", model.Warning, func(f *fixture, bad bool) {
		pods := f.app("web", "w0", "w1")
		pods[1].Status.Conditions, pods[1].CreationTimestamp.Time = nil, either(bad, yesterday, now)
		f.protect("web", 1, pods...)
	}),
	blocks("finished pod", "", "", func(f *fixture, bad bool) {
		pod := f.app("web", "w0")[0]
		f.protect("web", 1, pod)
		pod.Status.Phase = either(bad, corev1.PodRunning, corev1.PodSucceeded)
	}),
	blocks("DaemonSet", "", "", func(f *fixture, bad bool) {
		pod := f.app("web", "w0")[0]
		f.protect("web", 1, pod)
		pod.OwnerReferences[0].Kind = either(bad, "StatefulSet", "DaemonSet")
	}),
	blocks("mirror pod", "", "", func(f *fixture, bad bool) {
		pod := f.app("web", "w0")[0]
		f.protect("web", 1, pod)
		pod.Annotations = map[string]string{either(bad, "other", corev1.MirrorPodAnnotationKey): ""}
	}),
	blocks("empty or absent selector", "", "", func(f *fixture, bad bool) {
		f.protect("all", 1, f.app("web", "w0")...).Spec.Selector = either(bad, &metav1.LabelSelector{}, nil)
	}),
	blocks("skipped drain", "", "", func(f *fixture, bad bool) {
		f.protect("web", 1, f.app("web", "w0")...)
		f.intent.SkipDrain = !bad
	}),
	blocks("drain rule", "", "", func(f *fixture, bad bool) {
		f.protect("web", 1, f.app("web", "w0")...)
		f.m("w0").Drain.Rules = []facts.DrainRule{{Action: facts.DrainSkip, Pods: labels.Set{"app": either(bad, "other", "web")}.AsSelector()}}
	}),
	blocks("successor only afterwards", "fits on no remaining node", model.Warning, func(f *fixture, bad bool) {
		pods := f.app("web", "w0", "w0")
		onlyOnW0(f, pods...)
		f.protect("web", 1, pods...)
		f.Sets[0].NodeLabels, f.m("w0").API.ReplacesAfterDeletion = map[string]string{"gpu": "yes"}, bad
	}),
	blocks("young Machine whose node is unreachable", "fits on no remaining node", model.Warning, func(f *fixture, bad bool) {
		pods := f.app("web", "w0", "w0")
		onlyOnW0(f, pods...)
		f.protect("web", 1, pods...)
		f.Sets[0].NodeLabels, f.m("w0").API.ReplacesAfterDeletion = map[string]string{"gpu": "yes"}, true
		f.m("w1").Created = now
		f.Nodes["w1"].Status.Conditions[0].Status = either(bad, corev1.ConditionUnknown, corev1.ConditionFalse)
	}),
	blocks("set whose only Machine is on its way", "volume data", model.Warning, func(f *fixture, bad bool) {
		pods := f.app("db", "w0", "")
		pods[1].Status, pods[1].Spec.Volumes = corev1.PodStatus{Phase: corev1.PodPending}, mounts("data")
		f.protect("db", 1, pods...)
		f.volume(corev1.LabelTopologyZone, "b")
		for _, m := range f.Machines {
			m.Instance.Zone, f.Nodes[m.Node].Labels[corev1.LabelTopologyZone] = "a", "a"
		}
		f.Sets = append(f.Sets, &facts.Set{Ref: f.ref("MachineSet", "other")})
		f.Machines = append(f.Machines, &facts.Machine{Ref: f.ref("Machine", "new"), Owner: f.Sets[1].Ref, Created: now, Instance: facts.Instance{Zone: either(bad, "c", "b")}})
	}),
	{check: "pdb-blocks-drain", name: "crashing beside a healthy replica", targets: "w0", fires: model.Unknown, build: func(f *fixture, bad bool) {
		pods := f.app("web", "w0", "w0", "w1")
		pods[0].Status.Conditions = nil
		f.protect("web", either[int32](bad, 2, 1), pods...)
		f.protect("unrelated", 1, f.app("db", "w2")...)
		f.deleting("w2", facts.StageDrain, time.Hour)
	}},
	besideACrashingPeer("pending beside a crashing replica", "w1"),
	besideACrashingPeer("pending beside one that crashed before its node fell silent", "w2"),
	{check: "pdb-blocks-drain", name: "starting in a rollout that crashes", targets: "w0", fires: model.Unknown, otherwise: model.Warning, says: "fail like", build: func(f *fixture, bad bool) {
		old, next := f.app("web", "w0"), f.app("web-next", "w1", "w2")
		f.Workloads = f.Workloads[:len(f.Workloads)-1] // only those with a pod on a leaving node are read
		for _, pod := range next {
			pod.Labels, pod.CreationTimestamp.Time, pod.Status.Conditions = old[0].Labels, now, nil
		}
		waiting := &corev1.ContainerStateWaiting{Reason: either(bad, "CrashLoopBackOff", "ContainerCreating")}
		next[0].Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: waiting}}}
		f.protect("web", 1, slices.Concat(old, next)...)
	}},
	{check: "pdb-blocks-drain", name: "all targets together", targets: "w0 w1", fires: model.Error, build: func(f *fixture, bad bool) {
		f.intent.Operation = model.ScaleDown
		f.protect("web", either[int32](bad, 2, 1), apart(f.app("web", "w0", "w1", "w2"))...)
	}},
	{check: "pdb-blocks-drain", name: "in the fleet", fires: model.Warning, says: "allows no eviction",
		build: func(f *fixture, bad bool) { f.protect("web", either[int32](bad, 2, 1), f.app("web", "w0", "w1")...) }},
	{check: "pdb-overlap", targets: "w0", fires: model.Error, says: "shop/one, shop/two", build: func(f *fixture, bad bool) {
		pods := f.app("web", "w0", "w1")
		f.protect("one", 1, pods...)
		f.protect("two", 1, pods...).Namespace = either(bad, "shop", "another")
	}},
	cramped("selector", "node selector", func(f *fixture, bad bool) {
		onlyOnW0(f, f.pod())
		f.Nodes["w2"].Labels["gpu"] = either(bad, "no", "yes")
	}),
	cramped("requests", "short of cpu", func(f *fixture, bad bool) {
		for _, pod := range f.app("web", "w0", "w1", "w2") {
			requests(pod, either(bad, "2001m", "2"))
		}
	}),
	cramped("anti-affinity", "anti-affinity", func(f *fixture, bad bool) { apart(f.app("web", "w0", "w1", either(bad, "w2", "m0"))) }),
	cramped("taints", "tainted dedicated", func(f *fixture, bad bool) {
		f.pod()
		f.unplug("w2")
		f.Nodes["w1"].Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: either(bad, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule)}}
	}),
	cramped("volume topology", "volume data", func(f *fixture, bad bool) {
		f.pod().Spec.Volumes = mounts("data")
		f.Nodes["w0"].Labels[corev1.LabelTopologyZone], f.Nodes["w1"].Labels[corev1.LabelTopologyZone] = "a", either(bad, "b", "a")
		f.volume(corev1.LabelTopologyZone, "a")
	}),
	cramped("nodes already leaving", "", func(f *fixture, bad bool) {
		f.app("web", "w0", "m0")
		f.deleting("w1", facts.StageAccepted, 0)
		f.deleting(either(bad, "w2", "w1"), facts.StageAccepted, 0)
	}),
	{check: "no-room", name: "not modelled", targets: "w0", fires: model.Unknown, says: "scheduler volcano",
		build: func(f *fixture, bad bool) {
			f.pod().Spec.SchedulerName = either(bad, "volcano", corev1.DefaultSchedulerName)
		}},
	{check: "pod-stuck", name: "overdue", targets: "w0", fires: model.Warning, says: "should have ended at 2026-01-01 11:00:00 UTC",
		build: func(f *fixture, bad bool) {
			f.pod().DeletionTimestamp = &metav1.Time{Time: now.Add(-either(bad, time.Hour, time.Second))}
		}},
	{check: "pod-stuck", name: "finalizer", targets: "w0", fires: model.Warning, says: "example.com/hold",
		build: func(f *fixture, bad bool) {
			f.pod().Finalizers = []string{either(bad, "example.com/hold", "batch.kubernetes.io/job-tracking")}
		}},
	{check: "pod-stuck", name: "grace", targets: "w0", fires: model.Warning, says: "up to 4h",
		build: func(f *fixture, bad bool) {
			f.pod().Spec.TerminationGracePeriodSeconds = new(either[int64](bad, 4*3600, 60))
		}},
	{check: "pod-returns", name: "pinned", targets: "w0", fires: model.Warning, says: "nodeName", build: func(f *fixture, bad bool) {
		f.pod()
		f.Workloads[1].Node = either(bad, "w0", "")
	}},
	{check: "pod-returns", name: "tolerant", targets: "w0", fires: model.Warning, says: "tolerates the cordon", build: func(f *fixture, bad bool) {
		pod := f.pod()
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		if bad {
			onlyOnW0(f, pod)
		}
	}},
	{check: "last-replica", targets: "w0", fires: model.Warning, says: "outage", build: func(f *fixture, bad bool) { f.app("web", "w0", either(bad, "w0", "w1")) }},
	{check: "last-replica", name: "platform", targets: "w0", fires: model.Warning, otherwise: model.Info,
		build: func(f *fixture, bad bool) { f.app(either(bad, "shop/web", "openshift-console/web"), "w0") }},
	{check: "drain-skipped", targets: "w0", fires: model.Warning, says: "shop/web-0", build: func(f *fixture, bad bool) {
		f.pod()
		f.intent.SkipDrain = bad
	}},
}

var dataPairs = []pair{
	{check: "local-volume", name: "unmounted", targets: "w0", fires: model.Error, says: "shop/data",
		build: func(f *fixture, bad bool) { f.volume(corev1.LabelHostname, "w0", either(bad, "w0", "w1")) }},
	{check: "local-volume", name: "or zonal", targets: "w0", fires: model.Error, build: func(f *fixture, bad bool) {
		key := either(bad, "topology.topolvm.io/node", corev1.LabelTopologyZone)
		f.Nodes["w0"].Labels[key] = "a"
		f.volume(key, "a")
	}},
	{check: "local-volume", name: "by node name", targets: "w0", fires: model.Error, build: func(f *fixture, bad bool) {
		f.volume(metav1.ObjectNameField, either(bad, "w0", "w1"))
		term := &f.Volumes[0].Spec.NodeAffinity.Required.NodeSelectorTerms[0]
		term.MatchFields, term.MatchExpressions = term.MatchExpressions, nil
	}},
	{check: "attached-volume", targets: "w0", fires: model.Error, says: "disk-1", build: func(f *fixture, bad bool) {
		f.Cluster.Version = "4.10.3"
		f.intent.SkipDrain, f.m("w0").Instance.Provider = true, either(bad, "vsphere", "aws")
		f.Nodes["w0"].Status.VolumesAttached = []corev1.AttachedVolume{{Name: "disk-1"}}
	}},
	{check: "attached-volume", name: "detached by the provider", targets: "w0", fires: model.Error, otherwise: model.Warning, build: func(f *fixture, bad bool) {
		f.Cluster.Version = either(bad, "4.10.3", "4.20.2")
		f.intent.SkipDrain, f.m("w0").Instance.Provider = true, "vsphere"
		f.Nodes["w0"].Status.VolumesAttached = []corev1.AttachedVolume{{Name: "disk-1"}}
	}},
	{check: "unmanaged-pod", targets: "w0", fires: model.Error, says: "shop/web-0", build: func(f *fixture, bad bool) {
		pod := f.pod()
		pod.OwnerReferences, pod.Status.Phase = nil, either(bad, corev1.PodRunning, corev1.PodSucceeded)
	}},
	{check: "emptydir-data", targets: "w0", fires: model.Info, says: "shop/web-0", build: func(f *fixture, bad bool) {
		f.pod().Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: either(bad, "", corev1.StorageMediumMemory)}}}}
	}},
}

// stock adds the usual pods and budgets of a new OpenShift cluster with one worker per zone.
func stock() *fixture {
	f := healthy()
	workers, masters := []string{"w0", "w1", "w2"}, []string{"m0", "m1", "m2"}
	own := func(kind string, pods []*corev1.Pod) []*corev1.Pod {
		for _, pod := range pods {
			pod.OwnerReferences[0].Kind = kind
			if kind == "" {
				pod.OwnerReferences = nil
			}
		}
		return pods
	}
	for _, name := range []string{"openshift-dns/dns-default", "openshift-multus/multus", "openshift-ovn-kubernetes/ovnkube-node", "openshift-monitoring/node-exporter"} {
		own("DaemonSet", f.app(name, slices.Concat(workers, masters)...))
	}
	for _, name := range []string{"ingress/router-default", "image-registry/image-registry", "monitoring/prometheus-k8s", "monitoring/alertmanager-main", "monitoring/metrics-server"} {
		pods := apart(f.app("openshift-"+name, "w0", "w1"))
		pods[0].Spec.TerminationGracePeriodSeconds = new(int64(3600))
		pods[0].Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		f.protect(pods[0].Labels["app"], 1, pods...)
	}
	for _, name := range []string{"openshift-monitoring/kube-state-metrics", "openshift-network-diagnostics/network-check-source", "openshift-console/downloads"} {
		f.app(name, "w0")
	}
	own("Job", f.app("openshift-operator-lifecycle-manager/collect-profiles", "w0"))[0].Status = corev1.PodStatus{Phase: corev1.PodSucceeded}
	own("", f.app("openshift-marketplace/redhat-operators", "w0", "m2"))
	for _, namespace := range []string{"openshift-etcd", "openshift-kube-apiserver", "openshift-kube-controller-manager", "openshift-kube-scheduler"} {
		for _, pod := range own("Node", f.app(namespace+"/static", masters...)) {
			pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
		}
		own("", f.app(namespace+"/installer", "m2"))[0].Status = corev1.PodStatus{Phase: corev1.PodSucceeded}
		f.protect("guard-pdb", 2, own("", f.app(namespace+"/guard", masters...))...)
	}
	for _, name := range []string{"openshift-apiserver/apiserver", "openshift-oauth-apiserver/apiserver", "openshift-authentication/oauth-openshift"} {
		pods := apart(f.app(name, masters...))
		f.protect("pdb", 2, pods...)
		for _, pod := range pods {
			onMasters(pod)
		}
	}
	for _, name := range []string{"openshift-cluster-version/cluster-version-operator", "openshift-etcd-operator/etcd-operator"} {
		onMasters(f.app(name, "m2")[0])
	}
	return f
}

func TestStockClusterGivesNoWarningButHostsController(t *testing.T) {
	for _, targets := range [][]string{nil, {"w0"}, {"m0"}, {"m2"}, {"w0", "w1", "w2"}, {"m0", "m1", "m2"}} {
		platformLines := 0
		for _, f := range stock().run(targets...) {
			if f.Severity != model.Info && (f.Check != "hosts-controller" || f.Severity != model.Warning) {
				t.Errorf("%v: %s %s: %s", targets, f.Severity, f.Check, f.Message)
			}
			if f.Check == "last-replica" {
				platformLines++
			}
		}
		if len(targets) == 1 && platformLines != 1 {
			t.Errorf("%v: the platform's pods take %d lines, want 1", targets, platformLines)
		}
	}
}

// besideACrashingPeer has a budget that only a pending pod can satisfy, in a workload with no ready pod.
func besideACrashingPeer(name, peersNode string) pair {
	return pair{check: "pdb-blocks-drain", name: name, targets: "w0", fires: model.Unknown, says: "fail like", build: func(f *fixture, bad bool) {
		pods := f.app("web", "w0", peersNode, "")
		for _, pod := range pods {
			pod.CreationTimestamp.Time, pod.Status.Conditions = now, nil
		}
		pods[2].Status.Phase = corev1.PodPending
		waiting := &corev1.ContainerStateWaiting{Reason: either(bad, "CrashLoopBackOff", "ContainerCreating")}
		pods[1].Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: waiting}}}
		f.Workloads[len(f.Workloads)-1].Ready = 0
		f.protect("web", 1, pods...)
		f.unplug("w2")
	}}
}
