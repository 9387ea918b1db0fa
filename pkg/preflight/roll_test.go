package preflight_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/record"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func (f *fixture) onClusterAPI() {
	f.Sets[0].CountsDeleting = true
	for _, m := range f.Machines {
		m.API.UnhealthyTies, m.API.ReplacesAfterDeletion = false, true
	}
}

var rollPairs = []pair{
	pair{check: "machine-outdated", fires: model.Info, says: "instanceType m6i.xlarge → m7i.2xlarge", build: func(f *fixture, bad bool) {
		f.m("w1").Outdated = either(bad, []model.Drift{{Field: "instanceType", From: "m6i.xlarge", To: "m7i.2xlarge"}}, nil)
	}}.advising("replace --outdated --machineset workers", ""),
	{check: "no-room", name: "on a smaller type", targets: "w0", fires: model.Warning, says: "short of cpu", build: func(f *fixture, bad bool) {
		f.intent.Operation, f.Sets[0].Capacity = model.Replace, corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(either(bad, "2", "8"))}
		for _, pod := range f.app("big", "w0", "w1", "w2") {
			pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3")}
			f.m(pod.Spec.NodeName).Outdated = []model.Drift{{Field: "instanceType"}}
			f.Nodes[pod.Spec.NodeName].Status.Capacity = f.Nodes[pod.Spec.NodeName].Status.Allocatable
		}
	}},
	{check: "pdb-blocks-drain", name: "whose other pod is on a dead node that goes later", targets: "w0 w1", fires: model.Error, build: func(f *fixture, bad bool) {
		pods := f.app("web", either(bad, "w0", "w1"), either(bad, "w1", "w0"))
		f.unplug(pods[1].Spec.NodeName)
		pods[1].Status.Conditions = nil
		f.protect("web", 1, pods...)
	}},
	ambiguous("deleting sibling on Cluster API, where no hook would hold", "absorb the decrement", func(f *fixture, bad bool) {
		f.onClusterAPI()
		f.deleting("w1", facts.StageInstance, 0)
		f.m("w0").Finalizers = either(bad, nil, f.m("w0").Finalizers)
	}),
	ambiguous("unready sibling up to v1.8, where no hook would hold", "v1.8", func(f *fixture, bad bool) {
		f.onClusterAPI()
		f.m("w0").Finalizers = nil
		f.unplug("w1")
		f.m("w1").API.UnhealthyTies = bad
	}),
	ambiguous("count that is not passed on", "yet to pass that on", func(f *fixture, bad bool) {
		f.Sets[0].CountOwner, f.Sets[0].Replicas = &facts.CountOwner{Replicas: 3}, either(bad, 4, 3)
	}),
	{check: "autoscaler-conflict", name: "of a NodePool", targets: "w0", fires: model.Error, otherwise: model.Warning, build: func(f *fixture, bad bool) {
		f.onClusterAPI()
		f.intent.Operation, f.Sets[0].Autoscaler = model.Replace, &facts.Autoscaler{Min: 1, Max: 3, Clamps: bad}
	}},
	{check: "last-replica", name: "of Machines that go together", targets: "w0 w1 w2", fires: model.Warning, says: "outage", build: func(f *fixture, bad bool) {
		f.intent.Operation, f.intent.Parallel = model.Replace, either(bad, 3, 1)
		f.app("web", "w0", "w0", "w1", "w1", "w2", "w2")
	}},
	{check: "move-first", name: "of a pair that goes together", targets: "w0 w1", fires: model.Info, says: "shop/web moves first", build: func(f *fixture, bad bool) {
		f.intent.Operation, f.intent.MoveFirst, f.intent.Parallel = model.Replace, true, either(bad, 2, 1)
		f.deploy(f.app("web", "w0", "w1"))
	}},
	{check: "no-room", name: "but on the successor, on Cluster API", targets: "w0", fires: model.Warning, build: func(f *fixture, bad bool) {
		f.onClusterAPI()
		f.intent.Operation = either(bad, model.Delete, model.Replace)
		apart(f.app("web", "w0", "w1", "w2"))
	}},
	{check: "drain-skipped", name: "unasked", targets: "w0", fires: model.Error, otherwise: model.Warning, says: "will die", build: func(f *fixture, bad bool) {
		f.pod()
		f.m("w0").Drain.Skipped, f.intent.SkipDrain = "it is annotated so", !bad
	}},
	{check: "deletion-stuck", name: "behind another Machine's operator", fires: model.Warning, build: only(func(f *fixture) {
		f.deleting("w0", facts.StageDrain, time.Hour)
		f.deleting("w1", facts.StageDrain, time.Hour)
		f.Nodes["w0"].Labels["zone"], f.Nodes["w1"].Labels["zone"], f.Nodes["w2"].Labels["zone"] = "a", "a", "a"
		manager := f.app("instance-manager-1", "w0")[0]
		manager.Labels["longhorn.io/component"], manager.Spec.NodeSelector = "instance-manager", map[string]string{corev1.LabelHostname: "w0"}
		f.protect("instance-manager-1", 1, manager)
		web := apart(f.app("web", "w1", "w1"))
		for _, pod := range web {
			term := &pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
			term.LabelSelector.MatchLabels, term.TopologyKey = manager.Labels, "zone"
		}
		f.protect("web", 1, web...)
	})},
	{check: "operation-abandoned", name: "of a Machine that is gone", fires: model.Warning, otherwise: model.Info, build: func(f *fixture, bad bool) {
		f.mark(record.Marker{Step: record.Queued, Machine: f.ref("Machine", either(bad, "w0", "gone")), At: yesterday})
	}},
	{check: "operation-abandoned", name: "a shrink that never was", fires: model.Warning, says: "may not have shrunk", build: only(func(f *fixture) {
		marker := record.Marker{Operation: model.ScaleDown, Step: record.Queued, Machine: f.ref("Machine", "gone"), At: yesterday}
		f.Sets[0].Annotations[marker.Key()] = marker.Encode()
	})},
	{check: "operation-abandoned", name: "before its last step", fires: model.Info, says: "Only its last look", build: only(func(f *fixture) {
		f.mark(record.Marker{Step: record.Shrunk, Machine: f.ref("Machine", "gone"), At: yesterday})
	})},
	{check: "operation-abandoned", name: "silent roll", fires: model.Warning, otherwise: model.Info, says: "not running", build: func(f *fixture, bad bool) {
		for _, name := range []string{"w0", "w1"} {
			f.mark(record.Marker{Step: record.Queued, Machine: f.m(name).Ref, At: now, Started: now, NoHeartbeat: !bad})
		}
	}},
	pair{check: "operation-abandoned", name: "taint", fires: model.Warning, says: "still has a cordon", build: func(f *fixture, bad bool) {
		until := now.Add(either(bad, -time.Second, time.Minute)).Format(time.RFC3339)
		f.Nodes["w0"].Annotations = map[string]string{"kubectl-machine.io/steering": `{"run":"a","cordoned":true}`}
		f.Nodes["w1"].Annotations = map[string]string{"kubectl-machine.io/steering": `{"run":"a","until":"` + until + `"}`}
	}}.advising("oc annotate nodes/w0 kubectl-machine.io/steering-", ""),
}

