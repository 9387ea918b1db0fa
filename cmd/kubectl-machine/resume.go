package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// notRepeated are the local flags that a command to resume replaces.
var notRepeated = []string{"filename", "ignore-not-found"}

// isCutShort is true after a timeout or an interrupt, and of a batch that was stopped half-way.
func isCutShort(report model.Report, err error) bool {
	some := func(is func(model.Result) bool) bool { return slices.ContainsFunc(report.Results, is) }
	unfinished := some(func(r model.Result) bool { return r.Outcome == model.Pending || r.TimedOut })
	halfWay := some(isGone) && some(func(r model.Result) bool { return !isGone(r) })
	return err != nil && (unfinished || halfWay)
}

func isGone(r model.Result) bool {
	return r.Outcome == model.Deleted || r.Outcome == model.Forced || r.Outcome == model.Replaced
}

// offerResume prints a command that picks up where a run was cut short.
func (f *deleteFlags) offerResume(cmd *cobra.Command, report model.Report) {
	host := api.Of(report.Results[0].Machine.APIGroup).CLI
	resizes := f.options.ScaleDown || f.options.Replace
	bySelection := report.Plan.Repeatable
	words := []string{cmd.Name()}
	if !bySelection {
		words = append(append(words, namesToResume(report, resizes)...), "--ignore-not-found")
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		replacedByNames := !bySelection && slices.Contains(selectionFlags, flag.Name)
		replaced := replacedByNames || slices.Contains(notRepeated, flag.Name)
		if flag.Changed && !replaced {
			words = append(words, flagWord(flag))
		}
	})
	words = append(words, "-n", report.Plan.Namespace)
	words = append(words, flagWords("--api", f.api, "--workload-kubeconfig", f.workloadKubeconfig, "--workload-context", f.workloadContext)...)
	command := append(shell.CLI{host}, f.scope().Flags...).Plugin(words...)
	if f.jsonProgress {
		f.printEvent(eventResume, model.Ref{}, command)
	} else {
		fmt.Fprintf(f.ErrOut, "To resume:\n  %s\n", command)
	}
}

func isControlPlane(target model.Target) bool { return target.Machine.ControlPlane }

// namesToResume leaves out the Machines that are gone, whose names may be given to new ones; unless their markers are yet to be removed.
func namesToResume(report model.Report, resizes bool) []string {
	var names []string
	for i, r := range report.Results[len(report.Plan.Spared):] {
		marked := resizes && !isControlPlane(report.Plan.Targets[i])
		if marked || !isGone(r) {
			names = append(names, r.Machine.Name)
		}
	}
	return names
}

func flagWord(flag *pflag.Flag) string {
	value := flag.Value.String()
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		value = strings.Join(list.GetSlice(), ",")
	}
	if flag.NoOptDefVal != "" && value == flag.NoOptDefVal {
		return "--" + flag.Name
	}
	return "--" + flag.Name + "=" + value
}
