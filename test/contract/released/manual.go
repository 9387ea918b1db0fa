// Package released holds the Go examples of release 8a68ae1, which must go on compiling. They are never edited.
package released

import (
	"context"
	"errors"
	"fmt"
	"os"

	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/orphan"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

// Diagnose is the manual's first example.
func Diagnose(ctx context.Context) error {
	client, err := cluster.Load([]string{"must-gather.tar.gz"}, nil, cluster.Config{})
	if err != nil {
		return err
	}
	operator := &ops.Operator{Cluster: client}
	report, err := operator.Doctor(ctx, ops.Selection{})
	if err != nil {
		return err
	}
	for _, finding := range report.Findings {
		fmt.Println(finding.Severity, finding.Check, finding.Object.Name)
	}
	return nil
}

// Change uses each name that the manual gives for changing a cluster.
func Change(ctx context.Context, config *rest.Config, records *orphan.Store) error {
	client, err := cluster.Connect(ctx, cluster.Config{REST: config})
	if err != nil {
		return err
	}
	progress, lines := print.NewProgress(os.Stderr), print.NewLines(os.Stdout)
	defer progress.Close()
	operator := &ops.Operator{Cluster: client, Records: records}
	operator.Confirm = func(context.Context, model.Plan) error { return ops.ErrNotConfirmed }
	operator.Emit = func(event model.Event) {
		progress.Show(event)
		lines.Show(event)
	}
	_, err = operator.Delete(ctx, ops.Options{})
	if errors.Is(err, ops.ErrRefused) || errors.Is(err, ops.ErrUnfinished) || errors.Is(err, ops.ErrFailed) {
		return nil
	}
	return err
}