// mark puts the marker of a replace on the workers' set.
func (f *fixture) mark(marker record.Marker) {
	marker.Operation = model.Replace
	f.Sets[0].Annotations[marker.Key()] = marker.Encode()
}

// deploy makes the latest application a Deployment's.
func (f *fixture) deploy(pods []*corev1.Pod) *appsv1.Deployment {
	f.Workloads[len(f.Workloads)-1].Owner = model.Ref{Kind: "Deployment", Namespace: "shop", Name: "web", UID: "deployment"}
	replicas := int32(len(pods))
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "deployment"}, Spec: appsv1.DeploymentSpec{Replicas: &replicas}}
	d.Status = appsv1.DeploymentStatus{Replicas: replicas, UpdatedReplicas: replicas, AvailableReplicas: replicas}
	f.Deployments = append(f.Deployments, d)
	return d
}

// deployment is one ready pod on w0, which its budget never lets go.
func (f *fixture) deployment() (*appsv1.Deployment, *corev1.Pod) {
	pods := f.app("web", "w0")
	f.protect("web", 1, pods...)
	return f.deploy(pods), pods[0]
}

var movePairs = []pair{
	{check: "unchecked", name: "Deployments that are to move", targets: "w0", fires: model.Error, says: "move-first", build: func(f *fixture, bad bool) {
		f.deployment()
		f.intent.MoveFirst, f.intent.Unattended = true, true
		if bad {
			f.Deployments, f.Gaps = nil, []facts.Gap{{Evidence: facts.EvidenceDeployments, Reason: "forbidden"}}
		}
	}},
	ambiguous("fellow target that has to move first", "already annotated", func(f *fixture, bad bool) {
		f.m("w1").Annotations = map[string]string{"machine.openshift.io/delete-machine": "true"}
		f.intent.MoveFirst = bad
	}).of("w0 w1"),
	{check: "move-first", targets: "w0", fires: model.Info, says: "shop/web moves first", build: func(f *fixture, bad bool) {
		f.deployment()
		f.intent.MoveFirst = bad
	}},
	pair{check: "pdb-blocks-drain", name: "unless moved", targets: "w0", fires: model.Error, build: func(f *fixture, bad bool) {
		f.deployment()
		f.intent.MoveFirst = !bad
	}}.advising("[{Add --move-first", ""),
	pair{check: "last-replica", name: "unless moved", targets: "w0", fires: model.Warning, build: func(f *fixture, bad bool) {
		f.deployment()
		f.Budgets, f.intent.MoveFirst = nil, !bad
	}}.advising("[{Add --move-first", ""),
}

