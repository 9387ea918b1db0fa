package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	longGrace = 10 * time.Minute
	// terminationSlack is how long past its grace period a pod may take before it counts as overdue.
	terminationSlack = time.Minute
)

// podsOn returns the pods on m's node for which keep is true.
func podsOn(s *proposal, m *facts.Machine, keep func(*drain.Displaced) bool) []*drain.Displaced {
	return slices.DeleteFunc(s.prediction().On(m), func(d *drain.Displaced) bool { return !keep(d) })
}

// byReason groups pods that share a cause, in order of first appearance.
func byReason(pods []*drain.Displaced) [][]*drain.Displaced {
	var groups [][]*drain.Displaced
	for _, d := range pods {
		i := slices.IndexFunc(groups, func(g []*drain.Displaced) bool { return g[0].Fate == d.Fate && g[0].Reason == d.Reason })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], d)
	}
	return groups
}

func describePods(pods []*drain.Displaced) string {
	if len(pods) == 1 {
		return "pod " + podRef(pods[0].Pod).Path()
	}
	return "pods " + paths(podRefs(pods))
}

var noRoom = &check{
	id:      "no-room",
	summary: "No remaining node takes a pod",
	explanation: "A warning. " +
		"It goes by node selectors, affinity and anti-affinity, topology spread, taints, host ports, " +
		"volume topology and limits, requests, priority and quotas. " +
		"Unknown for a pod with another scheduler, scheduling gates, resource claims, or affinity to namespaces chosen by label.",
	target: func(s *scope, m *facts.Machine) {
		if !seesPods(s, m) {
			return
		}
		s.require(m, facts.EvidenceQuotas, facts.EvidenceAttachLimits)
		for _, pods := range byReason(podsOn(s.proposal, m, func(d *drain.Displaced) bool { return !s.isRoutine(d) })) {
			subject, reason := describePods(pods), pods[0].Reason
			switch fate := pods[0].Fate; {
			case fate == drain.NoRoom:
				s.report(model.Warning, m.Ref, "No remaining node takes %s (%s), so the successors stay Pending.", subject, reason).
					about(podRefs(pods)...).fix("Add a node that suits them first")
			case fate == drain.OverQuota:
				s.report(model.Warning, m.Ref, "No successor of %s can be created, since %s.", subject, reason).
					about(podRefs(pods)...).fix("Raise that quota first")
			case fate == drain.AwaitsNode && s.intent.Operation != model.Replace:
				s.report(model.Warning, m.Ref, "No node takes %s (%s) until a new Machine's node is ready.", subject, reason).
					about(podRefs(pods)...).offer(replaceInstead(s.Snapshot, m))
			case fate == drain.Unplaceable && !unplaced(s.Snapshot, pods[0]):
				s.report(model.Unknown, m.Ref, "It is not known whether another node takes %s: %s.", subject, reason).about(podRefs(pods)...)
			}
		}
	},
}

func replaceInstead(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	if !isResizable(s, m) || m.Deletion != nil {
		return remedy.Safe("If that matters, add a node first")
	}
	return remedy.Destructive("Replace it instead, which has the new node ready before this instance and its local data go",
		s.CLI.OnMachine("replace", m.Ref))
}

// isRoutine is true of the platform's pods that every deletion disturbs.
func (s *proposal) isRoutine(d *drain.Displaced) bool {
	if !drain.Platform(d.Pod) || !drain.Live(d.Pod) {
		return false
	}
	switch {
	case d.Fate == drain.AwaitsNode:
		return true
	case len(drain.Claims(d.Pod)) > 0:
		return false
	case d.Fate == drain.Lost:
		return true
	}
	restartsElsewhere := d.Fate == drain.Moves || unplaced(s.Snapshot, d)
	return restartsElsewhere && s.prediction().GoesDark(d)
}

// unplaced is true of a pod whose fate is unknown only because other pods were not read, as in any must-gather.
func unplaced(s *facts.Snapshot, d *drain.Displaced) bool {
	return d.Fate == drain.Unplaceable && d.Reason == s.Unread(facts.EvidencePods, "")
}

