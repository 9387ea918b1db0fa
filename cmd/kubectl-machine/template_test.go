package main

import (
	"os"
	"strings"
	"testing"
)

func TestTemplates(t *testing.T) {
	newFakeCluster(t)
	for _, c := range []struct{ line, format, want string }{
		{"list", "jsonpath={.items[*].machine.name}", "worker-a worker-b worker-c"},
		{"list", `jsonpath={range .items[?(@.set=="workers")]}{.node}{"\t"}{.phase}{"\n"}{end}`, "node-a\tRunning\nnode-b\tRunning\n"},
		{"list", "jsonpath=<{.no.such}>", "<>"},
		{"list", "jsonpath-as-json={.items[0].node}", "[\n    \"node-a\"\n]\n"},
		{"list", "jsonpath-file=" + tempFile(t, "{.kind}\r\n"), "MachineList\r\n"},
		{"list", "go-template={{len .items}} {{.nothing}}", "3 <no value>"},
		{"list", "go-template-file=" + tempFile(t, "{{.apiVersion}}"), "kubectl-machine/v1"},
		{"doctor --fail-on never", `go-template={{if eq .machines 3}}{{printf "%d" .machines}}{{end}}`, "3"},
		{"delete worker-a --dry-run", "jsonpath={.results[0].outcome}", "dry-run"},
		{"orphans list -o wide", "jsonpath={.kind}", "OrphanList"},
		{"checks etcd-quorum", "jsonpath={.items[0].id}", "etcd-quorum"},
		{"version -o yaml", "jsonpath={.kind}", "Version"},
	} {
		t.Run(c.line+" "+c.format, func(t *testing.T) { run(t, c.line+" -o", c.format).is(t, 0, c.want) })
	}
}

func TestBadTemplateStopsBeforeAnyRequest(t *testing.T) {
	cluster := newFakeCluster(t)
	for format, want := range map[string]string{
		"jsonpath":                                "give a template",
		"go-template=":                            "give a template",
		"jsonpath={.items":                        "unclosed action",
		"jsonpath={items}":                        "a field begins with a dot",
		"jsonpath-as-json={.kind}{end}":           "has no {range}",
		"go-template={{nope}}":                    `"nope" not defined`,
		"go-template-file=nothing.tmpl":           "nothing.tmpl",
		"jsonpath-file=" + tempFile(t, "{.items"): "unclosed action",
	} {
		for _, line := range []string{"delete worker-a --yes -o", "list -o", "orphans scan -o"} {
			run(t, line, format).failsWith(t, want)
		}
	}
	if sent := cluster.sent(""); len(sent) > 0 {
		t.Errorf("sent %q", sent)
	}
}

func TestFailingTemplateKeepsTheExitCode(t *testing.T) {
	for _, c := range []struct {
		line   string
		code   int
		stderr string
	}{
		{"list", exitError, ""},
		{"delete worker-a --dry-run", exitError, ""},
		{"doctor", exitRefused, ""},
		{"delete worker-a", exitNotConfirmed, "give --yes"},
		{"delete worker-a --yes --wait=false", 0, "machine/worker-a"},
		{"delete worker-a --yes --timeout 300ms", exitUnfinished, "To resume:"},
		{"delete worker-a --yes --wait=false --progress=json", 0, `"kind":"error","message":"the template failed`},
	} {
		for _, format := range []string{"jsonpath=half{.kind[3]}", "go-template=half{{index .kind 99}}"} {
			t.Run(c.line+" "+format, func(t *testing.T) {
				newFakeCluster(t)
				got := run(t, c.line+" -o", format)
				got.is(t, c.code, "")
				if strings.Count(got.stderr, "the template failed") != 1 || !strings.Contains(got.stderr, c.stderr) {
					t.Errorf("want the template's error and %q, got %s", c.stderr, got)
				}
			})
		}
	}
}

func TestTemplatesSpellOutControlCharacters(t *testing.T) {
	isolate(t)
	const phase = `a\u001b[2J\u009b\u202e`
	fleet, err := os.ReadFile(fleetFile)
	must(t, err)
	file := tempFile(t, strings.Replace(string(fleet), "phase: Running", `phase: "`+phase+`"`, 1))
	for format, want := range map[string]string{
		"jsonpath={.items[0].phase}":             phase,
		"jsonpath-as-json={.items[0].phase}":     "[\n    \"" + phase + "\"\n]\n",
		"go-template={{(index .items 0).phase}}": phase,
		`go-template={{base64decode "Gw0H"}}`:    `\u001b\u000d\u0007`,
	} {
		run(t, "list -f", file, "-o", format).is(t, 0, want)
	}
}
