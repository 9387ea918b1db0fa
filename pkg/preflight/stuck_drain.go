package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/operator"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/testimony"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// drainWait tries what was said, and then what can be inferred, from the most certain to the least.
func drainWait(s *proposal, m *facts.Machine) *cause {
	var pods []*drain.Displaced
	if drain.Drains(m, model.Intent{}) {
		pods = s.currentDrains().On(m)
	}
	if len(pods) == 0 { // before 4.11 no condition marks the drain's end
		if c := providerWait(s.Snapshot, m); c != nil {
			return c
		}
	}
	c := cmp.Or(
		cordonWait(s, m), refusalWait(s, m, pods), alsoHeld(s, m, pods, cmp.Or(failureWait(s.Snapshot, m, pods), startWait(s.Snapshot, m))),
		budgetWait(s, m, pods), interceptWait(s, m, pods), returnWait(s, pods), lingerWait(s.Snapshot, pods),
		unseenWait(s.Snapshot, m), queueWait(s, m, pods), evictionWait(s.Snapshot, m, pods), retryWait(s.Snapshot, m, pods),
	)
	node := s.Nodes[m.Node]
	switch {
	case c != nil:
	case len(ctrllog.Pods(m.Deletion.Message)) > 0:
		c = namedWait(s.Snapshot, m, len(pods) == 0 && isCordoned(node))
		c.message += suspectWebhooks(s.Snapshot, pods)
	case len(pods) > 0:
		c = &cause{message: "The controller has yet to evict " + describePods(pods) + "." + suspectWebhooks(s.Snapshot, pods), related: podRefs(pods)}
	case isCordoned(node) && s.Unread(facts.EvidencePods, "") == "" && !testimony.NamesFailure(m.Deletion.Message):
		c = &cause{message: "Every pod has left the node, which the controller has yet to notice."}
	default:
		c = silentWait(s.Snapshot, m)
	}
	c.message += unreachableNote(s.Snapshot, m)
	return c
}

// namedWait quotes a controller that waits for a pod which should not hold it, by all that can be seen.
func namedWait(s *facts.Snapshot, m *facts.Machine, isEmpty bool) *cause {
	named := ctrllog.Pods(m.Deletion.Message)[0]
	ref := model.Ref{Kind: "Pod", Namespace: named.Namespace, Name: named.Name}
	c := &cause{message: fmt.Sprintf("The controller waits for pod %s: %s.", ref.Path(), text.Clip(named.Why)), related: []model.Ref{ref}}
	i := slices.IndexFunc(s.Pods, func(pod *corev1.Pod) bool { return podRef(pod) == ref })
	if isEmpty && i < 0 && !s.Offline && s.Unread(facts.EvidencePods, "") == "" {
		return &cause{message: "Every pod has left the node since the controller last looked, when it waited for " + ref.Path() + "."}
	}
	c.options = one(remedy.Safe("Look at the pod", s.WorkloadCLI.On("describe", ref)))
	if i >= 0 && drain.Finished(s.Pods[i]) {
		c.message += " It has finished, and the controller waits until it is gone."
		c.options = append(c.options, remedy.Destructive("Delete it; its logs are lost", s.WorkloadCLI.On("delete", ref)))
	}
	return c
}

func cordonWait(s *proposal, m *facts.Machine) *cause {
	peers := cordonedPeers(s.Snapshot, m)
	nodeUnread := s.Nodes[m.Node] == nil && s.Unread(facts.EvidenceNodes, "") != ""
	if entry := loggedSince(s.Snapshot, m, m.Node, ctrllog.OtherCordoned); entry != nil && nodeUnread {
		peers = []string{entry.Detail}
	}
	if len(peers) == 0 || !drain.Drains(m, model.Intent{}) {
		return nil
	}
	c := &cause{
		message: fmt.Sprintf("The controller will not drain a control-plane node while another, %s, is cordoned.", peers[0]),
		related: []model.Ref{model.NodeRef(peers[0])},
	}
	if !s.currentDrains().Leaving(peers[0]) {
		c.lasting, c.options = true, withNudge(s.Snapshot, m, one(uncordonOption(s.Snapshot, peers[0])))
	}
	return c
}

// withNudge ends each option that changes something with a nudge, where the controller backs off.
func withNudge(s *facts.Snapshot, m *facts.Machine, options []remedy.Option) []remedy.Option {
	if !m.API.SerialDrains {
		return options
	}
	for i, option := range options {
		if len(option.Undo) > 0 || option.Risk == model.Disruptive {
			options[i] = option.Then(nudge(s, m))
		}
	}
	return options
}

// failureWait quotes an eviction that failed for a reason that neither a budget nor a webhook gave.
func failureWait(s *facts.Snapshot, m *facts.Machine, pods []*drain.Displaced) *cause {
	for _, d := range pods {
		if refusal := refusalOf(s, m, d.Pod); refusal != nil && refusal.Webhook() == "" && drain.Live(d.Pod) {
			return &cause{
				message: fmt.Sprintf("The eviction of pod %s fails, says the controller: %s.", podRef(d.Pod).Path(), text.Clip(refusal.Why)),
				related: []model.Ref{podRef(d.Pod)}, options: one(mendAndRetry(s, m)),
			}
		}
	}
	return nil
}

