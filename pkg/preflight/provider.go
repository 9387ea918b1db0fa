package preflight

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/testimony"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	// complaintLife outlasts the controller's longest backoff, so an event that is older has stopped recurring.
	complaintLife = 20 * time.Minute
	// fewRetries are routine when an instance is updated.
	fewRetries = 2
)

var providerError = &check{
	id:      "provider-error",
	summary: "The provider reports an error, such as a quota or expired credentials",
	explanation: "A warning, quoted from the Machine's conditions, its providerStatus, its InfraMachine, or an event of the last 20 minutes. " +
		"Before a deletion it warns that the termination will fail too.",
	machine: func(s *scope, m *facts.Machine) {
		if m.Deletion != nil {
			return
		}
		complaint := complaintOf(s.Snapshot, m)
		if complaint == nil {
			s.require(m, facts.EvidenceEvents)
			return
		}
		trouble, consequence := "reports an error", " Unless that is fixed, the termination will fail too."
		if complaint.Creating {
			trouble = "cannot create the instance"
			consequence = " A successor will meet the same error, and if it is one of access, the termination will fail too."
		}
		said := strings.TrimSuffix(text.Clip(complaint.Message), ".")
		finding := s.report(model.Warning, m.Ref, "The provider %s, says %s: %s.%s", trouble, complaint.Source, said, s.ifDeleting(m, consequence))
		if len(runsElsewhere(s.Snapshot, m)) == 0 {
			finding.offer(mendError(s.Snapshot, providerObject(m), complaint.Message))
		}
		if m.Error == "" && !s.judging() && isOverdue(s.Snapshot, m) && nodes.Unlinked(s.Snapshot, m) == nil {
			finding.alsoOffer(startOver(s.Snapshot, m))
		}
		if m.Infra != nil && nodes.Ready(s.Nodes[m.Node]) && !s.leaving(m) {
			finding.add("Its Node is ready, so this is no reason to replace it.")
			wake := remedy.Safe("If the error is over, an update has the provider look again", nudgeObject(s.Snapshot, m.Infra.Ref))
			finding.offer(mendError(s.Snapshot, m.Infra.Ref, complaint.Message), wake)
		}
	},
}

// complaintOf is nil if the provider has none, or none that the Machine's failure does not already quote.
func complaintOf(s *facts.Snapshot, m *facts.Machine) *facts.Complaint {
	counts := func(c *facts.Complaint) bool {
		routine := ctrllog.Bare(c.Message) || provider.IsProgress(m.Instance.Provider, c.Message) || strings.Contains(c.Message, conflict)
		if routine {
			return false
		}
		if m.Error == "" {
			return true
		}
		return !c.Creating && !strings.Contains(m.Error, c.Message)
	}
	if m.Complaint != nil && counts(m.Complaint) {
		return m.Complaint
	}
	for _, n := range slices.Backward(s.Events) {
		if n.Object.UID != m.UID || m.UID == "" || s.Time.Sub(n.Time) > complaintLife {
			continue
		}
		c := &facts.Complaint{Source: "its " + n.Reason + " event", Message: n.Message, Creating: n.Reason == "FailedCreate"}
		cannotCreate := c.Creating && !m.HasInstance()
		cannotUpdate := n.Reason == "FailedUpdate" && n.Count > fewRetries
		failing := cannotCreate || cannotUpdate
		if failing && counts(c) {
			return c
		}
	}
	return nil
}

// mendError advises what an error's words call for.
func mendError(s *facts.Snapshot, object model.Ref, words string) remedy.Option {
	if len(strings.Fields(words)) == 1 && testimony.Advice(words) == "" {
		return remedy.Safe("That gives no reason; the controller's log will", lookInto(s, object)...)
	}
	return remedy.Safe(cmp.Or(testimony.Advice(words), "Fix what the error names")+"; the controller keeps trying", lookInto(s, object)...)
}

// conflict marks an error that is retried at once.
const conflict = "the object has been modified"

func inspectInstance(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	if inspect := provider.Advise(provider.RecordOf(m, s.Cluster)).Inspect; inspect != "" {
		return remedy.Safe("Ask the provider about the instance", inspect)
	}
	return remedy.Option{}
}
