// Package print shows results and progress, to people and to programs. Text from the cluster stays text.
package print

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/fatih/color"
	"github.com/olekukonko/tablewriter/pkg/twwarp"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"golang.org/x/term"

	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
)

// Format is an output format.
type Format string

// The formats.
const (
	Human Format = ""
	JSON  Format = "json"
	YAML  Format = "yaml"
)

// Printer writes to one stream.
type Printer struct {
	// Wide adds who and why to a table of records.
	Wide bool
	// Template, if set, renders each JSON document in its place. Whole numbers reach it as int64.
	Template func(out io.Writer, document map[string]any) error

	out    io.Writer
	format Format
	// terminal is nil unless out is one that can move its cursor.
	terminal *os.File
	colors   bool
	err      error
}

// New honours NO_COLOR and TERM=dumb.
func New(out io.Writer, format Format) *Printer {
	p := &Printer{out: out, format: format}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.terminal, p.colors = file, os.Getenv("NO_COLOR") == ""
	}
	return p
}

// Err returns the first failure to render or write.
func (p *Printer) Err() error { return p.err }

// width is zero where lines are not to be wrapped.
func (p *Printer) width() int {
	if p.terminal == nil {
		return 0
	}
	if width, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && width > 0 {
		return max(width, 20)
	}
	return 80
}

func (p *Printer) write(s string) {
	if _, err := io.WriteString(p.out, s); p.err == nil {
		p.err = err
	}
}

func (p *Printer) paint(s string, attributes ...color.Attribute) string {
	if !p.colors {
		return s
	}
	c := color.New(attributes...)
	c.EnableColor()
	return c.Sprint(s)
}

func unsafe(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp)
}

// clean spells out whatever could move the cursor, recolour the screen or reorder the text.
func clean(s string) string {
	var b strings.Builder
	for _, r := range s {
		switch {
		case r == '\n' || r == '\t':
			b.WriteByte(' ')
		case unsafe(r):
			b.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

// wrap breaks cleaned text between words. Long lines are hard to read, so it stops short of a wide terminal's edge.
func (p *Printer) wrap(s string, indent int) []string {
	const longest = 120
	if p.width() == 0 {
		return []string{clean(s)}
	}
	return wrapWords(clean(s), min(p.width()-1, longest)-indent)
}

// wrapWords returns at least one line. Only a word that is wider than room passes it, on a line of its own.
func wrapWords(s string, room int) []string {
	const overflowPenalty = 1e6 // more than any raggedness
	tooWide := func(word string) bool { return twwidth.Width(word) > room }
	var lines []string
	for words := twwarp.SplitWords(s); len(words) > 0; {
		// WrapWords would put other words on a line that overflows anyway.
		end := len(words)
		if i := slices.IndexFunc(words, tooWide); i >= 0 {
			end = max(i, 1)
		}
		for _, line := range twwarp.WrapWords(words[:end], 1, room, overflowPenalty) {
			lines = append(lines, strings.Join(line, " "))
		}
		words = words[end:]
	}
	if len(lines) == 0 {
		return []string{""}
	}
	return lines
}

func (p *Printer) paragraph(indent int, s string) {
	for _, line := range p.wrap(s, indent) {
		p.write(strings.Repeat(" ", indent) + line + "\n")
	}
}

// command is never wrapped, so that it can be pasted.
func (p *Printer) command(indent int, s string) {
	p.write(strings.Repeat(" ", indent) + p.paint(clean(s), color.FgCyan) + "\n")
}

// Error prints an error, if there is one, as one line.
func (p *Printer) Error(err error) {
	if err == nil {
		return
	}
	p.write(p.paint("error:", color.FgRed, color.Bold) + " " + clean(ending.Words(err)) + "\n")
}

// Prompt prints a question and stays on its line.
func (p *Printer) Prompt(question string) { p.write(p.paint(clean(question), color.Bold) + " ") }
