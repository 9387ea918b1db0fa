package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/dump"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
)

// settleAbsence tells a kind that has no objects, for which a must-gather writes no folder, from one that was not collected.
func settleAbsence(d *dump.Dump) {
	// Only a whole must-gather has etcd's operator, and it takes all of the Machine API's namespace.
	whole := d.Gathered(etcds) && d.Gathered(newOpenShift().machines())
	for _, r := range []kube.Resource{controlPlaneSets, healthChecks, hosts, newOpenShift().sets()} {
		wouldShow := whole || d.Defines(r)
		if wouldShow && !ownsMachines(d, r) {
			d.KnowNone(r)
		}
	}
	for _, object := range listAll(d, clusterVersions) {
		release, err := version.ParseGeneric(object.(*configv1.ClusterVersion).Status.Desired.Version)
		if err == nil && release.LessThan(version.MajorMinor(4, 12)) {
			d.KnowNone(controlPlaneSets)
		}
		if err == nil && release.LessThan(version.MajorMinor(4, 4)) {
			d.KnowNone(etcds)
		}
	}
}

func listAll(d *dump.Dump, r kube.Resource) []metav1.Object {
	list, _ := d.List(context.Background(), kube.Query{Resource: r}) // a part is enough
	return list.Items
}

func ownsMachines(d *dump.Dump, r kube.Resource) bool {
	return slices.ContainsFunc(listAll(d, newOpenShift().machines()), func(m metav1.Object) bool { return ownerOf(m).Kind == r.Kind })
}

func clusterNamedBy(object metav1.Object) string {
	if infrastructure, ok := object.(*configv1.Infrastructure); ok {
		return infrastructure.Status.InfrastructureName
	}
	return ""
}

// checkOneCluster goes by the masters' labels. Where the cluster names itself, a master of another is a finding instead.
func checkOneCluster(d *dump.Dump) error {
	if len(listAll(d, infrastructures)) > 0 {
		return nil
	}
	a, first := newOpenShift(), ""
	for _, m := range listAll(d, a.machines()) {
		cluster := m.GetLabels()[a.api.LabelPrefix+"cluster"]
		if cluster == "" || m.GetLabels()[a.api.LabelPrefix+"machine-role"] != "master" {
			continue
		}
		first = cmp.Or(first, cluster)
		if first != cluster {
			return dump.MixedError(min(first, cluster), max(first, cluster))
		}
	}
	return nil
}

// doubtMachines notes that files which are not a capture of a cluster cannot show which Machines it lacks.
func (v *View) doubtMachines(s *facts.Snapshot) {
	d, a := v.site.client.dump, v.site.adapter
	identified := len(listAll(d, infrastructures)) > 0 || len(listAll(d, newClusterAPI("v1beta2").owners("Cluster"))) > 0
	single := len(listAll(d, a.machines())) == 1
	hasNodes := len(s.Nodes) > 0
	isCapture := identified || hasNodes
	if single {
		isCapture = identified && hasNodes
	}
	switch {
	case d.Manifests(a.machines()):
		const reason = "the input holds manifests, which do not show what a cluster has"
		s.Gaps = append(s.Gaps, facts.Gap{Evidence: facts.EvidenceMachines, Reason: reason})
	case !isCapture:
		s.Gaps = append(s.Gaps, facts.Gap{Evidence: facts.EvidenceMachines, Reason: "the input may hold only some of the Machines"})
	}
}

// dropOtherClustersNodes keeps a management cluster's capture from mixing its workload clusters.
func (v *View) dropOtherClustersNodes(s *facts.Snapshot) {
	before := len(s.Nodes)
	maps.DeleteFunc(s.Nodes, func(_ string, node *corev1.Node) bool {
		cluster := node.Annotations[clusterv1.ClusterNameAnnotation]
		return v.site.cluster != "" && cluster != "" && cluster != v.site.cluster
	})
	if len(s.Nodes) == before {
		return
	}
	const reason = "the input holds another cluster's Nodes, so it is not known whose the pods and budgets are"
	for _, evidence := range []facts.Evidence{facts.EvidencePods, facts.EvidenceBudgets} {
		s.Gaps = append(s.Gaps, facts.Gap{Evidence: evidence, Reason: reason})
	}
}

// doubtPartialDump tells a capture of a few objects from a cluster that has lost most of them.
func doubtPartialDump(s *facts.Snapshot) {
	linked, found := 0, 0
	for _, m := range s.Machines {
		if m.Node != "" {
			linked++
		}
		if s.Nodes[m.Node] != nil {
			found++
		}
	}
	if found*2 <= linked && linked > 0 {
		s.Gaps = append(s.Gaps, facts.Gap{Evidence: facts.EvidenceNodes, Reason: "the input lacks most of the Machines' Nodes"})
	}
	for _, m := range s.Machines {
		if nodes.Unlinked(s, m) != nil {
			found++
		}
	}
	if unmanaged := len(s.Nodes) - len(s.NodeManagers); found*2 <= unmanaged && unmanaged > 0 {
		s.Gaps = append(s.Gaps, facts.Gap{Evidence: facts.EvidenceMachines, Reason: "the input lacks most of the Nodes' Machines"})
	}
}
