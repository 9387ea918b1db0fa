package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	strategyKey       = "machine.openshift.io/remediation-strategy"
	externalBareMetal = "external-baremetal"
	skipRemediation   = "cluster.x-k8s.io/skip-remediation"

	useTemplate = "For anything but deletion, set spec.remediationTemplate"
	remediates  = "unhealthy Machines are then deleted, with their local data"
)

// eachHealthCheck visits them all, or with targets only those that select one.
func eachHealthCheck(judge func(*scope, facts.HealthCheck)) func(*scope) {
	return func(s *scope) {
		s.require(nil, facts.EvidenceHealthChecks)
		for _, hc := range s.HealthChecks {
			if !s.judging() || len(selected(hc, s.targets)) > 0 {
				judge(s, hc)
			}
		}
	}
}

func selected(hc facts.HealthCheck, machines []*facts.Machine) []*facts.Machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m *facts.Machine) bool { return !hc.Selector.Matches(labels.Set(m.Labels)) })
}

var mhcStrategy = &check{
	id:      "mhc-strategy",
	summary: "A health check's remediation strategy does not do what it says",
	explanation: "A warning. The controller knows one strategy, `" + strategyKey + ": " + externalBareMetal + "`, and only bare metal acts on it. " +
		"Any other spelling silently means deletion.",
	fleet: whereStrategiesExist(eachHealthCheck(func(s *scope, hc facts.HealthCheck) {
		if hc.HasTemplate {
			return
		}
		if hc.Annotations[strategyKey] == externalBareMetal {
			judgeExternalStrategy(s, hc)
			return
		}
		for _, key := range slices.Sorted(maps.Keys(hc.Annotations)) {
			if looksLikeStrategy(key) || hc.Annotations[key] == externalBareMetal {
				remove := unannotate(s.Snapshot, remedy.Safe("If deletion is what you want, remove the annotation"), hc.Ref, hc.Annotations, key)
				s.report(model.Warning, hc.Ref, "The controller ignores annotation %s: %s, so this health check deletes unhealthy Machines. "+
					"The only strategy today is %s: %s, which works on bare metal only.", key, hc.Annotations[key], strategyKey, externalBareMetal).
					offer(remedy.Safe(useTemplate), remove)
			}
		}
	})),
}

// looksLikeStrategy is true of an annotation key that was probably meant to be strategyKey.
func looksLikeStrategy(key string) bool {
	name := key[strings.LastIndex(key, "/")+1:]
	misspelt := text.Nearest(name, []string{"remediation-strategy"}) != "" && len(name) > len("remediation")
	return name == "strategy" || misspelt
}

func whereStrategiesExist(judge func(*scope)) func(*scope) {
	return func(s *scope) {
		if len(s.Machines) == 0 || s.Machines[0].API.RemediationStrategies {
			judge(s)
		}
	}
}

func judgeExternalStrategy(s *scope, hc facts.HealthCheck) {
	elsewhere := s.Cluster.Platform != "" && s.Cluster.Platform != "BareMetal"
	if machines := selected(hc, s.Machines); len(machines) > 0 {
		elsewhere = slices.ContainsFunc(machines, func(m *facts.Machine) bool { return m.Instance.Provider != provider.BareMetal })
	} else {
		s.require(nil, facts.EvidenceIdentity)
	}
	if elsewhere {
		remove := unannotate(s.Snapshot, remedy.Destructive("Remove the annotation; "+remediates), hc.Ref, hc.Annotations, strategyKey)
		s.report(model.Warning, hc.Ref, "Only the bare-metal provider acts on strategy %s. "+
			"Here an unhealthy Machine is annotated and then left as it is.", externalBareMetal).offer(remedy.Safe(useTemplate), remove)
	}
}

// countUnhealthy is the controller's own count where it has made one.
func countUnhealthy(s *facts.Snapshot, hc facts.HealthCheck) (expected, unhealthy int) {
	if hc.Counted && !hc.Paused {
		return hc.Expected, hc.Expected - hc.Healthy
	}
	for _, m := range selected(hc, s.Machines) {
		expected++
		if !isHealthy(s, m) && s.Unread(facts.EvidenceNodes, "") == "" {
			unhealthy++
		}
	}
	return expected, unhealthy
}

func isHealthy(s *facts.Snapshot, m *facts.Machine) bool {
	return m.Deletion == nil && m.Error == "" && nodes.Ready(s.Nodes[m.Node])
}