var podStuck = &check{
	id:      "pod-stuck",
	summary: "A pod will keep the drain waiting after its eviction",
	explanation: "A warning for a pod that is overdue, has a finalizer, has a grace period of 10 minutes or more, " +
		"or that a Cluster API drain rule waits for.",
	target: func(s *scope, m *facts.Machine) {
		if !willEvict(s, m) {
			return
		}
		for _, d := range s.prediction().On(m) {
			if why, options := lingers(s.Snapshot, d); why != "" {
				s.report(model.Warning, m.Ref, "Pod %s %s.", podRef(d.Pod).Path(), why).about(podRef(d.Pod)).offer(options...)
			}
		}
	},
}

// lingers says why a pod will be slow to go; empty if it will not.
func lingers(s *facts.Snapshot, d *drain.Displaced) (string, []remedy.Option) {
	pod, ref := d.Pod, podRef(d.Pod)
	if d.Awaited {
		return "is not evicted: the drain waits for it to complete", []remedy.Option{
			remedy.Safe("Let it finish"),
			remedy.Destructive("End it now; its unfinished work is lost", s.WorkloadCLI.On("delete", ref)),
		}
	}
	if nodes.Unreachable(s.Nodes[pod.Spec.NodeName]) {
		return "", nil // the controller does not wait for pods on an unreachable node
	}
	overdue := pod.DeletionTimestamp != nil && s.Time.Sub(pod.DeletionTimestamp.Time) > terminationSlack
	// The Job controller lifts its own finalizer as soon as the pod ends.
	i := slices.IndexFunc(pod.Finalizers, func(f string) bool { return overdue || f != "batch.kubernetes.io/job-tracking" })
	grace := time.Duration(ptr.Deref(cmp.Or(pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds), 0)) * time.Second
	kill := func() string { return s.WorkloadCLI.On("delete", ref, "--force", "--grace-period=0") }
	switch {
	case i >= 0:
		return "has finalizer " + strings.Join(pod.Finalizers, ", ") + ", and the drain waits until its owner removes that", []remedy.Option{
			remedy.Safe("See to the finalizer's owner"),
			remedy.Disruptive("If the owner is gone for good, remove the finalizer; its clean-up is skipped",
				s.WorkloadCLI.On("patch", ref, removeItem("/metadata/finalizers", i, "", pod.Finalizers[i])...)),
		}
	case overdue:
		return fmt.Sprintf("should have ended at %s, and the drain waits for it", text.Moment(pod.DeletionTimestamp.Time)), []remedy.Option{
			remedy.Safe("Check the node's kubelet", s.WorkloadCLI.On("describe", ref)),
			remedy.Destructive("If the pod is surely dead, remove it; "+
				"should it still run, it and its successor can corrupt a volume that they share", kill()),
		}
	case grace >= longGrace && !drain.Finished(pod) && !drain.Platform(pod):
		wait := one(remedy.Safe("Allow for that in --timeout"))
		if pod.DeletionTimestamp == nil { // deleting it now would get past its budget
			return fmt.Sprintf("may take up to %s to shut down, and the drain waits for it", text.Duration(grace)), wait
		}
		const cutShort = "Cut it short; whatever it has not saved is lost, and it and its successor can corrupt a volume that they share"
		return fmt.Sprintf("may take until %s to shut down, and the drain waits for it", text.Moment(pod.DeletionTimestamp.Time)),
			append(wait, remedy.Destructive(cutShort, kill()))
	}
	return "", nil
}

const letItRunElsewhere = "Let the workload run on another node, or scale it to zero until the Machine is gone"

var podReturns = &check{
	id:      "pod-returns",
	summary: "An evicted pod comes straight back to the node",
	explanation: "A warning. Its template sets nodeName, or it tolerates the cordon and fits nowhere else. " +
		"It dies with the instance, and can make the drain start over.",
	target: func(s *scope, m *facts.Machine) {
		if !willEvict(s, m, facts.EvidenceWorkloads) {
			return
		}
		for _, pods := range byReason(podsOn(s.proposal, m, func(d *drain.Displaced) bool { return d.Fate == drain.Returns })) {
			s.report(model.Warning, m.Ref, "The successor of %s lands on this node again, since %s. "+
				"It dies with the instance, and can make the drain start over.",
				describePods(pods), pods[0].Reason).about(podRefs(pods)...).offer(remedy.Disruptive(letItRunElsewhere))
		}
	},
}

