package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// scenario is a small cluster of its own: a namespace, and nodes that only its pods select.
type scenario struct {
	*rand.Rand
	namespace string
	nodes     []*corev1.Node
	// targets are the first few nodes; unplugged, if set, names one that is unreachable.
	targets   []string
	unplugged string
	// replaced is true if each target's set brings a successor.
	replaced bool
	// objects are the workloads, their volumes and their budgets.
	objects      []client.Object
	applications []application
	// realBinder is true where Kubernetes' own controller binds the volumes.
	realBinder bool
	// controllersHaveWork, if set, is true while an update is bound to go on, however slow a busy computer makes it.
	controllersHaveWork func() bool
	quota               *corev1.ResourceQuota
}

// application is a workload that keeps up its replicas.
type application struct {
	name              string
	replicas          int
	stateful, ordered bool
}

const urgent = "urgent"

func pick[T any](s *scenario, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *scenario) percent(chance int) bool { return s.IntN(100) < chance }

func generate(seed int) *scenario {
	s := &scenario{Rand: rand.New(rand.NewPCG(uint64(seed), 5)), namespace: fmt.Sprint("case-", seed)}
	for i := range 2 + s.IntN(5) {
		s.addNode(i)
	}
	for _, node := range s.nodes[:min(pick(s, 1, 1, 1, 1, 1, 2, 2, 3), len(s.nodes)-1)] {
		s.targets = append(s.targets, node.Name)
	}
	if s.percent(15) {
		s.unplugged = pick(s, s.nodes...).Name
	}
	s.replaced = s.percent(30)
	for i := range 1 + s.IntN(3) {
		s.addApplication(fmt.Sprint("app-", i))
	}
	return s
}

func (s *scenario) addNode(i int) {
	name := fmt.Sprint(s.namespace, "-", i)
	node := standin.NewNode(standin.Instance{Node: name, ProviderID: "aws:///us-east-2a/i-" + name}, 1)
	node.Labels["case"], node.Labels["disk"], node.Labels[corev1.LabelTopologyZone] = s.namespace, pick(s, "ssd", "hdd"), pick(s, "a", "b")
	node.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse(pick(s, "2", "3", "4"))
	if i > 0 && s.percent(20) {
		node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	}
	if i > 0 && s.percent(8) {
		delete(node.Labels, corev1.LabelTopologyZone)
	}
	node.Spec.Unschedulable = i > 0 && s.percent(5)
	s.nodes = append(s.nodes, node)
}

func (s *scenario) addApplication(name string) {
	app := application{name: name, replicas: 1 + s.IntN(4), stateful: s.percent(30), ordered: s.percent(50)}
	deployment := sandbox.NewDeployment(s.namespace, name, int32(app.replicas))
	s.constrain(&deployment.Spec.Template, deployment.Spec.Selector)
	switch template := &deployment.Spec.Template; {
	case app.stateful:
		s.addStatefulSet(app, deployment)
	case s.percent(8):
		for i := range app.replicas {
			pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
			pod.Namespace, pod.Name = s.namespace, fmt.Sprint(name, "-", i)
			s.objects = append(s.objects, pod.DeepCopy())
		}
	default:
		if s.percent(10) {
			s.addVolume(name, corev1.LabelTopologyZone)
			template.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
		}
		s.objects, s.applications = append(s.objects, deployment), append(s.applications, app)
	}
	if s.percent(80) {
		s.addBudget(name, name, int32(app.replicas))
	}
	if s.percent(3) {
		s.addBudget(name+"-again", name, int32(app.replicas))
	}
}

func (s *scenario) addStatefulSet(app application, like *appsv1.Deployment) {
	set := &appsv1.StatefulSet{ObjectMeta: like.ObjectMeta, Spec: appsv1.StatefulSetSpec{Replicas: like.Spec.Replicas, Selector: like.Spec.Selector, Template: like.Spec.Template}}
	if !app.ordered {
		set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	}
	if s.percent(50) {
		key := pick(s, corev1.LabelTopologyZone, corev1.LabelHostname)
		for i := range app.replicas {
			s.addVolume(fmt.Sprintf("data-%s-%d", app.name, i), key)
		}
		set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{*newClaim("", "data")}
	}
	s.objects, s.applications = append(s.objects, set), append(s.applications, app)
}

