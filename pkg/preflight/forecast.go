package preflight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/operator"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/pools"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Forecast plays the update of a snapshot's pools, or of those that the intent names. It returns their findings, and a verdict for each.
func Forecast(snapshot *facts.Snapshot, intent model.Intent) ([]model.Finding, []model.PoolOutlook) {
	s := newCache(snapshot).newScope(intent)
	s.check = updateBlocked
	unread := s.whyUnforeseeable()
	plan := pools.Of(snapshot)
	outcomes, prediction := drain.Forecast(snapshot, plan.Rolls(), plan.Restored)
	var outlooks []model.PoolOutlook
	for i, pool := range plan.Pools {
		if len(intent.Pools) > 0 && !slices.Contains(intent.Pools, pool.Name) {
			continue
		}
		f := &forecast{scope: s, pool: pool, outcome: outcomes[i], prediction: prediction, first: len(s.findings)}
		f.judge(unread)
		outlooks = append(outlooks, f.outlook())
	}
	if len(plan.Pools) == 0 && unread != "" {
		s.reportUnread(namespaceRef(snapshot), unread)
	}
	s.reportSkipped(plan)
	return worstFirst(s.findings), outlooks
}

// whyUnforeseeable is empty if all was read that could show a blocker.
func (s *scope) whyUnforeseeable() string {
	needed := []facts.Evidence{
		facts.EvidenceNodes, facts.EvidenceConfigPools, facts.EvidencePods, facts.EvidenceBudgets, facts.EvidenceReferences, facts.EvidenceDrainRules,
		facts.EvidenceWorkloads, facts.EvidenceWebhooks, facts.EvidenceQuotas, facts.EvidenceAttachLimits,
	}
	for _, evidence := range needed {
		if reason := s.Unread(evidence, ""); reason != "" {
			return reason
		}
	}
	return ""
}

func (s *scope) reportSkipped(plan pools.Plan) {
	if len(s.intent.Pools) > 0 {
		return
	}
	s.check = updateBlocked
	for _, name := range slices.Sorted(maps.Keys(plan.Skipped)) {
		s.report(model.Warning, model.NodeRef(name), "No update reaches this Node, since %s.", plan.Skipped[name]).
			fix("Give it exactly one pool, or update it yourself", s.WorkloadCLI.On("describe", model.NodeRef(name)))
	}
}

// forecast is one pool under judgement.
type forecast struct {
	*scope
	pool       *pools.Pool
	outcome    drain.Outcome
	prediction *drain.Prediction
	// first is the index of its first finding.
	first int
	// stops holds the Nodes at which it is seen to stop; halted, the one that keeps it from going on at all.
	stops  []string
	halted string
}

func (f *forecast) judge(unread string) {
	f.check = updateBlocked
	if unread != "" {
		f.reportUnread(f.pool.Ref, unread)
	}
	reportHalts(f.scope, f.pool, model.Error)
	for _, obstacle := range f.pool.Obstacles {
		if f.stops = append(f.stops, obstacle.Node.Name); obstacle.Halts {
			f.halted = cmp.Or(f.halted, obstacle.Node.Name)
		}
	}
	for _, hold := range f.outcome.Holds {
		f.reportHold(hold)
	}
	for _, m := range f.pool.Members {
		f.judgePods(m)
	}
	for _, m := range f.pool.Members {
		f.judgeUnderWay(m)
	}
	if f.pool.Updated > 0 {
		f.report(model.Info, f.pool.Ref, "It is being updated now, so this forecast leaves out the %s done. Ask again before the next update.",
			text.Count(f.pool.Updated, "Node"))
	}
	if f.pool.ByHand {
		f.report(model.Info, f.pool.Ref, "It replaces a Machine only once you delete that, so it is forecast one Machine at a time.")
	}
	f.reportOutages()
	f.reportJobs()
	f.reportWebhooks()
	f.reportHealthChecks()
}

