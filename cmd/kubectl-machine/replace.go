package main

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

func newReplace(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replace (NAME... | -l SELECTOR | --machineset NAME | --outdated)",
		Short: "Bring up a successor first, then remove the Machine",
		Long: `Have the Machine's set make a successor, wait until pods can go to its node,
check again, and then remove exactly the old Machine. If the successor fails,
the old Machine is untouched. After an interruption, the same command resumes.

An OpenShift master without a ControlPlaneMachineSet is replaced by a copy of
its Machine, and followed until etcd is whole.`,
		Example: `  # Replace one worker with no dip in capacity
  kubectl machine replace worker-a-9fz4t

  # Roll a MachineSet onto its changed template, two at a time, with no outage
  kubectl machine replace --machineset worker-a --outdated \
    --move-first --parallel 2

  # A monthly rotation that lets running Jobs end
  kubectl machine replace --machineset worker-a --older-than 30d --wait-for-jobs

  # Replace a master, dead or alive
  kubectl machine replace shop-k7x2p-master-0

  # Back out of a replace that was left half-way
  kubectl machine replace worker-a-9fz4t --abort`,
	}
	f := &deleteFlags{globals: g, action: actionReplace, options: ops.Options{Replace: true}}
	f.addTo(cmd)
	cmd.Flags().Lookup("wait").Hidden = true // it can only be true
	addOutdated(cmd, &f.options.Selection)
	cmd.Flags().BoolVar(&f.options.Abort, "abort", false, "Back out of a replace that was left half-way")
	printOnly := cmd.Flags().Bool("print-successor", false, "Only print the manifest of a master's successor")
	cmd.MarkFlagsMutuallyExclusive("print-successor", "abort")
	cmd.MarkFlagsMutuallyExclusive("print-successor", "filename")
	replace := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *printOnly {
			return f.printSuccessor(cmd, args)
		}
		return replace(cmd, args)
	}
	return cmd
}

func (f *deleteFlags) printSuccessor(cmd *cobra.Command, args []string) error {
	if err := f.complete(cmd, args); err != nil {
		return err
	}
	config, err := f.config()
	if err != nil {
		return err
	}
	operator, err := connect(cmd.Context(), config)
	if err != nil {
		return err
	}
	progress := f.showProgress(false)
	defer progress.end()
	operator.Emit = progress.emit
	successor, err := operator.Successor(cmd.Context(), f.options.Selection)
	if err != nil {
		return err
	}
	return f.show(nil, func(p *print.Printer) { p.Manifest(successor) })
}