func newClaim(namespace, name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: sandbox.Meta(namespace, name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

// addVolume binds a claim to a volume that is tied to some node's zone, or to that node.
func (s *scenario) addVolume(name, key string) {
	claim, place := newClaim(s.namespace, name), cmp.Or(pick(s, s.nodes...).Labels[key], "a")
	claim.Spec.VolumeName, claim.Annotations = s.namespace+"-"+name, map[string]string{"pv.kubernetes.io/bind-completed": "yes"}
	s.objects = append(s.objects, claim, &corev1.PersistentVolume{ObjectMeta: sandbox.Meta("", claim.Spec.VolumeName), Spec: corev1.PersistentVolumeSpec{
		AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests, ClaimRef: &corev1.ObjectReference{Namespace: s.namespace, Name: name},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disk.sandbox.test", VolumeHandle: name}},
		NodeAffinity:           &corev1.VolumeNodeAffinity{Required: nodesWith(key, place)},
	}})
}

func nodesWith(key, value string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
	}}}
}

func (s *scenario) constrain(pod *corev1.PodTemplateSpec, own *metav1.LabelSelector) {
	spec := &pod.Spec
	spec.NodeSelector, spec.Affinity = map[string]string{"case": s.namespace}, &corev1.Affinity{}
	spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(pick(s, "100m", "250m", "500m", "1", "1500m"))}
	if s.percent(15) {
		spec.NodeSelector["disk"] = s.nodes[0].Labels["disk"]
	}
	if s.percent(30) {
		spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
	}
	switch {
	case s.percent(20):
		spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			LabelSelector: own, TopologyKey: pick(s, corev1.LabelHostname, corev1.LabelHostname, corev1.LabelTopologyZone),
		}}}
	case s.percent(15):
		for _, key := range pick(s, []string{corev1.LabelHostname}, []string{corev1.LabelTopologyZone}, []string{corev1.LabelHostname, corev1.LabelTopologyZone}) {
			spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
				MaxSkew: pick[int32](s, 1, 1, 2), LabelSelector: own, WhenUnsatisfiable: corev1.DoNotSchedule, TopologyKey: key,
			})
		}
	case s.percent(10):
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nodesWith(corev1.LabelTopologyZone, s.nodes[0].Labels[corev1.LabelTopologyZone])}
	}
	if port := []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}; s.percent(5) {
		spec.Containers[0].Ports = port
	} else if s.percent(8) {
		spec.InitContainers = []corev1.Container{{
			Name: "sidecar", Image: "app", RestartPolicy: new(corev1.ContainerRestartPolicyAlways), Ports: pick(s, port, nil),
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m")}},
		}}
	}
	if s.percent(15) {
		spec.PriorityClassName = urgent
	}
	if s.percent(6) {
		pod.Annotations[sandbox.Crashes] = "true"
	}
}

func (s *scenario) addBudget(name, app string, replicas int32) {
	budget := sandbox.NewBudget(s.namespace, name, app, pick(s, 1, replicas-1, replicas-1, replicas/2))
	switch {
	case s.percent(20):
		budget.Spec.MinAvailable = new(intstr.FromString(pick(s, "25%", "50%", "75%")))
	case s.percent(50):
		budget.Spec.MinAvailable = nil
		budget.Spec.MaxUnavailable = new(pick(s, intstr.FromInt32(1), intstr.FromInt32(1), intstr.FromInt32(2), intstr.FromString("25%"), intstr.FromString("50%"), intstr.FromInt32(0)))
	}
	if s.percent(25) {
		budget.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	}
	s.objects = append(s.objects, budget)
}