// allowance works out maxUnhealthy as the controller does, and shows the arithmetic.
func allowance(hc facts.HealthCheck, expected int) (int, string) {
	limit := hc.MaxUnhealthy
	if n, err := strconv.Atoi(limit.String()); err == nil {
		return n, fmt.Sprintf("maxUnhealthy is %d", n)
	}
	n, _ := intstr.GetScaledValueFromIntOrPercent(&limit, expected, false)
	return n, fmt.Sprintf("maxUnhealthy is %s of %d, which rounds down to %d", limit.String(), expected, n)
}

var mhcBlocked = &check{
	id:      "mhc-blocked",
	summary: "A health check remediates nothing",
	explanation: "A warning if more Machines are unhealthy than maxUnhealthy allows, or if a percentage rounds down to zero. " +
		"Deleting and nodeless Machines count as unhealthy. A paused health check is info.",
	fleet: eachHealthCheck(func(s *scope, hc facts.HealthCheck) {
		if !hc.Counted && !hc.Paused && !s.require(nil, facts.EvidenceMachines) {
			return
		}
		expected, unhealthy := countUnhealthy(s.Snapshot, hc)
		limit, arithmetic := allowance(hc, expected)
		switch {
		case hc.Paused:
			s.report(model.Info, hc.Ref, "This health check is paused, and remediates nothing.")
		case unhealthy > limit:
			raise := raiseLimit(s.Snapshot, remedy.Destructive("Raise the limit; all "+remediates), hc, unhealthy)
			s.report(model.Warning, hc.Ref, "Remediation is held back: %d of %d Machines are unhealthy, and %s.", unhealthy, expected, arithmetic).
				offer(remedy.Safe("Look for a common cause, and repair the Machines by hand"), raise)
		case limit == 0 && expected > 0 && !hc.Stock && strings.HasSuffix(hc.MaxUnhealthy.String(), "%") && hc.MaxUnhealthy.String() != "0%":
			s.report(model.Warning, hc.Ref, "This health check can never remediate: %s, so the first unhealthy Machine blocks it.", arithmetic).
				offer(raiseLimit(s.Snapshot, remedy.Disruptive("Give it a number; it then deletes a Machine that becomes unhealthy"), hc, 1))
		}
	}),
}

// raiseLimit completes an option with the steps that set a health check's limit.
func raiseLimit(s *facts.Snapshot, option remedy.Option, hc facts.HealthCheck, limit int) remedy.Option {
	if hc.Stock {
		return remedy.Option{}
	}
	if hc.LimitField == "" {
		return option.Then(s.CLI.On("edit", hc.Ref))
	}
	set := func(limit intstr.IntOrString) string {
		patch := jsonOf(limit)
		for _, field := range slices.Backward(strings.Split(hc.LimitField, ".")) {
			patch = `{"` + field + `":` + patch + `}`
		}
		return s.CLI.On("patch", hc.Ref, mergePatch(patch)...)
	}
	return option.Then(set(intstr.FromInt(limit))).UndoneBy(set(hc.MaxUnhealthy))
}

var mhcSelector = &check{
	id:      "mhc-selector",
	summary: "A health check selects no Machine, or every one",
	explanation: "A warning. The selector matches the labels of Machines, not of Nodes; an empty one takes in the control plane. " +
		"The built-in spot handler, a managed service's own, and a check for a MachineSet that is scaled to zero, are normal.",
	fleet: eachHealthCheck(func(s *scope, hc facts.HealthCheck) {
		machines := selected(hc, s.Machines)
		mixed := slices.ContainsFunc(machines, func(m *facts.Machine) bool { return m.ControlPlane() }) &&
			slices.ContainsFunc(machines, func(m *facts.Machine) bool { return !m.ControlPlane() })
		forEmptySet := slices.ContainsFunc(s.Sets, func(set *facts.Set) bool { return hc.Selector.Matches(labels.Set(set.Labels)) })
		selectsAll := mixed && len(machines) == len(s.Machines)
		switch {
		case hc.Selector.Empty() || selectsAll:
			s.report(model.Warning, hc.Ref, "This health check selects every Machine, the control plane included, and may delete any of them.").
				fix("Narrow its selector", s.CLI.On("edit", hc.Ref))
		case len(machines) > 0 || hc.Expected > 0 || hc.Stock || forEmptySet:
		case s.require(nil, facts.EvidenceMachines):
			s.report(model.Warning, hc.Ref, "Selector %s matches no Machine, so this health check protects nothing.", hc.Selector).
				fix("Select by the labels of Machines, not of Nodes", s.CLI.On("edit", hc.Ref))
		}
	}),
}

