package cluster

import (
	"maps"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
)

// etcdEndpoints is the ConfigMap that holds the address of each voter.
const etcdEndpoints = "etcd-endpoints"

// voterListing is nil until etcd's operator is known to be there.
func voterListing(v *View) *listing {
	if len(objects[*etcdOperator](v, facts.EvidenceEtcd)) == 0 {
		return nil
	}
	return v.listing(facts.EvidenceVoters, kube.Query{Resource: kube.ConfigMaps, Namespace: "openshift-etcd", Fields: kube.Named(etcdEndpoints)})
}

// countOnlyVoters corrects the operator's count, which takes a learner for a member like any other, and a removed member too for a minute or two.
func countOnlyVoters(s *facts.Snapshot, plane *facts.ControlPlane) {
	counted := plane.Members
	leaveOutUnstarted(plane)
	voters := slices.Collect(maps.Values(plane.Voters))
	if len(voters) == 0 {
		plane.Members -= len(plane.DownLearners)
		return
	}
	votes := func(member string) bool {
		return slices.ContainsFunc(quorum.AddressesOfMember(s, member), func(address string) bool { return slices.Contains(voters, address) })
	}
	surplus, allClaimed := counted > len(voters), len(quorum.Unclaimed(s, plane.Voters)) == 0
	for name, node := range s.Nodes {
		seenOutside := surplus || allClaimed || slices.Contains(plane.Rollout.Bare, name)
		if nodes.HoldsEtcd(node) && !votes(name) && seenOutside {
			plane.NonVoters = append(plane.NonVoters, name)
		}
	}
	if len(voters) > counted {
		return
	}
	plane.Unhealthy = slices.DeleteFunc(plane.Unhealthy, func(name string) bool {
		addresses := quorum.AddressesOfMember(s, name)
		outside := (allClaimed || surplus && len(addresses) > 0) && !votes(name)
		if outside && surplus && slices.Contains(plane.Rollout.Behind, name) {
			plane.DownLearners = append(plane.DownLearners, addresses...)
		}
		return outside
	})
	if surplus {
		plane.Members, plane.Changing, plane.Learners = len(voters), true, plane.NonVoters
		plane.Available = min(plane.Available, len(voters)-len(plane.Unhealthy))
	}
}

// leaveOutUnstarted needs no list of the voters, since the operator adds every member as a learner.
func leaveOutUnstarted(plane *facts.ControlPlane) {
	plane.Unhealthy = slices.DeleteFunc(plane.Unhealthy, func(name string) bool {
		address, unstarted := quorum.Unstarted(name)
		isLearner := unstarted && !slices.Contains(slices.Collect(maps.Values(plane.Voters)), address)
		if isLearner {
			plane.DownLearners, plane.Changing = append(plane.DownLearners, address), true
		}
		return isLearner
	})
}
