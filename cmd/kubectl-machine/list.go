package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

var listFormats = []string{"wide", "name", "json", "yaml"}

type listFlags struct {
	sourceFlags
	format string
	drain  bool
	watch  bool
	style  print.ListStyle
}

func newList(g *globals) *cobra.Command {
	f := &listFlags{sourceFlags: sourceFlags{globals: g}}
	cmd := &cobra.Command{
		Use:     "list [NAME... | -l SELECTOR] [-A] [-f PATH]... [--drain]",
		Aliases: []string{"ls"},
		Short:   "List the Machines, and which of them could go now",
		Long: `List the Machines with their sets and Nodes. With --drain, judge each one's
deletion as if it were the only one. It changes nothing.`,
		Example: `  # The fleet
  kubectl machine list
  # Before an upgrade: which nodes would not drain?
  kubectl machine list --drain --sort-by drain

  # Follow a roll from another terminal
  kubectl machine list --machineset worker-a --watch`,
		RunE: f.run,
	}
	f.addTo(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.format, "output", "o", "", outputUsage(listFormats...))
	flags.BoolVar(&f.drain, "drain", false, "Add each Machine's pods, whether it could go now, and why")
	flags.StringVar(&f.style.SortBy, "sort-by", "", "Sort by this `COLUMN`, such as age or drain")
	flags.BoolVar(&f.style.NoHeaders, "no-headers", false, "Leave out the headings")
	flags.BoolVarP(&f.watch, "watch", "w", false, "After the list, print a row whenever a Machine or its Node's status changes")
	addOutdated(cmd, &f.selection)
	mustComplete(cmd, "sort-by", fixed(print.SortColumns()...))
	mustComplete(cmd, "output", completeOutput(listFormats...))
	return cmd
}

func (f *listFlags) complete() error {
	f.style.Namespaces = f.allNamespaces
	switch f.format {
	case "":
	case "wide":
		f.style.Wide = true
	case "name":
		f.style.Names = true
	default:
		err := f.output.Set(f.format)
		if errors.Is(err, errUnknownFormat) {
			return fmt.Errorf("--output is %q; choose from %s", f.format, strings.Join(slices.Concat(listFormats, templateFormats), ", "))
		}
		if err != nil {
			return fmt.Errorf("--output is %q: %w", f.format, err)
		}
	}
	if f.watch && (f.drain || len(f.files) > 0) {
		return errors.New("--watch follows a live cluster's Machines, so it cannot go with --drain or -f")
	}
	return f.style.Validate()
}

func (f *listFlags) run(cmd *cobra.Command, names []string) error {
	if err := f.complete(); err != nil {
		return err
	}
	if f.watch {
		return f.runWatch(cmd, names)
	}
	var machines []model.Listed
	if f.drain {
		f.heapGrowth = drainingFiles
	}
	err := f.read(cmd, names, func(operator *ops.Operator) (err error) {
		machines, err = operator.List(cmd.Context(), ops.ListOptions{Selection: f.selection, Drain: f.drain})
		return err
	})
	return f.show(err, func(p *print.Printer) { p.Machines(machines, f.style) })
}

func (f *listFlags) runWatch(cmd *cobra.Command, names []string) error {
	printer := f.printer()
	table := printer.MachineWatch(f.style)
	err := f.read(cmd, names, func(operator *ops.Operator) error {
		return operator.WatchList(cmd.Context(), f.selection, func(changed []model.Listed) error {
			table.Show(changed)
			return printer.Err()
		})
	})
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}
