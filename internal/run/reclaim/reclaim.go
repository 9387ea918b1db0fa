// Package reclaim decides which recorded instances are orphans, and which of those may be terminated.
package reclaim

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/orphan"
)

// Options pick records and say what to do with them. ops.OrphanOptions documents them.
type Options struct {
	Names               []string
	All                 bool
	AllClusters, Closed bool
	ClusterGone         string
	Profile             string
	DryRun              bool
	Record              bool
	Reason              string
}

// Reclaimer runs one orphans command.
type Reclaimer struct {
	Options Options
	// Cluster is nil if it cannot be reached.
	Cluster *cluster.Client
	Records *orphan.Store
	// Server and ServerCA say whose records to use when the cluster cannot be asked.
	Server, ServerCA string
	Confirm          func(context.Context, model.Plan) error
	Report           *progress.Reporter

	// known holds every record that was read.
	known []model.Record
	// terminated holds the handles of the instances that this run has ended, which a cloud may go on showing for a moment.
	terminated []string
	// logged holds the pending records whose termination the controller's log proves.
	logged []model.Record
	// emptied holds the records of which this run has removed something, and so knows that it looks in the right place.
	emptied map[string]bool
	// client is nil until it is first needed.
	client *kube.Client
}

var errOffline = errors.New("files cannot show that no Machine claims an instance now; connect to the cluster")

func (r *Reclaimer) offline() bool { return r.Cluster != nil && r.Cluster.REST() == nil }

// List returns the chosen records.
func (r *Reclaimer) List(ctx context.Context) ([]model.Record, error) {
	inv, err := r.takeInventory(ctx)
	if err != nil {
		return nil, err
	}
	records, err := r.chosen(ctx, inv)
	return inv.withhold(records), err
}

// Forget deletes records. Confirm is asked about those that are still open.
func (r *Reclaimer) Forget(ctx context.Context, report *model.Report) error {
	if len(r.Options.Names) == 0 {
		return errors.New("name the Machine or the instance whose record to forget")
	}
	inv, err := r.takeInventory(ctx)
	if err != nil {
		return err
	}
	report.Cluster = inv.identity()
	records, err := r.chosen(ctx, inv)
	if err != nil {
		return err
	}
	var gate *write.Gate
	if open := openAmong(records); len(open) > 0 {
		for i := range open {
			open[i].Leftovers = nil // a plan's are what it removes
		}
		if gate, err = write.Confirm(ctx, model.Plan{Cluster: report.Cluster, Intent: r.intent(), Instances: open}, r.Confirm); err != nil {
			return err
		}
	}
	for _, stored := range records {
		result := model.Result{Machine: stored.Machine, InstanceID: stored.InstanceID, Outcome: model.Forgotten, StartedAt: time.Now().UTC()}
		if !inv.reached() {
			result.Message = "only on this computer, since the cluster cannot be reached"
		}
		if failure := r.store(inv).Forget(ctx, stored); failure != nil {
			result.Outcome, result.Message = model.Failed, failure.Error()
			err = cmp.Or(ctx.Err(), ending.ErrFailed)
		} else {
			r.recordEvent(ctx, gate, inv, stored, "OrphanForgotten", "forgotten")
		}
		result.FinishedAt = time.Now().UTC()
		report.Results = append(report.Results, result)
	}
	return err
}

func where[T any](all []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range all {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
