package pools

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// OperatorPod selects the pod whose master the operator leaves for last.
var OperatorPod = labels.Set{"k8s-app": "machine-config-operator"}

// ConfigPoolOf returns the pool that updates a Node, or else says why none does. Both are empty for a Windows Node.
func ConfigPoolOf(s *facts.Snapshot, node *corev1.Node) (pool *facts.ConfigPool, whyNone string) {
	if node.Labels[corev1.LabelOSStable] == "windows" {
		return nil, ""
	}
	var master, worker *facts.ConfigPool
	var custom []string
	for i, candidate := range s.ConfigPools {
		switch {
		case candidate.Selector.Empty() || !candidate.Selector.Matches(labels.Set(node.Labels)):
		case candidate.Name == "master":
			master = &s.ConfigPools[i]
		case candidate.Name == "worker":
			worker = &s.ConfigPools[i]
		default:
			pool, custom = &s.ConfigPools[i], append(custom, candidate.Name)
		}
	}
	if len(custom) > 1 {
		return nil, "pools " + text.List(custom) + " all select it"
	}
	if pool = cmp.Or(master, pool, worker); pool == nil {
		return nil, "no pool selects it"
	}
	return pool, ""
}

func (plan *Plan) addConfigPools(s *facts.Snapshot) {
	members := map[*facts.ConfigPool][]*corev1.Node{}
	for _, node := range sortedNodes(s) {
		if pool, why := ConfigPoolOf(s, node); pool != nil {
			members[pool] = append(members[pool], node)
		} else if why != "" {
			plan.Skipped[node.Name] = why
		}
	}
	for i := range s.ConfigPools {
		if config := &s.ConfigPools[i]; len(members[config]) > 0 {
			plan.addConfigPool(s, config, members[config])
		}
	}
}

func (plan *Plan) addConfigPool(s *facts.Snapshot, config *facts.ConfigPool, members []*corev1.Node) {
	pool := &Pool{Ref: config.Ref, Size: len(members), Paused: config.Paused, Idle: config.Trouble}
	atOnce, err := intstr.GetScaledValueFromIntOrPercent(&config.MaxUnavailable, len(members), false)
	if err != nil {
		pool.Idle = fmt.Sprintf("its maxUnavailable, %q, is neither a number nor a percentage", config.MaxUnavailable.StrVal)
	}
	pool.AtOnce, pool.Steers, pool.Later = max(atOnce, 1), true, config.Name == "arbiter"
	if config.Paused {
		pool.Idle = "it is paused"
	}
	isDone := func(node *corev1.Node) bool {
		u := nodes.UpdateOf(node)
		return u.Current == "" || strings.HasPrefix(u.Current, config.Target) && !u.UnderWay()
	}
	pool.Updating = slices.ContainsFunc(members, func(node *corev1.Node) bool { return !isDone(node) })
	compare := inTurn(s, config)
	slices.SortStableFunc(members, compare)
	for _, node := range members {
		if m := deletingMachineOn(s, node); m != nil {
			pool.Leaving = append(pool.Leaving, m)
			continue
		}
		done := pool.Updating && isDone(node)
		if done {
			pool.Updated++
		} else if Drains(s) {
			pool.Members = append(pool.Members, nodes.StandIn(node))
		}
		plan.judgeAvailability(s, pool, node, done)
	}
	pool.Ties = map[*facts.Machine]bool{}
	for i := 1; i < len(pool.Members); i++ {
		pool.Ties[pool.Members[i]] = compare(s.Nodes[pool.Members[i-1].Node], s.Nodes[pool.Members[i].Node]) == 0
	}
	pool.settleObstacles(s)
	plan.Pools = append(plan.Pools, pool)
}

// Drains is false where the operator reboots each Node as it is: beside a single master, the pods might have nowhere to go.
func Drains(s *facts.Snapshot) bool { return len(s.Nodes) > 1 && !s.ControlPlane.SingleReplica }

