package move

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/operator"
)

func (m *Move) judge(index *drain.Index, p *drain.Prediction, room drain.Room) {
	i := slices.IndexFunc(index.Deployments, func(d *appsv1.Deployment) bool { return string(d.UID) == m.Ref.UID && d.Name == m.Ref.Name })
	if i < 0 {
		m.Obstacle = cmp.Or(index.Unread(facts.EvidenceDeployments, m.Ref.Namespace), "it was not found")
		return
	}
	m.Deployment = index.Deployments[i]
	m.UnderWay = !RolledOut(m.Deployment) && restartedByUs(m.Deployment, index.Time) && !m.Deployment.Spec.Paused
	if m.UnderWay {
		return
	}
	m.Obstacle = cmp.Or(ownObstacle(m.Deployment), m.strategyObstacle(p), m.podObstacle(index))
	for _, pod := range m.Pods {
		if m.Obstacle != "" {
			return
		}
		if reason := room.Admit(pod); reason != "" {
			m.Obstacle = reason + ". Raise that limit, and it can be moved"
			return
		}
		room.Release(pod)
		if reason := room.Take(pod, m.Machine); reason != "" {
			m.Obstacle = "no other node has room for one more pod (" + reason + ")"
		}
	}
}

// RolledOut is true once all of a Deployment's pods are of its current template, and available.
func RolledOut(d *appsv1.Deployment) bool {
	wanted, status := ptr.Deref(d.Spec.Replicas, 1), d.Status
	allUpdated := status.Replicas == wanted && status.UpdatedReplicas == wanted
	return status.ObservedGeneration >= d.Generation && allUpdated && status.AvailableReplicas == wanted
}

func restartedByUs(d *appsv1.Deployment, now time.Time) bool {
	annotations := d.Spec.Template.Annotations
	at, err := time.Parse(time.RFC3339, annotations[record.RestartedAtKey])
	return err == nil && annotations[record.KubectlRestartedAtKey] == annotations[record.RestartedAtKey] && now.Sub(at) < restartLife
}

func ownObstacle(d *appsv1.Deployment) string {
	switch owner := metav1.GetControllerOfNoCopy(d); {
	case d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "its strategy is Recreate, so it must not run twice"
	case d.Spec.Paused:
		return "it is paused"
	case owner != nil:
		return fmt.Sprintf("%s %s controls it, and may undo a restart", owner.Kind, owner.Name)
	case d.Status.UpdatedReplicas < d.Status.Replicas || d.Status.ObservedGeneration < d.Generation:
		return "it is in the middle of a rollout"
	case !RolledOut(d):
		return "some of its pods are not ready, so a restart may never finish"
	}
	return ""
}

// strategyObstacle is empty if a restart starts a new pod before the loss of an old one can hurt.
func (m *Move) strategyObstacle(p *drain.Prediction) string {
	quarter := intstr.FromString("25%")
	limits := ptr.Deref(m.Deployment.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
	replicas := int(ptr.Deref(m.Deployment.Spec.Replicas, 1))
	surge, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(limits.MaxSurge, &quarter), replicas, true) // the API has validated both
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(limits.MaxUnavailable, &quarter), replicas, false)
	if surge == 0 {
		return "its maxSurge allows no extra pod"
	}
	if unavailable >= replicas {
		return "its maxUnavailable lets a restart stop every pod at once"
	}
	for _, d := range p.On(m.Machine) {
		for _, pdb := range d.Budgets {
			if slices.Contains(m.Pods, d.Pod) && unavailable > int(pdb.Status.DisruptionsAllowed) {
				return "its maxUnavailable lets a restart stop more pods than budget " + pdb.Name + " allows"
			}
		}
	}
	return ""
}

func (m *Move) podObstacle(index *drain.Index) string {
	pod := m.Pods[0]
	switch owner := operator.OfPod(pod); {
	case owner != nil:
		return "it belongs to " + owner.Name
	case m.Deployment.Spec.Template.Spec.NodeName != "":
		return "its template pins it to the node"
	case drain.ToleratesCordon(pod):
		return "it tolerates a cordon, so its new pod may start on the same node"
	}
	for _, claim := range drain.Claims(pod) {
		volume := index.VolumeOf(pod.Namespace, claim)
		if volume == nil {
			return "the volume of its claim " + claim + " was not seen, and may be ReadWriteOnce"
		}
		if !shareable(volume.Spec.AccessModes) {
			return "its claim " + claim + " is ReadWriteOnce"
		}
	}
	return ""
}

// shareable is false of a volume that many nodes may read and one may write, since its claim may ask for the latter.
func shareable(modes []corev1.PersistentVolumeAccessMode) bool {
	readOnly := len(modes) == 1 && modes[0] == corev1.ReadOnlyMany
	return readOnly || slices.Contains(modes, corev1.ReadWriteMany)
}