var lastReplica = &check{
	id:      "last-replica",
	summary: "A workload has all its ready pods on the Machines being deleted",
	explanation: "A warning: it is down until its pods start elsewhere. The platform's own guard, installer, catalog and stateless single pods, " +
		"and its pods that wait for the successor, are one info line.",
	target: func(s *scope, m *facts.Machine) {
		if !seesPods(s, m, facts.EvidenceWorkloads) {
			return
		}
		if pods := podsOn(s.proposal, m, func(d *drain.Displaced) bool { return s.prediction().GoesDark(d) && !s.isRoutine(d) }); len(pods) > 0 {
			addReplica := remedy.Safe("If that matters, add a replica on another node first")
			s.report(model.Warning, m.Ref, "This stops %s, and no other replica is ready, so there is an outage until a new pod has started.",
				describePods(pods)).
				about(podRefs(pods)...).offer(moveInstead(s.proposal, m, pods...), addReplica)
		}
		if pods := podsOn(s.proposal, m, s.isRoutine); len(pods) > 0 {
			s.report(model.Info, m.Ref, "As with any drain, %s will restart elsewhere or wait for a node.",
				text.Count(len(pods), "platform pod")).about(podRefs(pods)...)
		}
	},
}

var drainSkipped = &check{
	id:      "drain-skipped",
	summary: "There will be no drain, so pods die with the instance",
	explanation: "An error where the node works and `--skip-drain` is not given, as when an annotation was left on the Machine. " +
		"Otherwise a warning. It lists the pods. Budgets do not apply to them.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		past := m.Deletion != nil && m.Deletion.Stage > facts.StageDrain
		drains := drain.Drains(m, s.intent)
		surelyDrains := drains && m.Drain.MayBeSkipped == ""
		if surelyDrains && m.Deletion == nil && nodes.Ready(s.Nodes[m.Node]) {
			s.relyOn(m, facts.EvidenceReferences) // a Cluster or InfraMachine that is going skips the drain
		}
		if surelyDrains || past || !seesPods(s, m) {
			return
		}
		pods := podsOn(s.proposal, m, func(d *drain.Displaced) bool { return drain.Live(d.Pod) })
		if len(pods) == 0 {
			return
		}
		cause := "There is no drain, since " + cmp.Or(m.Drain.Skipped, "--skip-drain is given")
		if drains {
			cause = "There may be no drain, since " + m.Drain.MayBeSkipped
		}
		unasked := !s.intent.SkipDrain && m.Deletion == nil && nodes.Ready(s.Nodes[m.Node])
		severity := either(unasked, model.Error, model.Warning)
		finding := s.report(severity, m.Ref, "%s: %s will die without eviction, whatever any budget says.", cause, describePods(pods))
		finding.about(podRefs(pods)...)
		if unasked {
			finding.offer(restoreDrain(s.Snapshot, m), remedy.Disruptive("If the pods may die that way, add --skip-drain"))
		}
	},
}

func restoreDrain(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	key := m.API.SkipDrainAnnotation
	if _, annotated := m.Annotations[key]; annotated {
		return unannotate(s, remedy.Safe("Remove the annotation, so that the node is drained"), m.Ref, m.Annotations, key)
	}
	return remedy.Safe("Drain the node yourself first", s.WorkloadCLI.Admin("drain", m.Node, "--ignore-daemonsets"))
}

// willEvict is true if the drain of m is still to come. It reports the evidence that is missing, and the check goes on with the rest.
func willEvict(s *scope, m *facts.Machine, evidence ...facts.Evidence) bool {
	return drain.Drains(m, s.intent) && seesPods(s, m, evidence...)
}

// seesPods is true if m has a node whose pods matter.
func seesPods(s *scope, m *facts.Machine, evidence ...facts.Evidence) bool {
	if m.Node == "" {
		return false
	}
	s.require(m, facts.EvidenceNodes)
	if s.Nodes[m.Node] == nil {
		return false
	}
	s.require(m, append([]facts.Evidence{facts.EvidencePods, facts.EvidenceDrainRules}, evidence...)...)
	return true
}
