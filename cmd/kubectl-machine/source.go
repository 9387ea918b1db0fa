package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

// sourceFlags say which Machines a command that only reads looks at, live or in files.
type sourceFlags struct {
	*globals
	selection     ops.Selection
	allNamespaces bool
	files         []string
	// heapGrowth is set for work that takes more memory than reading the files does.
	heapGrowth int
}

func (f *sourceFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.addSelection(cmd, &f.selection)
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "Look in every namespace")
	flags.StringArrayVarP(&f.files, "filename", "f", nil,
		"Read a must-gather, archive, folder or manifest instead of a cluster (- for standard input)")
	cmd.ValidArgsFunction = f.completeMachines
}

// read runs use on the cluster or the files.
func (f *sourceFlags) read(cmd *cobra.Command, names []string, use func(*ops.Operator) error) error {
	if err := rejectEmpty(cmd, selectionFlags...); err != nil {
		return err
	}
	f.selection.Names = names
	restore := f.paceCollector()
	defer restore()
	operator, err := f.open(cmd.Context())
	if err != nil {
		return err
	}
	progress := print.NewProgress(f.ErrOut)
	defer progress.Close()
	operator.Emit = progress.Show
	return use(operator)
}

func (f *sourceFlags) open(ctx context.Context) (*ops.Operator, error) {
	if len(f.files) == 0 {
		config, err := f.config()
		if err != nil {
			return nil, err
		}
		config.AllNamespaces, config.NodesSuffice = f.allNamespaces, true
		return connect(ctx, config)
	}
	config := f.scope()
	config.AllNamespaces = f.allNamespaces
	type loaded struct {
		client *cluster.Client
		err    error
	}
	done := make(chan loaded, 1)
	go func() { // reading can take minutes, or wait on standard input, and Ctrl-C must not
		client, err := cluster.Load(f.files, f.In, config)
		done <- loaded{client, err}
	}()
	select {
	case result := <-done:
		return &ops.Operator{Cluster: result.client}, result.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
