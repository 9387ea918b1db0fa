package preflight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// briefOutage is how long a node may be away before that is more than a restart or a hiccup.
const briefOutage = 5 * time.Minute

// staleState is how long a Machine may go on showing an instance as stopped after it has started again.
const staleState = 15 * time.Minute

var nodeUnhealthy = &check{
	id:      "node-unhealthy",
	summary: "A Node is not ready or unreachable, or its instance has stopped",
	explanation: "A warning in `doctor`, which says since when, and whether a health check will act. " +
		"Info for the first 5 minutes, while a new Node starts up or an update reboots it (20 minutes; 90 on bare metal), and in `delete`.",
	machine: func(s *scope, m *facts.Machine) {
		if m.Node == "" || m.Deletion != nil {
			return
		}
		node := s.Nodes[m.Node]
		stopped := provider.Stopped(m.Instance.State)
		switch {
		case node == nil && s.require(m, facts.EvidenceNodes):
		case node != nil && !nodes.Ready(node):
			reportUnready(s, m, node)
		case stopped && !justBecameReady(s.Snapshot, node):
			s.report(severityNow(s.proposal, false), m.Ref, "The provider reports this Machine's instance as %s.", m.Instance.State).
				offer(inspectInstance(s.Snapshot, m))
		}
	},
	fleet: func(s *scope) {
		if s.judging() {
			return
		}
		for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
			if node := s.Nodes[name]; !nodes.Ready(node) && s.MachineOn(name) == nil && !diagnosedElsewhere(s.Snapshot, node) {
				severity, ref := severityNow(s.proposal, isTransient(s.Snapshot, nil, node)), model.NodeRef(name)
				finding := s.report(severity, ref, "This Node %s.", describeUnready(s.Snapshot, node))
				finding.fix("Look at the Node", s.WorkloadCLI.On("describe", ref))
				if severity != model.Info && neverLinked(s.Snapshot, node) {
					finding.add("It has no Machine and no providerID: a Machine that is deleted before it is linked leaves its Node behind.")
					finding.alsoOffer(deleteNodeOption(s.Snapshot, node))
				}
			}
		}
	},
}

func neverLinked(s *facts.Snapshot, node *corev1.Node) bool {
	unclaimed := !slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return nodes.Unlinked(s, m) == node })
	othersHaveOne := slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return m.Node != "" && m.Instance.ProviderID != "" })
	return node.Spec.ProviderID == "" && nodes.Unreachable(node) && !nodes.HoldsEtcd(node) && unclaimed && othersHaveOne
}

// justBecameReady is true while a Machine may still show the state from before its Node came back. node may be nil.
func justBecameReady(s *facts.Snapshot, node *corev1.Node) bool {
	return node != nil && s.Time.Sub(nodes.Since(node)) <= staleState
}

// diagnosedElsewhere is true of a Node whose Machine was read along with another API's.
func diagnosedElsewhere(s *facts.Snapshot, node *corev1.Node) bool {
	manager, managed := s.NodeManagers[node.Name]
	return managed && !manager.Unseen && nodes.Manager(node) == ""
}

// severityNow is the severity of something that is wrong now. To a deletion it is context.
func severityNow(s *proposal, passing bool) model.Severity {
	return either(s.intent.Diagnose && !passing, model.Warning, model.Info)
}

// isTransient is true while a node that is not ready has good reason to be. m may be nil.
func isTransient(s *facts.Snapshot, m *facts.Machine, node *corev1.Node) bool {
	stopped := m != nil && provider.Stopped(m.Instance.State)
	if node == nil || stopped {
		return false
	}
	away, allowance := s.Time.Sub(nodes.Since(node)), drain.JoinAllowance(cmp.Or(m, &facts.Machine{}))
	starting := !nodes.Unreachable(node) && s.Time.Sub(node.CreationTimestamp.Time) < allowance
	updating := nodes.Updating(node) && away < allowance
	return away < briefOutage || starting || updating
}

func describeUnready(s *facts.Snapshot, node *corev1.Node) string {
	state := "not ready"
	if nodes.Unreachable(node) {
		state = "unreachable"
	}
	if nodes.Updating(node) {
		state += " during an update"
	}
	since := nodes.Since(node)
	if since.IsZero() {
		return "is " + state
	}
	return fmt.Sprintf("has been %s for %s, since %s", state, text.Duration(s.Time.Sub(since)), text.Moment(since))
}

