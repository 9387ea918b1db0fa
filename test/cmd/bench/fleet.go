package main

import (
	"fmt"
	"sync"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

const (
	podsPerNode   = 30
	appsPerBudget = 5
	// One in appsPerSpread has to spread over the zones and the nodes.
	appsPerSpread  = 10
	machinesPerSet = 50
)

// fleet is this many workers, and as many applications. Each node runs one pod of each of 30 applications.
type fleet int

func worker(i int) string { return fmt.Sprintf("%s-worker-%04d", sandbox.InfraID, i) }

func (fleet) namespace(app int) string { return fmt.Sprint("team-", app/appsPerBudget) }

func (f fleet) replicaSet(app int) *appsv1.ReplicaSet {
	spec := sandbox.NewDeployment("", fmt.Sprint("app-", app), podsPerNode).Spec
	spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = fmt.Sprint("hash", app)
	container := &spec.Template.Spec.Containers[0]
	container.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("256Mi")}
	for i := range 8 {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "a value of the usual length"})
	}
	if app%appsPerSpread == 0 {
		for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelHostname} {
			spec.Template.Spec.TopologySpreadConstraints = append(spec.Template.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
				MaxSkew: 2, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: spec.Selector,
			})
		}
	}
	set := &appsv1.ReplicaSet{
		ObjectMeta: sandbox.Meta(f.namespace(app), fmt.Sprint("app-", app)),
		Spec:       appsv1.ReplicaSetSpec{Replicas: spec.Replicas, Selector: spec.Selector, Template: spec.Template},
		Status:     appsv1.ReplicaSetStatus{Replicas: podsPerNode, ReadyReplicas: podsPerNode},
	}
	set.Labels, set.UID = spec.Template.Labels, types.UID(set.Name)
	return set
}

func (f fleet) pod(app, replica int, set *appsv1.ReplicaSet) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: sandbox.Meta(set.Namespace, fmt.Sprint(set.Name, "-", replica)), Spec: *set.Spec.Template.Spec.DeepCopy()}
	pod.Labels, pod.Spec.NodeName = set.Spec.Template.DeepCopy().Labels, sandbox.NodeOf(worker((app+replica*7)%int(f)))
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
	return pod
}

func (f fleet) budget(app int) *policyv1.PodDisruptionBudget {
	name := fmt.Sprint("app-", app)
	budget := sandbox.NewBudget(f.namespace(app), name, name, podsPerNode-3)
	budget.Status = policyv1.PodDisruptionBudgetStatus{ExpectedPods: podsPerNode, CurrentHealthy: podsPerNode, DesiredHealthy: podsPerNode - 3, DisruptionsAllowed: 3}
	return budget
}

func (f fleet) each(do func(i int)) {
	const workers = 8
	var group sync.WaitGroup
	for first := range workers {
		group.Go(func() {
			for i := first; i < int(f); i += workers {
				do(i)
			}
		})
	}
	group.Wait()
}

// machineSet is that of worker i.
func machineSet(i int) *machinev1.MachineSet {
	set, template := sandbox.Set(fmt.Sprint(sandbox.InfraID, "-set-", i/machinesPerSet)), sandbox.NewMachine("")
	set.UID, template.Labels[sandbox.SetLabel] = types.UID(set.Name), set.Name
	set.Spec = machinev1.MachineSetSpec{
		Replicas: new(int32(machinesPerSet)), Selector: metav1.LabelSelector{MatchLabels: map[string]string{sandbox.SetLabel: set.Name}},
		Template: machinev1.MachineTemplateSpec{ObjectMeta: machinev1.ObjectMeta{Labels: template.Labels}, Spec: template.Spec},
	}
	return set
}

// objects are worker i and application i, as a healthy cluster in three zones holds them.
func (f fleet) objects(i int) []client.Object {
	lastWeek := metav1.NewTime(time.Now().Add(-7 * 24 * time.Hour))
	m, owner, app := sandbox.NewMachine(worker(i)), machineSet(i), f.replicaSet(i)
	instance := standin.InstanceOf(m)
	m.Labels, m.Finalizers, m.Spec.ProviderID = owner.Spec.Template.Labels, []string{machinev1.MachineFinalizer}, &instance.ProviderID
	m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, machinev1.GroupVersion.WithKind("MachineSet"))}
	m.Status = machinev1.MachineStatus{Phase: new(machinev1.PhaseRunning), NodeRef: &corev1.ObjectReference{Name: instance.Node}}
	node := standin.NewNode(instance, 1)
	node.Labels[corev1.LabelTopologyZone], node.Status.Conditions[0].LastTransitionTime = fmt.Sprint("zone-", i%3), lastWeek
	objects := []client.Object{m, node, app}
	if i%machinesPerSet == 0 {
		objects = append(objects, owner)
	}
	if i%appsPerBudget == 0 {
		objects = append(objects, f.budget(i))
	}
	for replica := range podsPerNode {
		pod := f.pod(i, replica, app)
		pod.Status, objects = sandbox.RunningStatus(pod), append(objects, pod)
	}
	for _, object := range objects {
		kind, _ := apiutil.GVKForObject(object, scheme.Scheme)
		object.GetObjectKind().SetGroupVersionKind(kind)
		object.SetUID(types.UID(object.GetName()))
		object.SetCreationTimestamp(lastWeek)
	}
	return objects
}
