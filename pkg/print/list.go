package print

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset/drift"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// ListStyle is how to show a list of Machines.
type ListStyle struct {
	// Wide adds the Node and the instance; Names shows nothing but TYPE/NAME.
	Wide, Names bool
	Namespaces  bool
	NoHeaders   bool
	// SortBy is a column's heading, in any case.
	SortBy string
}

type column struct {
	heading string
	cell    func(model.Listed) string
	// rank orders a column that does not sort as text.
	rank func(model.Listed) int64
}

var verdictRanks = []model.Verdict{model.VerdictRefused, model.VerdictUnknown, model.VerdictWarning, model.VerdictOK}

func drainOf(m model.Listed) *model.Outlook { return cmp.Or(m.Drain, &model.Outlook{}) }

var columns = []column{
	{heading: "NAMESPACE", cell: func(m model.Listed) string { return m.Machine.Namespace }},
	{heading: "NAME", cell: func(m model.Listed) string { return cmp.Or(m.Machine.Name, "node/"+m.Node) }},
	{heading: "SET", cell: func(m model.Listed) string { return m.Set }},
	{heading: "ZONE", cell: func(m model.Listed) string { return m.Zone }},
	{heading: "TYPE", cell: func(m model.Listed) string { return m.InstanceType }},
	{heading: "PHASE", cell: func(m model.Listed) string { return m.Phase }},
	{heading: "STATUS", cell: func(m model.Listed) string { return m.NodeStatus }},
	{"AGE", age, func(m model.Listed) int64 { return int64(m.Age) }},
	{heading: "NODE", cell: func(m model.Listed) string { return m.Node }},
	{heading: "INSTANCE", cell: func(m model.Listed) string { return shortID(m.InstanceID) }},
	{
		heading: "PODS",
		cell:    func(m model.Listed) string { return podCount(drainOf(m).Pods) },
		rank:    func(m model.Listed) int64 { return int64(drainOf(m).Pods) },
	},
	{
		heading: "DRAIN",
		cell:    func(m model.Listed) string { return string(drainOf(m).Verdict) },
		rank:    func(m model.Listed) int64 { return int64(slices.Index(verdictRanks, drainOf(m).Verdict)) },
	},
	{heading: "WHY", cell: why},
	{heading: "OUTDATED", cell: outdatedFields},
	{heading: "CHANGES", cell: func(m model.Listed) string { return drift.Describe(m.Outdated) }},
}

// fieldPaths are what kubectl's users sort by.
var fieldPaths = map[string]column{
	"metadata.name":              columns[1],
	"status.phase":               columns[5],
	"metadata.creationTimestamp": {rank: func(m model.Listed) int64 { return m.CreatedAt.Unix() }},
}

func age(m model.Listed) string {
	if m.CreatedAt.IsZero() {
		return ""
	}
	return text.Duration(m.Age)
}

func why(m model.Listed) string { return firstFew(drainOf(m).Checks) }

func outdatedFields(m model.Listed) string {
	var fields []string
	for _, d := range m.Outdated {
		fields = append(fields, d.Field)
	}
	return firstFew(fields)
}

// firstFew fits a cell; the documents have them all.
func firstFew(words []string) string {
	const most = 2
	if len(words) > most {
		return fmt.Sprintf("%s,+%d", strings.Join(words[:most], ","), len(words)-most)
	}
	return strings.Join(words, ",")
}

// Validate fails for a SortBy that names no column.
func (s ListStyle) Validate() error {
	_, err := s.sortColumn()
	return err
}

func (s ListStyle) sortColumn() (column, error) {
	if c, known := fieldPaths[strings.Trim(s.SortBy, "{.}")]; known {
		return c, nil
	}
	for _, c := range columns {
		if strings.EqualFold(c.heading, cmp.Or(s.SortBy, "NAMESPACE")) {
			return c, nil
		}
	}
	return column{}, fmt.Errorf("cannot sort by %q; choose from %s", s.SortBy, strings.Join(SortColumns(), ", "))
}

