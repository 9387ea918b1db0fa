package cluster

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/move"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// mostPodQueries is the number of pod lists past which one list of every pod is kinder to the server.
const mostPodQueries = 40

// complete reads in rounds, since each answer shows what else is needed.
func (v *View) complete(ctx context.Context, intent model.Intent) {
	for ctx.Err() == nil {
		s := v.Snapshot()
		wanted := v.fresh(slices.Concat(v.site.adapter.wants(ctx, v, s), v.commonWants(s, intent)))
		if len(wanted) == 0 && !v.outline() && !intent.Alone {
			wanted = v.fresh(append(v.podFeeds(predictionNeeds(s, intent)), v.deploymentFeeds(s, intent)...))
		}
		if len(wanted) == 0 {
			if v.watching == nil && (len(deleting(s, intent)) > 0 || s.Offline && !v.outline()) {
				v.readLog(ctx, s.Controller)
			}
			return
		}
		fetch(ctx, wanted)
		v.feeds = append(v.feeds, wanted...)
	}
}

// outline is true of a view for the empty intent, which holds no pods.
func (v *View) outline() bool { return len(v.intent.Targets) == 0 && !v.intent.Diagnose }

func (v *View) fresh(feeds []*feed) []*feed {
	var wanted []*feed
	for _, f := range feeds {
		if f != nil && !slices.ContainsFunc(v.feeds, f.same) && !slices.ContainsFunc(wanted, f.same) {
			wanted = append(wanted, f)
		}
	}
	return wanted
}

// own is a feed from the cluster that holds the Machines; nil if that does not serve the resource.
func (v *View) own(evidence model.Evidence, q kube.Query) *feed {
	if !v.site.client.serves(q.Resource) {
		return nil
	}
	essential := []model.Evidence{model.EvidenceSets, model.EvidenceReferences, model.EvidenceEtcd, model.EvidenceControlPlane, model.EvidenceNodePools}
	return &feed{source: v.site.client.source, evidence: evidence, query: q, essential: slices.Contains(essential, evidence)}
}

func (v *View) remote(evidence model.Evidence, q kube.Query) *feed {
	return &feed{source: v.workload, evidence: evidence, query: q, essential: evidence == model.EvidenceNodes, ofWorkload: true, elsewhere: v.workload != v.site.client.source}
}

// deleting returns the deleting Machines that the intent asks about.
func deleting(s *model.Snapshot, intent model.Intent) []*model.Machine {
	var machines []*model.Machine
	for _, m := range s.Machines {
		if m.Deletion != nil && (intent.Diagnose && len(intent.Targets) == 0 || slices.Contains(intent.Targets, m.Ref)) {
			machines = append(machines, m)
		}
	}
	return machines
}

// subjects returns the targets, the Machines that are deleting, and what stands for Nodes without a Machine.
func (v *View) subjects(s *model.Snapshot) []*model.Machine {
	leaving := slices.DeleteFunc(slices.Clone(s.Machines), func(m *model.Machine) bool {
		return m.Deletion == nil && !slices.Contains(v.intent.Targets, m.Ref)
	})
	return append(leaving, s.Machineless...)
}

func (v *View) commonWants(s *model.Snapshot, intent model.Intent) []*feed {
	survey := len(v.intent.Targets) == 0 || v.intent.Alone
	feeds := []*feed{v.remote(model.EvidenceNodes, kube.Query{Resource: kube.Nodes, Cached: survey && v.intent.Diagnose})}
	if v.outline() {
		return feeds
	}
	feeds = append(feeds, v.remote(model.EvidenceBudgets, kube.Query{Resource: kube.Budgets, Cached: survey}), v.joinRequestFeed(s))
	if v.intent.Diagnose {
		for _, label := range record.Labels {
			feeds = append(feeds, v.own(model.EvidenceRecords, kube.Query{Resource: kube.ConfigMaps, Namespace: s.Namespace, Labels: label}))
		}
	}
	if v.deep || len(deleting(s, intent)) > 0 {
		feeds = append(feeds, v.own(model.EvidenceEvents, kube.Query{Resource: kube.Events, Namespace: s.Namespace, Fields: "involvedObject.kind=Machine"}))
	}
	leaving := map[string]bool{}
	var others []model.PodQuery
	for _, m := range v.subjects(s) {
		if m.Node == "" {
			continue
		}
		leaving[m.Node] = true
		if v.intent.Alone {
			others = []model.PodQuery{{}}
		} else if slices.Contains(v.intent.Targets, m.Ref) {
			target := v.podFeed(model.PodQuery{Node: m.Node})
			target.query.Cached, target.essential = false, true
			feeds = append(feeds, target)
		} else {
			others = append(others, model.PodQuery{Node: m.Node})
		}
	}
	if len(leaving) > 0 {
		feeds = append(feeds, v.remote(model.EvidenceVolumes, kube.Query{Resource: kube.Volumes}))
		feeds = append(feeds, v.evictionFeeds(s, leaving)...)
	}
	return slices.Concat(feeds, v.podFeeds(others), v.workloadFeeds(s, leaving))
}