// inTurn puts the Nodes that are under way first, and the rest by zone and age.
func inTurn(s *facts.Snapshot, config *facts.ConfigPool) func(a, b *corev1.Node) int {
	operatorNode := ""
	for _, pod := range s.Pods {
		if config.Name == "master" && OperatorPod.AsSelector().Matches(labels.Set(pod.Labels)) {
			operatorNode = pod.Spec.NodeName
		}
	}
	return func(a, b *corev1.Node) int {
		zoneA, zoneB := a.Labels[corev1.LabelTopologyZone], b.Labels[corev1.LabelTopologyZone]
		return cmp.Or(
			rank(!nodes.UpdateOf(a).UnderWay())-rank(!nodes.UpdateOf(b).UnderWay()),
			rank(a.Name == operatorNode)-rank(b.Name == operatorNode),
			rank(zoneA == "")-rank(zoneB == ""),
			cmp.Compare(zoneA, zoneB),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		)
	}
}

func deletingMachineOn(s *facts.Snapshot, node *corev1.Node) *facts.Machine {
	if m := s.MachineOn(node.Name); m != nil && m.Deletion != nil {
		return m
	}
	return nil
}

func (plan *Plan) judgeAvailability(s *facts.Snapshot, pool *Pool, node *corev1.Node, done bool) {
	update := nodes.UpdateOf(node)
	if update.UnderWay() && Drains(s) {
		pool.Begun++
		plan.Restored[node.Name] = restored(node)
	}
	state := unavailability(s, node)
	if state == "" {
		return
	}
	pool.Obstacles = append(pool.Obstacles, Obstacle{Node: node, State: state})
	if !done && !update.UnderWay() {
		pool.Unavailable = append(pool.Unavailable, node.Name)
	}
	if state == cordoned && !done && updatesCordoned(s) {
		plan.Restored[node.Name] = restored(node)
	}
}

const cordoned = "is cordoned"

// unavailability is empty of a Node that is available, or only away for an update that goes well.
func unavailability(s *facts.Snapshot, node *corev1.Node) string {
	update := nodes.UpdateOf(node)
	switch {
	case update.Failing() && !update.Draining(): // a drain that has failed is tried again, and is forecast
		return "is " + update.State
	case update.UnderWay() && !nodes.Ready(node) && s.Time.Sub(nodes.Since(node)) > RebootAllowance(s, node):
		return "has not come back from its reboot"
	case update.UnderWay():
		return ""
	case !nodes.Ready(node):
		return "is not ready"
	case node.Spec.Unschedulable:
		return cordoned
	}
	for _, c := range node.Status.Conditions {
		if (c.Type == corev1.NodeDiskPressure || c.Type == corev1.NodeNetworkUnavailable) && c.Status != corev1.ConditionFalse {
			return "has " + string(c.Type)
		}
	}
	return ""
}

// RebootAllowance is how long an update may keep a Node away.
func RebootAllowance(s *facts.Snapshot, node *corev1.Node) time.Duration {
	if m := s.MachineOn(node.Name); m != nil {
		return drain.JoinAllowance(m)
	}
	// Without a Machine, nothing says that it is no physical server.
	return drain.JoinAllowance(&facts.Machine{Instance: facts.Instance{Provider: provider.BareMetal}})
}

// updatesCordoned is true of the releases whose operator takes a cordoned Node like any other. Later ones pass it over.
func updatesCordoned(s *facts.Snapshot) bool {
	release, err := version.ParseGeneric(s.Cluster.Version)
	return err == nil && release.LessThan(version.MajorMinor(4, 13))
}

// settleObstacles drops those that the pool gets past.
func (pool *Pool) settleObstacles(s *facts.Snapshot) {
	halted := len(pool.Obstacles) >= pool.AtOnce
	for i := range pool.Obstacles {
		pool.Obstacles[i].Halts = halted
	}
	pool.Obstacles = slices.DeleteFunc(pool.Obstacles, func(o Obstacle) bool {
		awaitsTurn := slices.Contains(pool.Unavailable, o.Node.Name)
		getsPast := o.State == cordoned && awaitsTurn && updatesCordoned(s)
		return !halted && getsPast
	})
}

func restored(node *corev1.Node) *corev1.Node {
	after := node.DeepCopy()
	after.Spec.Unschedulable = false
	after.Spec.Taints = slices.DeleteFunc(after.Spec.Taints, func(t corev1.Taint) bool { return strings.HasPrefix(t.Key, "node.kubernetes.io/") })
	after.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return after
}