// blocks words the first blocker as the stop, and the others as lying behind it.
func (f *forecast) blocks(node, why string) draft {
	lead := "It stops at Node "
	if len(f.stops) > 0 || f.pool.Idle != "" {
		lead = "It would also stop at Node "
	}
	f.stops = append(f.stops, node)
	return f.report(model.Error, f.pool.Ref, "%s%s. %s", lead, node, why).about(model.NodeRef(node))
}

func (f *forecast) reportHold(h drain.Hold) {
	why, options := describeHold(h), relaxBudget(f.Snapshot, f.prediction, h.Budget, h.Pod)
	if len(h.Budgets) > 1 {
		why, options = describeOverlap(h.Displaced), separateBudgets(f.Snapshot, h.Displaced)
	}
	var finding draft
	switch node := h.Machine.Node; {
	case h.Wait == drain.Forever && h.Machine.Drain.Timeout == 0:
		finding = f.blocks(node, why)
	case h.Wait == drain.Uncertain && h.Machine.Drain.Timeout == 0:
		finding = f.report(model.Unknown, f.pool.Ref, "It may stop at Node %s. %s", node, why).about(model.NodeRef(node))
	default:
		finding = f.report(model.Warning, f.pool.Ref, "It waits at Node %s. %s", node, why).about(model.NodeRef(node))
	}
	finding.about(budgetRef(h.Budget), podRef(h.Pod)).offer(options...)
}

// judgePods finds what holds a drain besides the budgets.
func (f *forecast) judgePods(m *facts.Machine) {
	for _, d := range f.prediction.Displaced(m) {
		ref, endless := podRef(d.Pod), m.Drain.Timeout == 0 && m.Drain.Skipped == ""
		why, options := lingers(f.Snapshot, d)
		overdue := d.Pod.DeletionTimestamp != nil && f.Time.Sub(d.Pod.DeletionTimestamp.Time) > briefOutage
		switch migration, words := migrationOf(f.Snapshot, d.Pod); {
		case migration == impossibleMigration && endless:
			f.blocks(m.Node, words).about(ref).offer(f.prediction.Fixes(operator.KubeVirt, nil, d.Pod)...)
		case migration == unseenMigration:
			f.report(model.Unknown, f.pool.Ref, "It may stop at Node %s. %s", m.Node, words).about(ref)
		case why != "" && overdue && endless:
			f.blocks(m.Node, fmt.Sprintf("Pod %s %s.", ref.Path(), why)).about(ref).offer(options...)
		case why != "":
			f.report(model.Warning, f.pool.Ref, "It waits at Node %s. Pod %s %s.", m.Node, ref.Path(), why).about(ref)
		}
	}
}

// judgeUnderWay does not call an update clean that is seen to be stuck, although nothing that was read holds it.
func (f *forecast) judgeUnderWay(m *facts.Machine) {
	if slices.Contains(f.stops, m.Node) && !nodes.UpdateOf(f.Nodes[m.Node]).Failing() {
		return
	}
	stage, c := updateWait(f.proposal, f.Nodes[m.Node])
	if c == nil {
		return
	}
	severity := either(slices.Contains(f.stops, m.Node), model.Info, model.Unknown)
	f.report(severity, f.pool.Ref, "The update of Node %s is stuck at %s now. %s", m.Node, stage, c.message).
		about(model.NodeRef(m.Node)).offer(c.options...)
}

func (f *forecast) reportOutages() {
	ofUsers := func(pods []*drain.Displaced) []*drain.Displaced {
		return slices.DeleteFunc(slices.Clone(pods), func(d *drain.Displaced) bool { return drain.Platform(d.Pod) })
	}
	if dark := ofUsers(f.outcome.Dark); len(dark) > 0 {
		f.check = lastReplica
		f.report(model.Warning, f.pool.Ref, "The update causes an outage: it stops %s, and leaves no ready replica.", describePods(dark)).
			about(podRefs(dark)...).fix("If that matters, give each a second replica and a budget first")
	}
	if lost := ofUsers(f.outcome.Lost); len(lost) > 0 {
		f.check = unmanagedPod
		f.report(model.Warning, f.pool.Ref, "Nothing recreates %s after the drain.", describePods(lost)).
			about(podRefs(lost)...).fix("Save each one's manifest, or give it a controller")
	}
	if local := f.localVolumes(); len(local) > 0 {
		f.check = localVolume
		f.report(model.Warning, f.pool.Ref, "The data of volume %s goes with the instances that it replaces.", paths(local)).
			about(local...).fix("Copy the data elsewhere, or make sure that the application has replicas of it")
	}
}

