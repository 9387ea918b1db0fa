package print

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fatih/color"
	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"
)

// table prints kubectl-style columns. On a narrow terminal it drops the expendable ones, in the order given.
func (p *Printer) table(rows [][]string, expendable ...string) {
	lines := p.render(rows)
	for _, name := range expendable {
		if p.width() == 0 || !slices.ContainsFunc(lines, func(line string) bool { return len([]rune(line)) >= p.width() }) {
			break
		}
		column := slices.Index(rows[0], name)
		if column < 0 {
			continue
		}
		for i := range rows {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
		lines = p.render(rows)
	}
	lines[0] = p.paint(lines[0], color.Bold)
	p.write(strings.Join(lines, "\n") + "\n")
}

func (p *Printer) render(rows [][]string) []string {
	var b strings.Builder
	table := tablewriter.NewTable(&b,
		tablewriter.WithRenderer(renderer.NewBlueprint(tw.Rendition{Borders: tw.BorderNone, Settings: tw.Settings{Separators: tw.SeparatorsNone, Lines: tw.LinesNone}})),
		tablewriter.WithPadding(tw.Padding{Right: "   ", Overwrite: true}), tablewriter.WithRowAlignment(tw.AlignLeft), tablewriter.WithRowAutoWrap(tw.WrapNone))
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(clean(cell), "-")
		}
		p.err = cmp.Or(p.err, table.Append(cells))
	}
	p.err = cmp.Or(p.err, table.Render())
	lines := strings.Split(strings.TrimRight(b.String(), "\n"), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return lines
}
