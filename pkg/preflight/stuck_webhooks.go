package preflight

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/operator"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// webhookPatience is how long a webhook that no known operator runs may refuse before that counts as stuck.
const webhookPatience = 2 * time.Minute

// refusalWait quotes a webhook that refuses the eviction of a pod that is still there.
func refusalWait(s *proposal, m *facts.Machine, pods []*drain.Displaced) *cause {
	for _, d := range pods {
		refusal := refusalOf(s.Snapshot, m, d.Pod)
		if refusal == nil || refusal.Webhook() == "" || !drain.Live(d.Pod) || unregistered(s.Snapshot, refusal.Webhook(), d.Pod) {
			continue
		}
		c := &cause{
			message: fmt.Sprintf("Pod %s is not evicted, says the controller: %s.",
				podRef(d.Pod).Path(), strings.TrimSuffix(text.Clip(refusal.Why), ".")),
			related: []model.Ref{podRef(d.Pod)}, patience: webhookPatience, options: one(inspectWebhook(s.Snapshot, refusal.Webhook())),
		}
		if owner := operator.OfWebhook(refusal.Webhook(), d.Pod); owner != nil {
			c.message += " " + owner.Intercepts + "."
			c.options, c.patience = s.currentDrains().Fixes(owner, nil, d.Pod), owner.Patience
			kind, _ := migrationOf(s.Snapshot, d.Pod)
			cannotMigrate := kind == impossibleMigration || strings.Contains(refusal.Why, "not live-migratable")
			c.lasting = m.Drain.Timeout == 0 && cannotMigrate
		}
		c.options = withNudge(s.Snapshot, m, c.options)
		return c
	}
	return nil
}

// unregistered is true of a webhook that is seen to have no say about a pod any more.
func unregistered(s *facts.Snapshot, name string, pod *corev1.Pod) bool {
	return !s.Offline && s.Unread(facts.EvidenceWebhooks, "") == "" &&
		!slices.ContainsFunc(s.Webhooks, func(w facts.EvictionWebhook) bool { return w.Name == name && !w.Exempt[pod.Namespace] })
}

func inspectWebhook(s *facts.Snapshot, name string) remedy.Option {
	const summary = "Find out who runs the webhook, and do what it asks or get it running again"
	for _, webhook := range s.Webhooks {
		if webhook.Name == name {
			return remedy.Safe(summary, s.WorkloadCLI.On("describe", webhook.Configuration))
		}
	}
	return remedy.Safe(summary, shell.Command(s.WorkloadCLI, "get", "validatingwebhookconfigurations,mutatingwebhookconfigurations"))
}

// interceptWait infers the webhook from the pod, where the controller's words do not name it.
func interceptWait(s *proposal, m *facts.Machine, pods []*drain.Displaced) *cause {
	for _, d := range pods {
		if !drain.Live(d.Pod) || d.Awaited {
			continue
		}
		c := &cause{related: []model.Ref{podRef(d.Pod)}}
		var owner *operator.Operator
		if kind, message := migrationOf(s.Snapshot, d.Pod); kind != noMigration {
			owner, c.message, c.lasting = operator.KubeVirt, message, kind == impossibleMigration && m.Drain.Timeout == 0
		}
		for _, webhook := range s.Webhooks {
			known := operator.OfWebhook(webhook.Name, d.Pod)
			if owner == nil && known != nil && known != operator.KubeVirt && !webhook.Exempt[d.Pod.Namespace] {
				owner, c.message = known, fmt.Sprintf("Webhook %s holds pod %s: %s.", webhook.Name, podRef(d.Pod).Path(), known.Intercepts)
			}
		}
		if owner != nil {
			c.options, c.patience = withNudge(s.Snapshot, m, s.currentDrains().Fixes(owner, nil, d.Pod)), owner.Patience
			return c
		}
	}
	return nil
}

// suspectWebhooks names the webhooks that may be behind a refusal which nothing else explains, after a space; empty if there is none.
func suspectWebhooks(s *facts.Snapshot, pods []*drain.Displaced) string {
	var all []string
	for _, webhook := range s.Webhooks {
		if slices.ContainsFunc(pods, func(d *drain.Displaced) bool { return drain.Live(d.Pod) && !webhook.Exempt[d.Pod.Namespace] }) {
			all = append(all, webhook.Name)
		}
	}
	if len(all) == 0 {
		return ""
	}
	return " Evictions are also put to webhook " + text.List(all) + "."
}
