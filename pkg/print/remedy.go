package print

import (
	"fmt"
	"strings"

	"github.com/fatih/color"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var riskColors = map[model.Risk]color.Attribute{model.Safe: color.FgGreen, model.Disruptive: color.FgYellow, model.Destructive: color.FgRed}

// remedy numbers alternatives and sets them apart, so that no block of commands holds two.
func (p *Printer) remedy(r model.Remedy) {
	switch len(r.Options) {
	case 0:
	case 1:
		p.option("", r.Options[0])
	default:
		p.paragraph(findingIndent, "Choose one:")
		for i, option := range r.Options {
			p.write("\n")
			p.option(fmt.Sprintf("%d. ", i+1), option)
		}
	}
}

// option has no number if it is the only one, and then goes without a label if it is safe.
func (p *Printer) option(number string, option model.Option) {
	indent := findingIndent + len(number)
	label, end := "["+string(option.Risk)+"]", "."
	if len(option.Commands) > 0 {
		end = ":"
	}
	summary := option.Summary + end
	if number != "" || option.Risk != model.Safe {
		summary = label + " " + summary
	}
	lines := p.wrap(summary, indent)
	lines[0] = strings.Replace(lines[0], label, p.paint(label, riskColors[option.Risk], color.Bold), 1)
	p.write(strings.Repeat(" ", findingIndent) + number + strings.Join(lines, "\n"+strings.Repeat(" ", indent)) + "\n")
	for _, command := range option.Commands {
		p.command(indent+2, command)
	}
	// As a comment, an undo does nothing when it is pasted along with the steps.
	for _, command := range option.Undo {
		p.write(strings.Repeat(" ", indent+2) + p.paint("# undo: "+clean(command), color.Faint) + "\n")
	}
}
