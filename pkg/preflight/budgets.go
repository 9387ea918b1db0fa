package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/pools"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var pdbBlocksDrain = &check{
	id:      "pdb-blocks-drain",
	summary: "A PodDisruptionBudget will hold the drain",
	explanation: "An error if the drain cannot finish without a person, also where the budget allows one eviction and then never recovers. " +
		"A warning if it only waits for a starting pod, a Machine on its way, a drain timeout, or an operator that lifts its budget. " +
		"Unknown if the order of evictions decides, or whether a crashing pod's successor, or a new pod beside it, becomes ready. " +
		"`doctor` warns of budgets that allow no eviction even when all their pods are healthy, or that unready pods have shut for an hour.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		if !willEvict(s, m, facts.EvidenceBudgets) {
			return
		}
		if budgeted := podsOn(s.proposal, m, func(d *drain.Displaced) bool { return len(d.Budgets) > 0 }); len(budgeted) > 0 {
			for _, evidence := range []facts.Evidence{facts.EvidenceWorkloads, facts.EvidenceQuotas, facts.EvidenceAttachLimits} {
				s.relyOn(m, evidence) // they decide whether a budget recovers
			}
		}
		for _, hold := range s.prediction().Holds {
			if hold.Machine != m || isRoutineHold(s.proposal, hold) {
				continue
			}
			severity := model.Warning
			if m.Drain.Timeout == 0 {
				severity = cmp.Or(map[drain.Wait]model.Severity{drain.Forever: model.Error, drain.Uncertain: model.Unknown}[hold.Wait], severity)
			}
			finding := s.report(severity, m.Ref, "%s%s", describeHold(hold), unreachableNote(s.Snapshot, m)).
				about(budgetRef(hold.Budget), podRef(hold.Pod))
			finding.Passing = hold.Wait < drain.Uncertain
			if !finding.Passing {
				finding.offer(waysPast(s.proposal, m, hold.Budget, hold.Pod)...)
			}
		}
	},
	fleet: func(s *scope) {
		if s.judging() || len(s.Machines)+len(s.Nodes) == 0 {
			return
		}
		s.require(nil, facts.EvidenceBudgets)
		for _, pdb := range s.Budgets {
			if drain.NeverAllows(pdb) {
				reportNeverAllows(s, pdb)
			} else if drain.Shut(pdb) {
				reportShut(s, pdb)
			}
		}
	},
}

// drainable returns the Machines, and what stands for each Node that has none. No update drains a single-node cluster.
func (s *proposal) drainable() []*facts.Machine {
	all := slices.Clone(s.Machines)
	if pools.Drains(s.Snapshot) {
		for _, node := range nodes.WithoutMachine(s.Snapshot) {
			all = append(all, nodes.StandIn(node))
		}
	}
	return all
}

// isRoutineHold is true of a wait for a new node that a replace provides for, or that every deletion causes.
func isRoutineHold(s *proposal, hold drain.Hold) bool {
	if hold.Wait != drain.ForNode {
		return false
	}
	return s.intent.Operation == model.Replace || drain.Platform(hold.Pod)
}

func reportNeverAllows(s *scope, pdb *policyv1.PodDisruptionBudget) {
	const message = "Budget %s allows no eviction even when all of its pods are healthy, so no node that runs one can be drained.%s"
	members := s.prediction().Members(pdb)
	if len(members) == 0 {
		s.require(nil, facts.EvidencePods)
	}
	if len(drain.Unguarded(s.Snapshot, members)) > 0 {
		return
	}
	for _, m := range s.drainable() {
		i := slices.IndexFunc(members, func(pod *corev1.Pod) bool {
			onNode := m.Node != "" && pod.Spec.NodeName == m.Node
			return onNode && drain.Live(pod) && drain.Action(m, pod) == facts.DrainEvict && !s.prediction().Releases(pdb, pod)
		})
		if i >= 0 {
			s.report(model.Warning, m.Ref, message, budgetRef(pdb).Path(), describeOwner(pdb, members[i])).
				about(budgetRef(pdb), podRef(members[i])).offer(waysPast(s.propose(model.Intent{Targets: []model.Ref{m.Ref}}), m, pdb, members[i])...)
		}
	}
}

// waysPast are the options for a budget that holds a target's pod.
func waysPast(s *proposal, m *facts.Machine, pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) []remedy.Option {
	return append(one(moveInstead(s, m, &drain.Displaced{Pod: pod})), relaxBudget(s.Snapshot, s.prediction(), pdb, pod)...)
}

// longShut is longer than a rollout or a node's restart keeps a budget shut.
const longShut = time.Hour

