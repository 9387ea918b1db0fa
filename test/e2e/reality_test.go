package e2e

import (
	"slices"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

// build creates the scenario. Machines are named after their nodes.
func (s *scenario) build(c sandbox.Cluster) {
	c.Namespaces(s.namespace)
	for _, node := range s.nodes {
		m := sandbox.NewMachine(node.Name)
		m.Namespace, m.Spec.ProviderID = s.namespace, &node.Spec.ProviderID
		if s.replaced {
			m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(s.addSet(c, node), machinev1.GroupVersion.WithKind("MachineSet"))}
		}
		c.Create(node.DeepCopy(), m)
		c.PatchStatus(m, `{"status":{"phase":"Running","nodeRef":{"name":%q}}}`, node.Name)
	}
	s.populate(c)
}

// populate starts the workloads on the Nodes that there are.
func (s *scenario) populate(c sandbox.Cluster) {
	sandbox.Must(c.T, client.IgnoreAlreadyExists(c.Client.Create(c.T.Context(), &schedulingv1.PriorityClass{ObjectMeta: sandbox.Meta("", urgent), Value: 100})))
	for _, object := range s.objects {
		if s.realBinder {
			delete(object.GetAnnotations(), "pv.kubernetes.io/bind-completed")
		}
		c.Create(object)
		switch object.(type) {
		case *corev1.PersistentVolume, *corev1.PersistentVolumeClaim:
			if !s.realBinder {
				c.PatchStatus(object, `{"status":{"phase":"Bound"}}`)
			}
		}
	}
	quiet := 300 * time.Millisecond
	for _, object := range s.objects {
		if claim, isClaim := object.(*corev1.PersistentVolumeClaim); isClaim && s.realBinder {
			sandbox.Eventually(c.T, "the claim is bound", func() bool { return c.Exists(claim) && claim.Status.Phase == corev1.ClaimBound })
			quiet = 2 * time.Second // the scheduler's backoff
		}
	}
	pods := s.settle(c, quiet)
	if pod := pick(s, pods...); s.percent(15) && pod.Spec.NodeName != "" {
		began := time.Now().Add(pick(s, -time.Hour, 0)) // before its siblings were made, or after
		c.PatchStatus(&pod, `{"status":{"conditions":[{"type":"Ready","status":"False","lastTransitionTime":%q}],
			"containerStatuses":[{"name":"app","image":"app","imageID":"","ready":false,"restartCount":9,"state":{"waiting":{"reason":"CrashLoopBackOff"}}}]}}`, began.Format(time.RFC3339))
		s.settle(c, 300*time.Millisecond)
	}
	if s.unplugged != "" {
		c.Unplug(s.unplugged)
		s.settle(c, 300*time.Millisecond)
	}
}

// addSet makes a set of one, whose template gives a node like this one.
func (s *scenario) addSet(c sandbox.Cluster, node *corev1.Node) *machinev1.MachineSet {
	set := sandbox.Set(node.Name)
	set.Namespace = s.namespace
	set.Spec.Template.Spec.Labels, set.Spec.Template.Spec.Taints = map[string]string{"case": s.namespace, "disk": node.Labels["disk"]}, node.Spec.Taints
	c.Create(set)
	return set
}

// join adds the successor of a node.
func (s *scenario) join(c sandbox.Cluster, name string) {
	successor := s.nodes[slices.IndexFunc(s.nodes, func(node *corev1.Node) bool { return node.Name == name })].DeepCopy()
	successor.Name += "-next"
	successor.Labels[corev1.LabelHostname], successor.Spec.ProviderID, successor.Spec.Unschedulable = successor.Name, "", false
	c.Create(successor)
}

func (s *scenario) remove(c sandbox.Cluster) {
	sandbox.Must(c.T, c.Client.DeleteAllOf(c.T.Context(), sandbox.Machine(""), client.InNamespace(s.namespace)))
	sandbox.Must(c.T, c.Client.DeleteAllOf(c.T.Context(), sandbox.Set(""), client.InNamespace(s.namespace)))
	s.depopulate(c)
	sandbox.Must(c.T, c.Client.DeleteAllOf(c.T.Context(), &corev1.Node{}, client.MatchingLabels{"case": s.namespace}))
}

func (s *scenario) depopulate(c sandbox.Cluster) {
	for _, object := range s.objects {
		sandbox.Must(c.T, client.IgnoreNotFound(c.Client.Delete(c.T.Context(), object, client.PropagationPolicy(metav1.DeletePropagationBackground))))
	}
	sandbox.Eventually(c.T, "the pods are gone", func() bool {
		s.collect(c, s.unplugged)
		return len(c.Pods(client.InNamespace(s.namespace))) == 0
	})
}

// collect removes the pods that no kubelet will, as the garbage collector of pods does once their Node is gone.
func (s *scenario) collect(c sandbox.Cluster, node string) {
	onNode := client.MatchingFields{"spec.nodeName": node}
	sandbox.Must(c.T, c.Client.DeleteAllOf(c.T.Context(), &corev1.Pod{}, client.InNamespace(s.namespace), onNode, client.GracePeriodSeconds(0)))
}

