package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

type orphanFlags struct {
	*globals
	options     ops.OrphanOptions
	yes         bool
	failOnFound bool
	format      wideFlag
	// unread names the stores and records that could not be read.
	unread []string
}

func newOrphans(g *globals) *cobra.Command {
	f := &orphanFlags{globals: g, format: wideFlag{outputFlag: &g.output}}
	list := f.listing(&cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the recorded instances", Args: cobra.NoArgs,
		Example: "  kubectl machine orphans list -o wide\n  kubectl machine orphans list --all-clusters --show-closed -o json",
	}, "No open orphan records.", (*ops.Operator).ListOrphans)
	verify := f.listing(&cobra.Command{
		Use: "verify [MACHINE | INSTANCE-ID]...", Short: "Ask the cloud whether the recorded instances still exist",
		Example: "  kubectl machine orphans verify --profile production",
	}, "No open orphan records.", (*ops.Operator).VerifyOrphans)
	scan := f.listing(&cobra.Command{
		Use: "scan", Short: "List this cluster's instances that have outlived their Machines", Args: cobra.NoArgs,
		Example: "  kubectl machine orphans scan\n  kubectl machine orphans scan --record",
	}, "Found no leaked instance.", (*ops.Operator).ScanOrphans)
	terminate := f.acting(&cobra.Command{
		Use:     "terminate (MACHINE | INSTANCE-ID)... | --all",
		Short:   "Remove recorded instances and what they leave, if they are this cluster's and unused",
		Example: "  kubectl machine orphans terminate --all --dry-run\n  kubectl machine orphans terminate i-0a1b2c3d4e5f60718",
	}, actionTerminate, (*ops.Operator).TerminateOrphans)
	forget := f.acting(&cobra.Command{
		Use: "forget (MACHINE | INSTANCE-ID)...", Short: "Delete records, and leave their instances as they are",
		Example: "  kubectl machine orphans forget worker-a-9fz4t",
	}, actionForget, (*ops.Operator).ForgetOrphans)

	o := &f.options
	for _, cmd := range []*cobra.Command{list, verify, forget} {
		cmd.Flags().BoolVar(&o.AllClusters, "all-clusters", false, "Include the records of every cluster that this computer knows")
	}
	for _, cmd := range []*cobra.Command{verify, scan, terminate} {
		cmd.Flags().StringVar(&o.Profile, "profile", "", "AWS profile, or entry of clouds.yaml, to use")
	}
	for _, cmd := range []*cobra.Command{verify, scan, terminate, forget} {
		addReason(cmd, &o.Reason)
	}
	for _, cmd := range []*cobra.Command{list, scan} {
		cmd.Flags().BoolVar(&f.failOnFound, "fail-on-found", false, "Exit 2 if anything is found, or could not be read")
	}
	list.Flags().BoolVar(&o.Closed, "show-closed", false, "Include the records of instances that are gone")
	scan.Flags().BoolVar(&o.Record, "record", false, "Make a record of each leak found")
	terminate.Flags().BoolVar(&o.All, "all", false,
		"Take every open record, except those made by scan, and pending ones of a provider that cannot be asked")
	terminate.Flags().StringVar(&o.ClusterGone, "cluster-gone", "", "Vouch that the cluster with this `INFRAID` is destroyed")
	addDryRun(terminate, &o.DryRun)

	cmd := &cobra.Command{
		Use: "orphans", Aliases: []string{"orphan"}, Short: "Find and clean up instances that outlived their Machines",
		Args: noSuchCommand, RunE: showHelp,
		Example: "  kubectl machine orphans list\n  kubectl machine orphans verify\n  kubectl machine orphans terminate --all",
	}
	cmd.AddCommand(list, verify, terminate, forget, scan)
	return cmd
}

// orphanCall is a method of ops.Operator.
type orphanCall[Result any] func(*ops.Operator, context.Context, ops.OrphanOptions) (Result, error)

func (f *orphanFlags) listing(cmd *cobra.Command, none string, call orphanCall[[]model.Record]) *cobra.Command {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Flags().VarP(&f.format, "output", "o", outputUsage("wide", "json", "yaml"))
	mustComplete(cmd, "output", completeOutput("wide", "json", "yaml"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var records []model.Record
		err := f.with(cmd, args, func(operator *ops.Operator) (err error) {
			records, err = call(operator, cmd.Context(), f.options)
			return err
		})
		explained := slices.ContainsFunc(records, func(r model.Record) bool { return r.State != model.StateUnexplained })
		if err == nil && !explained && f.human() {
			fmt.Fprintln(f.ErrOut, f.verdictOnNone(none))
		}
		found := slices.ContainsFunc(records, func(r model.Record) bool { return r.State.Orphaned() })
		mayHaveLeaks := found || len(f.unread) > 0
		if err == nil && f.failOnFound && mayHaveLeaks {
			err = errFindings
		}
		return f.show(err, func(p *print.Printer) {
			p.Wide = f.format.wide
			p.OrphanList(records, f.unread)
		})
	}
	return cmd
}

func (f *orphanFlags) verdictOnNone(none string) string {
	if len(f.unread) > 0 {
		return "Found none, but there may be some in what could not be read."
	}
	return none
}

func (f *orphanFlags) acting(cmd *cobra.Command, action action, call orphanCall[model.Report]) *cobra.Command {
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "Do not ask")
	cmd.ValidArgsFunction = f.completeRecords
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		f.mutates = !f.options.DryRun
		report := emptyReport()
		err := f.with(cmd, args, func(operator *ops.Operator) (err error) {
			operator.Confirm = (&confirmer{globals: f.globals, action: action, yes: f.yes}).confirm
			report, err = call(operator, cmd.Context(), f.options)
			return err
		})
		return f.show(err, func(p *print.Printer) { p.Report(report, f.options.DryRun) })
	}
	return cmd
}

// with goes on without the cluster where it can, since records outlive it.
func (f *orphanFlags) with(cmd *cobra.Command, args []string, use func(*ops.Operator) error) error {
	f.options.Names = args
	operator := localOperator()
	config, err := f.config()
	if err == nil {
		operator, err = connect(cmd.Context(), config)
	} else if !f.options.AllClusters && f.options.ClusterGone == "" {
		return fmt.Errorf("%w (the records on this computer need none: see --all-clusters and --cluster-gone)", err)
	}
	canGoOnLocally := cmd.Name() != "scan" && cmd.Context().Err() == nil
	if err != nil && !canGoOnLocally {
		return err
	}
	progress := print.NewProgress(f.ErrOut)
	defer progress.Close()
	operator.Emit = func(event model.Event) {
		if event.Gap != nil {
			f.unread = append(f.unread, event.Gap.Reason)
		}
		progress.Show(event)
	}
	if err != nil {
		gap := &model.Gap{Reason: err.Error()}
		operator.Emit(model.Event{Kind: model.EventWarning, Message: err.Error() + ". Using the records on this computer only.", Gap: gap})
	}
	return use(operator)
}