// reportShut is for a budget that holds a pod, as long as its unready pods stay so.
func reportShut(s *scope, pdb *policyv1.PodDisruptionBudget) {
	members := s.prediction().Members(pdb)
	var ailing []model.Ref
	for _, pod := range members {
		if drain.Live(pod) && !drain.Ready(pod) && nodes.Ready(s.Nodes[pod.Spec.NodeName]) && s.Time.Sub(unreadySince(pod)) >= longShut {
			ailing = append(ailing, podRef(pod))
		}
	}
	held := slices.IndexFunc(members, func(pod *corev1.Pod) bool {
		letGo := !drain.Ready(pod) && (ptr.Deref(pdb.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow || isWhole(pdb))
		return drain.Live(pod) && !letGo && s.Nodes[pod.Spec.NodeName] != nil
	})
	if len(ailing) == 0 || held < 0 {
		return
	}
	look := remedy.Safe("Find out what ails them", s.WorkloadCLI.On("describe", ailing[0]))
	s.report(model.Warning, budgetRef(pdb),
		"Budget %s has allowed no eviction for more than %s, since these are not ready: %s. No drain gets past it.",
		budgetRef(pdb).Path(), text.Duration(longShut), paths(ailing)).about(ailing...).
		offer(append(one(look), relaxBudget(s.Snapshot, s.prediction(), pdb, members[held])...)...)
}

func isWhole(pdb *policyv1.PodDisruptionBudget) bool {
	return pdb.Status.CurrentHealthy >= pdb.Status.DesiredHealthy
}

func unreadySince(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && !c.LastTransitionTime.IsZero() {
			return c.LastTransitionTime.Time
		}
	}
	return pod.CreationTimestamp.Time
}

func describeHold(h drain.Hold) string {
	budget, pod := budgetRef(h.Budget).Path(), podRef(h.Pod).Path()
	switch h.Wait {
	case drain.Forever:
		message := fmt.Sprintf("Budget %s will never let pod %s be evicted: %s.", budget, pod, h.Why)
		if timeout := h.Machine.Drain.Timeout; timeout > 0 {
			message += fmt.Sprintf(" After the drain timeout of %s the controller goes on, and the pod dies with the instance.",
				text.Duration(timeout))
		}
		return message + describeOwner(h.Budget, h.Pod)
	case drain.Uncertain:
		return fmt.Sprintf("Budget %s may hold pod %s for good: %s.%s", budget, pod, h.Why, describeOwner(h.Budget, h.Pod))
	case drain.ForNode:
		return fmt.Sprintf("Budget %s holds pod %s until a new Machine's node is ready, since %s.",
			budget, pod, cmp.Or(h.Why, "no node has room now"))
	}
	return fmt.Sprintf("Budget %s holds pod %s for now: %s.", budget, pod, h.Why)
}

var pdbOverlap = &check{
	id:      "pdb-overlap",
	summary: "Two budgets select one pod, which can then never be evicted",
	explanation: "An error before a drain, and a warning in `doctor`. " +
		"The eviction API refuses a running pod that more than one budget selects, whatever the budgets allow.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		if !willEvict(s, m, facts.EvidenceBudgets) {
			return
		}
		reportOverlaps(s, s.prediction().On(m), either(m.Drain.Timeout == 0, model.Error, model.Warning))
	},
	fleet: func(s *scope) {
		if s.judging() || len(s.Machines)+len(s.Nodes) == 0 {
			return
		}
		s.require(nil, facts.EvidenceBudgets)
		for _, query := range drain.OverlapQueries(s.Snapshot) {
			if s.Unread(facts.EvidencePods, query.Namespace) != "" {
				s.require(nil, facts.EvidencePods)
			}
		}
		for _, m := range s.drainable() {
			if m.Deletion == nil {
				reportOverlaps(s, s.index.Displaced(m, s.intent), model.Warning)
			}
		}
	},
}

func reportOverlaps(s *scope, pods []*drain.Displaced, severity model.Severity) {
	reported := map[string]bool{}
	for _, d := range pods {
		if budgets := budgetRefs(d); len(budgets) > 1 && !reported[paths(budgets)] {
			reported[paths(budgets)] = true
			s.report(severity, d.Machine.Ref, "%s", describeOverlap(d)).
				about(budgets...).about(podRef(d.Pod)).offer(separateBudgets(s.Snapshot, d)...)
		}
	}
}

func describeOverlap(d *drain.Displaced) string {
	return fmt.Sprintf("Budgets %s all select pod %s, and the API never evicts a pod that has more than one.",
		paths(budgetRefs(d)), podRef(d.Pod).Path())
}
