// Package jobs knows what the Job controller makes of a pod that is stopped before its end.
package jobs

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const defaultBackoffLimit = 6

// pleas are the annotations, with their values, by which a pod asks autoscalers not to evict it.
var pleas = [][2]string{
	{"cluster-autoscaler.kubernetes.io/safe-to-evict", "false"},
	{"karpenter.sh/do-not-disrupt", "true"},
	{"karpenter.sh/do-not-evict", "true"},
}

// ReadsAnnotation is true of the annotations of a pod that this package looks at.
func ReadsAnnotation(key string) bool {
	return key == batchv1.JobIndexFailureCountAnnotation || slices.ContainsFunc(pleas, func(plea [2]string) bool { return plea[0] == key })
}

// Of names a pod's Job; it is zero for any other pod.
func Of(pod *corev1.Pod) model.Ref {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != "Job" || owner.APIVersion != batchv1.SchemeGroupVersion.String() {
		return model.Ref{}
	}
	return model.Ref{APIGroup: batchv1.GroupName, Kind: "Job", Namespace: pod.Namespace, Name: owner.Name, UID: string(owner.UID)}
}

// Plea is the annotation by which a pod asks not to be evicted; empty if it has none.
func Plea(pod *corev1.Pod) string {
	for _, plea := range pleas {
		if pod.Annotations[plea[0]] == plea[1] {
			return plea[0] + "=" + plea[1]
		}
	}
	return ""
}

// Work is how long a pod has run.
func Work(pod *corev1.Pod, now time.Time) time.Duration {
	if pod.Status.Phase == corev1.PodPending {
		return 0
	}
	return now.Sub(ptr.Deref(pod.Status.StartTime, pod.CreationTimestamp).Time)
}

// WhyNoRetry says why a pod's work is not done again, if it is the last of this many of its Job's pods to be stopped; empty if it is.
func WhyNoRetry(job *batchv1.Job, pod *corev1.Pod, stopped int, now time.Time) string {
	action := actionOnEviction(job.Spec.PodFailurePolicy)
	counts := action != batchv1.PodFailurePolicyActionIgnore
	indexFailures, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation]) // none without it
	perIndex, limit := job.Spec.BackoffLimitPerIndex, int(ptr.Deref(job.Spec.BackoffLimit, defaultBackoffLimit))
	switch {
	case action == batchv1.PodFailurePolicyActionFailJob, action == batchv1.PodFailurePolicyActionFailIndex:
		return "its podFailurePolicy says " + string(action)
	case counts && perIndex != nil && indexFailures >= int(*perIndex):
		return fmt.Sprintf("its backoffLimitPerIndex of %d allows no retry", *perIndex)
	case counts && int(job.Status.Failed)+stopped > limit:
		return fmt.Sprintf("its backoffLimit of %d allows no retry", limit)
	}
	if deadline, started := job.Spec.ActiveDeadlineSeconds, job.Status.StartTime; deadline != nil && started != nil {
		if left := time.Duration(*deadline)*time.Second - now.Sub(started.Time); left < Work(pod, now) {
			return "its activeDeadlineSeconds leaves a retry only " + text.Duration(left)
		}
	}
	return ""
}

// actionOnEviction is that of the first rule which matches. A container ends by SIGTERM or by SIGKILL, and the worse outcome counts.
func actionOnEviction(policy *batchv1.PodFailurePolicy) batchv1.PodFailurePolicyAction {
	const terminated, killed = 143, 137
	bySeverity := []batchv1.PodFailurePolicyAction{
		batchv1.PodFailurePolicyActionIgnore, batchv1.PodFailurePolicyActionCount,
		batchv1.PodFailurePolicyActionFailIndex, batchv1.PodFailurePolicyActionFailJob,
	}
	return bySeverity[max(slices.Index(bySeverity, actionOn(policy, terminated)), slices.Index(bySeverity, actionOn(policy, killed)), 0)]
}

func actionOn(policy *batchv1.PodFailurePolicy, exitCode int32) batchv1.PodFailurePolicyAction {
	disrupted := func(pattern batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return pattern.Type == corev1.DisruptionTarget && pattern.Status != corev1.ConditionFalse && pattern.Status != corev1.ConditionUnknown
	}
	for _, rule := range ptr.Deref(policy, batchv1.PodFailurePolicy{}).Rules {
		codes := rule.OnExitCodes
		byCode := codes != nil && slices.Contains(codes.Values, exitCode) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
		if byCode || slices.ContainsFunc(rule.OnPodConditions, disrupted) {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}
