package reclaim

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Where OpenShift keeps its Cluster API Machines, and where its installer kept those with which it made the masters.
const (
	openShiftNamespace = "openshift-cluster-api"
	installerNamespace = "openshift-cluster-api-guests"
)

// site is the Machines of one cluster in one API, and their Nodes.
type site struct {
	*facts.Snapshot
	// workload reaches those Nodes.
	workload *rest.Config
	source   *cluster.Site
	// group is its Machines' API.
	group string
	// hosts holds the Nodes by their instance's ID, in lower case.
	hosts map[string][]host
}

// host is a Node with the instance that its providerID names.
type host struct {
	node     *corev1.Node
	instance facts.Instance
}

func newSite(s *facts.Snapshot) site {
	hosts := map[string][]host{}
	for _, node := range s.Nodes {
		if instance := provider.InstanceAt(node.Spec.ProviderID); instance.ID != "" {
			id := strings.ToLower(instance.ID)
			hosts[id] = append(hosts[id], host{node, instance})
		}
	}
	return site{Snapshot: s, hosts: hosts}
}

func (s site) workloadClient() (*kube.Client, error) {
	if s.workload == nil {
		return nil, errors.New("the cluster of its Nodes cannot be reached")
	}
	return kube.New(s.workload)
}

// nodeOf goes by the providerID alone.
func (s site) nodeOf(instance facts.Instance) *corev1.Node {
	for _, h := range s.hosts[strings.ToLower(instance.ID)] {
		if provider.Same(h.instance, instance) {
			return h.node
		}
	}
	return nil
}

// likelyNodeOf also takes a Node whose providerID names no instance, by its name or address. That is enough to refuse, and no more.
func (s site) likelyNodeOf(stored model.Record, instance cloud.Instance) *corev1.Node {
	if node := s.nodeOf(instance.Identity()); node != nil {
		return node
	}
	for _, node := range s.Nodes {
		hostname, _, _ := strings.Cut(node.Name, ".")
		alike := node.Name == stored.Node || strings.EqualFold(hostname, instance.Name) || overlap(nodes.Addresses(node), instance.Addresses)
		if alike && provider.InstanceAt(node.Spec.ProviderID).ID == "" {
			return node
		}
	}
	return nil
}

func overlap(some, others []string) bool {
	return slices.ContainsFunc(some, func(one string) bool { return slices.Contains(others, one) })
}

// neverHadMachines is true of a cluster that is seen to have no trace of one, such as a managed cluster with node groups.
func (s site) neverHadMachines() bool {
	if len(s.Machines)+len(s.Sets) > 0 {
		return false
	}
	if s.Unread(facts.EvidenceNodes, "") != "" {
		return strings.HasSuffix(s.Cluster.Platform, "Managed")
	}
	for _, node := range s.Nodes {
		if slices.ContainsFunc(api.MachinesOf(node), func(m model.Ref) bool { return m.APIGroup == s.group }) {
			return false
		}
	}
	return true
}

func (s site) provider() string {
	name := provider.Named(s.Cluster.Platform)
	for _, m := range s.Machines {
		name = cmp.Or(name, m.Instance.Provider)
	}
	for _, place := range s.Places {
		name = cmp.Or(name, place.Provider)
	}
	return name
}

// isSameCluster is true of the same site, and of OpenShift's two APIs, which share one cluster.
func (s site) isSameCluster(other site) bool {
	if s.Snapshot == other.Snapshot {
		return true
	}
	ofOpenShift := hasUniqueName(s.group, s.Namespace) && hasUniqueName(other.group, other.Namespace)
	return ofOpenShift && s.Cluster.InfraID == other.Cluster.InfraID
}

// hasUniqueName is true of OpenShift, whose infraID has a random part. Cluster API marks instances with a name that anyone may choose.
func hasUniqueName(apiGroup, namespace string) bool {
	return api.Of(apiGroup).OwnCluster || namespace == openShiftNamespace
}

// moving is why a paused Cluster's Machines prove nothing by their absence.
func (s site) moving() string {
	return "Cluster " + s.Cluster.InfraID + " is paused, as it is during a move, so some of its Machines may be elsewhere"
}

// mayBeMoving is empty for a record that was made of a Machine, whose deletion somebody has asked for.
func (s site) mayBeMoving(stored model.Record) string {
	if s.Paused && stored.Reason == record.ScanReason {
		return s.moving()
	}
	return ""
}
