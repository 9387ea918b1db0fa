package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
)

// globals are the flags and streams that every command has.
type globals struct {
	genericiooptions.IOStreams
	kube                                *genericclioptions.ConfigFlags
	output                              outputFlag
	jsonProgress                        progressFlag
	api                                 string
	workloadKubeconfig, workloadContext string
	// mutates is true of a run that may change something.
	mutates bool
}

func newRoot(g *globals) *cobra.Command {
	root := &cobra.Command{
		Use:         "kubectl-machine",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl machine"},
		Short:       "Delete, replace and diagnose Machines without losing an instance",
		Long: `Delete, replace and diagnose OpenShift and Cluster API Machines without losing
an instance. It works the same as "oc machine".

Exit codes: 0 done, 1 error, 2 refused or findings, 3 not confirmed,
4 not finished, 130 interrupted.`,
		Example: `  # What is wrong, and what is stuck?
  kubectl machine doctor

  # Would this deletion finish, and what would it cost?
  kubectl machine delete worker-a-9fz4t --dry-run`,
		SilenceErrors: true, SilenceUsage: true,
		Args: noSuchCommand, RunE: showHelp,
	}
	root.SetIn(g.In)
	root.SetOut(g.Out)
	root.SetErr(g.ErrOut)
	root.SetFlagErrorFunc(hintAtFlag)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", ".FlagUsagesWrapped 79"))

	flags := root.PersistentFlags()
	g.kube = addConnectionFlags(flags)
	flags.VarP(&g.output, "output", "o", outputUsage("json", "yaml"))
	flags.StringVar(&g.api, "api", "", "API group to use, where a Machine is in several: "+strings.Join(api.Groups(), ", "))
	flags.StringVar(&g.workloadKubeconfig, "workload-kubeconfig", "", "Kubeconfig of a Cluster API workload cluster (default: its kubeconfig Secret)")
	flags.StringVar(&g.workloadContext, "workload-context", "", "Context of a Cluster API workload cluster")

	root.AddCommand(newDelete(g), newReplace(g), newDoctor(g), newList(g), newOrphans(g), newGuard(g), newChecks(g), newVersion(g))
	addCompletion(root, g)
	return root
}

func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

func noSuchCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s?", args[0], near[0])
	}
	return fmt.Errorf("unknown command %q; see %s --help", args[0], cmd.CommandPath())
}

var flagHints = map[string]string{
	"--force": "to go on despite an error use --ignore CHECK; " +
		"to remove a stuck Machine, --force-finalizers; to skip the prompt, --yes",
	"--all":                  "select Machines with -l, --machineset, --zone, --phase or --node; there is no way to say all of them",
	"--grace-period":         "the controller honours each pod's own grace period; --skip-drain skips the drain",
	"--now":                  "--skip-drain skips the drain",
	"--ignore-daemonsets":    "the controller always leaves DaemonSet pods alone",
	"--delete-emptydir-data": "the controller always deletes emptyDir data",
}

func hintAtFlag(cmd *cobra.Command, err error) error {
	flag, unknown := strings.CutPrefix(err.Error(), "unknown flag: ")
	if hint := flagHints[flag]; unknown && hint != "" && cmd.Flags().Lookup("force-finalizers") != nil {
		return fmt.Errorf("%w; %s", err, hint)
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}
