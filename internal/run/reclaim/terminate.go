package reclaim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Terminate terminates recorded instances that the cluster and the cloud both show to be this cluster's and unused.
func (r *Reclaimer) Terminate(ctx context.Context, report *model.Report) error {
	if r.Options.All == (len(r.Options.Names) > 0) {
		return errors.New("name the Machines or instances to terminate, or give --all")
	}
	if r.offline() {
		return errOffline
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
	if gone := r.Options.ClusterGone; gone != "" && ofSeveralClusters(records) {
		return fmt.Errorf("these records are of more than one cluster called %s; name the instances of the one that is gone", gone)
	}
	if len(records) == 0 {
		r.Report.Note("Found no open record. Nothing to do.")
	}
	plan, verdicts := r.plan(ctx, inv, records)
	errs := make([]error, len(records))
	if len(plan.Instances) > 0 {
		report.Plan = &plan
	}
	var gate *write.Gate
	if len(plan.Instances) > 0 && !r.Options.DryRun {
		gate, err = write.Confirm(ctx, plan, r.Confirm)
	}
	for i, stored := range records {
		errs[i], report.Findings = verdicts[i].err, append(report.Findings, verdicts[i].findings...)
		result := model.Result{Machine: stored.Machine, InstanceID: stored.InstanceID, Outcome: model.DryRun, Message: verdicts[i].forecast()}
		if err != nil {
			result.Outcome, result.Message = model.Skipped, "not started"
		} else if errs[i] == nil && !r.Options.DryRun {
			result.Outcome, result.StartedAt = model.Terminated, time.Now().UTC()
			result.Message, errs[i] = r.terminate(ctx, gate, stored)
			result.FinishedAt = time.Now().UTC()
		}
		if errs[i] != nil {
			end := ending.Of(errs[i])
			result.Outcome, result.Message, errs[i] = end.Outcome, end.Message, end
		}
		report.Results = append(report.Results, result)
	}
	return cmp.Or(err, ctx.Err(), ending.Worst(errs...))
}

func ofSeveralClusters(records []model.Record) bool {
	identified := where(records, func(stored model.Record) bool { return stored.ClusterID != "" })
	return slices.ContainsFunc(identified, func(stored model.Record) bool { return stored.ClusterID != identified[0].ClusterID })
}

// verdict is what approve has said of one record.
type verdict struct {
	answer
	err error
}

func (v verdict) forecast() string {
	if v.unchecked == "" {
		return "nothing stands in the way"
	}
	return "nothing stands in the way, as far as can be seen. Not checked: " + v.unchecked
}

// plan lists each instance that is to be terminated, or that has left something. Each record has a verdict.
func (r *Reclaimer) plan(ctx context.Context, inv *inventory, records []model.Record) (plan model.Plan, verdicts []verdict) {
	plan.Cluster, plan.Intent = inv.identity(), r.intent()
	for _, stored := range records {
		found, err := r.approve(ctx, inv, stored)
		verdicts = append(verdicts, verdict{found, err})
		if err != nil {
			continue
		}
		stored.Leftovers = inv.leftovers(stored, found)
		if len(found.live()) == 0 && slices.ContainsFunc(stored.Leftovers, isUnwanted) {
			plan.Instances = append(plan.Instances, stored)
		}
		for _, instance := range found.live() {
			stored.InstanceID, stored.Zone, stored.Lookup.Name = instance.ID, instance.Zone, cmp.Or(instance.Name, stored.Lookup.Name)
			stored.Proof = found.proofs[instance.Handle]
			if len(instance.DeletedDisks) > 0 {
				stored.Proof += ". These disks go with it: " + strings.Join(instance.DeletedDisks, ", ")
			}
			plan.Instances = append(plan.Instances, stored)
			stored.Leftovers = nil
		}
	}
	return plan, verdicts
}