// startWait quotes an error that concerns no pod, for as long as the drain has not got as far as the cordon.
func startWait(s *facts.Snapshot, m *facts.Machine) *cause {
	failure, node := drainError(s, m), s.Nodes[m.Node]
	if failure == "" || node == nil || node.Spec.Unschedulable || !ctrllog.NamesCause(failure) || len(ctrllog.Pods(failure)) > 0 {
		return nil
	}
	return &cause{message: "The drain cannot begin, says the controller: " + text.Clip(failure) + ".", options: one(mendAndRetry(s, m))}
}

// alsoHeld adds to a quoted error, which may pass, a budget that will not. quoted may be nil.
func alsoHeld(s *proposal, m *facts.Machine, pods []*drain.Displaced, quoted *cause) *cause {
	held := budgetWait(s, m, pods)
	if quoted == nil || held == nil || !held.lasting {
		return quoted
	}
	held.message = quoted.message + " Besides: " + held.message
	held.options = append(quoted.options, held.options...)
	return held
}

func mendAndRetry(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	if !m.API.SerialDrains {
		return remedy.Safe("Fix what the error names; the controller keeps trying", controllerLog(s))
	}
	return remedy.Safe("Fix what the error names, and have the controller try again at once", nudge(s, m))
}

// cameBack is true of a pod that was put on the node during the deletion, and that no cordon keeps away.
func cameBack(s *proposal, d *drain.Displaced) bool {
	if !d.Pod.CreationTimestamp.After(d.Machine.Deletion.RequestedAt) {
		return false
	}
	workload := s.currentDrains().Workload(d.Pod)
	pinned := workload != nil && workload.Node != ""
	return pinned || drain.ToleratesCordon(d.Pod)
}

func returnWait(s *proposal, pods []*drain.Displaced) *cause {
	returned := slices.DeleteFunc(slices.Clone(pods), func(d *drain.Displaced) bool { return !cameBack(s, d) })
	if len(returned) == 0 || len(returned) < len(pods) {
		return nil
	}
	return &cause{
		message: "The drain starts over, since the cordon does not keep " + describePods(returned) + " from coming back to the node.",
		related: podRefs(returned), options: one(remedy.Disruptive(letItRunElsewhere)),
	}
}

func budgetWait(s *proposal, m *facts.Machine, pods []*drain.Displaced) *cause {
	for _, d := range pods {
		if len(d.Budgets) > 1 {
			return &cause{
				message: describeOverlap(d),
				related: append(budgetRefs(d), podRef(d.Pod)),
				options: withNudge(s.Snapshot, m, separateBudgets(s.Snapshot, d)),
				lasting: m.Drain.Timeout == 0,
			}
		}
	}
	holds := slices.DeleteFunc(slices.Clone(s.currentDrains().Holds), func(h drain.Hold) bool { return h.Machine != m })
	if len(holds) == 0 {
		return nil
	}
	h := slices.MaxFunc(holds, func(a, b drain.Hold) int { return int(a.Wait - b.Wait) })
	c := &cause{
		message:  describeHold(h),
		related:  []model.Ref{budgetRef(h.Budget), podRef(h.Pod)},
		lasting:  h.Wait == drain.Forever,
		patience: drain.JoinAllowance(m),
	}
	// A budget without an operator can wait for another budget's.
	if owner := operator.OfBudget(h.Budget, h.Pod); owner != nil && h.Wait == drain.ForOperator {
		c.patience = owner.Patience
		if kind, why := migrationOf(s.Snapshot, h.Pod); kind == impossibleMigration {
			c.message, c.lasting = why, true
		}
	}
	if h.Wait >= drain.ForOperator {
		c.options = withNudge(s.Snapshot, m, relaxBudget(s.Snapshot, s.currentDrains(), h.Budget, h.Pod))
	}
	if h.Wait >= drain.Uncertain && m.API.SerialDrains {
		c.message += " Once that is fixed, the controller may take up to 17 minutes to try again, unless the Machine is updated."
	}
	return c
}

func lingerWait(s *facts.Snapshot, pods []*drain.Displaced) *cause {
	for _, d := range pods {
		waitedFor := d.Pod.DeletionTimestamp != nil || d.Awaited
		if why, options := lingers(s, d); why != "" && waitedFor {
			c := &cause{message: fmt.Sprintf("Pod %s %s.", podRef(d.Pod).Path(), why), related: []model.Ref{podRef(d.Pod)}, options: options}
			if end := d.Pod.DeletionTimestamp; end != nil {
				c.lasting, c.patience = s.Time.Sub(end.Time) > terminationSlack, max(end.Sub(d.Machine.Deletion.Since), 0)+terminationSlack
			}
			return c
		}
	}
	return nil
}

