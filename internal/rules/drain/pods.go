package drain

import (
	"slices"
	"strings"
	"time"

	"k8s.io/component-helpers/storage/ephemeral"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
)

// startupAllowance is how long a pod without a visible fault may take to become ready.
const startupAllowance = 10 * time.Minute

// guardAllowance is how long a new control-plane node may take to get its guard pods.
const guardAllowance = 30 * time.Minute

// Action is what the Machine's controller does with a pod on its node.
func Action(m *facts.Machine, pod *corev1.Pod) facts.DrainAction { return ruleFor(m, pod).Action }

func isSpared(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	daemon := OfDaemonSet(pod) && !Finished(pod)
	return mirror || daemon
}

func ruleFor(m *facts.Machine, pod *corev1.Pod) facts.DrainRule {
	if isSpared(pod) {
		return facts.DrainRule{Action: facts.DrainSkip}
	}
	return statedRule(m, pod)
}

// statedRule is for a pod that is not spared.
func statedRule(m *facts.Machine, pod *corev1.Pod) facts.DrainRule {
	if m.Drain.Label == "" && len(m.Drain.Rules) == 0 {
		return facts.DrainRule{Action: facts.DrainEvict}
	}
	switch strings.ToLower(pod.Labels[m.Drain.Label]) {
	case "skip":
		return facts.DrainRule{Action: facts.DrainSkip}
	case "wait-completed", "waitcompleted":
		return facts.DrainRule{Action: facts.DrainAwait}
	}
	for _, rule := range m.Drain.Rules {
		inScope := rule.Namespaces == nil || rule.Namespaces[pod.Namespace]
		if inScope && rule.Pods.Matches(labels.Set(pod.Labels)) {
			return rule
		}
	}
	return facts.DrainRule{Action: facts.DrainEvict}
}

// Finished is true of a pod whose containers have ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Live is true of a pod that is neither finished nor terminating.
func Live(pod *corev1.Pod) bool { return !Finished(pod) && pod.DeletionTimestamp == nil }

// Ready is true of a pod that counts as healthy in a budget.
func Ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Platform is true of the platform's own pods.
func Platform(pod *corev1.Pod) bool {
	return strings.HasPrefix(pod.Namespace, "openshift-") || strings.HasPrefix(pod.Namespace, "kube-")
}

// Claims names the persistent volume claims that outlive a pod.
func Claims(pod *corev1.Pod) []string {
	var claims []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return claims
}

// AllClaims also names those that are made for a pod and end with it.
func AllClaims(pod *corev1.Pod) []string {
	claims := Claims(pod)
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil {
			claims = append(claims, ephemeral.VolumeClaimName(pod, &volume))
		}
	}
	return claims
}

func ownerKind(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.Kind
	}
	return ""
}

func ownerUID(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return string(owner.UID)
	}
	return ""
}

// crashes is true of a pod with a container that cannot start, or keeps ending.
func crashes(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		w := c.State.Waiting
		if w == nil {
			return false
		}
		return strings.Contains(w.Reason, "BackOff") || strings.Contains(w.Reason, "Err")
	})
}

// Failing is true of an unready pod that time alone will not mend.
func Failing(pod *corev1.Pod, now time.Time) bool {
	if crashes(pod) {
		return true
	}
	since := pod.CreationTimestamp.Time
	if changed := readinessChanged(pod); changed.After(since) {
		since = changed
	}
	return now.Sub(since) > startupAllowance
}

// readinessChanged is zero if the pod does not say.
func readinessChanged(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

func isGuard(pod *corev1.Pod) bool { return Platform(pod) && pod.Labels["app"] == "guard" }

// JoinAllowance is how long a new Machine may take to bring a ready node.
func JoinAllowance(m *facts.Machine) time.Duration {
	if provider.OnHosts(m.Instance.Provider) {
		return 90 * time.Minute
	}
	return 20 * time.Minute
}

// OfDaemonSet is true of a DaemonSet's pod.
func OfDaemonSet(pod *corev1.Pod) bool { return ownerKind(pod) == "DaemonSet" }

// ToleratesCordon is true of a pod that the scheduler may put on a cordoned node.
func ToleratesCordon(pod *corev1.Pod) bool {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return untolerated(pod, []corev1.Taint{cordon}) == ""
}
