package preflight

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/pools"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var updateBlocked = &check{
	id:      "update-blocked",
	summary: "A pool's update would not finish, or cannot go on",
	explanation: "Under `doctor --upgrade`, an error for each blocker, in the order in which the update meets them; " +
		"unknown if the order of events decides. " +
		"In plain `doctor`, a warning for an update that is halted now, and info for one that is paused. " +
		"Before a deletion, a warning if it and an update would get in each other's way.",
	target: func(s *scope, m *facts.Machine) {
		node := s.Nodes[m.Node]
		if node == nil || m.Deletion != nil || !s.require(m, facts.EvidenceConfigPools) {
			return
		}
		config, _ := pools.ConfigPoolOf(s.Snapshot, node)
		i := slices.IndexFunc(s.poolPlan().Pools, func(p *pools.Pool) bool { return config != nil && p.Ref == config.Ref })
		if i < 0 {
			return
		}
		switch pool, wait := s.poolPlan().Pools[i], "Wait until the update has ended"; {
		case nodes.UpdateOf(node).UnderWay() && nodes.Ready(node):
			s.report(model.Warning, m.Ref, "Pool %s is updating this Node now. The operator reboots it and then uncordons it, "+
				"also during the deletion, so that pods can return and die with the instance.", pool.Name).about(pool.Ref).fix(wait)
		case pool.Updating && !pool.Paused:
			s.report(model.Warning, m.Ref, "Pool %s is being updated, %s at a time. This Node's cordon counts as one of those, "+
				"so the update slows or halts until the Machine is gone.", pool.Name, text.Count(pool.AtOnce, "Node")).about(pool.Ref).fix(wait)
		}
	},
	fleet: func(s *scope) {
		if s.judging() || !s.require(nil, facts.EvidenceConfigPools) || len(s.ConfigPools) == 0 {
			return
		}
		for _, pool := range s.poolPlan().Pools {
			if pool.Updating || pool.Idle != "" && !pool.Paused {
				reportHalts(s, pool, either(pool.Paused, model.Info, model.Warning))
			}
		}
	},
}

// reportHalts says what keeps a pool from starting on its next Node.
func reportHalts(s *scope, pool *pools.Pool, severity model.Severity) {
	if pool.Idle != "" {
		s.report(severity, pool.Ref, "It starts on no Node, since %s.", text.Clip(pool.Idle)).offer(wakePool(s.Snapshot, pool))
	}
	for _, o := range pool.Obstacles {
		consequence := "The pool does not finish while that lasts."
		if o.Halts {
			consequence = fmt.Sprintf("That halts the pool, which may have %s unavailable.", text.Count(pool.AtOnce, "Node"))
		}
		ref := model.NodeRef(o.Node.Name)
		brief := !nodes.Ready(o.Node) && s.Time.Sub(nodes.Since(o.Node)) < briefOutage
		s.report(either(brief && severity == model.Warning, model.Info, severity), pool.Ref, "Node %s %s. %s", ref.Name, o.State, consequence).
			about(ref).offer(mendObstacle(s.Snapshot, o.Node))
	}
	for _, m := range pool.Leaving {
		if stuck := progressOf(s.proposal, m).Cause; stuck.Severity == model.Warning {
			s.report(severity, pool.Ref, "It waits for the deletion of Machine %s, which is stuck.", m.Name).
				about(m.Ref).offer(askDoctor(s.Snapshot, m))
		}
	}
}

func wakePool(s *facts.Snapshot, pool *pools.Pool) remedy.Option {
	if !pool.Paused || pool.Replaces {
		return remedy.Safe("See what it says", s.CLI.On("describe", pool.Ref))
	}
	setPaused := func(paused bool) string {
		return s.WorkloadCLI.On("patch", pool.Ref, mergePatch(fmt.Sprintf(`{"spec":{"paused":%t}}`, paused))...)
	}
	return remedy.Disruptive("When its Nodes may be drained and rebooted, resume it", setPaused(false)).UndoneBy(setPaused(true))
}

func mendObstacle(s *facts.Snapshot, node *corev1.Node) remedy.Option {
	if node.Spec.Unschedulable && nodes.Ready(node) && !nodes.UpdateOf(node).Cordons() {
		return uncordon(s, node.Name)
	}
	return remedy.Safe("See what is wrong with it", s.CLI.Plugin("doctor", "--node", node.Name))
}

func uncordon(s *facts.Snapshot, node string) remedy.Option {
	return remedy.Safe("Unless someone is working on it, uncordon it", s.WorkloadCLI.Admin("uncordon", node)).
		UndoneBy(s.WorkloadCLI.Admin("cordon", node))
}

// forgottenCordon is longer than most work on a node.
const forgottenCordon = 4 * time.Hour

var nodeCordoned = &check{
	id:      "node-cordoned",
	summary: "A cordon that nothing accounts for",
	explanation: "In `doctor`, for a ready Node that no deletion, update, autoscaler or maintenance tool is seen to have cordoned. " +
		"A warning after 4 hours, or while it holds up its pool's update; otherwise info.",
	fleet: func(s *scope) {
		for _, node := range s.nodesInQuestion() {
			if !node.Spec.Unschedulable || !nodes.Ready(node) || isAccountedFor(s.Snapshot, node) {
				continue
			}
			message, forgotten := "This Node is cordoned, and nothing shows why.", false
			if since := nodes.CordonedAt(node); !since.IsZero() {
				message = fmt.Sprintf("This Node has been cordoned for %s, and nothing shows why.", text.Duration(s.Time.Sub(since)))
				forgotten = s.Time.Sub(since) >= forgottenCordon
			}
			holdsUp := slices.ContainsFunc(s.poolPlan().Pools, func(p *pools.Pool) bool {
				return p.Updating && !p.Paused && slices.ContainsFunc(p.Obstacles, func(o pools.Obstacle) bool { return o.Node == node })
			})
			severity := either(forgotten || holdsUp, model.Warning, model.Info)
			s.report(severity, model.NodeRef(node.Name), "%s", message).offer(uncordon(s.Snapshot, node.Name))
		}
	},
}

// nodesInQuestion are all of them, or those of the targets.
func (s *proposal) nodesInQuestion() []*corev1.Node {
	var all []*corev1.Node
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		if !s.judging() || slices.ContainsFunc(s.targets, func(m *facts.Machine) bool { return m.Node == name }) {
			all = append(all, s.Nodes[name])
		}
	}
	return all
}

func isAccountedFor(s *facts.Snapshot, node *corev1.Node) bool {
	m, update := s.MachineOn(node.Name), nodes.UpdateOf(node)
	_, managed := s.NodeManagers[node.Name]
	leaving := m != nil && m.Deletion != nil || m == nil && (managed || nodes.Former(s, node) != "")
	return leaving || update.UnderWay() || update.Cordons() || nodes.Cordoner(node) != "" || record.SteeringOf(node) != nil
}
