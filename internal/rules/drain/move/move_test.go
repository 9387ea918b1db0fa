package move

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// fixture is a Deployment whose only pod is on node a, which is to go. Node b has room.
type fixture struct {
	*facts.Snapshot
	pod        *corev1.Pod
	deployment *appsv1.Deployment
	intent     model.Intent
}

func newFixture() *fixture {
	f := &fixture{pod: &corev1.Pod{}, deployment: &appsv1.Deployment{}}
	f.pod.Namespace, f.pod.Labels, f.pod.Spec.NodeName = "shop", map[string]string{}, "a"
	f.pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", UID: "rs", Controller: new(true)}}
	f.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	f.deployment.Name, f.deployment.UID = "web", "web"
	f.deployment.Status = appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}
	owner := model.Ref{Kind: "Deployment", Namespace: "shop", Name: "web", UID: "web"}
	f.Snapshot = &facts.Snapshot{
		Time: time.Unix(1e9, 0), Nodes: map[string]*corev1.Node{}, PodQueries: []facts.PodQuery{{}},
		Machines:  []*facts.Machine{{Ref: model.Ref{Name: "a"}, Node: "a"}},
		Workloads: []facts.Workload{{Ref: model.Ref{Namespace: "shop", UID: "rs"}, Owner: owner, Replicas: 1, Ready: 1}},
		Pods:      []*corev1.Pod{f.pod}, Deployments: []*appsv1.Deployment{f.deployment},
	}
	for _, name := range []string{"a", "b"} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		node.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("10")}
		f.Nodes[name] = node
	}
	f.intent = model.Intent{Targets: []model.Ref{{Name: "a"}}, MoveFirst: true}
	return f
}

func (f *fixture) limit(surge, unavailable int32) {
	f.deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
		MaxSurge: new(intstr.FromInt32(surge)), MaxUnavailable: new(intstr.FromInt32(unavailable)),
	}
}

func (f *fixture) mount(modes ...corev1.PersistentVolumeAccessMode) {
	claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
	f.pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	spec := corev1.PersistentVolumeSpec{AccessModes: modes, ClaimRef: &corev1.ObjectReference{Namespace: "shop", Name: "data"}}
	f.Volumes = []*corev1.PersistentVolume{{Spec: spec}}
}

func (f *fixture) restarted(age time.Duration) {
	at := f.Time.Add(-age).Format(time.RFC3339)
	f.deployment.Spec.Template.Annotations = map[string]string{record.RestartedAtKey: at, record.KubectlRestartedAtKey: at}
	f.deployment.Status.Replicas++
}

// addPeer adds a second replica, on node b.
func (f *fixture) addPeer() {
	peer := f.pod.DeepCopy()
	peer.Spec.NodeName = "b"
	f.Pods, f.Workloads[0].Ready, f.deployment.Spec.Replicas = append(f.Pods, peer), 2, new(int32(2))
	f.deployment.Status = appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 2, AvailableReplicas: 2}
}

// guard adds a budget that needs every pod.
func (f *fixture) guard() {
	pdb, n := &policyv1.PodDisruptionBudget{}, int32(len(f.Pods))
	pdb.Namespace, pdb.Name, pdb.Spec.Selector = f.pod.Namespace, "all", &metav1.LabelSelector{}
	pdb.Status = policyv1.PodDisruptionBudgetStatus{ExpectedPods: n, CurrentHealthy: n, DesiredHealthy: n}
	f.Budgets = append(f.Budgets, pdb)
}

func TestObstacles(t *testing.T) {
	for _, tt := range []struct {
		want string // empty if it is moved
		set  func(*fixture)
	}{
		{"", func(*fixture) {}},
		{"it was not found", func(f *fixture) { f.deployment.UID = "namesake" }},
		{"Recreate", func(f *fixture) { f.deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }},
		{"paused", func(f *fixture) { f.deployment.Spec.Paused = true }},
		{"may undo a restart", func(f *fixture) { f.deployment.OwnerReferences = f.pod.OwnerReferences }},
		{"middle of a rollout", func(f *fixture) { f.deployment.Generation++ }},
		{"", func(f *fixture) { f.restarted(29 * time.Minute) }},
		{"middle of a rollout", func(f *fixture) { f.restarted(31 * time.Minute) }},
		{"not ready", func(f *fixture) { f.deployment.Status.AvailableReplicas = 0 }},
		{"maxSurge", func(f *fixture) { f.limit(0, 1) }},
		{"every pod at once", func(f *fixture) { f.limit(1, 1) }},
		{"than budget all allows", func(f *fixture) { f.addPeer(); f.guard(); f.limit(1, 1) }},
		{"CloudNativePG", func(f *fixture) { f.pod.Labels["cnpg.io/cluster"] = "db" }},
		{"pins it", func(f *fixture) { f.deployment.Spec.Template.Spec.NodeName = "a" }},
		{"tolerates a cordon", func(f *fixture) { f.pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} }},
		{"", func(f *fixture) { f.mount(corev1.ReadWriteMany) }},
		{"", func(f *fixture) { f.mount(corev1.ReadOnlyMany) }},
		{"is ReadWriteOnce", func(f *fixture) { f.mount(corev1.ReadOnlyMany, corev1.ReadWriteOnce) }},
		{"was not seen", func(f *fixture) { f.mount(); f.Volumes = nil }},
		{"one more pod (1 cordoned)", func(f *fixture) { f.Nodes["b"].Spec.Unschedulable = true }},
	} {
		t.Run(tt.want, func(t *testing.T) {
			f := newFixture()
			tt.set(f)
			moves := Of(f.Snapshot, f.intent)
			if len(moves) != 1 {
				t.Fatalf("got %d moves", len(moves))
			}
			if moved := slices.Contains(Moved(moves), f.pod); moved != (tt.want == "") || !strings.Contains(moves[0].Obstacle, tt.want) {
				t.Errorf("moved is %v, with obstacle %q", moved, moves[0].Obstacle)
			}
		})
	}
}

func TestWhichDeploymentsAreAtRisk(t *testing.T) {
	for name, tt := range map[string]struct {
		moves, read bool // with --move-first, and without
		set         func(*fixture)
	}{
		"its only pod":         {true, true, func(*fixture) {}},
		"a peer stays":         {false, false, (*fixture).addPeer},
		"a budget needs both":  {true, true, func(f *fixture) { f.addPeer(); f.guard() }},
		"the platform's":       {false, false, func(f *fixture) { f.pod.Namespace = "kube-system" }},
		"the platform's, held": {true, false, func(f *fixture) { f.pod.Namespace = "kube-system"; f.guard() }},
		"no Deployment":        {false, false, func(f *fixture) { f.Workloads[0].Owner.Kind = "Rollout" }},
		"already deleting":     {false, false, func(f *fixture) { f.Machines[0].Deletion = &facts.Deletion{} }},
	} {
		f := newFixture()
		tt.set(f)
		if moves := Of(f.Snapshot, f.intent); (len(moves) > 0) != tt.moves {
			t.Errorf("%s: got %d moves", name, len(moves))
		}
		f.intent.MoveFirst = false
		if read := Namespaces(f.Snapshot, f.intent); slices.Contains(read, "shop") != tt.read || Of(f.Snapshot, f.intent) != nil {
			t.Errorf("%s: unasked, it moves something, or is wrong to read %v", name, read)
		}
	}
}
