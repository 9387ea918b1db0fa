package print

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

func kind(name string) header { return header{"kubectl-machine/v1", name} }

// Manifest prints an object that is given as JSON. People get YAML.
func (p *Printer) Manifest(object json.RawMessage) {
	as := *p
	as.format = cmp.Or(p.format, YAML)
	as.document(object)
	p.err = as.err
}

// Manifests prints several: as a List in JSON, and otherwise as YAML documents.
func (p *Printer) Manifests(objects []json.RawMessage) {
	if p.format == JSON {
		p.document(struct {
			header
			Items []json.RawMessage `json:"items"`
		}{header{"v1", "List"}, objects})
		return
	}
	for _, object := range objects {
		p.write("---\n")
		p.Manifest(object)
	}
}

// document prints value if a program asked for the output, and reports whether it did.
func (p *Printer) document(value any) bool {
	if p.format == Human {
		return false
	}
	encoded, err := p.encode(value)
	if p.err = err; err == nil {
		p.write(encoded)
	}
	return true
}

func (p *Printer) encode(value any) (string, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	switch {
	case p.format == YAML:
		data, err := yaml.JSONToYAML([]byte(escapeControls(buffer.String(), YAML)))
		return string(data), err
	case p.Template != nil:
		return p.applyTemplate(buffer.Bytes())
	}
	return escapeControls(buffer.String(), JSON), nil
}

func (p *Printer) applyTemplate(data []byte) (string, error) {
	var document map[string]any
	if err := utiljson.Unmarshal(data, &document); err != nil {
		return "", err
	}
	var rendered strings.Builder
	if err := p.Template(&rendered, document); err != nil {
		return "", err
	}
	return escapeControls(rendered.String(), JSON), nil
}

// escapeControls spells out, as JSON does, what a terminal would obey. Tabs and the ends of lines stay.
func escapeControls(s string, format Format) string {
	var b strings.Builder
	for i, r := range s {
		isLayout := r == '\n' || r == '\t' || strings.HasPrefix(s[i:], "\r\n")
		if isLayout || r > 0xffff || !unsafe(r) {
			b.WriteRune(r)
			continue
		}
		if format == YAML && !unicode.IsControl(r) { // YAML would write it raw again
			b.WriteByte('\\')
		}
		fmt.Fprintf(&b, `\u%04x`, r)
	}
	return b.String()
}
