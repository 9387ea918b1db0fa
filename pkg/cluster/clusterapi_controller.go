package cluster

import (
	"cmp"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/distribution"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

func (a clusterAPI) controllerListings(v *View, s *facts.Snapshot) []*listing {
	pods := kube.Query{Resource: kube.Pods, Labels: "cluster.x-k8s.io/provider=cluster-api", Cached: true}
	if hostedByHyperShift(v) {
		pods = kube.Query{Resource: kube.Pods, Namespace: s.Namespace, Labels: "app=cluster-api"}
	}
	var listings []*listing
	if v.asked("Cluster") { // which says whose pods to ask for
		listings = append(listings, v.listing(facts.EvidenceController, pods))
	}
	listings = append(listings, v.listing(facts.EvidenceController, kube.Query{Resource: kube.Leases, Fields: kube.Named(clusterAPILease)}))
	if pod := s.Controller.Pod; pod != nil && pod.Spec.NodeName != "" {
		listings = append(listings, v.listing(facts.EvidenceController, kube.Query{Resource: kube.Nodes, Fields: kube.Named(pod.Spec.NodeName)}))
	}
	return listings
}

func hostedByHyperShift(v *View) bool {
	cluster := clusterObject(v)
	return cluster != nil && distribution.OfKind(cluster.Spec.ControlPlaneRef.Kind) == distribution.HyperShift
}

// controllerNamespace prefers a controller beside the Machines, which serves them alone.
func controllerNamespace(v *View) string {
	var withPod, withLease []string
	for _, pod := range objects[*corev1.Pod](v, facts.EvidenceController) {
		if mayWatch(pod, v.site.namespace) {
			withPod = append(withPod, pod.Namespace)
		}
	}
	for _, lease := range objects[*coordinationv1.Lease](v, facts.EvidenceController) {
		withLease = append(withLease, lease.Namespace)
	}
	switch own := v.site.namespace; {
	case hostedByHyperShift(v), slices.Contains(withPod, own), len(withPod) == 0 && slices.Contains(withLease, own):
		return own
	case len(withPod) > 0:
		return withPod[0]
	case len(withLease) == 1:
		return withLease[0]
	}
	return "capi-system"
}

// mayWatch is false of a controller that is confined to another namespace.
func mayWatch(pod *corev1.Pod, namespace string) bool {
	for _, container := range pod.Spec.Containers {
		for _, arg := range container.Args {
			if own, confined := strings.CutPrefix(arg, kube.NamespaceFlag); confined && own != "" {
				byVariable := strings.HasPrefix(own, "$(") && pod.Namespace == namespace
				return own == namespace || byVariable
			}
		}
	}
	return true
}

func (a clusterAPI) controller(v *View, s *facts.Snapshot) {
	s.Controller = facts.Controller{Namespace: controllerNamespace(v), Deployment: "capi-controller-manager", Container: "manager"}
	if hostedByHyperShift(v) {
		s.Controller.Deployment = "cluster-api"
	}
	isItsLease := func(name string) bool { return name == clusterAPILease }
	findController(v, s, isItsLease)
	pod := s.Controller.Pod
	if pod == nil {
		if !hostedByHyperShift(v) { // distributions relabel it or run it elsewhere, so only a lease that has run out proves anything
			s.Controller.Down = ""
		}
		if holder, expiry := leader(v, s.Controller.Namespace, isItsLease); holder != "" && v.hasRunOut(expiry) {
			s.Controller.Down = "no pod of it is seen, and its lease ran out at " + text.Moment(expiry)
		}
		return
	}
	if deployment := deploymentOfPod(pod); deployment.Kind == "Deployment" {
		s.Controller.Deployment = deployment.Name
	}
	if !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == "manager" }) && len(pod.Spec.Containers) > 0 {
		s.Controller.Container = pod.Spec.Containers[0].Name
	}
	// Node names repeat across clusters, so only the providerID shows that the cluster manages itself.
	for _, node := range objects[*corev1.Node](v, facts.EvidenceController) {
		for _, m := range s.Machines {
			if node.Name == pod.Spec.NodeName && node.Spec.ProviderID != "" && node.Spec.ProviderID == m.Instance.ProviderID {
				s.Controller.Node = cmp.Or(m.Node, node.Name)
			}
		}
	}
}
