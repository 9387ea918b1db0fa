// Package print shows results and progress, to people and to programs. Text from the cluster stays text.
package print

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/fatih/color"
	"golang.org/x/term"
	"sigs.k8s.io/yaml"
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

// Err returns the first failure to write.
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
	room := min(p.width()-1, longest) - indent
	lines := []string{""}
	for word := range strings.FieldsSeq(clean(s)) {
		switch last := &lines[len(lines)-1]; {
		case *last == "":
			*last = word
		case len([]rune(*last+word)) < room:
			*last += " " + word
		default:
			lines = append(lines, word)
		}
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
	p.write(p.paint("error:", color.FgRed, color.Bold) + " " + clean(err.Error()) + "\n")
}

// Manifest prints an object that is given as JSON. People get YAML.
func (p *Printer) Manifest(object json.RawMessage) {
	as := *p
	as.format = cmp.Or(p.format, YAML)
	as.document(object)
	p.err = as.err
}

// Prompt prints a question and stays on its line.
func (p *Printer) Prompt(question string) { p.write(p.paint(clean(question), color.Bold) + " ") }

type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

func kind(name string) header { return header{"kubectl-machine/v1", name} }

// document prints value if a program asked for the output, and reports whether it did.
func (p *Printer) document(value any) bool {
	if p.format == Human {
		return false
	}
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if p.err = encoder.Encode(value); p.err != nil {
		return true
	}
	var b strings.Builder
	for _, r := range buffer.String() {
		if r > '~' && r <= 0xffff && unsafe(r) { // JSON leaves these raw, and a terminal would obey them
			if p.format == YAML && !unicode.IsControl(r) { // YAML would write it raw again
				b.WriteByte('\\')
			}
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	data := []byte(b.String())
	if p.format == YAML {
		data, p.err = yaml.JSONToYAML(data)
	}
	p.write(string(data))
	return true
}
