package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/operator"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var evictionWebhook = &check{
	id:      "eviction-webhook",
	summary: "An admission webhook has a say in the drain's evictions",
	explanation: "Info for a webhook on `pods/eviction` that covers one of the pods, " +
		"and a warning where its operator is known to hold that pod for a time. " +
		"An error for a KubeVirt virtual machine that must migrate and cannot. Unknown for one with match conditions.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		if !willEvict(s, m) {
			return
		}
		if reason := s.Unread(facts.EvidenceWebhooks, ""); reason != "" { // they raise no error, so this stops nothing
			s.reportUnread(m.Ref, reason)
		}
		pods := podsOn(s.proposal, m, func(d *drain.Displaced) bool { return drain.Live(d.Pod) && !d.Awaited })
		pods = slices.DeleteFunc(pods, func(d *drain.Displaced) bool { return reportVirtualMachine(s, d) })
		for _, webhook := range s.Webhooks {
			reportWebhook(s, m.Ref, webhook, pods)
		}
	},
}

func reportWebhook(s *scope, object model.Ref, webhook facts.EvictionWebhook, pods []*drain.Displaced) {
	var covered, held []*drain.Displaced
	for _, d := range pods {
		if webhook.Exempt[d.Pod.Namespace] {
			continue
		}
		covered = append(covered, d)
		if owner := operator.OfWebhook(webhook.Name, d.Pod); owner != nil && owner != operator.KubeVirt {
			held = append(held, d)
		}
	}
	switch {
	case len(held) > 0:
		owner := operator.OfWebhook(webhook.Name, held[0].Pod)
		s.report(model.Warning, object, "Webhook %s holds %s for now: %s.", webhook.Name, describePods(held), owner.Intercepts).
			about(webhook.Configuration).about(podRefs(held)...)
	case len(covered) > 0 && webhook.Conditional:
		s.report(model.Unknown, object, "Webhook %s has match conditions, so it is not known whether it has a say in the eviction of %s.",
			webhook.Name, describePods(covered)).about(webhook.Configuration).offer(inspectWebhook(s.Snapshot, webhook.Name))
	case len(covered) > 0:
		outage := ""
		if webhook.FailsClosed {
			outage = " While it is down, they all fail."
		}
		s.report(either(s.intent.Upgrade, model.Warning, model.Info), object, "Webhook %s is asked about the eviction of %s, and may refuse.%s",
			webhook.Name, describePods(covered), outage).
			about(webhook.Configuration).about(podRefs(covered)...)
	}
}

// migration is what KubeVirt does when a virtual machine's pod is evicted.
type migration int

const (
	// noMigration is for any other pod, and for a virtual machine that is just shut down.
	noMigration migration = iota
	unseenMigration
	liveMigration
	impossibleMigration
)

// migrationOf also words the case, as a sentence.
func migrationOf(s *facts.Snapshot, pod *corev1.Pod) (migration, string) {
	ref := operator.VirtualMachineOf(pod)
	if ref.Name == "" {
		return noMigration, ""
	}
	subject := "Virtual machine " + ref.Path()
	i := slices.IndexFunc(s.VirtualMachines, func(vm facts.VirtualMachine) bool { return vm.Path() == ref.Path() })
	if i < 0 {
		reason := cmp.Or(s.Unread(facts.EvidenceVirtualMachines, ref.Namespace), "its VirtualMachineInstance was not found")
		return unseenMigration, fmt.Sprintf("%s may have to migrate before its pod can be evicted. Whether it can is not known, since %s.",
			subject, reason)
	}
	switch vm := s.VirtualMachines[i]; {
	case vm.EvictionStrategy == "LiveMigrate" && vm.Immovable != "":
		return impossibleMigration, fmt.Sprintf("%s must migrate live and cannot, so KubeVirt refuses its eviction for good. It reports: %s",
			subject, text.Clip(vm.Immovable))
	case vm.EvictionStrategy == "" && vm.Immovable != "":
		return unseenMigration, fmt.Sprintf("%s cannot migrate live, and KubeVirt's default eviction strategy may demand that. It reports: %s",
			subject, text.Clip(vm.Immovable))
	case vm.EvictionStrategy == "External":
		return liveMigration, subject + " holds the drain until an outside controller has migrated or stopped it."
	case strings.HasPrefix(vm.EvictionStrategy, "LiveMigrate") && vm.Immovable == "":
		return liveMigration, subject + " holds the drain until KubeVirt has migrated it live."
	}
	return noMigration, ""
}

// reportVirtualMachine goes by the instance, since KubeVirt always has its webhook. It is false if it has nothing to say of the pod.
func reportVirtualMachine(s *scope, d *drain.Displaced) bool {
	kind, message := migrationOf(s.Snapshot, d.Pod)
	if kind == noMigration {
		return false
	}
	if reason := s.Unread(facts.EvidenceVirtualMachines, d.Pod.Namespace); reason != "" {
		s.skip(d.Machine, reason)
	}
	severity := model.Warning
	if kind == unseenMigration {
		severity = model.Unknown
	} else if kind == impossibleMigration && d.Machine.Drain.Timeout == 0 {
		severity = model.Error
	}
	finding := s.report(severity, d.Machine.Ref, "%s", message).about(operator.VirtualMachineOf(d.Pod), podRef(d.Pod))
	if kind == impossibleMigration {
		finding.offer(s.prediction().Fixes(operator.KubeVirt, nil, d.Pod)...)
	}
	return true
}
