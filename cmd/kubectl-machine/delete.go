package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

func newDelete(g *globals) *cobra.Command {
	flags := &deleteFlags{globals: g, action: actionDelete}
	cmd := &cobra.Command{
		Use:   "delete (NAME... | -l SELECTOR | --machineset NAME | --node NODE | -f FILE)",
		Short: "Check a deletion beforehand, then watch it to the end",
		Long: `Check what deleting the Machines would do, show the plan, ask, delete, and watch
to the end. On a Machine that is already being deleted, it only watches.`,
		Example: `  # Would it finish, and what would it cost?
  kubectl machine delete worker-a-9fz4t --dry-run

  # Remove exactly this Machine, and shrink its MachineSet
  kubectl machine delete worker-a-9fz4t --scale-down

  # Delete the failed Machines, two at a time, without a prompt
  kubectl machine delete --phase Failed --parallel 2 --yes

  # If it is stuck, record its instance and remove its finalizers
  kubectl machine delete worker-a-9fz4t --force-finalizers`,
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&flags.options.ScaleDown, "scale-down", false, "Remove exactly these Machines and shrink their MachineSets")
	return cmd
}

// deleteFlags are shared by delete and replace.
type deleteFlags struct {
	*globals
	action  action
	options ops.Options
	files   []string
	ignore  []string
	timeout time.Duration
	wait    bool
}

func (f *deleteFlags) addTo(cmd *cobra.Command) {
	o, flags := &f.options, cmd.Flags()
	f.addSelection(cmd, &o.Selection)
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "Select the Machines in this manifest (- for standard input)")
	flags.BoolVarP(&o.Unattended, "yes", "y", false, "Do not ask")
	addDryRun(cmd, &o.DryRun)
	flags.StringSliceVar(&f.ignore, "ignore", nil, "Go on despite the findings of `CHECK[=NAMESPACE/NAME],...`")
	flags.BoolVar(&o.MoveFirst, "move-first", false, "First restart elsewhere the Deployments that the drain would take down, or be held by")
	flags.BoolVar(&o.WaitForJobs, "wait-for-jobs", false, "First cordon each node, and wait until its running Jobs have ended")
	flags.BoolVar(&o.SkipDrain, "skip-drain", false, "Do not drain: the pods die with the instance")
	flags.BoolVar(&o.Force, "force-finalizers", false, "If the deletion is stuck, record the instance, then remove the finalizers")
	flags.DurationVar(&o.ForceAfter, "force-after", 5*time.Minute, "How long without progress counts as stuck (0: at once)")
	flags.IntVar(&o.Parallel, "parallel", 1, "Workers in each step, which are in flight together")
	flags.DurationVar(&f.timeout, "timeout", 0,
		"How long to wait per Machine; 0 is for ever (default 30m; 90m for the control plane; 2h to replace bare metal)")
	flags.BoolVar(&f.wait, "wait", true, "Watch to the end; with false, all deletions are sent together")
	flags.BoolVar(&o.IgnoreNotFound, "ignore-not-found", false, "Pass over names that do not exist")
	flags.StringVar((*string)(&o.FailOn), "fail-on", "error", "Refuse at this `SEVERITY` or worse: unknown, warning, error")
	flags.Var(&f.jsonProgress, "progress", "How to show progress on stderr: auto, or json for one event a line")
	addReason(cmd, &o.Reason)
	cmd.ValidArgsFunction = f.completeMachines
	mustComplete(cmd, "fail-on", fixed("unknown", "warning", "error"))
	mustComplete(cmd, "progress", fixed("auto", "json"))
	mustComplete(cmd, "ignore", completeCheckList)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := f.complete(cmd, args); err != nil {
			return err
		}
		return f.run(cmd)
	}
}

func (f *deleteFlags) complete(cmd *cobra.Command, args []string) error {
	o := &f.options
	o.Names, o.NoWait = args, !f.wait
	if cmd.Flags().Changed("timeout") {
		o.Timeout = &f.timeout
	}
	var err error
	if o.Ignore, err = parseIgnores(f.ignore); err != nil {
		return err
	}
	switch {
	case o.Parallel < 1:
		return errors.New("--parallel must be at least 1")
	case cmd.Flags().Changed("force-after") && !o.Force:
		return errors.New("--force-after does nothing without --force-finalizers")
	case len(f.files) > 0 && len(args) > 0:
		return errors.New("give names or -f, not both")
	}
	return rejectEmpty(cmd, append([]string{"namespace"}, selectionFlags...)...)
}

func (f *deleteFlags) run(cmd *cobra.Command) error {
	ctx := cmd.Context()
	f.mutates = !f.options.DryRun
	config, err := f.config()
	if err != nil {
		return err
	}
	if len(f.files) > 0 {
		if f.options.Names, config.Namespace, err = f.namesInFiles(ctx, config); err != nil {
			return err
		}
	}
	report := emptyReport()
	prompt := &confirmer{globals: f.globals, action: f.action, yes: f.options.Unattended}
	if f.options.Abort {
		prompt.action = actionAbort
	}
	operator, err := connect(ctx, config)
	if err == nil {
		progress := f.showProgress(len(f.options.Names) != 1)
		operator.Emit = progress.emit
		operator.Confirm = func(ctx context.Context, plan model.Plan) error {
			defer progress.pause()()
			return prompt.confirm(ctx, plan)
		}
		report, err = operator.Delete(ctx, f.options)
		progress.end()
	}
	if f.jsonProgress {
		f.printRemainingEvents(report, prompt.shown)
	}
	onlyPlanned := f.options.DryRun || errors.Is(err, ops.ErrRefused)
	err = f.show(err, func(p *print.Printer) { p.Report(report, onlyPlanned && !prompt.shown) })
	if isCutShort(report, err) {
		f.offerResume(cmd, report)
	}
	return err
}

// namesInFiles insists on reading every file whole, since a deletion must not go on with half a list.
func (f *deleteFlags) namesInFiles(ctx context.Context, config cluster.Config) (names []string, namespace string, err error) {
	config.AllNamespaces, namespace = true, config.Namespace
	client, err := cluster.Load(f.files, f.In, config)
	if err != nil {
		return nil, "", err
	}
	fleet, err := client.Fleet(ctx)
	if err != nil {
		return nil, "", err
	}
	if len(fleet.Problems) > 0 {
		return nil, "", errors.New("cannot read " + fleet.Problems[0])
	}
	for _, site := range fleet.Sites {
		for _, m := range site.Machines() {
			if namespace != "" && namespace != m.Namespace {
				return nil, "", fmt.Errorf("the file has Machine %s in namespace %s, not %s; take one namespace at a time",
					m.Name, m.Namespace, namespace)
			}
			names, namespace = append(names, "machine."+m.APIGroup+"/"+m.Name), m.Namespace
		}
	}
	if len(names) == 0 {
		return nil, "", errors.New("found no Machine in " + strings.Join(f.files, ", "))
	}
	return names, namespace, nil
}