// unseenWait names the pod from the controller's own words, where that pod or its budgets could not be read.
func unseenWait(s *facts.Snapshot, m *facts.Machine) *cause {
	for _, pod := range ctrllog.Pods(drainError(s, m)) {
		reason := cmp.Or(
			s.Unread(facts.EvidencePods, pod.Namespace),
			s.Unread(facts.EvidenceBudgets, pod.Namespace),
			s.Unread(facts.EvidenceNodes, ""),
		)
		if reason == "" {
			continue
		}
		ref := model.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
		what := "cannot be evicted, most likely because of a disruption budget"
		switch refusal := refusalOf(s, m, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}); {
		case pod.Evicted:
			what = "was evicted but has not ended"
		case refusal != nil:
			what = "cannot be evicted: " + text.Clip(refusal.Why)
		case loggedSince(s, m, pod.Name, ctrllog.EvictionRefused) != nil:
			what = "cannot be evicted because of a disruption budget"
		}
		fetch := shell.Command(s.WorkloadCLI, "-n", pod.Namespace, "get", "pods,poddisruptionbudgets", "-o", "wide")
		if s.Offline {
			fetch = shell.Command([]string{"oc", "adm", "inspect"}, "ns/"+pod.Namespace, "node/"+m.Node)
		}
		return &cause{
			message: fmt.Sprintf("The controller reports that pod %s %s. More cannot be said, since %s.", ref.Path(), what, reason),
			related: []model.Ref{ref}, lasting: !pod.Evicted, options: one(remedy.Safe("Fetch the rest of the evidence", fetch)),
		}
	}
	if reason := cmp.Or(s.Unread(facts.EvidenceNodes, ""), s.Unread(facts.EvidencePods, "")); reason != "" && m.Deletion.Message != "" {
		return &cause{message: fmt.Sprintf("The controller says: %s. More cannot be said: %s.", text.Clip(m.Deletion.Message), reason)}
	}
	return nil
}

// queueWait applies to a drain that has not begun while another has.
func queueWait(s *proposal, m *facts.Machine, pods []*drain.Displaced) *cause {
	begun := isCordoned(s.Nodes[m.Node]) && len(pods) > 0
	if !m.API.SerialDrains || begun {
		return nil
	}
	for _, other := range s.Machines {
		draining := other.Deletion != nil && other.Deletion.Stage == facts.StageDrain
		if other != m && draining && isCordoned(s.Nodes[other.Node]) && len(s.currentDrains().On(other)) > 0 {
			const message = "It is queued: the controller drains one Machine at a time, and is busy with %s, for 20 seconds an attempt."
			return &cause{message: fmt.Sprintf(message, other.Name), related: []model.Ref{other.Ref}}
		}
	}
	return nil
}

// evictionWait covers the waits of a drain that is merely slow.
func evictionWait(s *facts.Snapshot, m *facts.Machine, pods []*drain.Displaced) *cause {
	for _, d := range pods {
		if len(d.Budgets) == 1 && d.Budgets[0].Status.DisruptionsAllowed == 0 && drain.Ready(d.Pod) {
			budget, pod := budgetRef(d.Budgets[0]), podRef(d.Pod)
			return &cause{
				message: fmt.Sprintf("Pod %s waits for budget %s, until an evicted pod's successor is ready.", pod.Path(), budget.Path()),
				related: []model.Ref{budget, pod},
			}
		}
	}
	if ending := slices.DeleteFunc(slices.Clone(pods), func(d *drain.Displaced) bool { return d.Pod.DeletionTimestamp == nil }); len(ending) > 0 {
		c := &cause{message: "It waits for " + describePods(ending) + " to shut down.", related: podRefs(ending)}
		if nodes.Status(s.Nodes[m.Node]) == corev1.ConditionFalse {
			c.message += " The node is not ready, so its kubelet may never confirm that."
		}
		if nodes.Unreachable(s.Nodes[m.Node]) {
			c.message += " No kubelet confirms that; the grace period ends at " + text.Moment(ending[0].Pod.DeletionTimestamp.Time) + "."
			c.options = []remedy.Option{remedy.Safe("Start the kubelet again, if the instance runs"), declareOutOfService(s, m)}
		}
		return c
	}
	return nil
}

// retryWait quotes the last attempt's error, and falls back on a backoff only if that names no cause which may still hold.
func retryWait(s *facts.Snapshot, m *facts.Machine, pods []*drain.Displaced) *cause {
	failure := drainError(s, m)
	if failure == "" {
		return nil
	}
	// What it says of pods that are gone, or of a webhook that is, was tried before.
	mayStillHold := ctrllog.NamesCause(failure) && len(ctrllog.Pods(failure)) == 0
	if suspects := suspectWebhooks(s, pods); mayStillHold || suspects != "" || !m.API.SerialDrains {
		return &cause{message: "The last attempt failed: " + text.Clip(failure) + "." + suspects, options: one(mendAndRetry(s, m))}
	}
	return &cause{
		message: "Nothing visible holds the drain now, so the controller is probably sitting out a backoff, of up to 17 minutes. " +
			"Its last attempt failed: " + text.Clip(failure),
		options:  one(remedy.Safe("Any update to the Machine makes it try again at once", nudge(s, m))),
		patience: 20 * time.Minute,
	}
}
