package print

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fatih/color"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func (p *Printer) reportDocument(report model.Report) bool {
	return p.document(struct {
		header
		model.Report
	}{kind("Report"), report})
}

func describeCluster(c model.Cluster) string {
	name := cmp.Or(c.InfraID, c.Server)
	if where := strings.TrimSpace(c.Platform + " " + c.Region); name != "" && where != "" {
		name += " (" + where + ")"
	}
	return name
}

// Plan prints the cluster, the targets and the findings, for a person.
func (p *Printer) Plan(plan model.Plan) {
	if plan.Amends {
		p.paragraph(0, "This has arisen since the plan was made:")
		p.findings(plan.Findings, true)
		p.write("\n")
		return
	}
	title := "Cluster " + describeCluster(plan.Cluster)
	if plan.Namespace != "" {
		title += ", namespace " + plan.Namespace
	}
	p.paragraph(0, title)
	p.write("\n")
	if len(plan.Instances) > 0 {
		p.recordTable(plan.Instances)
		for _, r := range plan.Instances {
			p.removals(r)
		}
	} else if left := plan.Left(); len(left) > 0 {
		p.targetTable(left)
	}
	if done := len(plan.Targets) - len(plan.Left()); done > 0 {
		p.paragraph(0, fmt.Sprintf("An earlier run has done %d of %d.", done, len(plan.Targets)))
	}
	p.spared(plan)
	p.findings(plan.Findings, len(plan.Targets)+len(plan.Spared) > 1)
	p.write("\n")
	p.forcing(plan)
}

// forcing says when the finalizers would go.
func (p *Printer) forcing(plan model.Plan) {
	if !plan.Intent.Force || plan.Intent.ForceAfter == 0 || len(plan.Targets) == 0 {
		return
	}
	words := "The finalizers are removed once the deletion has made no progress for " + text.Duration(plan.Intent.ForceAfter) + "."
	switch left := plan.Targets[0].ForcedIn; {
	case left == nil || len(plan.Targets) > 1:
	case *left == 0:
		p.paragraph(0, "The deletion is stuck already, so the finalizers are removed at once.")
		return
	default:
		words += " That is in " + text.Duration(*left) + "."
	}
	p.paragraph(0, words+" --force-after sets that time.")
}

// targetTable shows the steps only where they are neither one Machine each, nor one for all.
func (p *Printer) targetTable(targets []model.Target) {
	rows := [][]string{{"STEP", "MACHINE", "NODE", "STATUS", "INSTANCE", "PHASE", "PODS"}}
	for _, t := range targets {
		m := cmp.Or(t.Machine, &model.Machine{})
		rows = append(rows, []string{strconv.Itoa(t.Step), m.Name, m.Node, t.NodeStatus, shortID(m.InstanceID), m.Phase, podCount(t.Pods)})
	}
	if steps := targets[len(targets)-1].Step - targets[0].Step + 1; steps <= 1 || steps == len(targets) {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	p.table(rows, "NODE", "INSTANCE", "PHASE")
}

func (p *Printer) spared(plan model.Plan) {
	if len(plan.Spared) == 0 {
		return
	}
	var names []string
	for _, machine := range plan.Spared {
		names = append(names, machine.Name)
	}
	if len(plan.Targets) > 0 {
		p.write("\n")
	}
	p.paragraph(0, "These were queued, no longer match, and so stay: "+strings.Join(names, ", ")+".")
}

// shortID leaves out the path that some providers put before an instance's name.
func shortID(id string) string { return id[strings.LastIndex(id, "/")+1:] }

func podCount(pods int) string {
	if pods < 0 {
		return "?"
	}
	return strconv.Itoa(pods)
}

// Report prints how an operation ended. withPlan adds the plan, for when nobody has seen it yet.
func (p *Printer) Report(report model.Report, withPlan bool) {
	if p.reportDocument(report) {
		return
	}
	if withPlan && report.Plan != nil {
		p.Plan(*report.Plan)
	}
	if later := unplanned(report); len(later) > 0 {
		p.findings(later, len(report.Results) > 1)
		p.write("\n")
	}
	untouched := !slices.ContainsFunc(report.Results, func(r model.Result) bool {
		return r.Outcome != model.Skipped && r.Outcome != model.Refused && r.Outcome != model.DryRun
	})
	refused := slices.ContainsFunc(report.Results, func(r model.Result) bool { return r.Outcome == model.Refused })
	for _, result := range report.Results {
		if !untouched || !refused || result.Outcome != model.Skipped {
			p.result(result)
		}
	}
	if len(report.Results) > 1 {
		p.total(report.Results)
	}
	if untouched && withPlan && report.Plan != nil {
		p.paragraph(0, "Nothing was changed."+ignoreHint(report))
	}
}

// unplanned returns the findings that arose after the plan was made, also where one repeats the plan's word for word.
func unplanned(report model.Report) []model.Finding {
	later := slices.Clone(report.Findings)
	if report.Plan == nil {
		return later
	}
	for _, planned := range report.Plan.Findings {
		if i := slices.IndexFunc(later, func(f model.Finding) bool { return reflect.DeepEqual(planned, f) }); i >= 0 {
			later = slices.Delete(later, i, i+1)
		}
	}
	return later
}

var outcomeColors = map[model.Outcome]color.Attribute{
	model.Forced: color.FgYellow, model.Pending: color.FgYellow, model.Skipped: color.FgYellow,
	model.Refused: color.FgRed, model.Failed: color.FgRed, model.WrongMachine: color.FgRed,
}

var holdsCommand = regexp.MustCompile(`: (oc|kubectl) `)

func (p *Printer) result(result model.Result) {
	name := "machine/" + result.Machine.Name
	if result.Machine.Name == "" {
		name = result.InstanceID
	}
	outcome, joint, detail := string(result.Outcome), ": ", result.Message
	if len(result.RefusedBy) > 0 { // its message begins with the outcome
		joint, detail = " ", strings.TrimPrefix(detail, outcome+" ")
	}
	head := clean(name) + " " + p.paint(outcome, cmp.Or(outcomeColors[result.Outcome], color.FgGreen), color.Bold)
	switch fits := len(p.wrap(name+" "+outcome+joint+detail, 0)) == 1; {
	case detail == "":
		p.write(head + "\n")
	case fits || holdsCommand.MatchString(detail): // a command must stay in one piece
		p.write(head + joint + clean(detail) + "\n")
	default:
		p.write(head + strings.TrimSpace(joint) + "\n")
		p.paragraph(2, detail)
	}
	if r := result.Record; r != nil {
		instance := cmp.Or(r.InstanceID, r.ProviderID, "of "+record.Title(*r))
		p.paragraph(2, "Instance "+instance+` may still be running. It is recorded; see "orphans list".`)
		p.advice(*r)
	}
}

// ignoreHint is empty unless naming checks would let the operation go on, and none of them guards etcd.
func ignoreHint(report model.Report) string {
	var ids []string
	for _, result := range report.Results {
		for _, id := range result.RefusedBy {
			if !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	guardsEtcd := func(f model.Finding) bool { return f.GuardsEtcd && !f.Ignored && slices.Contains(ids, f.Check) }
	if len(ids) == 0 || slices.ContainsFunc(report.Findings, guardsEtcd) {
		return ""
	}
	return " To go on anyway: --ignore " + strings.Join(ids, ",")
}
