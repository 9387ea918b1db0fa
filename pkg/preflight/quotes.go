package preflight

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/testimony"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// quote is a statement, and who has made it.
type quote struct {
	facts.Statement
	by *facts.Witness
}

// quotesOf returns what these witnesses say now, the most telling first. Among equals the earlier witness leads.
func quotesOf(s *facts.Snapshot, witnesses ...*facts.Witness) []quote {
	var all []quote
	for _, w := range witnesses {
		for _, statement := range w.Statements {
			if statement.Kind != facts.Warned || stillWarns(s, w, statement) {
				all = append(all, quote{statement, w})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b quote) int { return cmp.Compare(testimony.Rank(a.Statement), testimony.Rank(b.Statement)) })
	return all
}

// stillWarns is false of an event that has stopped recurring, or that only asks for a retry.
func stillWarns(s *facts.Snapshot, w *facts.Witness, event facts.Statement) bool {
	routine := ctrllog.Bare(event.Message) || strings.Contains(event.Message, conflict)
	ofEarlierLife := event.Since.Before(w.DeletedAt)
	return !routine && !ofEarlierLife && s.Time.Sub(event.Since) <= complaintLife
}

// quotesAbout returns what a Machine's own objects say, without its provider's reports of progress.
func quotesAbout(s *facts.Snapshot, m *facts.Machine) []quote {
	return slices.DeleteFunc(quotesOf(s, m.Chain...), func(q quote) bool {
		outlived := q.Subject == "event FailedCreate" && m.HasInstance()
		return outlived || provider.IsProgress(m.Instance.Provider, q.Message)
	})
}

func (q quote) words() string { return testimony.Words(q.Statement) }

// own is true of an object's own trouble, and false of what it repeats or is busy with.
func (q quote) own() bool { return q.Kind <= facts.Warned }

// sentence is for a finding about this object.
func (q quote) sentence(about model.Ref) string {
	speaker := q.by.Kind + " " + q.by.Name
	if q.by.Kind == about.Kind && q.by.Name == about.Name {
		speaker = "This " + about.Kind
	}
	what := q.Subject
	if q.Reason != "" && q.Message != "" {
		what += " (" + q.Reason + ")"
	}
	if q.Count > 1 {
		what += fmt.Sprintf(", %d times", q.Count)
	}
	if q.Reason+q.Message != "" {
		what += ": " + text.Clip(q.words())
	}
	return speaker + " reports " + strings.Replace(what, " is ", " ", 1) + "."
}

// isIn is true if a message has this quote's words already, or one end of them.
func (q quote) isIn(message string) bool {
	const telling = 80
	words, flat := q.words(), strings.Join(strings.Fields(message), " ")
	return strings.Contains(flat, words[:min(len(words), telling)]) || strings.Contains(flat, words[max(len(words)-telling, 0):])
}

// advice is only what a quote's own words call for.
func (q quote) advice() string {
	if !q.Grave && !testimony.NamesFailure(q.Message) {
		return ""
	}
	return testimony.Advice(q.Reason + " " + q.Message)
}

// followUp says where to look. A control plane's owner writes its own conditions on its Machines.
func (q quote) followUp(s *facts.Snapshot) remedy.Option {
	summary := cmp.Or(q.advice(), "Read the rest of what it says")
	if q.by.Kind == "Machine" && ownsComponent.MatchString(q.Subject) && q.by.Owner.Name != "" {
		return remedy.Safe(summary, s.CLI.On("describe", q.by.Ref), logOf(s, q.by.Owner))
	}
	return remedy.Safe(summary, lookInto(s, q.by.Ref)...)
}

var ownsComponent = regexp.MustCompile(`^((EtcdMember|Agent|\w+Pod)Healthy|NodeKubeadm\w+) `)

// lookInto returns the commands that describe an object, and show its controller's log.
func lookInto(s *facts.Snapshot, object model.Ref) []string {
	if object.IsNode() {
		return []string{s.WorkloadCLI.On("describe", object)}
	}
	steps := []string{s.CLI.On("describe", object)}
	if log := logOf(s, object); log != "" {
		steps = append(steps, log)
	}
	return steps
}
