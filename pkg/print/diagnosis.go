package print

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fatih/color"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Diagnosis prints a verdict, what was seen, and the findings with their causes first. It ends with the verdict and the next command.
func (p *Printer) Diagnosis(report model.Report) {
	if p.reportDocument(report) {
		return
	}
	now, ifDeleted, known := sortOut(report.Findings)
	causes := fold(now)
	verdict := p.verdict(report, causes, ifDeleted)
	p.write(verdict)
	if report.Survey != nil {
		p.survey(report.Cluster, *report.Survey)
	}
	p.timeline(report.Timeline)
	if len(ifDeleted) > 0 && len(causes) > 0 {
		p.heading("Now:")
	}
	for _, c := range causes {
		p.cause(c)
	}
	if len(ifDeleted) > 0 {
		p.heading("If you " + hypothesis(report) + ":")
		p.findings(ifDeleted, true)
	}
	p.ignored(known)
	if len(causes)+len(ifDeleted) > 0 {
		p.write("\n" + verdict)
		p.next(causes)
	}
}

func sortOut(findings []model.Finding) (now, ifDeleted, known entry) {
	for _, f := range findings {
		switch {
		case f.Ignored:
			known = append(known, f)
		case f.IfDeleted:
			ifDeleted = append(ifDeleted, f)
		default:
			now = append(now, f)
		}
	}
	return now, ifDeleted, known
}

func (p *Printer) ignored(known entry) {
	if len(known) > 0 {
		p.write("\n")
		p.paragraph(0, "Ignored: "+text.List(known.distinct(checkOf))+".")
	}
}

func hypothesis(report model.Report) string {
	switch report.Machines {
	case 0:
		return "drain it"
	case 1:
		return "delete it"
	}
	return "delete them"
}

func (p *Printer) headline(s string, attribute color.Attribute) string {
	return p.paint(strings.Join(p.wrap(s, 0), "\n"), attribute, color.Bold) + "\n"
}

func (p *Printer) heading(s string) { p.write("\n" + p.paint(s, color.Bold) + "\n") }

// verdict says "No problems" only of something that was examined, and where every tally is full.
func (p *Printer) verdict(report model.Report, causes []cause, ifDeleted entry) string {
	var entries []entry
	for _, c := range causes {
		entries = append(entries, c.entry)
	}
	cluster := describeCluster(report.Cluster)
	if cluster != "" {
		cluster = " of " + cluster
	}
	subject := text.Count(report.Machines, "Machine") + cluster
	ifGone := "; if deleted, "
	if report.Machines == 0 && report.Nodes > 0 {
		subject, ifGone = text.Count(report.Nodes, "Node")+cluster, "; if drained, "
	}
	counts, verdictColor := verdictOn(entries)
	verdict := counts + " in " + subject
	switch {
	case counts != "":
	case report.Machines+report.Nodes == 0:
		verdict, verdictColor = "No Machine"+cluster+" was examined", color.FgMagenta
	case !isFull(report.Survey):
		verdict, verdictColor = "No warnings in "+subject+", but not all is up", color.FgBlue
	default:
		verdict = "No problems" + verdict
	}
	if counts, worst := verdictOn(group(ifDeleted)); counts != "" {
		verdict, verdictColor = verdict+ifGone+counts, worst
	}
	return p.headline(verdict, verdictColor)
}

// isFull leaves a tally that is not known to the finding that says so.
func isFull(survey *model.Survey) bool {
	if survey == nil {
		return true
	}
	tallies := []*model.Tally{survey.Machines, survey.Nodes, survey.Etcd, survey.Sets}
	return !slices.ContainsFunc(tallies, func(t *model.Tally) bool { return t != nil && t.Good < t.Total })
}

// next names the first problem, and a command for it that changes nothing for the worse.
func (p *Printer) next(causes []cause) {
	if len(causes) == 0 || causes[0].entry[0].Severity == model.Info {
		return
	}
	first := causes[0].entry[0]
	if first.Unread != "" { // its command is just above, and long
		return
	}
	lead := strings.TrimSuffix("Start with "+first.Check+" on "+objectName(first), " on ")
	for _, option := range first.Remedy.Options {
		if option.Risk == model.Safe && len(option.Commands) > 0 {
			p.paragraph(0, lead+":")
			p.command(2, option.Commands[0])
			return
		}
	}
	p.paragraph(0, lead+", above.")
}

func (p *Printer) timeline(moments []model.Moment) {
	for i, m := range moments {
		if i == 0 || m.Machine != moments[i-1].Machine {
			p.heading("Timeline of " + clean(m.Machine) + ", in UTC:")
		}
		stamp := "  " + m.Time.UTC().Format("Jan _2 15:04:05") + "  "
		lines := p.wrap(m.Kind+" "+m.What, len(stamp)+1)
		if len(lines) > 1 {
			lines[0] += "…"
		}
		p.write(stamp + lines[0] + "\n")
	}
}

// verdictOn counts the entries above info; it is empty if there are none.
func verdictOn(entries []entry) (string, color.Attribute) {
	counts := map[model.Severity]int{}
	for _, e := range entries {
		counts[e[0].Severity] += len(e.distinct(checkOf))
	}
	var parts []string
	verdictColor := color.FgGreen
	for _, severity := range []model.Severity{model.Unknown, model.Warning, model.Error} {
		if counts[severity] > 0 {
			parts, verdictColor = slices.Insert(parts, 0, text.Count(counts[severity], string(severity))), severityColors[severity]
		}
	}
	return strings.Join(parts, ", "), verdictColor
}

func (p *Printer) survey(cluster model.Cluster, survey model.Survey) {
	var source []string
	if cluster.Version != "" {
		source = append(source, "Version "+cluster.Version+".")
	}
	if !survey.CapturedAt.IsZero() {
		source = append(source, "Captured "+text.Moment(survey.CapturedAt)+".")
	}
	if len(source) > 0 {
		p.paragraph(0, strings.Join(source, " "))
	}
	var seen []string
	for _, part := range []struct {
		tally        *model.Tally
		name, format string
	}{
		{survey.Machines, "Machines", "%d/%d Machines running"},
		{survey.Nodes, "Nodes", "%d/%d Nodes ready"},
		{survey.Etcd, "etcd", "etcd %d/%d"},
		{survey.Sets, "sets", "%d/%d sets full"},
	} {
		if part.tally == nil {
			seen = append(seen, part.name+" unknown")
		} else if part.tally.Total > 0 {
			seen = append(seen, fmt.Sprintf(part.format, part.tally.Good, part.tally.Total))
		}
	}
	if len(seen) > 0 {
		p.paragraph(0, strings.Join(seen, ", "))
	}
}
