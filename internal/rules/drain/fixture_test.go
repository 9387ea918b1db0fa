package drain

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// fixture is a cluster of the nodes a, b and c, in zones of the same names. Each has 4 CPUs and a Machine. Machine a is to go.
type fixture struct {
	*facts.Snapshot
	intent model.Intent
}

func newFixture() *fixture {
	f := &fixture{Snapshot: &facts.Snapshot{Time: now, Nodes: map[string]*corev1.Node{}, PodQueries: []facts.PodQuery{{}}}}
	for _, name := range []string{"a", "b", "c"} {
		f.addNode(name)
	}
	f.target("a")
	return f
}

func (f *fixture) addNode(name string) {
	n := &corev1.Node{}
	n.Name, n.Labels = name, map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: name}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	n.Status.Allocatable = cpus(4)
	n.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	n.Status.Capacity = n.Status.Allocatable
	f.Nodes[name] = n
	f.Machines = append(f.Machines, &facts.Machine{Ref: model.Ref{Name: name, UID: name}, Node: name, Instance: facts.Instance{Zone: name}})
}

func cpus(n int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(n, resource.DecimalSI)}
}

func (f *fixture) machine(name string) *facts.Machine {
	return f.Machine(model.Ref{Name: name, UID: name})
}

func (f *fixture) target(names ...string) {
	f.intent.Targets = nil
	for _, name := range names {
		f.intent.Targets = append(f.intent.Targets, f.machine(name).Ref)
	}
}

// inSet puts a Machine into a set of its own.
func (f *fixture) inSet(name string) *facts.Set {
	set := &facts.Set{Ref: model.Ref{Kind: "MachineSet", Name: name, UID: "set-" + name}, Replicas: 1, Selector: labels.Everything()}
	f.Sets, f.machine(name).Owner = append(f.Sets, set), set.Ref
	return set
}

// app adds a ReplicaSet with a ready pod of 1 CPU on each of these nodes, named NAME-0, NAME-1 and so on.
func (f *fixture) app(name string, nodes ...string) []*corev1.Pod {
	var pods []*corev1.Pod
	for i, node := range nodes {
		pod := &corev1.Pod{}
		pod.Namespace, pod.Name, pod.Labels = "shop", fmt.Sprint(name, "-", i), map[string]string{"app": name}
		pod.CreationTimestamp = metav1.NewTime(now.Add(-time.Hour))
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", UID: types.UID(name), Controller: new(true)}}
		pod.Spec = corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpus(1)}}}}
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		pods = append(pods, pod)
	}
	f.Pods = append(f.Pods, pods...)
	f.Workloads = append(f.Workloads, facts.Workload{Ref: model.Ref{UID: name}, Replicas: len(nodes), Ready: len(nodes)})
	return pods
}

// fill gives each of these nodes a pod that takes so many CPUs.
func (f *fixture) fill(n int64, nodes ...string) {
	for _, pod := range f.app("filler", nodes...) {
		pod.Spec.Containers[0].Resources.Requests = cpus(n)
	}
}

// starting makes a pod of the latest app young and unready.
func (f *fixture) starting(pod *corev1.Pod) {
	pod.Status.Conditions, pod.CreationTimestamp = nil, metav1.NewTime(now.Add(-time.Minute))
	f.Workloads[len(f.Workloads)-1].Ready--
}

func (f *fixture) crashing(pod *corev1.Pod) {
	f.starting(pod)
	waiting := &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: waiting}}}
}

func selecting(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

// budget has the status that the disruption controller would give it now.
func (f *fixture) budget(app string, minAvailable int32) *policyv1.PodDisruptionBudget {
	pdb := &policyv1.PodDisruptionBudget{}
	pdb.Namespace, pdb.Name, pdb.UID, pdb.Spec.Selector = "shop", app, "uid", selecting(app)
	pdb.Status.DesiredHealthy = minAvailable
	for _, pod := range f.Pods {
		if pod.Labels["app"] != app {
			continue
		}
		pdb.Namespace = pod.Namespace
		pdb.Status.ExpectedPods++
		if Ready(pod) {
			pdb.Status.CurrentHealthy++
		}
	}
	f.Budgets = append(f.Budgets, pdb)
	return pdb
}

func (f *fixture) predict() *Prediction { return NewIndex(f.Snapshot).Predict(f.intent) }

func displacedWebPod(t *testing.T, p *Prediction) *Displaced {
	t.Helper()
	const name = "web-0"
	for _, d := range p.Pods {
		if d.Pod.Name == name {
			return d
		}
	}
	t.Fatalf("pod %s is not displaced", name)
	return nil
}
