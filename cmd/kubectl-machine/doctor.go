package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

var failOnValues = []string{"unknown", "warning", "error", "never"}

type doctorFlags struct {
	sourceFlags
	failOn string
	ignore []string
}

func newDoctor(g *globals) *cobra.Command {
	f := &doctorFlags{sourceFlags: sourceFlags{globals: g}}
	cmd := &cobra.Command{
		Use:   "doctor [NAME... | -l SELECTOR | --node NODE] [-A] [-f PATH]...",
		Short: "Explain what is wrong or stuck, live or from a must-gather",
		Long: `Report what is wrong with the Machines, their Nodes, their sets and etcd, and
what holds each deletion. -l, --machineset, --zone and --phase narrow the view.
For Machines given by name or by --node, add a timeline and what deleting them
would do. It changes nothing.`,
		Example: `  # The whole fleet
  kubectl machine doctor

  # One Machine, and what deleting it would do
  kubectl machine doctor worker-a-9fz4t

  # A must-gather, with no cluster
  kubectl machine doctor -f must-gather.tar.gz`,
		RunE: f.run,
	}
	f.addTo(cmd)
	cmd.Flags().StringVar(&f.failOn, "fail-on", "warning", "Exit 2 at this severity or worse: "+strings.Join(failOnValues, ", "))
	cmd.Flags().StringSliceVar(&f.ignore, "ignore", nil, "Set aside the known findings of `CHECK[=NAMESPACE/NAME],...`")
	mustComplete(cmd, "fail-on", fixed(failOnValues...))
	mustComplete(cmd, "ignore", completeCheckList)
	return cmd
}

func (f *doctorFlags) run(cmd *cobra.Command, names []string) error {
	if !slices.Contains(failOnValues, f.failOn) {
		return fmt.Errorf("--fail-on is %q; choose from %s", f.failOn, strings.Join(failOnValues, ", "))
	}
	known, err := parseIgnores(f.ignore)
	if err != nil {
		return err
	}
	report := emptyReport()
	err = f.read(cmd, names, func(operator *ops.Operator) (err error) {
		report, err = operator.Doctor(cmd.Context(), f.selection)
		return err
	})
	if errors.Is(err, context.Canceled) && f.human() { // half a diagnosis would read as a clean one
		return err
	}
	ops.MarkIgnored(report.Findings, known)
	if err == nil && slices.ContainsFunc(report.Findings, f.fails) {
		err = errFindings
	}
	return f.show(err, func(p *print.Printer) { p.Diagnosis(report) })
}

func (f *doctorFlags) fails(finding model.Finding) bool {
	return f.failOn != "never" && !finding.Ignored && finding.Severity.Compare(model.Severity(f.failOn)) >= 0
}
