package kube

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/jobs"
)

// podAnnotations are those that a check reads.
var podAnnotations = []string{corev1.MirrorPodAnnotationKey, "kubevirt.io/domain"}

// NamespaceFlag confines a controller to one namespace. It is the only argument of a container that is kept.
const NamespaceFlag = "--namespace="

// trim drops what no check reads, which is most of a pod and may hold secrets.
func trim(object metav1.Object) metav1.Object {
	object.SetManagedFields(keep(object.GetManagedFields(), statesReplicasFromGit))
	switch o := object.(type) {
	case *corev1.Node:
		o.Status.Images = nil
	case *corev1.Pod:
		trimPod(o)
	case *appsv1.Deployment:
		o.Annotations = nil
		restarts := o.Spec.Template.Annotations
		maps.DeleteFunc(restarts, func(key, _ string) bool { return !strings.HasSuffix(key, "/restartedAt") })
		o.Spec.Template = trimTemplate(o.Spec.Template)
		o.Spec.Template.Annotations = restarts
	case *appsv1.ReplicaSet:
		o.Annotations = nil
		o.Spec.Template = trimTemplate(o.Spec.Template)
	case *batchv1.Job:
		o.Annotations, o.Spec.Template = nil, corev1.PodTemplateSpec{}
	case *appsv1.StatefulSet:
		o.Annotations, o.Spec.VolumeClaimTemplates = nil, nil
		o.Spec.Template = trimTemplate(o.Spec.Template)
	}
	return object
}

func statesReplicasFromGit(entry metav1.ManagedFieldsEntry) bool {
	return GitOpsTool(entry.Manager) != "" && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:replicas"`))
}

func trimTemplate(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: template.Spec.NodeName}}
}

func trimPod(pod *corev1.Pod) {
	maps.DeleteFunc(pod.Annotations, func(key, _ string) bool { return !slices.Contains(podAnnotations, key) && !jobs.ReadsAnnotation(key) })
	if len(pod.Annotations) == 0 {
		pod.Annotations = nil
	}
	spec := &pod.Spec
	spec.SecurityContext, spec.ImagePullSecrets, spec.EphemeralContainers = nil, nil, nil
	spec.Containers, spec.InitContainers = trimContainers(spec.Containers), trimContainers(spec.InitContainers)
	spec.Volumes = keep(spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil || v.Ephemeral != nil || v.EmptyDir != nil
	})
	status := pod.Status
	pod.Status = corev1.PodStatus{
		Phase:                 status.Phase,
		StartTime:             status.StartTime,
		Conditions:            keep(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }),
		ContainerStatuses:     trimStatuses(status.ContainerStatuses),
		InitContainerStatuses: trimStatuses(status.InitContainerStatuses),
	}
}

// keep copies the wanted items, so that the room of the others is freed.
func keep[T any](items []T, wanted func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	for i, c := range containers {
		containers[i] = corev1.Container{
			Name: c.Name, Resources: corev1.ResourceRequirements{Requests: c.Resources.Requests, Limits: c.Resources.Limits},
			RestartPolicy: c.RestartPolicy,
			Args:          keep(c.Args, func(arg string) bool { return strings.HasPrefix(arg, NamespaceFlag) }),
			Ports:         keep(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 }),
		}
	}
	return containers
}

// trimStatuses keeps none unless one has something to tell.
func trimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	if !slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool { return !c.Ready }) {
		return nil
	}
	for i, c := range statuses {
		statuses[i] = corev1.ContainerStatus{Name: c.Name, Ready: c.Ready, State: corev1.ContainerState{Waiting: c.State.Waiting}}
	}
	return statuses
}
