package preflight_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

const masterRole = "node-role.kubernetes.io/master"

var (
	now       = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	yesterday = now.Add(-24 * time.Hour)
	openShift = api.OpenShift
)

// fixture starts as a healthy cluster: masters m0 to m2 and a set of workers w0 to w2, each with a node of its name.
type fixture struct {
	*facts.Snapshot
	intent model.Intent
}

func healthy() *fixture {
	f := &fixture{Snapshot: &facts.Snapshot{
		Time: now, Namespace: "openshift-machine-api", CLI: []string{"oc"}, WorkloadCLI: []string{"oc"},
		Cluster: model.Cluster{InfraID: "shop", Platform: "AWS", Region: "us-east-2", Version: "4.20.2"},
		Nodes:   map[string]*corev1.Node{}, PodQueries: []facts.PodQuery{{}},
		ControlPlane: facts.ControlPlane{Members: 3, Available: 3, Replicas: 3, Manager: model.Ref{Kind: "ControlPlaneMachineSet", Name: "cluster"}},
	}}
	workers := labels.Set{"role": "worker"}
	f.Sets = []*facts.Set{{Ref: f.ref("MachineSet", "workers"), Replicas: 3, Selector: workers.AsSelector(), Labels: workers, Annotations: map[string]string{}}}
	for i := range 3 {
		worker, master := f.add(fmt.Sprint("w", i)), f.add(fmt.Sprint("m", i))
		worker.Labels, worker.Owner = workers, f.Sets[0].Ref
		master.Role, master.Hooks = facts.Master, []facts.Hook{{Name: "EtcdQuorumOperator", Stage: facts.StagePreDrainHook, Etcd: true}}
		node := f.Nodes[master.Node]
		node.Labels[masterRole], node.Spec.Taints = "", []corev1.Taint{{Key: masterRole, Effect: corev1.TaintEffectNoSchedule}}
	}
	controller := f.app("openshift-machine-api/controller", "m2")[0]
	onMasters(controller)
	f.Controller = facts.Controller{Namespace: f.Namespace, Deployment: "machine-api-controllers", Container: "machine-controller", Pod: controller, Node: "m2"}
	return f
}

func onMasters(pod *corev1.Pod) {
	pod.Spec.NodeSelector, pod.Spec.Tolerations = map[string]string{masterRole: ""}, []corev1.Toleration{{Key: masterRole, Operator: corev1.TolerationOpExists}}
}

func (f *fixture) ref(kind, name string) model.Ref {
	return model.Ref{APIGroup: openShift.Group, Kind: kind, Namespace: f.Namespace, Name: name, UID: name}
}

func (f *fixture) add(name string) *facts.Machine {
	m := &facts.Machine{
		Ref: f.ref("Machine", name), API: openShift, Created: yesterday, Cluster: "shop", Phase: "Running", Node: name, Finalizers: []string{openShift.Finalizer},
		Instance: facts.Instance{Provider: "aws", ID: "i-" + name, ProviderID: "aws:///us-east-2a/i-" + name, Region: "us-east-2"},
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(yesterday), Labels: map[string]string{corev1.LabelHostname: name}}}
	node.Spec.ProviderID = m.Instance.ProviderID
	node.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourcePods: resource.MustParse("250")}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	f.Machines, f.Nodes[name] = append(f.Machines, m), node
	return m
}

func (f *fixture) m(name string) *facts.Machine { return f.Machine(f.ref("Machine", name)) }

func (f *fixture) unplug(node string) {
	f.Nodes[node].Status.Conditions[0].Status = corev1.ConditionUnknown
}

func (f *fixture) fault(name string, fault facts.Fault) { f.m(name).Faults = []facts.Fault{fault} }

func (f *fixture) deleting(name string, stage facts.Stage, age time.Duration) {
	f.m(name).Deletion = &facts.Deletion{RequestedAt: now.Add(-age), Since: now.Add(-age), Stage: stage}
}

// app runs one ready pod on each of the nodes. Its name may begin with a namespace other than "shop".
func (f *fixture) app(name string, nodes ...string) []*corev1.Pod {
	owner := model.Ref{APIGroup: "apps", Kind: "ReplicaSet", Namespace: "shop", Name: name, UID: name}
	if namespace, rest, qualified := strings.Cut(name, "/"); qualified {
		owner.Namespace, owner.Name = namespace, rest
	}
	f.Workloads = append(f.Workloads, facts.Workload{Ref: owner, Replicas: len(nodes), Ready: len(nodes)})
	var pods []*corev1.Pod
	for i, node := range nodes {
		pods = append(pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: owner.Namespace, Name: fmt.Sprint(owner.Name, "-", i), UID: types.UID(fmt.Sprint(name, i)), CreationTimestamp: metav1.NewTime(yesterday),
				Labels: map[string]string{"app": owner.Name}, OwnerReferences: []metav1.OwnerReference{{Kind: owner.Kind, UID: types.UID(name), Controller: new(true)}},
			},
			Spec:   corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app"}}},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		})
	}
	f.Pods = append(f.Pods, pods...)
	return pods
}

// pod is the pod on w0 of an application that has another on w1.
func (f *fixture) pod() *corev1.Pod { return f.app("web", "w0", "w1")[0] }

func (f *fixture) protect(name string, minAvailable int32, pods ...*corev1.Pod) *policyv1.PodDisruptionBudget {
	ready := int32(len(slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return len(pod.Status.Conditions) == 0 })))
	pdb := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: pods[0].Namespace, Name: name, UID: "uid"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(minAvailable)), Selector: &metav1.LabelSelector{MatchLabels: pods[0].Labels}},
		Status:     policyv1.PodDisruptionBudgetStatus{ExpectedPods: int32(len(pods)), CurrentHealthy: ready, DesiredHealthy: minAvailable, DisruptionsAllowed: max(ready-minAvailable, 0)},
	}
	f.Budgets = append(f.Budgets, pdb)
	return pdb
}

func apart(pods []*corev1.Pod) []*corev1.Pod {
	for _, pod := range pods {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels}, TopologyKey: corev1.LabelHostname,
		}}}}
	}
	return pods
}

func (f *fixture) volume(key string, values ...string) {
	f.Volumes = append(f.Volumes, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "data"}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef: &corev1.ObjectReference{Namespace: "shop", Name: "data"},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}},
			}}}},
		},
	})
}

// healthCheck covers the workers, and the result stays valid until the next one is added.
func (f *fixture) healthCheck(name, maxUnhealthy string) *facts.HealthCheck {
	f.HealthChecks = append(f.HealthChecks, facts.HealthCheck{
		Ref: f.ref("MachineHealthCheck", name), Selector: f.Sets[0].Selector, MaxUnhealthy: intstr.Parse(maxUnhealthy), LimitField: "spec.maxUnhealthy", Annotations: map[string]string{},
	})
	return &f.HealthChecks[len(f.HealthChecks)-1]
}

func (f *fixture) bareMetal(host facts.Host) {
	host.Name, host.Consumer = "host-0", "w0"
	f.m("w0").Hosts, f.Hosts = labels.Everything(), append(f.Hosts, host)
}

// run judges the deletion of the targets, or without any diagnoses the fleet.
func (f *fixture) run(targets ...string) []model.Finding {
	for _, name := range targets {
		f.intent.Targets = append(f.intent.Targets, f.m(name).Ref)
	}
	f.intent.Diagnose = len(targets) == 0
	return preflight.Run(f.Snapshot, f.intent)
}