// stranded is true of an evicted pod on the unreachable node, for which the Machine controller does not wait.
func (s *scenario) stranded(pod corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && pod.Spec.NodeName == s.unplugged
}

// complete is true if an application's controller has no pod left to make.
func (s *scenario) complete(app application, pods []corev1.Pod) bool {
	count, waits := 0, false
	for _, pod := range pods {
		if pod.Labels["app"] == app.name && (app.stateful || !s.stranded(pod)) {
			count++
			waits = waits || app.stateful && app.ordered && condition(pod, corev1.PodReady) != corev1.ConditionTrue
		}
	}
	overQuota := s.quota != nil && int64(len(pods)) >= s.quota.Spec.Hard.Pods().Value()
	return count == app.replicas || waits || overQuota
}

func condition(pod corev1.Pod, kind corev1.PodConditionType) corev1.ConditionStatus {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c.Status
		}
	}
	return ""
}

// atRest is true if no controller has anything left to do.
func (s *scenario) atRest(c sandbox.Cluster, pods []corev1.Pod) bool {
	healthy := map[string]int32{}
	for _, pod := range pods {
		unschedulable := condition(pod, corev1.PodScheduled) == corev1.ConditionFalse && pod.Status.NominatedNodeName == ""
		if !s.stranded(pod) && (pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning && !unschedulable) {
			return false
		}
		if condition(pod, corev1.PodReady) == corev1.ConditionTrue {
			healthy[pod.Labels["app"]]++
		}
	}
	var budgets policyv1.PodDisruptionBudgetList
	sandbox.Must(c.T, c.Client.List(c.T.Context(), &budgets, client.InNamespace(s.namespace)))
	for _, budget := range budgets.Items {
		// A StatefulSet's new pod can pass for the evicted one, until the controller forgets that after two minutes.
		for name, evicted := range budget.Status.DisruptedPods {
			if time.Since(evicted.Time) > 5*time.Second {
				c.PatchStatus(&budget, `{"status":{"disruptedPods":{%q:null}}}`, name)
			}
		}
	}
	if slices.ContainsFunc(s.applications, func(app application) bool { return !s.complete(app, pods) }) {
		return false
	}
	return !slices.ContainsFunc(budgets.Items, func(b policyv1.PodDisruptionBudget) bool {
		app := b.Spec.Selector.MatchLabels["app"]
		// Of two budgets on one pod, the controller keeps only one up to date.
		overlaps := slices.ContainsFunc(budgets.Items, func(other policyv1.PodDisruptionBudget) bool { return other.Name == app+"-again" })
		return b.Status.ObservedGeneration == 0 || len(b.Status.DisruptedPods) > 0 || b.Status.CurrentHealthy != healthy[app] && !overlaps
	})
}

// settle returns the pods once they have been at rest, and unchanged, for a while.
func (s *scenario) settle(c sandbox.Cluster, quiet time.Duration) (pods []corev1.Pod) {
	last, since := "", time.Now()
	defer func() {
		if t := c.T.(*testing.T); t.Failed() {
			t.Log(s.describe(c))
		}
	}()
	sandbox.Eventually(c.T, s.namespace+" is at rest", func() bool {
		pods = c.Pods(client.InNamespace(s.namespace))
		if now := describePods(pods); now != last || !s.atRest(c, pods) {
			last, since = now, time.Now()
			return false
		}
		return time.Since(since) >= quiet
	})
	return pods
}

// drain evicts as the Machine controller does, and gives up once the cluster is at rest and still refuses.
// A successor joins as late as it can matter.
func (s *scenario) drain(c sandbox.Cluster, node string) (finished bool) {
	c.Patch(sandbox.Node(node), `{"spec":{"unschedulable":true}}`)
	awaitsSuccessor := s.replaced
	for quiet := time.Duration(0); ; {
		left := slices.DeleteFunc(s.settle(c, quiet), func(pod corev1.Pod) bool { return pod.Spec.NodeName != node || s.stranded(pod) })
		if len(left) == 0 {
			c.Delete(sandbox.Node(node))
			s.collect(c, node)
			if awaitsSuccessor {
				s.join(c, node)
			}
			return true
		}
		s.Shuffle(len(left), func(i, j int) { left[i], left[j] = left[j], left[i] })
		evicted := false
		for _, pod := range left {
			eviction := &policyv1.Eviction{ObjectMeta: sandbox.Meta(s.namespace, pod.Name)}
			if c.Clientset.CoreV1().RESTClient().Post().Namespace(s.namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
				Body(eviction).MaxRetries(0).Do(c.T.Context()).Error() == nil {
				evicted = true
			}
		}
		switch {
		case evicted:
			quiet = 0
		case awaitsSuccessor:
			s.join(c, node)
			awaitsSuccessor = false
		case quiet == 0:
			quiet = 2 * time.Second
		default:
			return false
		}
	}
}
