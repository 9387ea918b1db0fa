package print

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fatih/color"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const findingIndent = 9

var severityColors = map[model.Severity]color.Attribute{
	model.Error: color.FgRed, model.Warning: color.FgYellow, model.Unknown: color.FgMagenta, model.Info: color.FgBlue,
}

// requestID is what makes a provider's error differ from one Machine to the next.
var requestID = regexp.MustCompile(`(?i)request ?id:? ?[\w-]+`)

// entry is the findings that share a cause.
type entry []model.Finding

// group joins findings that differ only in their object. All that lack evidence are joined too.
func group(findings []model.Finding) []entry {
	var entries []entry
	index := map[string]int{}
	for _, f := range findings {
		key := requestID.ReplaceAllString(f.Message, "")
		if f.Object.Name != "" {
			key = strings.ReplaceAll(key, f.Object.Name, "")
		}
		key += string(f.Severity)
		if f.Severity != model.Unknown {
			key += fmt.Sprint(f.Check, f.Ignored)
		}
		if f.Unread != "" {
			key = "unread"
		}
		if _, seen := index[key]; !seen {
			index[key], entries = len(entries), append(entries, nil)
		}
		entries[index[key]] = append(entries[index[key]], f)
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return b[0].Severity.Compare(a[0].Severity) })
	return entries
}

func (e entry) distinct(field func(model.Finding) string) []string {
	var values []string
	for _, f := range e {
		if value := field(f); value != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

func checkOf(f model.Finding) string { return f.Check }

func objectName(f model.Finding) string {
	switch f.Object.Kind {
	case "Machine":
		return f.Object.Name
	case "", "Namespace":
		return ""
	}
	return f.Object.Kind + " " + f.Object.Name
}

// findings prints each entry after a blank line. named is false where they all concern the one Machine in question.
func (p *Printer) findings(findings []model.Finding, named bool) {
	for _, e := range group(findings) {
		p.write("\n")
		p.entry(e, named)
	}
}

func (p *Printer) entry(e entry, named bool) {
	p.describe(e, named)
	p.advise(e)
}

func (p *Printer) describe(e entry, named bool) {
	first := e[0]
	title := text.List(e.distinct(checkOf))
	if first.Ignored {
		title += " (ignored)"
	}
	label := fmt.Sprintf("%-*s", findingIndent, strings.ToUpper(string(first.Severity)))
	for i, line := range p.wrap(title, findingIndent) {
		if i > 0 {
			label = strings.Repeat(" ", findingIndent)
		}
		p.write(p.paint(label, severityColors[first.Severity], color.Bold) + p.paint(line, color.Bold) + "\n")
	}
	objects := e.distinct(objectName)
	needsNames := named || first.Object.Kind != "Machine"
	if needsNames && len(objects) > 0 {
		p.paragraph(findingIndent, text.List(objects)+":")
	}
	message := first.Message
	if first.Unread != "" {
		message = "Not checked: " + describeUnread(e.distinct(func(f model.Finding) string { return f.Unread })) + "."
	}
	p.paragraph(findingIndent, message)
}

func (p *Printer) advise(e entry) {
	p.remedy(e[0].Remedy)
	if !slices.Equal(e[0].Remedy.Commands, e[len(e)-1].Remedy.Commands) {
		p.paragraph(findingIndent, "Likewise for the others; -o json has every command.")
	}
}

// describeUnread says once what several reasons begin with.
func describeUnread(reasons []string) string {
	for _, opening := range []string{text.NotInInput, text.NoRight} {
		var rests []string
		reasons = slices.DeleteFunc(reasons, func(reason string) bool {
			rest, found := strings.CutPrefix(reason, opening)
			if found {
				rests = append(rests, rest)
			}
			return found
		})
		if len(rests) > 0 {
			reasons = slices.Insert(reasons, 0, opening+strings.Join(rests, ", "))
		}
	}
	return strings.Join(reasons, "; ")
}
