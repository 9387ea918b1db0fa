package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// captureSpread allows for the time between the first and the last file of a must-gather.
const captureSpread = time.Hour

// leaseAllowance is how long a new pod may wait for its forerunner's lease.
const leaseAllowance = 5 * time.Minute

// controllerPods returns those in the controller's namespace that have not ended.
func controllerPods(v *View, c facts.Controller) []*corev1.Pod {
	return slices.DeleteFunc(objects[*corev1.Pod](v, facts.EvidenceController), func(pod *corev1.Pod) bool {
		return pod.Namespace != c.Namespace || drain.Finished(pod)
	})
}

// findController fills in the leader, from the Lease and the pods in its namespace.
func findController(v *View, s *facts.Snapshot, isItsLease func(name string) bool) {
	c := &s.Controller
	pods := controllerPods(v, *c)
	holder, expiry := leader(v, c.Namespace, isItsLease)
	c.Leased = holder != ""
	working := func(pod *corev1.Pod) bool { return containerReady(pod, c.Container) }
	for _, likely := range []func(*corev1.Pod) bool{
		func(pod *corev1.Pod) bool { return pod.Name == holder && working(pod) }, working, drain.Live,
	} {
		if i := slices.IndexFunc(pods, likely); i >= 0 && c.Pod == nil {
			c.Pod = pods[i]
		}
	}
	expired := holder != "" && v.hasRunOut(expiry)
	switch {
	case c.Pod == nil && v.read("Pod", facts.EvidenceController):
		c.Down = "it has no pod"
	case c.Pod == nil:
	case !working(c.Pod):
		c.Down = fmt.Sprintf("its pod %s is %s", c.Pod.Name, podTrouble(c.Pod))
	case expired && holder == c.Pod.Name, expired && s.Time.Sub(c.Pod.CreationTimestamp.Time) > leaseAllowance:
		c.Down = "its lease ran out at " + text.Moment(expiry)
	default:
		c.Handover = holder != "" && holder != c.Pod.Name
	}
}

func (v *View) hasRunOut(expiry time.Time) bool {
	if d := v.site.client.dump; d != nil {
		return d.Original().After(expiry.Add(captureSpread))
	}
	return v.site.client.source.Now().After(expiry)
}

// doubtLeadership judges a controller by its log where no Lease was seen. Beside a second pod, one of the two rightly waits.
func doubtLeadership(v *View, s *facts.Snapshot) {
	c := &s.Controller
	if c.Leased || c.Down != "" || c.Pod == nil || len(controllerPods(v, *c)) > 1 {
		return
	}
	last := ctrllog.Latest(c.Log, ctrllog.Lease, time.Time{}, ctrllog.AwaitsLease, ctrllog.HasLease)
	switch {
	case last == nil || last.Kind == ctrllog.HasLease || last.Time.IsZero():
	case s.Time.Sub(last.Time) < leaseAllowance, s.Offline && s.Time.Sub(last.Time) < captureSpread:
		c.Handover = true
	default:
		c.Down = "its log shows it waiting for the lease since " + text.Moment(last.Time)
	}
}

// leader returns the pod that holds the lease, and when the lease runs out.
func leader(v *View, namespace string, isItsLease func(name string) bool) (holder string, expiry time.Time) {
	for _, lease := range objects[*coordinationv1.Lease](v, facts.EvidenceController) {
		if spec := lease.Spec; lease.Namespace == namespace && isItsLease(lease.Name) && spec.RenewTime != nil {
			if end := spec.RenewTime.Add(time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second); end.After(expiry) {
				holder, _, _ = strings.Cut(ptr.Deref(spec.HolderIdentity, ""), "_")
				expiry = end
			}
		}
	}
	return holder, expiry
}

// containerReady looks past the pod's other containers, whose failure does not stop deletions.
func containerReady(pod *corev1.Pod, container string) bool {
	if drain.Ready(pod) {
		return true
	}
	statuses := pod.Status.ContainerStatuses
	return pod.DeletionTimestamp == nil &&
		slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool { return c.Name == container && c.Ready }) &&
		slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
}

func podTrouble(pod *corev1.Pod) string {
	if pod.Spec.NodeName == "" {
		return "not scheduled"
	}
	for _, c := range pod.Status.ContainerStatuses {
		if c.State.Waiting != nil && c.State.Waiting.Reason != "" {
			return "in " + c.State.Waiting.Reason
		}
	}
	return "not ready"
}
