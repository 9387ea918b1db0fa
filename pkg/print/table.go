package print

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fatih/color"
	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"
)

const (
	columnGap = "   "
	// narrowestProse is the least room that is worth wrapping a column into.
	narrowestProse = 16
)

// table prints kubectl-style columns. On a narrow terminal it drops the expendable ones, in the order given, and then wraps the last.
func (p *Printer) table(rows [][]string, expendable ...string) {
	lines := p.render(rows)
	for _, name := range expendable {
		column := slices.Index(rows[0], name)
		if column < 0 || p.excess(lines) == 0 {
			continue
		}
		for i := range rows {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
		lines = p.render(rows)
	}
	if excess := p.excess(lines); excess > 0 {
		lines = p.render(rows, narrowLastColumn(rows, excess)...)
	}
	lines[0] = p.paint(lines[0], color.Bold)
	p.write(strings.Join(lines, "\n") + "\n")
}

// excess is how many cells the widest line has too many for the terminal.
func (p *Printer) excess(lines []string) int {
	width := p.width()
	if width == 0 {
		return 0
	}
	return max(widest(lines)-(width-1), 0)
}

func widest(texts []string) int {
	most := 0
	for _, s := range texts {
		most = max(most, twwidth.Width(s))
	}
	return most
}

// narrowLastColumn has tablewriter wrap the column that holds a table's prose, between words only.
// WithMaxWidth will not do: it gives every column an equal share, and cuts names to it.
func narrowLastColumn(rows [][]string, excess int) []tablewriter.Option {
	last := len(rows[0]) - 1
	var cells, words []string
	for _, row := range rows {
		cell := clean(row[last])
		cells, words = append(cells, cell), append(words, strings.Fields(cell)...)
	}
	room := widest(cells) - excess
	if room < narrowestProse {
		return nil
	}
	widths := tw.Mapper[int, int]{last: max(room, widest(words)) + len(columnGap)}
	return []tablewriter.Option{tablewriter.WithRowAutoWrap(tw.WrapNormal), tablewriter.WithColumnWidths(widths)}
}

func (p *Printer) render(rows [][]string, options ...tablewriter.Option) []string {
	plain := tw.Rendition{Borders: tw.BorderNone, Settings: tw.Settings{Separators: tw.SeparatorsNone, Lines: tw.LinesNone}}
	style := []tablewriter.Option{
		tablewriter.WithRenderer(renderer.NewBlueprint(plain)),
		tablewriter.WithPadding(tw.Padding{Right: columnGap, Overwrite: true}),
		tablewriter.WithRowAlignment(tw.AlignLeft),
		tablewriter.WithRowAutoWrap(tw.WrapNone),
	}
	var b strings.Builder
	table := tablewriter.NewTable(&b, append(style, options...)...)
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
