package main

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

func newGuard(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "guard",
		Short: "Print a policy that protects Machines from plain kubectl and oc",
		Long: `Print an admission policy for this cluster. Once you apply it, a person can no
longer remove a Machine's finalizer, delete a control-plane Machine, or start a
deletion that would hang, except through this plugin. It changes nothing itself.`,
		Example: "  kubectl machine guard | kubectl apply -f -",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := g.config()
			if err != nil {
				return err
			}
			operator, err := connect(cmd.Context(), config)
			if err != nil {
				return err
			}
			manifests, err := operator.Guard(cmd.Context())
			if err != nil {
				return err
			}
			return g.show(nil, func(p *print.Printer) { p.Manifests(manifests) })
		},
	}
}