// SortColumns are the values of ListStyle.SortBy.
func SortColumns() []string {
	var headings []string
	for _, c := range columns {
		headings = append(headings, strings.ToLower(c.heading))
	}
	return headings
}

func (c column) compare(a, b model.Listed) int {
	if c.rank != nil {
		return cmp.Compare(c.rank(a), c.rank(b))
	}
	return strings.Compare(c.cell(a), c.cell(b))
}

func (s ListStyle) shows(c column, drain, outdated bool) bool {
	switch c.heading {
	case "NAMESPACE":
		return s.Namespaces
	case "NODE", "INSTANCE":
		return s.Wide
	case "PODS", "DRAIN", "WHY":
		return drain
	case "OUTDATED":
		return outdated && !s.Wide
	case "CHANGES":
		return outdated && s.Wide
	}
	return true
}

// Machines prints a list of the fleet.
func (p *Printer) Machines(machines []model.Listed, style ListStyle) {
	p.MachineWatch(style).Show(machines)
}

// MachineWatch is a list to which rows are added over time.
type MachineWatch struct {
	printer *Printer
	style   ListStyle
	// widest holds the longest cell that each column has had, so that later rows line up. headings are as last printed.
	widest          map[string]string
	headings        string
	outdated, shown bool
}

// MachineWatch prints nothing yet.
func (p *Printer) MachineWatch(style ListStyle) *MachineWatch {
	return &MachineWatch{printer: p, style: style, widest: map[string]string{}}
}

// Show prints more rows, or for a program one more document.
func (w *MachineWatch) Show(machines []model.Listed) {
	p, style := w.printer, w.style
	if p.format == YAML && w.shown {
		p.write("---\n")
	}
	w.shown = true
	order, err := style.sortColumn()
	if err != nil {
		p.err = err
		return
	}
	machines = append([]model.Listed{}, machines...)
	for i := range machines {
		machines[i].Outdated = append([]model.Drift{}, machines[i].Outdated...)
	}
	slices.SortStableFunc(machines, order.compare)
	document := struct {
		header
		Items []model.Listed `json:"items"`
	}{kind("MachineList"), machines}
	switch {
	case p.document(document) || len(machines) == 0:
	case style.Names:
		for _, m := range machines {
			if m.Machine.Name == "" {
				p.write(clean("node/"+m.Node) + "\n")
			} else {
				p.write(clean("machine."+m.Machine.APIGroup+"/"+m.Machine.Name) + "\n")
			}
		}
	default:
		w.table(machines)
	}
}

// table prints the headings again whenever the columns have moved.
func (w *MachineWatch) table(machines []model.Listed) {
	drain := machines[0].Drain != nil
	w.outdated = w.outdated || slices.ContainsFunc(machines, func(m model.Listed) bool { return len(m.Outdated) > 0 })
	var headings, widest []string
	rows := make([][]string, len(machines))
	for _, c := range columns {
		if !w.style.shows(c, drain, w.outdated) {
			continue
		}
		for i, m := range machines {
			rows[i] = append(rows[i], c.cell(m))
			if len(c.cell(m)) > len(w.widest[c.heading]) {
				w.widest[c.heading] = c.cell(m)
			}
		}
		headings, widest = append(headings, c.heading), append(widest, w.widest[c.heading])
	}
	p := w.printer
	if w.style.NoHeaders { // for programs, which count on the columns
		p.rows(unfitted(append(rows, widest)), rows)
		return
	}
	l := p.fit(append([][]string{headings, widest}, rows...), w.style.expendable(drain))
	if line := l.line(headings); line != w.headings {
		w.headings = line
		p.headings(l)
	}
	p.rows(l, rows)
}

func (s ListStyle) expendable(drain bool) []string {
	switch {
	case s.Wide:
		return nil
	case drain:
		return []string{"SET", "TYPE", "ZONE", "AGE", "PHASE", "OUTDATED", "STATUS"}
	}
	return []string{"SET", "ZONE", "TYPE", "AGE"}
}
