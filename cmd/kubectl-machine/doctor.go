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
	failOn  string
	ignore  []string
	upgrade bool
	pools   []string
}

func newDoctor(g *globals) *cobra.Command {
	f := &doctorFlags{sourceFlags: sourceFlags{globals: g}}
	cmd := &cobra.Command{
		Use:   "doctor [NAME... | -l SELECTOR | --node NODE] [--upgrade [--pool NAME]] [-A] [-f PATH]...",
		Short: "Explain what is wrong or stuck, live or from a must-gather",
		Long: `Report what is wrong with the Machines, their Nodes, their sets and etcd, and
what holds each deletion. -l, --machineset, --zone and --phase narrow the view.
For Machines given by name or by --node, add a timeline and what deleting them
would do. With --upgrade, forecast whether an update would get through every
Node. It changes nothing.`,
		Example: `  # The whole fleet
  kubectl machine doctor

  # One Machine, and what deleting it would do
  kubectl machine doctor worker-a-9fz4t

  # Would an upgrade finish, and where would it stop
  kubectl machine doctor --upgrade

  # A must-gather, with no cluster
  kubectl machine doctor -f must-gather.tar.gz`,
		RunE: f.run,
	}
	f.addTo(cmd)
	cmd.Flags().StringVar(&f.failOn, "fail-on", "warning", "Exit 2 at this severity or worse: "+strings.Join(failOnValues, ", "))
	cmd.Flags().StringSliceVar(&f.ignore, "ignore", nil, "Set aside the known findings of `CHECK[=NAMESPACE/NAME],...`")
	cmd.Flags().BoolVar(&f.upgrade, "upgrade", false, "Play each pool's update through; exit 2 if one would not finish, or cannot be judged")
	cmd.Flags().StringSliceVar(&f.pools, "pool", nil, "With --upgrade, report only the pools with these `NAME`s")
	mustComplete(cmd, "fail-on", fixed(failOnValues...))
	mustComplete(cmd, "pool", g.completeFrom(model.Intent{Diagnose: true}, poolNames))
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
	if err := f.checkUpgradeFlags(cmd, names); err != nil {
		return err
	}
	report := emptyReport()
	if f.upgrade {
		f.heapGrowth = forecastingFiles
	}
	err = f.read(cmd, names, func(operator *ops.Operator) (err error) {
		if f.upgrade {
			report, err = operator.Upgrade(cmd.Context(), f.pools...)
		} else {
			report, err = operator.Doctor(cmd.Context(), f.selection)
		}
		return err
	})
	if errors.Is(err, context.Canceled) && f.human() { // half a diagnosis would read as a clean one
		return err
	}
	ops.MarkIgnored(report.Findings, known)
	fails := f.fails
	if f.upgrade && !cmd.Flags().Changed("fail-on") {
		fails = stopsUpgrade
	}
	if err == nil && slices.ContainsFunc(report.Findings, fails) {
		err = errFindings
	}
	if f.upgrade {
		return f.show(err, func(p *print.Printer) { p.Forecast(report) })
	}
	return f.show(err, func(p *print.Printer) { p.Diagnosis(report) })
}

func (f *doctorFlags) checkUpgradeFlags(cmd *cobra.Command, names []string) error {
	switch {
	case cmd.Flags().Changed("pool") && !f.upgrade:
		return errors.New("--pool needs --upgrade")
	case cmd.Flags().Changed("pool") && (len(f.pools) == 0 || slices.Contains(f.pools, "")):
		return errors.New("--pool is empty")
	case f.upgrade && (len(names) > 0 || slices.ContainsFunc(selectionFlags, cmd.Flags().Changed)):
		return errors.New("--upgrade takes whole pools; choose among them with --pool")
	}
	return nil
}

// stopsUpgrade lets a warning pass, since nearly every update has a brief outage.
func stopsUpgrade(finding model.Finding) bool {
	return !finding.Ignored && (finding.Severity == model.Error || finding.Severity == model.Unknown)
}

func (f *doctorFlags) fails(finding model.Finding) bool {
	unjudged := f.upgrade && f.failOn == "warning" && finding.Severity == model.Unknown
	grave := finding.Severity.Compare(model.Severity(f.failOn)) >= 0 || unjudged
	return f.failOn != "never" && !finding.Ignored && grave
}
