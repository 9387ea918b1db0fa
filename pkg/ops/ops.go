// Package ops drives whole operations: read, check, confirm, check again, write, watch. It emits events and never prints.
package ops

import (
	"context"
	"errors"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/orphan"
)

// An operation that ends in one of these, or in the context's error, still returns a whole report.
var (
	ErrRefused      = ending.ErrRefused
	ErrNotConfirmed = ending.ErrNotConfirmed
	ErrUnfinished   = ending.ErrUnfinished
	ErrFailed       = ending.ErrFailed
)

var (
	errNoCluster = errors.New("Operator.Cluster must be set")
	errNoRecords = errors.New("Operator.Records must be set, so that no instance is lost; see orphan.NewStore")
	errOffline   = errors.New("a cluster that was loaded from files can be diagnosed, but not changed")
)

// Operator acts on one cluster.
type Operator struct {
	// Cluster may be nil for the orphan operations, if it cannot be reached.
	Cluster *cluster.Client
	// Records may be nil for Doctor and for a dry run of Delete.
	Records *orphan.Store
	// Server and ServerCA (a fingerprint) say whose records to use when the cluster cannot be asked.
	Server, ServerCA string
	// SaveConsoles lets Replace use the user's cloud credentials, to save the console of a successor that it takes back.
	SaveConsoles bool
	// Confirm sees each plan before its first write, and stops it by returning an error. Without it nothing is changed.
	// It is called again, never twice at once, with a plan that Amends the first whenever something new arises.
	Confirm func(context.Context, model.Plan) error
	// Emit hears of progress, possibly from several goroutines at once. It may be nil.
	Emit func(model.Event)
}

// report speaks of the command as a whole.
func (o *Operator) report() *progress.Reporter { return progress.New(o.Emit, model.Ref{}) }

// noticingDelays returns a context in which no request waits in silence.
func (o *Operator) noticingDelays(ctx context.Context) context.Context {
	return kube.OnSlow(ctx, func(host string, waited time.Duration) {
		o.report().Note("%s has not answered a request for %s; still waiting.", host, waited)
	})
}

func newReport() model.Report {
	return model.Report{Findings: []model.Finding{}, Results: []model.Result{}}
}
