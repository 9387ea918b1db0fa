package reclaim

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var masterName = regexp.MustCompile(`(^|-)(master|arbiter|control-plane|etcd)(-|$)`)

// mayVote says why an instance is, or may be, a member of etcd; empty if it is shown not to be.
func (s site) mayVote(stored model.Record, instance cloud.Instance) string {
	plane, node := s.ControlPlane, s.likelyNodeOf(stored, instance)
	if plane.External && !stored.HoldsEtcd && !slices.ContainsFunc(s.Machines, (*facts.Machine).HoldsEtcd) {
		return ""
	}
	unmatched := s.votersWithoutMachine(node)
	addresses := slices.Concat(instance.Addresses, stored.Lookup.Addresses)
	if node != nil {
		addresses = append(addresses, nodes.Addresses(node)...)
	}
	for _, id := range unmatched {
		if slices.Contains(addresses, plane.Voters[id]) {
			return fmt.Sprintf("etcd counts it as member %s, at %s", id, plane.Voters[id])
		}
	}
	if !stored.HoldsEtcd && !s.looksLikeMaster(node, instance) {
		return ""
	}
	if doubt := s.doubtMembers(node, unmatched); doubt != "" {
		return "it may be a member of etcd: " + doubt
	}
	return ""
}

func (s site) looksLikeMaster(node *corev1.Node, instance cloud.Instance) bool {
	if node != nil {
		return nodes.HoldsEtcd(node)
	}
	ofManager := s.ControlPlane.Manager.Name != "" && isGeneratedFrom(s.ControlPlane.Manager.Name, instance.Name)
	return instance.ControlPlane || ofManager || hasMastersName(instance.Name, s.Cluster.InfraID)
}

// hasMastersName leaves out the cluster's own name, which may hold any word.
func hasMastersName(name, cluster string) bool {
	return masterName.MatchString(strings.TrimPrefix(name, cluster+"-"))
}

// doubtMembers is empty if etcd's members are known, and each is on another instance.
func (s site) doubtMembers(node *corev1.Node, unmatched []string) string {
	plane := s.ControlPlane
	expectsVoters := node != nil || plane.Operator.Name != ""
	switch unread := cmp.Or(s.Unread(facts.EvidenceEtcd, ""), s.Unread(facts.EvidenceVoters, "")); {
	case node != nil && len(api.MachinesOf(node)) == 0:
		return "its Node " + node.Name + " is of the control plane, and has never named a Machine"
	case unread != "":
		return unread
	case !api.Of(s.group).ListsVoters && plane.MembersMatch && !plane.External:
		return ""
	case !api.Of(s.group).ListsVoters:
		return "the control plane does not report that each member has one of its Machines"
	case plane.Changing:
		return "the members are changing"
	case len(unmatched) > 0:
		return fmt.Sprintf("member %s, at %s, belongs to no other Machine or Node", unmatched[0], plane.Voters[unmatched[0]])
	case len(plane.Voters) == 0 && expectsVoters:
		return "nothing lists the members"
	}
	return ""
}

// votersWithoutMachine returns the IDs of the members whose address no Machine has, and no Node but this one.
func (s site) votersWithoutMachine(node *corev1.Node) []string {
	var taken []string
	for _, m := range s.Machines {
		hasNode := node != nil && m.Node == node.Name
		if m.ControlPlane() && !hasNode {
			taken = append(taken, m.Instance.Lookup.Addresses...)
		}
	}
	for _, other := range s.Nodes {
		if other != node && nodes.HoldsEtcd(other) {
			taken = append(taken, nodes.Addresses(other)...)
		}
	}
	voters := s.ControlPlane.Voters
	return where(slices.Sorted(maps.Keys(voters)), func(id string) bool { return !slices.Contains(taken, voters[id]) })
}
