package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

const (
	completionTimeout = 3 * time.Second
	completionHelper  = "#!/bin/sh\nexec kubectl-machine __complete \"$@\"\n"
)

func addCompletion(root *cobra.Command, g *globals) {
	mustComplete(root, "namespace", g.completeNamespaces)
	mustComplete(root, "output", completeOutput("json", "yaml"))
	mustComplete(root, "context", g.completeContexts)
	mustComplete(root, "workload-context", g.completeContexts)
	mustComplete(root, "api", fixed(api.Groups()...))
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Short = "Set up shell completion"
	completion.Long = `kubectl and oc complete a plugin through a helper program on the PATH, which
"completion install" writes. The scripts for each shell are only for running
kubectl-machine directly.`
	completion.Example = "  kubectl machine completion install"
	for _, shell := range completion.Commands() {
		shell.Example = "  kubectl-machine completion " + shell.Name()
	}
	completion.AddCommand(&cobra.Command{
		Use:     "install [FOLDER]",
		Short:   "Write the helpers for kubectl and oc, by default beside the plugin",
		Example: "  kubectl machine completion install ~/.local/bin",
		Args:    cobra.MaximumNArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return g.installHelpers(args) },
	})
}

func (g *globals) installHelpers(args []string) error {
	if len(args) == 0 {
		plugin, err := exec.LookPath("kubectl-machine")
		if err != nil {
			return errors.New("kubectl-machine is not on the PATH; install it first")
		}
		args = []string{filepath.Dir(plugin)}
	}
	for _, name := range []string{"kubectl_complete-machine", "oc_complete-machine"} {
		path := filepath.Join(args[0], name)
		if err := os.WriteFile(path, []byte(completionHelper), 0o755); err != nil {
			return err
		}
		fmt.Fprintln(g.Out, "Wrote", path)
	}
	return nil
}

func mustComplete(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err)
	}
}

func fixed(values ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return offer(slices.Clone(values), nil, prefix)
	}
}

// completeOutput leaves the cursor after a template format's "=".
func completeOutput(formats ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		offered, directive := offer(slices.Concat(formats, templateFormats), nil, prefix)
		if len(offered) == 1 && slices.Contains(templateFormats, offered[0]) {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
		return offered, directive
	}
}

func offer(candidates, given []string, prefix string) ([]string, cobra.ShellCompDirective) {
	needsQuoting := func(r rune) bool { return r <= ' ' || r > '~' }
	slices.Sort(candidates)
	return slices.DeleteFunc(slices.Compact(candidates), func(c string) bool {
		return c == "" || !strings.HasPrefix(c, prefix) || slices.Contains(given, c) || strings.ContainsFunc(c, needsQuoting)
	}), cobra.ShellCompDirectiveNoFileComp
}

// completeCheckList completes the last of a comma-separated list.
func completeCheckList(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var ids []string
	for _, check := range preflight.Checks() {
		ids = append(ids, prefix[:strings.LastIndex(prefix, ",")+1]+check.ID)
	}
	return offer(ids, nil, prefix)
}

// fromCluster gives up quickly and quietly, since a person is waiting at the prompt.
func (g *globals) fromCluster(cmd *cobra.Command, collect func(context.Context, *ops.Operator) []string) []string {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	if config, err := g.config(); err == nil {
		config.NodesSuffice = true
		if operator, err := connect(ctx, config); err == nil {
			return collect(ctx, operator)
		}
	}
	return nil
}

func sites(ctx context.Context, client *cluster.Client) []*cluster.Site {
	fleet, err := client.Fleet(ctx)
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(fleet.Sites, func(site *cluster.Site) bool { return site.OutOfScope })
}

func (g *globals) completeMachines(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return offer(g.fromCluster(cmd, func(ctx context.Context, operator *ops.Operator) (names []string) {
		for _, site := range sites(ctx, operator.Cluster) {
			for _, m := range site.Machines() {
				names = append(names, m.Name)
			}
		}
		return names
	}), args, prefix)
}

// completeNamespaces offers only those that hold Machines.
func (g *globals) completeNamespaces(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return offer(g.fromCluster(cmd, func(ctx context.Context, operator *ops.Operator) (names []string) {
		for _, site := range sites(ctx, operator.Cluster.Everywhere()) {
			names = append(names, site.Namespace())
		}
		return names
	}), nil, prefix)
}

func (g *globals) completeRecords(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return offer(g.fromCluster(cmd, func(ctx context.Context, operator *ops.Operator) (names []string) {
		records, _ := operator.ListOrphans(ctx, ops.OrphanOptions{})
		for _, r := range records {
			names = append(names, r.Machine.Name, r.InstanceID)
		}
		return names
	}), args, prefix)
}
