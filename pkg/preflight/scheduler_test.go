package preflight_test

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// twoWorkers leaves w1 as the only node for w0's pods.
func (f *fixture) twoWorkers() {
	f.Nodes["w2"].Spec.Unschedulable = true
	f.intent.Operation = model.ScaleDown
}

func requesting(cpu string, pods []*corev1.Pod) []*corev1.Pod {
	for _, pod := range pods {
		requests(pod, cpu)
	}
	return pods
}

func spread(pods []*corev1.Pod, keys ...string) []*corev1.Pod {
	for _, pod := range pods {
		for _, key := range keys {
			pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
				TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			})
		}
	}
	return pods
}

var schedulerPairs = []pair{
	{check: "no-room", name: "sidecar's host port", targets: "w0", fires: model.Warning, says: "host port", build: func(f *fixture, bad bool) {
		f.twoWorkers()
		for _, pod := range f.app("web", "w0", "w1") {
			pod.Spec.InitContainers = []corev1.Container{{Ports: []corev1.ContainerPort{{HostPort: 80}}, RestartPolicy: either(bad, new(corev1.ContainerRestartPolicyAlways), nil)}}
		}
	}},
	{check: "pdb-blocks-drain", name: "spread ignores nodes without every key", targets: "w0", fires: model.Error, says: "topology spread", build: func(f *fixture, bad bool) {
		f.twoWorkers()
		for name, node := range f.Nodes {
			if bad || name == "w0" || name == "w1" {
				node.Labels[corev1.LabelTopologyZone] = "a"
			}
		}
		f.protect("web", 2, spread(f.app("web", "w0", "w0", "w1"), corev1.LabelHostname, corev1.LabelTopologyZone)...)
	}},
	{check: "no-room", name: "spread forgets a node that has gone", targets: "w0", fires: model.Warning, build: func(f *fixture, bad bool) {
		f.twoWorkers()
		f.Nodes["w0"].Labels["rack"], f.Nodes["w1"].Labels["rack"], f.Nodes["w2"].Labels["rack"] = "a", "b", either(bad, "a", "b")
		spread(f.app("web", "w0", "w1"), "rack")
	}},
	{check: "pod-stuck", name: "drain label", targets: "w0", fires: model.Warning, says: "waits for it to complete", build: func(f *fixture, bad bool) {
		f.m("w0").Drain.Label = "drain"
		f.pod().Labels["drain"] = either(bad, "WaitCompleted", "Skip")
	}},
	{check: "pdb-blocks-drain", name: "ordered StatefulSet", targets: "w0", fires: model.Error, says: "db-0 is not ready", build: func(f *fixture, bad bool) {
		pods := f.app("db", "w1", "w0", "w0", "w1")
		pods[0].Status.Conditions = nil
		f.Workloads[len(f.Workloads)-1].Ordered = bad
		f.protect("db", 2, pods...)
	}},
	{check: "pdb-blocks-drain", name: "preemption takes a member", targets: "w0", fires: model.Error, build: func(f *fixture, bad bool) {
		f.twoWorkers()
		f.protect("web", 2, requesting("1", f.app("web", "w0", "w0", "w1"))...)
		urgent := requesting(either(bad, "3", "1"), f.app("urgent", "w0"))[0]
		urgent.Spec.Priority = new(int32(100))
	}},
	{check: "pdb-blocks-drain", name: "preemption takes a starting member", targets: "w0", fires: model.Error, otherwise: model.Warning, build: func(f *fixture, bad bool) {
		f.twoWorkers()
		web := requesting("2", f.app("web", "w0", "w1"))
		web[1].Status.Conditions, web[1].CreationTimestamp.Time = nil, now
		f.protect("web", 1, web...)
		urgent := requesting(either(bad, "3", "1"), f.app("urgent", "w0"))[0]
		urgent.Spec.Priority = new(int32(100))
	}},
	{check: "pdb-blocks-drain", name: "preemption outruns an eviction", targets: "w0", fires: model.Unknown, says: "order of evictions", build: func(f *fixture, bad bool) {
		f.twoWorkers()
		f.protect("web", 1, requesting("2", f.app("web", "w0", "w1"))...)
		urgent := requesting(either(bad, "3", "1"), f.app("urgent", "w0"))[0]
		urgent.Spec.Priority = new(int32(100))
	}},
	{check: "pdb-blocks-drain", name: "preemption on one node of many", targets: "w0", fires: model.Unknown, says: "order of evictions", build: func(f *fixture, bad bool) {
		f.twoWorkers()
		f.protect("web", 1, requesting("3", f.app("web", "w0", "w1"))...)
		for i := range 100 {
			node := fmt.Sprint("other-", i)
			f.add(node)
			requesting("3", f.app("batch-"+node, node))
		}
		urgent := requesting(either(bad, "2", "1"), f.app("urgent", "w0"))[0]
		urgent.Spec.Priority = new(int32(100))
	}},
	{check: "pdb-blocks-drain", name: "last in a long race for room", targets: "w0", fires: model.Unknown, says: "order of evictions", build: func(f *fixture, bad bool) {
		f.twoWorkers()
		f.protect("web", 1, requesting("100m", f.app("web", "w0", "w0"))...)
		requesting("100m", f.app("batch", slices.Repeat([]string{"w0"}, either(bad, 40, 39))...))
	}},
	{check: "pdb-blocks-drain", name: "race for room decides a later target", targets: "w0 w1", fires: model.Unknown, says: "order of evictions", build: func(f *fixture, bad bool) {
		f.intent.Operation = model.ScaleDown
		f.protect("web", 1, requesting("3", f.app("web", "w0", "w1"))...)
		requesting(either(bad, "2", "1"), f.app("zeta", "w0"))
	}},
	{check: "pdb-blocks-drain", name: "a lone crashing pod recovers on a later target", targets: "w0 w1", fires: model.Unknown, says: "goes later", build: func(f *fixture, bad bool) {
		pod := f.app("web", either(bad, "w0", "w1"))[0]
		pod.Status.Conditions = nil
		f.Workloads[len(f.Workloads)-1].Ready = 0
		f.protect("web", 1, pod).Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	}},
	{check: "pdb-blocks-drain", name: "successors land on a later target", targets: "w0 w1", fires: model.Unknown, says: "where and how", build: func(f *fixture, bad bool) {
		f.intent.Operation = model.ScaleDown
		f.protect("web", 1, requesting("1", f.app("web", "w0", "w0"))...)
		requesting("1", f.app("filler", "w1"))
		requesting(either(bad, "3", "2"), f.app("resident", "w2"))
	}},
}