func (f *forecast) localVolumes() []model.Ref {
	var refs []model.Ref
	for _, pv := range f.Volumes {
		holdsIt := func(m *facts.Machine) bool { return onHost(pv, f.Nodes[m.Node]) }
		if f.pool.Replaces && pv.Status.Phase == corev1.VolumeBound && slices.ContainsFunc(f.pool.Members, holdsIt) {
			refs = append(refs, model.Ref{Kind: "PersistentVolume", Name: pv.Name})
		}
	}
	return refs
}

func (f *forecast) reportWebhooks() {
	f.check = evictionWebhook
	for _, webhook := range f.Webhooks {
		var pods []*drain.Displaced
		for _, m := range f.pool.Members {
			pods = append(pods, f.prediction.Displaced(m)...)
		}
		reportWebhook(f.scope, f.pool.Ref, webhook, pods)
	}
}

// reportHealthChecks is for those that take a reboot for a failure.
func (f *forecast) reportHealthChecks() {
	f.check = mhcImpact
	for _, hc := range f.HealthChecks {
		for _, member := range f.pool.Members {
			m := f.MachineOn(member.Node)
			if f.pool.Replaces || hc.Paused || m == nil || !hc.Selector.Matches(labels.Set(m.Labels)) {
				continue
			}
			hasty := slices.IndexFunc(hc.Conditions, func(c facts.UnhealthyCondition) bool {
				return c.Type == corev1.NodeReady && c.Timeout < drain.JoinAllowance(m)
			})
			if hasty >= 0 {
				f.report(model.Warning, f.pool.Ref,
					"Health check %s remediates a Machine whose Node is away for %s, and a reboot can take that long.",
					hc.Name, text.Duration(hc.Conditions[hasty].Timeout)).about(hc.Ref).
					offer(pauseHealthCheck(f.Snapshot, hc, "Pause it until the update has ended"))
				break
			}
		}
	}
}

func pauseHealthCheck(s *facts.Snapshot, hc facts.HealthCheck, summary string) remedy.Option {
	return remedy.Disruptive(summary+"; it then remediates no Machine", s.CLI.On("annotate", hc.Ref, pauseKey+"=")).
		UndoneBy(s.CLI.On("annotate", hc.Ref, pauseKey+"-"))
}

// outlook puts an unknown above a warning, since it may hide a stop.
func (f *forecast) outlook() model.PoolOutlook {
	pool := f.pool
	o := model.PoolOutlook{Pool: pool.Ref, Verdict: model.VerdictOK, Nodes: pool.Size, Updated: pool.Updated, AtOnce: pool.AtOnce + pool.Surge}
	has := func(severity model.Severity) bool {
		return slices.ContainsFunc(f.findings[f.first:], func(found model.Finding) bool { return found.Severity == severity })
	}
	switch {
	case has(model.Error):
		o.Verdict = model.VerdictRefused
	case has(model.Unknown):
		o.Verdict = model.VerdictUnknown
	case has(model.Warning):
		o.Verdict = model.VerdictWarning
	}
	o.StopsAt = f.halted
	if i := slices.IndexFunc(pool.Members, func(m *facts.Machine) bool { return slices.Contains(f.stops, m.Node) }); i >= 0 {
		o.StopsAt = cmp.Or(f.halted, pool.Members[i].Node)
	} else if len(f.stops) > 0 {
		o.StopsAt = cmp.Or(f.halted, f.stops[0])
	} else if len(pool.Leaving) > 0 && o.Verdict == model.VerdictRefused {
		o.StopsAt = pool.Leaving[0].Node
	}
	return o
}
