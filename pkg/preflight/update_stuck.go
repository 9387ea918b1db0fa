package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/pools"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/testimony"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	configNamespace = "openshift-machine-config-operator"
	// updateDrain is how long the daemon waits for a drain; heldDrain, how long one with a visible cause may pass for slow.
	updateDrain, heldDrain = time.Hour, 10 * time.Minute
)

var updateStuck = &check{
	id:      "update-stuck",
	summary: "What holds a Node's update now",
	explanation: "In `doctor`, a warning that names the stage, and the pod with its budget or webhook, or quotes the daemon's reason. " +
		"An update that is merely under way is quiet.",
	fleet: func(s *scope) {
		for _, node := range s.nodesInQuestion() {
			reportUpdate(s, node)
		}
	},
}

func reportUpdate(s *scope, node *corev1.Node) {
	if m := s.MachineOn(node.Name); m != nil && m.Deletion != nil {
		return
	}
	stage, c := updateWait(s.proposal, node)
	if c == nil {
		return
	}
	age := ""
	if since := nodes.CordonedAt(node); !since.IsZero() {
		age = ", " + text.Duration(s.Time.Sub(since)) + " after its cordon"
	}
	s.report(model.Warning, model.NodeRef(node.Name), "Its update is stuck at %s%s. %s", stage, age, c.message).
		about(c.related...).offer(c.options...)
}

// updateWait is nil for a Node that is not being updated, or whose update moves.
func updateWait(s *proposal, node *corev1.Node) (stage string, c *cause) {
	update, since := nodes.UpdateOf(node), nodes.CordonedAt(node)
	late := func(allowance time.Duration) bool { return !since.IsZero() && s.Time.Sub(since) > allowance }
	switch reboot := pools.RebootAllowance(s.Snapshot, node); {
	case update.Draining():
		return "the drain", updateDrainWait(s, node, update.Failing() || late(updateDrain), late(heldDrain))
	case update.Failing():
		message := "The daemon is " + update.State + ": " + text.Clip(cmp.Or(update.Reason, "it gives no reason"))
		return "the configuration", &cause{message: strings.TrimSuffix(message, ".") + ".", options: mendDaemon(s.Snapshot, node, update.Reason)}
	case update.UnderWay() && !nodes.Ready(node) && s.Time.Sub(nodes.Since(node)) > reboot:
		return "the reboot", &cause{message: "The Node " + describeUnready(s.Snapshot, node) + ".", options: one(watchReboot(s.Snapshot, node))}
	case update.UnderWay() && nodes.Ready(node) && late(updateDrain+reboot):
		return "the daemon's work", &cause{message: "The drain has ended, and the daemon says nothing.", options: one(readDaemon(s.Snapshot, node))}
	case !update.UnderWay() && update.Cordons() && node.Spec.Unschedulable && s.Time.Sub(nodes.Since(node)) > reboot:
		message := "Its configuration is Done, yet it stays cordoned: " + nodes.ConfigKey + "desiredDrain is " + update.Wish + "."
		return "the uncordon", &cause{message: message, options: one(readDaemon(s.Snapshot, node))}
	case update.UnderWay() && update.State == "Done" && isIgnored(s.Snapshot, node):
		return "the start", &cause{message: "It was chosen, and its daemon has not begun.", options: one(readDaemon(s.Snapshot, node))}
	}
	return "", nil
}

// isIgnored goes by the pool's clock, since nothing says when a Node was chosen. No other Node has moved for that long.
func isIgnored(s *facts.Snapshot, node *corev1.Node) bool {
	pool, _ := pools.ConfigPoolOf(s, node)
	if pool == nil || pool.UpdatingSince.IsZero() || s.Time.Sub(pool.UpdatingSince) < updateDrain {
		return false
	}
	for _, other := range s.Nodes {
		if s.Time.Sub(nodes.Since(other)) < updateDrain {
			return false
		}
	}
	return true
}

