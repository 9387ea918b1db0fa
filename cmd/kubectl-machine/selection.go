package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
)

// selectionFlags pick Machines in place of names.
var selectionFlags = []string{"selector", "machineset", "zone", "phase", "node", "outdated", "older-than"}

func (g *globals) addSelection(cmd *cobra.Command, selection *ops.Selection) {
	flags := cmd.Flags()
	flags.StringVarP(&selection.Selector, "selector", "l", "", "Select Machines by label")
	flags.StringVar(&selection.MachineSet, "machineset", "", "Select the Machines of this MachineSet or MachineDeployment")
	flags.StringVar(&selection.Zone, "zone", "", "Select the Machines in this zone")
	flags.StringVar(&selection.Node, "node", "", "Select the Machine of this Node")
	flags.StringVar(&selection.Phase, "phase", "", "Select Machines by phase, such as Failed")
	flags.Var((*ageFlag)(&selection.OlderThan), "older-than", "Select the Machines that are at least this `AGE`, such as 36h or 30d")
	mustComplete(cmd, "machineset", g.completeFrom(model.Intent{}, setNames))
	mustComplete(cmd, "zone", g.completeFrom(model.Intent{}, zoneNames))
	mustComplete(cmd, "node", g.completeFrom(model.Intent{}, nodeNames))
	mustComplete(cmd, "phase", fixed("Provisioning", "Provisioned", "Running", "Failed", "Deleting"))
	mustComplete(cmd, "older-than", cobra.NoFileCompletions)
}

func addOutdated(cmd *cobra.Command, selection *ops.Selection) {
	cmd.Flags().BoolVar(&selection.Outdated, "outdated", false, "Select the Machines that differ from their set's template")
}

// ageFlag also takes days.
type ageFlag time.Duration

func (a *ageFlag) Type() string { return "age" }

func (a *ageFlag) String() string {
	if *a == 0 {
		return ""
	}
	return text.Age(time.Duration(*a))
}

func (a *ageFlag) Set(value string) error {
	age, err := text.ParseAge(value)
	*a = ageFlag(age)
	return err
}

// rejectEmpty catches an unset shell variable, which must not come to mean everything.
func rejectEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag != nil && flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
			return fmt.Errorf("--%s is empty, which does not mean everything; give it a value", name)
		}
	}
	return nil
}