var mhcOverlap = &check{
	id:          "mhc-overlap",
	summary:     "Two health checks select the same Machines",
	explanation: "A warning. Each acts alone, so the stricter timeout and the looser maxUnhealthy win. The built-in spot handler is left out.",
	fleet: eachHealthCheck(func(s *scope, hc facts.HealthCheck) {
		for _, other := range s.HealthChecks {
			bothStock := hc.Stock && other.Stock
			if other.Name <= hc.Name || bothStock || isSpotHandler(hc) || isSpotHandler(other) || hc.Paused || other.Paused {
				continue
			}
			if both := selected(other, selected(hc, s.Machines)); len(both) > 0 {
				list, _ := listMachines(both)
				s.report(model.Warning, hc.Ref, "Health check %s also selects %s. Each acts alone, so neither one's maxUnhealthy protects them.",
					other.Name, list).about(other.Ref).fix("Make their selectors disjoint", s.CLI.On("edit", other.Ref))
			}
		}
	}),
}

// isSpotHandler is true of the built-in health check for instances that are about to be taken away in any case.
func isSpotHandler(hc facts.HealthCheck) bool { return hc.Name == "machine-api-termination-handler" }

var usualConditions = []string{"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "Terminating"}

var mhcConditions = &check{
	id:          "mhc-conditions",
	summary:     "A health check's condition can never match",
	explanation: "A warning. Types and statuses are case-sensitive and nothing validates them. A type that some Node reports is accepted.",
	fleet: eachHealthCheck(func(s *scope, hc facts.HealthCheck) {
		reported := map[corev1.NodeConditionType]bool{}
		for _, node := range s.Nodes {
			for _, c := range node.Status.Conditions {
				reported[c.Type] = true
			}
		}
		for _, c := range hc.Conditions {
			var fault string
			meant := text.Nearest(string(c.Type), usualConditions)
			switch {
			case !slices.Contains([]corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown}, c.Status):
				fault = "a status is True, False or Unknown, with that capital"
			case reported[c.Type] || meant == string(c.Type) || hc.Stock:
			case meant != "":
				fault = "the type is spelt " + meant
			case s.require(nil, facts.EvidenceNodes):
				fault = "no Node reports that type"
			}
			if fault != "" {
				s.report(model.Warning, hc.Ref, "Condition %s=%s can never match: %s.", c.Type, c.Status, fault).
					fix("Correct it", s.CLI.On("edit", hc.Ref))
			}
		}
	}),
}

var mhcImpact = &check{
	id:          "mhc-impact",
	summary:     "The deletion would stop a health check from remediating",
	explanation: "A warning. A deleting Machine counts as unhealthy, and so does its successor until that has a Node.",
	target: func(s *scope, m *facts.Machine) {
		if m.Deletion != nil || !s.require(m, facts.EvidenceHealthChecks) {
			return
		}
		inFlight := s.inFlight(m)
		if s.intent.Together {
			inFlight = s.targets
		}
		for _, hc := range s.HealthChecks {
			expected, unhealthy := countUnhealthy(s.Snapshot, hc)
			unhealthy = max(unhealthy-awaitedSuccessors(s.proposal, hc), 0)
			if limit, _ := allowance(hc, expected); hc.Paused || unhealthy > limit || limit == 0 || !hc.Selector.Matches(labels.Set(m.Labels)) {
				continue
			}
			for _, target := range selected(hc, inFlight) {
				if isHealthy(s.Snapshot, target) {
					unhealthy++
				}
				replacedAtOnce := s.Set(target.Owner) != nil && !s.resizesSet() && !m.API.ReplacesAfterDeletion
				if replacedAtOnce && target.Deletion == nil {
					expected, unhealthy = expected+1, unhealthy+1
				}
			}
			if limit, arithmetic := allowance(hc, expected); unhealthy > limit {
				s.report(model.Warning, m.Ref, "During this deletion health check %s remediates nothing: "+
					"%d of %d Machines will count as unhealthy, and %s.",
					hc.Name, unhealthy, expected, arithmetic).about(hc.Ref).fix("Keep an eye on its other Machines until the deletion has ended")
			}
		}
	},
}

// awaitedSuccessors counts the Machines that are starting, and that a resumed replace waits for before it deletes any.
func awaitedSuccessors(s *proposal, hc facts.HealthCheck) int {
	machines := selected(hc, s.Machines)
	tallyLags := hc.Counted && hc.Expected < len(machines) // so it may not hold them
	if s.Unread(facts.EvidenceNodes, "") != "" || tallyLags {
		return 0
	}
	awaited := 0
	for _, m := range machines {
		marker := machineset.GrownBy(s.Set(m.Owner), m.Ref)
		ours := s.intent.Operation == model.Replace && marker != nil && slices.Contains(s.intent.Targets, marker.Machine)
		if ours && m.Deletion == nil && m.Error == "" && !isHealthy(s.Snapshot, m) {
			awaited++
		}
	}
	return awaited
}
