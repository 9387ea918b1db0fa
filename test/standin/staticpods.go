package standin

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ComponentCrashes, on a Node, names a static pod that is not ready there, such as kube-apiserver.
const ComponentCrashes = "sandbox.test/component-crashes"

// StaticPod marks the mirror pods, which the stand-in kubelet leaves to staticPods.
const StaticPod = "sandbox.test/static"

// staticPods keeps the mirror pods of one component of the control plane.
type staticPods struct {
	client               client.Client
	namespace, component string
	labels               map[string]string
}

// keep gives each of these Nodes its pod, and removes those of any other.
func (s staticPods) keep(ctx context.Context, nodes []corev1.Node, works func(node string) bool) error {
	var pods corev1.PodList
	if err := s.client.List(ctx, &pods, client.InNamespace(s.namespace), client.MatchingLabels{StaticPod: s.component}); err != nil {
		return err
	}
	var errs []error
	for _, node := range nodes {
		i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name })
		ready := NodeReady(&node) && node.Annotations[ComponentCrashes] != s.component && works(node.Name)
		if i < 0 {
			errs = append(errs, s.create(ctx, node.Name, ready))
			continue
		}
		errs = append(errs, s.report(ctx, &pods.Items[i], ready))
		pods.Items = slices.Delete(pods.Items, i, i+1)
	}
	for _, stray := range pods.Items {
		errs = append(errs, client.IgnoreNotFound(s.client.Delete(ctx, &stray, client.GracePeriodSeconds(0))))
	}
	return errors.Join(errs...)
}

func (s staticPods) create(ctx context.Context, node string, ready bool) error {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: s.component, Image: s.component}}}}
	pod.ObjectMeta = metav1.ObjectMeta{
		Namespace: s.namespace, Name: s.component + "-" + node,
		Labels: map[string]string{StaticPod: s.component}, Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "static"},
	}
	maps.Copy(pod.Labels, s.labels)
	if err := s.client.Create(ctx, pod); err != nil {
		return client.IgnoreAlreadyExists(err)
	}
	return s.report(ctx, pod, ready)
}

func (s staticPods) report(ctx context.Context, pod *corev1.Pod, ready bool) error {
	status, state := corev1.ConditionTrue, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	if !ready {
		status, state = corev1.ConditionFalse, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	}
	if conditions := pod.Status.Conditions; len(conditions) == 1 && conditions[0].Status == status {
		return nil
	}
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status, LastTransitionTime: metav1.Now()}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: s.component, Image: s.component, Ready: ready, State: state}}
	return s.client.Status().Update(ctx, pod)
}
