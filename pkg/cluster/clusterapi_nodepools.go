package cluster

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

// HyperShift names a set's NodePool and a Cluster's HostedCluster in these, as namespace/name.
const (
	nodePoolAnnotation      = "hypershift.openshift.io/nodePool"
	hostedClusterAnnotation = "hypershift.openshift.io/cluster"
)

// nodePools decode as owners do, since all that matters of one is its cluster, its replicas and its conditions.
var nodePools = kube.ResourceOf[owner]("hypershift.openshift.io", "v1beta1", "nodepools", "NodePool")

// nodePoolListings read the NodePools, which live beside their HostedCluster. A diagnosis also looks for those that have made no set.
func nodePoolListings(v *View) []*listing {
	kind := schema.GroupKind{Group: nodePools.Group, Kind: nodePools.Kind}
	var paths []string
	if d := v.site.client.dump; d == nil || slices.Contains(d.Kinds(), kind) {
		paths = namedNodePools(v)
	}
	if v.intent.Diagnose {
		paths = append(paths, hostedCluster(v))
	}
	var listings []*listing
	for _, path := range paths {
		if namespace, _, named := strings.Cut(path, "/"); named {
			listings = append(listings, v.listing(facts.EvidenceNodePools, kube.Query{Resource: nodePools, Namespace: namespace}))
		}
	}
	return listings
}

// namedNodePools are those that have made a set or a deployment.
func namedNodePools(v *View) []string {
	var paths []string
	for _, o := range slices.Concat(objects[*owner](v, facts.EvidenceReferences), objects[*owner](v, facts.EvidenceSets)) {
		if path := o.Annotations[nodePoolAnnotation]; path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// hostedCluster is empty for a Cluster that is not HyperShift's.
func hostedCluster(v *View) string {
	if cluster := clusterObject(v); cluster != nil {
		return cluster.Annotations[hostedClusterAnnotation]
	}
	return ""
}

var (
	// ofMachines are the conditions in which a NodePool repeats its Machines. They are False also while it wants none.
	ofMachines = regexp.MustCompile(`^(Ready|AllMachinesReady|AllNodesHealthy|ReachedIgnitionEndpoint|ReconciliationActive) is `)
	// ofChoice tells what the pool's owner has chosen, and of no fault.
	ofChoice = regexp.MustCompile(`^KubeVirtNodesLiveMigratable is `)
)

// hearNodePools takes down why a NodePool makes no Machines, as when its release image is refused.
func (h hearing) hearNodePools(v *View, s *facts.Snapshot) {
	named, cluster := namedNodePools(v), hostedCluster(v)
	for _, pool := range objects[*owner](v, facts.EvidenceNodePools) {
		if pool.Namespace+"/"+pool.Spec.ClusterName != cluster {
			continue
		}
		lacksItsSet := !slices.Contains(named, keyOf(pool)) && ptr.Deref(pool.Spec.Replicas, 1) > 0
		w := h.hear(nodePools.Group, nodePools.Kind, pool, pool.Status)
		w.Statements = slices.DeleteFunc(w.Statements, func(said facts.Statement) bool {
			repeats := ofMachines.MatchString(said.Subject) && !lacksItsSet
			return repeats || said.Kind == facts.Activity || ofChoice.MatchString(said.Subject)
		})
		s.Witnesses = append(s.Witnesses, w)
	}
}
