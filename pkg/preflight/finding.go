package preflight

import (
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// draft is a finding to which more can be added, until the next one is reported.
type draft struct{ *model.Finding }

func newFinding(id string, severity model.Severity, object model.Ref, message string) model.Finding {
	return model.Finding{Check: id, Severity: severity, Object: object, Message: message, Related: []model.Ref{}, Remedy: remedy.Of()}
}

func (d draft) about(related ...model.Ref) draft {
	d.Related = append(d.Related, related...)
	return d
}

// guardingEtcd marks an error that has a better way out than to ignore it.
func (d draft) guardingEtcd(guards bool) draft {
	d.GuardsEtcd = guards
	return d
}

// fix offers one safe option.
func (d draft) fix(summary string, steps ...string) { d.offer(remedy.Safe(summary, steps...)) }

func (d draft) offer(options ...remedy.Option) { d.Remedy = remedy.Of(options...) }

// alsoOffer puts options ahead of those of the same risk that it has, in place of any that begin alike.
func (d draft) alsoOffer(options ...remedy.Option) {
	had := slices.Clone(d.Remedy.Options)
	for _, option := range options {
		had = slices.DeleteFunc(had, func(old model.Option) bool {
			return len(old.Commands) > 0 && len(option.Commands) > 0 && old.Commands[0] == option.Commands[0]
		})
	}
	for _, old := range had {
		options = append(options, remedy.Option(old))
	}
	d.offer(options...)
}

func (d draft) offerLast(option remedy.Option) {
	var options []remedy.Option
	for _, old := range d.Remedy.Options {
		options = append(options, remedy.Option(old))
	}
	d.offer(append(options, option)...)
}

// add appends a sentence to the message.
func (d draft) add(sentence string) { d.Message = strings.TrimSuffix(d.Message, ".") + ". " + sentence }

// either picks a severity.
func either(condition bool, ifSo, ifNot model.Severity) model.Severity {
	if condition {
		return ifSo
	}
	return ifNot
}

func one(option remedy.Option) []remedy.Option { return []remedy.Option{option} }
