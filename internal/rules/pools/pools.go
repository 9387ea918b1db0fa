// Package pools says in which order, and how many at once, each kind of pool updates its Nodes. It does no I/O.
package pools

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Pool is a group of Nodes that is updated by one controller.
type Pool struct {
	model.Ref
	drain.Roll
	// Size counts its Nodes; Updated, those that an update under way is done with.
	Size, Updated int
	// Updating is true while some of its Nodes lack its configuration.
	Updating bool
	// Idle says why it would start on no Node; empty if it would.
	Idle   string
	Paused bool
	// ByHand is true if it replaces only what someone deletes.
	ByHand bool
	// Obstacles are the Nodes that keep it from finishing, as they are now.
	Obstacles []Obstacle
	// Leaving are its Machines that are being deleted, and that it waits for.
	Leaving []*facts.Machine
}

// Obstacle is a Node that is unavailable for another reason than an update that goes well.
type Obstacle struct {
	Node *corev1.Node
	// State completes "The Node …".
	State string
	// Halts is true if it and the other obstacles use up the pool's allowance. Otherwise only it is never updated.
	Halts bool
}

// Plan is all of a cluster's pools.
type Plan struct {
	Pools []*Pool
	// Restored holds the Nodes that an update has cordoned or is rebooting, as they will be afterwards.
	Restored map[string]*corev1.Node
	// Skipped says, by Node, why no pool would update it.
	Skipped map[string]string
}

// Of goes by the Machine Config Operator where there is one, then by Cluster API, and else takes one Node at a time.
func Of(s *facts.Snapshot) Plan {
	plan := Plan{Restored: map[string]*corev1.Node{}, Skipped: map[string]string{}}
	switch {
	case len(s.ConfigPools) > 0:
		plan.addConfigPools(s)
	case len(s.Rollers) > 0:
		plan.addRollers(s)
	case len(s.Nodes) > 0:
		plan.addAllNodes(s)
	}
	return plan
}

// Everything stands for the one pool of a cluster that has none.
var Everything = model.Ref{Kind: "Cluster", Name: "nodes"}

func (plan *Plan) addAllNodes(s *facts.Snapshot) {
	pool := &Pool{Ref: Everything, Size: len(s.Nodes), Roll: drain.Roll{AtOnce: 1}}
	all := sortedNodes(s)
	slices.SortStableFunc(all, func(a, b *corev1.Node) int { return rank(!nodes.ControlPlane(a)) - rank(!nodes.ControlPlane(b)) })
	for _, node := range all {
		pool.Members = append(pool.Members, nodes.StandIn(node))
		if nodes.Unreachable(node) {
			pool.Obstacles = append(pool.Obstacles, Obstacle{node, "is unreachable, so its pods never confirm their end", true})
		}
	}
	plan.Pools = []*Pool{pool}
}

func sortedNodes(s *facts.Snapshot) []*corev1.Node {
	var all []*corev1.Node
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		all = append(all, s.Nodes[name])
	}
	return all
}

// rank sorts false before true.
func rank(last bool) int {
	if last {
		return 1
	}
	return 0
}

// Rolls are for drain.Forecast, in the order of the Pools.
func (plan Plan) Rolls() []*drain.Roll {
	var rolls []*drain.Roll
	for _, pool := range plan.Pools {
		rolls = append(rolls, &pool.Roll)
	}
	return rolls
}
