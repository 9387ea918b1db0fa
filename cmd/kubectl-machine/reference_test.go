package main

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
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
	describe(&page, root, map[string]string{})
	if *update {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, _ := os.ReadFile(path); string(stored) != page.String() {
		t.Errorf("%s is out of date; run make docs", path)
	}
}

// describe gives each flag once. explained holds, by its row, the command under which it stands.
func describe(page *strings.Builder, cmd *cobra.Command, explained map[string]string) {
	fmt.Fprintf(page, "\n## %s\n\n%s\n", cmd.CommandPath(), cmp.Or(cmd.Long, cmd.Short+"."))
	for _, alias := range cmd.Aliases {
		fmt.Fprintf(page, "\nAlso called `%s`.\n", alias)
	}
	if !cmd.HasSubCommands() {
		fmt.Fprintf(page, "\n```\n%s\n```\n", cmd.UseLine())
	}
	describeFlags(page, cmd, explained)
	if cmd.Example != "" {
		fmt.Fprintf(page, "\n```sh\n%s\n```\n", strings.ReplaceAll(strings.TrimPrefix(cmd.Example, "  "), "\n  ", "\n"))
	}
	for _, sub := range cmd.Commands() {
		isShellScript := cmd.Name() == "completion" && sub.Name() != "install" // whose help is cobra's own
		if sub.IsAvailableCommand() && !isShellScript {
			describe(page, sub, explained)
		}
	}
}

func describeFlags(page *strings.Builder, cmd *cobra.Command, explained map[string]string) {
	rows, repeated := "", map[string][]string{}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		switch row := flagRow(f); {
		case f.Hidden:
		case explained[row] != "":
			repeated[explained[row]] = append(repeated[explained[row]], "`--"+f.Name+"`")
		default:
			rows, explained[row] = rows+row, strings.TrimPrefix(cmd.CommandPath(), cmd.Root().CommandPath()+" ")
		}
	})
	if rows != "" {
		page.WriteString("\n| Flag | Meaning |\n|---|---|\n" + rows)
	}
	for _, other := range slices.Sorted(maps.Keys(repeated)) {
		fmt.Fprintf(page, "\nAs for `%s`: %s.\n", other, strings.Join(repeated[other], ", "))
	}
}

func flagRow(f *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(f)
	name := "`" + strings.TrimSpace("--"+f.Name+" "+value) + "`"
	if f.Shorthand != "" {
		name = "`-" + f.Shorthand + "`, " + name
	}
	if !slices.Contains([]string{"", "false", "[]", "0s"}, f.DefValue) {
		usage += " (default `" + f.DefValue + "`)"
	}
	return fmt.Sprintf("| %s | %s |\n", name, strings.ReplaceAll(usage, "|", `\|`))
}
