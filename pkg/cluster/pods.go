package cluster

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// mostPodQueries is the number of pod lists past which one list of every pod is kinder to the server.
const mostPodQueries = 40

// leavingPodListings read a target's pods afresh, and watch them from the start.
func (v *View) leavingPodListings(s *facts.Snapshot) []*listing {
	if v.outline() {
		return nil
	}
	if v.intent.Upgrade {
		return v.podListings([]facts.PodQuery{{}})
	}
	var listings []*listing
	var others []facts.PodQuery
	for _, m := range v.subjects(s) {
		switch {
		case m.Node == "":
			if node := nodes.Unlinked(s, m); node != nil {
				others = append(others, facts.PodQuery{Node: node.Name})
			}
		case v.intent.Alone:
			others = []facts.PodQuery{{}}
		case slices.Contains(v.intent.Targets, m.Ref):
			target := v.podListing(facts.PodQuery{Node: m.Node})
			target.query.Cached, target.essential = false, true
			listings = append(listings, target)
		default:
			others = append(others, facts.PodQuery{Node: m.Node})
		}
	}
	return append(listings, v.podListings(others)...)
}

func predictionNeeds(s *facts.Snapshot, intent model.Intent) []facts.PodQuery {
	needs := drain.Needs(s, asIfDeleted(s, intent))
	if intent.Diagnose && len(intent.Targets) == 0 {
		needs = slices.Concat(needs, drain.OverlapQueries(s), machinelessNeeds(s))
		for _, pdb := range s.Budgets {
			if drain.NeverAllows(pdb) || drain.Shut(pdb) {
				needs = append(needs, drain.MembersQuery(pdb))
			}
		}
	}
	return needs
}

func (v *View) podListings(queries []facts.PodQuery) []*listing {
	asksFiles := v.site.client.dump != nil && len(queries) > 0
	if asksFiles || len(queries) > mostPodQueries {
		queries = []facts.PodQuery{{}}
	}
	var listings []*listing
	for _, q := range queries {
		listings = append(listings, v.podListing(q))
	}
	return listings
}

// podListing takes a cached answer for capacity, and a fresh one for the members of a budget.
func (v *View) podListing(q facts.PodQuery) *listing {
	query := kube.Query{Resource: kube.Pods, Namespace: q.Namespace, Labels: q.Selector, Cached: q.Namespace == ""}
	if q.Node != "" {
		query.Fields = fields.OneTermEqualSelector("spec.nodeName", q.Node).String()
	}
	if q.Unscheduled {
		query.Fields = "spec.nodeName="
	}
	f := v.listing(facts.EvidencePods, query)
	f.pods = &q
	return f
}

// fillPods takes a node's pods from that node's own listing, which is the freshest.
func fillPods(v *View, s *facts.Snapshot) {
	ownListing := map[string]bool{}
	for _, f := range v.listings {
		if f.pods != nil {
			s.PodQueries = append(s.PodQueries, *f.pods)
			ownListing[f.pods.Node] = f.pods.Node != ""
		}
	}
	type identity struct {
		namespace, name string
		uid             types.UID
	}
	seen := map[identity]bool{}
	for _, f := range v.listings {
		if f.pods == nil {
			continue
		}
		for _, object := range f.sorted() {
			pod, ok := object.(*corev1.Pod)
			key := identity{object.GetNamespace(), object.GetName(), object.GetUID()}
			if !ok || seen[key] {
				continue
			}
			if f.pods.Node != "" || !ownListing[pod.Spec.NodeName] {
				s.Pods = append(s.Pods, pod)
				if len(s.PodQueries) > 1 { // one listing has no pod twice
					seen[key] = true
				}
			}
		}
	}
}
