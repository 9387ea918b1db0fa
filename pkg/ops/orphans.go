package ops

import (
	"context"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/run/reclaim"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// OrphanOptions pick records and say what to do with them.
type OrphanOptions struct {
	// Names are Machine names, Machine UIDs or instance IDs.
	Names []string
	// All is every open record that a scan did not make.
	All                 bool
	AllClusters, Closed bool
	// ClusterGone is the infraID of a cluster that the user says is destroyed.
	ClusterGone string
	// Profile is an AWS profile, or an entry of clouds.yaml.
	Profile string
	DryRun  bool
	// Record makes a scan store what it finds.
	Record bool
	// Reason goes into the records that change, and the Events.
	Reason string
}

// ListOrphans returns the open records. Emit hears of each store or record that cannot be read, in an event with a Gap.
func (o *Operator) ListOrphans(ctx context.Context, options OrphanOptions) ([]model.Record, error) {
	return o.listing(ctx, options, (*reclaim.Reclaimer).List)
}

// VerifyOrphans asks the cloud about each open record, and stores the answer. It returns every record that it looked at.
func (o *Operator) VerifyOrphans(ctx context.Context, options OrphanOptions) ([]model.Record, error) {
	return o.listing(ctx, options, (*reclaim.Reclaimer).Verify)
}

// ScanOrphans returns this cluster's instances that no Machine claims. Those in the state unexplained are not known to be leaks.
func (o *Operator) ScanOrphans(ctx context.Context, options OrphanOptions) ([]model.Record, error) {
	return o.listing(ctx, options, (*reclaim.Reclaimer).Scan)
}

// TerminateOrphans terminates recorded instances that the cluster and the cloud both show to be this cluster's and unused.
func (o *Operator) TerminateOrphans(ctx context.Context, options OrphanOptions) (model.Report, error) {
	return o.acting(ctx, options, (*reclaim.Reclaimer).Terminate)
}

// ForgetOrphans deletes records, and nothing else does. Confirm is asked about those that are still open.
func (o *Operator) ForgetOrphans(ctx context.Context, options OrphanOptions) (model.Report, error) {
	return o.acting(ctx, options, (*reclaim.Reclaimer).Forget)
}

type (
	orphanQuery  func(*reclaim.Reclaimer, context.Context) ([]model.Record, error)
	orphanAction func(*reclaim.Reclaimer, context.Context, *model.Report) error
)

func (o *Operator) listing(ctx context.Context, options OrphanOptions, list orphanQuery) ([]model.Record, error) {
	reclaimer, err := o.reclaimer(options)
	if err != nil {
		return nil, err
	}
	return list(reclaimer, o.noticingDelays(ctx))
}

func (o *Operator) acting(ctx context.Context, options OrphanOptions, act orphanAction) (model.Report, error) {
	report := newReport()
	reclaimer, err := o.reclaimer(options)
	if err == nil {
		err = act(reclaimer, o.noticingDelays(ctx), &report)
	}
	return report, err
}

func (o *Operator) reclaimer(options OrphanOptions) (*reclaim.Reclaimer, error) {
	if o.Records == nil {
		return nil, errNoRecords
	}
	if err := record.ValidateReason(options.Reason); err != nil {
		return nil, err
	}
	return &reclaim.Reclaimer{
		Options: reclaim.Options(options),
		Cluster: o.Cluster,
		Records: o.Records,
		Server:  o.Server, ServerCA: o.ServerCA,
		Confirm: o.Confirm,
		Report:  o.report(),
	}, nil
}
