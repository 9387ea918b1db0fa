package ops

import (
	"context"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// auditEvent is the pair of Events that an operation leaves on its Machine and that Machine's set.
type auditEvent struct {
	reason, subject, verb string
	// details follow the sentence that names the requester.
	details []string
	objects []write.About
	opened  bool
}

// newAuditEvent is nil for a target that is only watched, whose Machine is gone, or that it is too late to call off.
func newAuditEvent(p *plan, t *target) *auditEvent {
	m := t.machine
	tooLate := p.Intent.Operation == model.Abort && t.marker != nil && t.marker.Removed()
	if m == nil || !p.writesFor(t) || tooLate || t.spared {
		return nil
	}
	n := &auditEvent{reason: "DeleteRequested", subject: "Deletion of " + m.Name, verb: "requested"}
	n.objects = []write.About{{Ref: m.Ref, Version: m.API.Version}}
	switch {
	case p.Intent.Operation == model.Abort:
		n.reason, n.subject, n.verb = "ReplaceAborted", "Replace of "+m.Name, "called off"
	case p.options.scaling() == model.Replace:
		n.reason, n.subject = "ReplaceRequested", "Replace of "+m.Name
	case p.Intent.Operation == model.ScaleDown:
		n.reason, n.subject = "ScaleDownRequested", "Scale-down by "+m.Name
	}
	switch m.Owner.Kind {
	case "":
	case "ControlPlaneMachineSet":
		n.objects = append(n.objects, write.About{Ref: m.Owner, Version: "v1"})
	default:
		n.objects = append(n.objects, write.About{Ref: m.Owner, Version: m.API.Version})
	}
	n.details = describeRisks(p, t)
	return n
}

func describeRisks(p *plan, t *target) []string {
	var risks, ignored []string
	if p.options.SkipDrain {
		risks = append(risks, "The drain is skipped.")
	}
	if p.options.Force {
		risks = append(risks, "Its finalizers may be removed.")
	}
	for _, f := range p.Findings {
		concernsIt := f.Object == t.ref || f.Object.Kind != "Machine"
		if f.Ignored && concernsIt && !slices.Contains(ignored, f.Check) {
			ignored = append(ignored, f.Check)
		}
	}
	if len(ignored) > 0 {
		risks = append(risks, "Ignored: "+strings.Join(ignored, ", ")+".")
	}
	return risks
}

// open does nothing the second time.
func (n *auditEvent) open(ctx context.Context, writer *write.Writer) {
	if n.opened {
		return
	}
	n.opened = true
	signed := writer.Requester(ctx).Sentence(n.subject + " " + n.verb)
	writer.Tell(ctx, n.reason, strings.Join(append([]string{signed}, n.details...), " "), n.objects...)
}

// close follows an Event that was left with one that gives the outcome. n may be nil.
func (n *auditEvent) close(ctx context.Context, writer *write.Writer, result model.Result) {
	if n == nil || !n.opened {
		return
	}
	message := n.subject + " ended: " + string(result.Outcome)
	if result.Message != "" {
		message += " (" + text.Clip(result.Message) + ")"
	}
	writer.Tell(ctx, "OperationEnded", message+".", n.objects...)
}