func TestWhatMustNotOrCannotMoveIsLeftOut(t *testing.T) {
	limits := func(surge, unavailable int32) *appsv1.RollingUpdateDeployment {
		return &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(surge)), MaxUnavailable: new(intstr.FromInt32(unavailable))}
	}
	for reason, change := range map[string]func(*fixture, *appsv1.Deployment, *corev1.Pod){
		"Recreate": func(_ *fixture, d *appsv1.Deployment, _ *corev1.Pod) {
			d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		},
		"no extra pod":      func(_ *fixture, d *appsv1.Deployment, _ *corev1.Pod) { d.Spec.Strategy.RollingUpdate = limits(0, 1) },
		"every pod at once": func(_ *fixture, d *appsv1.Deployment, _ *corev1.Pod) { d.Spec.Strategy.RollingUpdate = limits(1, 1) },
		"paused":            func(_ *fixture, d *appsv1.Deployment, _ *corev1.Pod) { d.Spec.Paused = true },
		"rollout":           func(_ *fixture, d *appsv1.Deployment, _ *corev1.Pod) { d.Status.Replicas = 2 },
		"controls it": func(_ *fixture, d *appsv1.Deployment, _ *corev1.Pod) {
			d.OwnerReferences = []metav1.OwnerReference{{Kind: "Widget", Controller: new(true)}}
		},
		"is ReadWriteOnce": func(f *fixture, _ *appsv1.Deployment, pod *corev1.Pod) {
			f.volume(corev1.LabelHostname, "w0", "w1")
			f.Volumes[0].Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce, corev1.ReadOnlyMany}
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
		},
		"room": func(f *fixture, _ *appsv1.Deployment, _ *corev1.Pod) {
			f.Nodes["w1"].Spec.Unschedulable, f.Nodes["w2"].Spec.Unschedulable = true, true
		},
		"forbidden": func(f *fixture, _ *appsv1.Deployment, _ *corev1.Pod) {
			f.Deployments, f.Gaps = nil, []facts.Gap{{Evidence: facts.EvidenceDeployments, Reason: "forbidden"}}
		},
	} {
		f := healthy()
		d, pod := f.deployment()
		change(f, d, pod)
		if advice := fmt.Sprint(f.run("w0")); strings.Contains(advice, "--move-first") {
			t.Errorf("%s: it is advised all the same: %s", reason, advice)
		}
		f.intent.MoveFirst = true
		findings := f.run("w0")
		if !regexp.MustCompile("is not moved first: [^.]*"+reason).MatchString(fmt.Sprint(findings)) || findings[0].Severity != model.Error {
			t.Errorf("%s: got %v", reason, findings)
		}
	}
}

func (p pair) of(targets string) pair {
	p.targets = targets
	return p
}
