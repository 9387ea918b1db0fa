package print

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fatih/color"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
)

const columnGap = "   "

// shortForms stand in for a cell's words where a table would not fit otherwise.
var shortForms = strings.NewReplacer(",SchedulingDisabled", ",Cordoned")

// layout is how a table fits the terminal.
type layout struct {
	headings []string
	// columns are the indexes of those that are shown, and widths their room. spilt go on a line of their own, below their row.
	columns, widths, spilt []int
	short                  bool
}

// table prints kubectl-style columns.
func (p *Printer) table(rows [][]string, expendable ...string) {
	l := p.fit(rows, expendable)
	p.headings(l)
	p.rows(l, rows[1:])
}

// unfitted shows every column in full.
func unfitted(rows [][]string) layout {
	l := layout{headings: rows[0]}
	for i := range l.headings {
		l.columns = append(l.columns, i)
	}
	l.measure(rows)
	return l
}

// fit shortens the cells for a narrow terminal, then drops the expendable columns in the order given, and then spills the last ones.
func (p *Printer) fit(rows [][]string, expendable []string) layout {
	l := unfitted(rows)
	tooWide := func() bool { return l.measure(rows) >= p.width() && p.width() > 0 }
	l.short = tooWide()
	for _, name := range expendable {
		if tooWide() {
			l.columns = slices.DeleteFunc(l.columns, func(i int) bool { return l.headings[i] == name })
		}
	}
	for tooWide() && len(l.columns) > 1 {
		last := len(l.columns) - 1
		l.columns, l.spilt = l.columns[:last], slices.Insert(l.spilt, 0, l.columns[last])
	}
	return l
}

// measure sets the widths, and returns that of a whole line.
func (l *layout) measure(rows [][]string) int {
	l.widths = make([]int, len(l.columns))
	total := len(columnGap) * (len(l.columns) - 1)
	for i, column := range l.columns {
		for _, row := range rows {
			l.widths[i] = max(l.widths[i], twwidth.Width(l.cell(row, column)))
		}
		total += l.widths[i]
	}
	return total
}

func (l *layout) cell(row []string, column int) string {
	cell := cmp.Or(clean(row[column]), "-")
	if l.short {
		return shortForms.Replace(cell)
	}
	return cell
}

func (l *layout) line(row []string) string {
	var cells []string
	for i, column := range l.columns {
		cell := l.cell(row, column)
		cells = append(cells, cell+strings.Repeat(" ", l.widths[i]-twwidth.Width(cell)))
	}
	return strings.TrimRight(strings.Join(cells, columnGap), " ")
}

func (p *Printer) headings(l layout) { p.write(p.paint(l.line(l.headings), color.Bold) + "\n") }

func (p *Printer) rows(l layout, rows [][]string) {
	for _, row := range rows {
		p.write(l.line(row) + "\n")
		var notes []string
		for _, column := range l.spilt {
			if row[column] != "" {
				notes = append(notes, strings.ToLower(l.headings[column])+": "+l.cell(row, column))
			}
		}
		if len(notes) > 0 {
			p.paragraph(2, strings.Join(notes, "; "))
		}
	}
}