// updateDrainWait speaks of an overdue drain in any case, and of a slow one if a cause is seen that will not pass.
func updateDrainWait(s *proposal, node *corev1.Node, overdue, slow bool) *cause {
	own := s.propose(model.Intent{Targets: []model.Ref{model.NodeRef(node.Name)}})
	var c *cause
	if len(own.targets) > 0 {
		c = heldDrainOf(own, own.targets[0])
	}
	othersAway := slices.ContainsFunc(s.nodesInQuestion(), func(other *corev1.Node) bool { return other != node && nodes.UpdateOf(other).UnderWay() })
	switch {
	case c != nil && c.lasting && (c.patience == 0 || slow && !othersAway), c != nil && overdue:
	case !overdue:
		return nil
	default:
		c = &cause{message: "Nothing that was read shows what holds it."}
		if reason := cmp.Or(s.Unread(facts.EvidencePods, ""), s.Unread(facts.EvidenceBudgets, "")); reason != "" {
			c.message = "What holds it is not known, since " + reason + "."
		}
	}
	if said := s.DrainErrors[node.Name]; said != "" {
		c.message = "The operator says: " + strings.TrimSuffix(text.Clip(said), ".") + ". " + c.message
	}
	log := s.WorkloadCLI.On("logs", deploymentRef(configNamespace, "machine-config-controller"), "-c", "machine-config-controller", "--tail=100")
	if len(c.options) == 0 {
		c.options = one(remedy.Safe("Read the drain controller's log", log))
	}
	return c
}

// heldDrainOf has a patience unless the cause holds whatever else happens.
func heldDrainOf(s *proposal, m *facts.Machine) *cause {
	pods := s.prediction().On(m)
	for _, d := range pods {
		if len(d.Budgets) > 1 {
			return &cause{
				message: describeOverlap(d), related: append(budgetRefs(d), podRef(d.Pod)), options: separateBudgets(s.Snapshot, d), lasting: true,
			}
		}
	}
	if holds := slices.DeleteFunc(slices.Clone(s.prediction().Holds), func(h drain.Hold) bool { return h.Machine != m }); len(holds) > 0 {
		h := slices.MaxFunc(holds, func(a, b drain.Hold) int { return int(a.Wait - b.Wait) })
		c := &cause{message: describeHold(h), related: []model.Ref{budgetRef(h.Budget), podRef(h.Pod)}, lasting: h.Wait == drain.Forever}
		c.options = relaxBudget(s.Snapshot, s.prediction(), h.Budget, h.Pod)
		if !drain.NeverAllows(h.Budget) {
			c.patience = heldDrain
		}
		return c
	}
	if c := interceptWait(s, m, pods); c != nil {
		return c
	}
	for _, d := range pods {
		if why, options := lingers(s.Snapshot, d); why != "" && d.Pod.DeletionTimestamp != nil {
			return &cause{message: fmt.Sprintf("Pod %s %s.", podRef(d.Pod).Path(), why), related: []model.Ref{podRef(d.Pod)}, options: options}
		}
	}
	if len(pods) == 0 {
		return nil
	}
	message := "It has yet to remove " + describePods(pods) + "." + suspectWebhooks(s.Snapshot, pods) + unreachableNote(s.Snapshot, m)
	return &cause{message: message, related: podRefs(pods)}
}

func readDaemon(s *facts.Snapshot, node *corev1.Node) remedy.Option {
	pod := shell.Command(s.WorkloadCLI, "-n", configNamespace, "get", "pods", "-o", "name", "-l", "k8s-app=machine-config-daemon",
		"--field-selector", "spec.nodeName="+node.Name)
	logs := shell.Command(s.WorkloadCLI, "-n", configNamespace, "logs", "-c", "machine-config-daemon", "--tail=100")
	return remedy.Safe("Read its daemon's log", logs+" $("+pod+")")
}

func mendDaemon(s *facts.Snapshot, node *corev1.Node, reason string) []remedy.Option {
	advice := testimony.Advice(reason)
	switch {
	case strings.Contains(reason, "on-disk state"):
		advice = "Put what was changed on the Node back as its configuration has it; the daemon then goes on"
	case strings.Contains(reason, "can't reconcile"):
		advice = "Take back the MachineConfig with that change, which cannot be made in place"
	}
	if advice == "" {
		return one(readDaemon(s, node))
	}
	return one(remedy.Safe(advice, readDaemon(s, node).Commands...))
}

func watchReboot(s *facts.Snapshot, node *corev1.Node) remedy.Option {
	if m := s.MachineOn(node.Name); m != nil {
		return readConsole(s, m)
	}
	return remedy.Safe("Read its console, and check that it boots and reaches the API server")
}