func reportUnready(s *scope, m *facts.Machine, node *corev1.Node) {
	message := fmt.Sprintf("Node %s %s.", node.Name, describeUnready(s.Snapshot, node))
	if why := nodes.Complaint(node); why != "" {
		message += " Its kubelet says: " + strings.TrimSuffix(text.Clip(why), ".") + "."
	}
	if provider.Stopped(m.Instance.State) {
		message += " Its instance is " + m.Instance.State + "."
	}
	severity := severityNow(s.proposal, isTransient(s.Snapshot, m, node))
	if severity != model.Info && nodes.Updating(node) && nodes.Unreachable(node) {
		message += " It has not come back from its reboot. Its console or journal says why; a successor would get the same update."
	}
	finding := s.report(severity, m.Ref, "%s %s", message, describeRemediation(s.Snapshot, m, node)).about(model.NodeRef(node.Name))
	if severity == model.Info {
		return
	}
	look := remedy.Safe("Look at the Node", s.WorkloadCLI.On("describe", model.NodeRef(node.Name)))
	saving := []remedy.Option{look, inspectInstance(s.Snapshot, m), consoleOfSilent(s.Snapshot, m)}
	finding.offer(orGiveUp(s.Snapshot, m, "Give it up, and delete the Machine", saving...)...)
}

// consoleOfSilent applies to an instance that may run while its kubelet says nothing.
func consoleOfSilent(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	if !nodes.Unreachable(s.Nodes[m.Node]) || provider.Stopped(m.Instance.State) {
		return remedy.Option{}
	}
	return readConsole(s, m)
}

// describeRemediation says whether a health check will act on a Machine, as a sentence.
func describeRemediation(s *facts.Snapshot, m *facts.Machine, node *corev1.Node) string {
	if reason := s.Unread(facts.EvidenceHealthChecks, ""); reason != "" {
		return "Whether a health check will act is not known, since " + reason + "."
	}
	verdict := "No health check covers it."
	for _, hc := range s.HealthChecks {
		if !hc.Selector.Matches(labels.Set(m.Labels)) {
			continue
		}
		timeout, matches := timeoutFor(hc, node)
		if why := holdsBack(s, hc, m, matches); why != "" {
			verdict = fmt.Sprintf("Health check %s will not act: %s.", hc.Name, why)
		} else if left := timeout - s.Time.Sub(nodes.Since(node)); left > 0 {
			return fmt.Sprintf("Health check %s will remediate it in %s.", hc.Name, text.Duration(left))
		} else {
			return fmt.Sprintf("Health check %s should be remediating it by now.", hc.Name)
		}
	}
	return verdict
}

func timeoutFor(hc facts.HealthCheck, node *corev1.Node) (timeout time.Duration, matches bool) {
	for _, c := range hc.Conditions {
		if c.Type == corev1.NodeReady && c.Status == nodes.Status(node) {
			return c.Timeout, true
		}
	}
	return 0, false
}

// holdsBack says why a health check leaves an unhealthy Machine alone; empty if it does not.
func holdsBack(s *facts.Snapshot, hc facts.HealthCheck, m *facts.Machine, matches bool) string {
	expected, unhealthy := countUnhealthy(s, hc)
	limit, arithmetic := allowance(hc, expected)
	_, exempt := m.Annotations[skipRemediation]
	switch {
	case hc.Paused || m.Fault(facts.FaultPaused) != nil:
		return "it is paused"
	case !matches:
		return "it has no condition for this state"
	case exempt:
		return "the Machine has annotation " + skipRemediation
	case unhealthy > limit:
		return fmt.Sprintf("%d are unhealthy, and %s", unhealthy, arithmetic)
	case unhealthy < hc.MinUnhealthy:
		return fmt.Sprintf("it acts only once %d are unhealthy", hc.MinUnhealthy)
	case m.Owner.Name == "" && !hc.HasTemplate && hc.Annotations[strategyKey] != externalBareMetal:
		return "the Machine has no owner to replace it"
	case s.Controller.Down != "":
		return "the controller is down"
	}
	return ""
}

func isCordoned(node *corev1.Node) bool { return node != nil && node.Spec.Unschedulable }

// unreachableNote says so of a Machine's node, after a space; empty if it is not.
func unreachableNote(s *facts.Snapshot, m *facts.Machine) string {
	node := s.Nodes[m.Node]
	if !nodes.Unreachable(node) {
		return ""
	}
	if since := nodes.Since(node); !since.IsZero() {
		return fmt.Sprintf(" Node %s has been unreachable since %s.", node.Name, text.Moment(since))
	}
	return fmt.Sprintf(" Node %s is unreachable.", node.Name)
}
