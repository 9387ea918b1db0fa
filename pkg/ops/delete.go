package ops

import (
	"context"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Delete checks, confirms, deletes and watches. The report says what became of every target.
func (o *Operator) Delete(ctx context.Context, options Options) (model.Report, error) {
	ctx = o.noticingDelays(ctx)
	if err := options.validate(); err != nil {
		return newReport(), err
	}
	client, err := o.clientFor(options)
	if err != nil {
		return newReport(), err
	}
	started := time.Now()
	chosen, err := o.choose(ctx, options)
	if err != nil || chosen.empty() {
		return newReport(), err
	}
	reading, cutShort, err := o.readAtRest(ctx, chosen, client, options)
	if err != nil {
		return newReport(), err
	}
	reading.Since = started // a site's first reading reuses the list that the targets were chosen from
	p := newPlan(reading, options, chosen)
	if cutShort != nil {
		p.targets[0].end(cutShort, p.targets[0].reporter(nil))
		return p.report(), cutShort.Kind
	}
	if p.refuse() {
		return p.report(), ErrRefused
	}
	if options.DryRun {
		p.passDryRun()
		return p.report(), nil
	}
	err = o.carryOut(ctx, p, chosen.site, client)
	return p.report(), err
}

func (o *Operator) carryOut(ctx context.Context, p *plan, site *cluster.Site, client *kube.Client) (err error) {
	workload := client // a workload cluster that cannot be reached shows no Nodes, so nothing is sent to it
	if config := site.WorkloadREST(); config != nil && config != o.Cluster.REST() {
		if workload, err = kube.New(config); err != nil {
			return err
		}
	}
	var gate *write.Gate
	if p.writes() {
		if err := p.checkRights(ctx, client, workload); err != nil {
			return err
		}
		if gate, err = write.Confirm(ctx, p.Plan, o.Confirm); err != nil {
			return err
		}
	}
	return newBatch(o, p, site, client, workload, gate).run(ctx)
}

// clientFor returns the way to write; nil for a dry run, which needs none.
func (o *Operator) clientFor(options Options) (*kube.Client, error) {
	switch {
	case o.Cluster == nil:
		return nil, errNoCluster
	case options.DryRun:
		return nil, nil
	case o.Cluster.REST() == nil:
		return nil, errOffline
	case o.Records == nil:
		return nil, errNoRecords
	}
	return kube.New(o.Cluster.REST())
}

// readAtRest reads the evidence for a plan. It waits for any run that is resizing a target's set, which would look ambiguous half-way.
// cutShort says how that wait ended, if it did so before the other run.
func (o *Operator) readAtRest(
	ctx context.Context, chosen choice, client *kube.Client, options Options,
) (reading observe.Reading, cutShort *ending.Error, err error) {
	timeout := timeoutFor(options, nil)
	waiting, cancel := within(ctx, timeout)
	defer cancel()
	intent := options.intent(chosen.targets...)
	intent.Withdrawn = chosen.withdrawn
	for {
		view, err := chosen.site.Read(ctx, intent)
		if err != nil {
			return reading, nil, err
		}
		reading = observe.Reading{Snapshot: view.Snapshot(), View: view}
		machine, set := claimedSet(reading.Snapshot, slices.Concat(chosen.targets, chosen.spared))
		if set == nil || options.DryRun || options.operation() == model.Delete {
			return reading, nil, nil
		}
		scalable, _ := kube.CountOf(set)
		report := progress.New(o.Emit, machine)
		lapsed, err := write.AwaitUnclaimed(waiting, client, report, write.Set(scalable, machine))
		report.Emit(model.Event{Kind: model.EventEnd})
		if err != nil {
			return reading, endingOf(waiting, err, timeout, report.Position), nil
		}
		if lapsed {
			return reading, nil, nil
		}
	}
}

func claimedSet(s *facts.Snapshot, targets []model.Ref) (model.Ref, *facts.Set) {
	for _, ref := range targets {
		if m := s.Machine(ref); m != nil {
			if set := s.Set(m.Owner); set != nil && record.Claimed(set.Annotations, s.Time) {
				return ref, set
			}
		}
	}
	return model.Ref{}, nil
}
