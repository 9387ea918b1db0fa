package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

var update = flag.Bool("update", false, "rewrite docs/reference.md")

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/reference.md"
	root := newRoot(&globals{IOStreams: genericiooptions.NewTestIOStreamsDiscard()})
	var page strings.Builder
	page.WriteString("# Command reference\n\n`make docs` generates this page from the commands' own help. " +
		"[How commands behave](commands.md) has what they share.\n")
	describe(&page, root)
	if *update {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, _ := os.ReadFile(path); string(stored) != page.String() {
		t.Errorf("%s is out of date; run make docs", path)
	}
}

func describe(page *strings.Builder, cmd *cobra.Command) {
	fmt.Fprintf(page, "\n## %s\n\n%s\n", cmd.CommandPath(), cmp.Or(cmd.Long, cmd.Short+"."))
	for _, alias := range cmd.Aliases {
		fmt.Fprintf(page, "\nAlso called `%s`.\n", alias)
	}
	if !cmd.HasSubCommands() {
		fmt.Fprintf(page, "\n```\n%s\n```\n", cmd.UseLine())
	}
	if cmd.HasAvailableLocalFlags() {
		page.WriteString("\n| Flag | Default | Meaning |\n|---|---|---|\n")
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden {
				page.WriteString(flagRow(f))
			}
		})
	}
	if cmd.Example != "" {
		fmt.Fprintf(page, "\n```sh\n%s\n```\n", strings.ReplaceAll(strings.TrimPrefix(cmd.Example, "  "), "\n  ", "\n"))
	}
	for _, sub := range cmd.Commands() {
		isShellScript := cmd.Name() == "completion" && sub.Name() != "install" // whose help is cobra's own
		if sub.IsAvailableCommand() && !isShellScript {
			describe(page, sub)
		}
	}
}

func flagRow(f *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(f)
	name := "`" + strings.TrimSpace("--"+f.Name+" "+value) + "`"
	if f.Shorthand != "" {
		name = "`-" + f.Shorthand + "`, " + name
	}
	shown := "`" + f.DefValue + "`"
	if slices.Contains([]string{"", "false", "[]", "0s"}, f.DefValue) {
		shown = ""
	}
	return fmt.Sprintf("| %s | %s | %s |\n", name, shown, strings.ReplaceAll(usage, "|", `\|`))
}