func predictionNeeds(s *model.Snapshot, intent model.Intent) []model.PodQuery {
	needs := drain.Needs(s, intent)
	if intent.Diagnose && len(intent.Targets) == 0 {
		needs = slices.Concat(needs, drain.OverlapQueries(s), machinelessNeeds(s))
		for _, pdb := range s.Budgets {
			if drain.NeverAllows(pdb) {
				needs = append(needs, drain.MembersQuery(pdb))
			}
		}
	}
	return needs
}

func (v *View) podFeeds(queries []model.PodQuery) []*feed {
	if len(queries) > mostPodQueries || v.site.client.dump != nil && len(queries) > 0 {
		queries = []model.PodQuery{{}}
	}
	var feeds []*feed
	for _, q := range queries {
		feeds = append(feeds, v.podFeed(q))
	}
	return feeds
}

// podFeed takes a cached answer for capacity, and a fresh one for the members of a budget.
func (v *View) podFeed(q model.PodQuery) *feed {
	query := kube.Query{Resource: kube.Pods, Namespace: q.Namespace, Labels: q.Selector, Cached: q.Namespace == ""}
	if q.Node != "" {
		query.Fields = fields.OneTermEqualSelector("spec.nodeName", q.Node).String()
	}
	if q.Unscheduled {
		query.Fields = "spec.nodeName="
	}
	f := v.remote(model.EvidencePods, query)
	f.pods = &q
	return f
}

// workloadFeeds finds the owners of the leaving pods in one request per kind.
func (v *View) workloadFeeds(s *model.Snapshot, leaving map[string]bool) []*feed {
	const mostHashes = 200
	known := map[string]bool{}
	for _, workload := range s.Workloads {
		known[workload.UID] = true
	}
	var feeds []*feed
	var hashes []string
	for _, pod := range s.Pods {
		owner := ownerOf(pod)
		if !leaving[pod.Spec.NodeName] || known[owner.UID] {
			continue
		}
		switch owner.Kind {
		case "StatefulSet":
			feeds = append(feeds, v.remote(model.EvidenceWorkloads, kube.Query{Resource: kube.StatefulSets, Cached: true}))
		case "ReplicaSet":
			hashes = append(hashes, pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		}
	}
	slices.Sort(hashes)
	hashes = slices.Compact(hashes)
	if len(hashes) > 0 {
		q := kube.Query{Resource: kube.ReplicaSets, Cached: true}
		if hashes[0] != "" && len(hashes) <= mostHashes && v.site.client.live != nil {
			q.Labels = appsv1.DefaultDeploymentUniqueLabelKey + " in (" + strings.Join(hashes, ",") + ")"
		}
		feeds = append(feeds, v.remote(model.EvidenceWorkloads, q))
	}
	return feeds
}

// deploymentFeeds read the Deployments that might be moved ahead of a drain.
func (v *View) deploymentFeeds(s *model.Snapshot, intent model.Intent) []*feed {
	const mostNamespaces = 8
	namespaces := move.Namespaces(s, intent)
	if len(namespaces) > mostNamespaces {
		namespaces = []string{""}
	}
	var feeds []*feed
	for _, namespace := range namespaces {
		f := v.remote(model.EvidenceDeployments, kube.Query{Resource: kube.Deployments, Namespace: namespace})
		f.excused = !intent.MoveFirst
		feeds = append(feeds, f)
	}
	return feeds
}
