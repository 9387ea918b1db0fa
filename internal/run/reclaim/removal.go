package reclaim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// removal is the work on one record.
type removal struct {
	*Reclaimer
	gate   *write.Gate
	stored model.Record
	// ended is true once an instance was terminated here.
	ended bool
	notes *progress.Reporter
}

// terminate returns the result's message.
func (r *Reclaimer) terminate(ctx context.Context, gate *write.Gate, stored model.Record) (string, error) {
	work := &removal{Reclaimer: r, gate: gate, stored: stored, notes: r.Report.About(stored.Machine)}
	// A cloud's "not found" proves nothing, so it leads to a fresh look.
	err := cloud.RetryNotFound(ctx, func() error {
		return write.Retry(ctx, func() error { return work.attempt(ctx) })
	})
	work.notes.Emit(model.Event{Kind: model.EventEnd})
	if !work.ended {
		return work.notes.Summary("it was already gone"), err
	}
	return work.notes.Summary(""), err
}

// attempt counts and judges once more, since the prompt or the last step may have taken long.
func (w *removal) attempt(ctx context.Context) error {
	inv, err := w.takeInventory(ctx)
	if err != nil {
		return err
	}
	found, err := w.approve(ctx, inv, w.stored)
	if err != nil {
		return err
	}
	if err := w.endInstances(ctx, inv, found); err != nil {
		return err
	}
	found.state = model.StateGone
	if w.ended || len(found.instances) > 0 {
		found.state = model.StateTerminated
	}
	if err := w.removeLeftovers(ctx, inv, found); err != nil {
		return err
	}
	if len(found.passedOver) > 0 {
		w.notes.Remark("%v", found.passedOver)
	}
	return w.setState(ctx, inv, &w.stored, status{state: found.state})
}

func (w *removal) endInstances(ctx context.Context, inv *inventory, found answer) error {
	for _, instance := range found.live() {
		if w.stored.InstanceID == "" && len(found.instances) == 1 { // so that its Node is still found once it is gone
			w.stored.InstanceID, w.stored.ProviderID = instance.ID, cmp.Or(w.stored.ProviderID, instance.ProviderID)
			// An instance that is newer than its record would pass for a later namesake.
			w.stored.RecordedAt = slices.MaxFunc([]time.Time{w.stored.RecordedAt, instance.Created}, time.Time.Compare)
		}
		w.notes.Step("Terminating %s", cmp.Or(instance.Name, instance.ID))
		if err := w.gate.Terminate(ctx, inv.evidence(), found.account, instance); err != nil {
			return err
		}
		w.ended, w.terminated = true, append(w.terminated, instance.Handle)
		w.noteRemoval(ctx, inv)
	}
	return nil
}

// noteRemoval tells the team of the first thing that goes.
func (w *removal) noteRemoval(ctx context.Context, inv *inventory) {
	name := record.Name(w.stored)
	if w.emptied[name] {
		return
	}
	if w.emptied == nil {
		w.emptied = map[string]bool{}
	}
	w.emptied[name] = true
	w.recordEvent(ctx, w.gate, inv, w.stored, "OrphanTerminated", "terminated")
}

// removeLeftovers stores what a failure leaves, so that the record stays open.
func (w *removal) removeLeftovers(ctx context.Context, inv *inventory, found answer) error {
	for ; len(found.parts) > 0; found.parts = found.parts[1:] {
		switch part := found.parts[0]; {
		case part.Kept:
			w.notes.Remark("%s %s kept", part.Kind, part.Name)
		case !isProven(part):
			w.notes.Remark("%s %s left alone, for lack of proof", part.Kind, part.Name)
		default:
			w.notes.Step("Deleting %s %s", part.Kind, part.Name)
			if err := w.gate.Remove(ctx, inv.evidence(), found.account, part); err != nil {
				return w.leave(ctx, inv, found, fmt.Errorf("the instance is gone, but %s %s is not: %w", part.Kind, part.Name, err))
			}
			w.noteRemoval(ctx, inv)
			w.notes.Remark("%s %s removed", part.Kind, part.Name)
		}
	}
	for _, node := range inv.strandedNodes(w.stored, found) {
		if err := w.removeNode(ctx, inv, node); err != nil {
			return w.leave(ctx, inv, found, fmt.Errorf("the instance is gone, but its Node is not: %w", err))
		}
		w.noteRemoval(ctx, inv)
		w.notes.Remark("Node %s removed", node.Name)
	}
	return nil
}

func (w *removal) leave(ctx context.Context, inv *inventory, found answer, failure error) error {
	if err := w.settle(context.WithoutCancel(ctx), inv, &w.stored, found); err != nil {
		w.Report.Warn("%v", err)
	}
	return failure
}

func (w *removal) removeNode(ctx context.Context, inv *inventory, node *corev1.Node) error {
	client, err := inv.siteOf(w.stored).workloadClient()
	if err != nil {
		return err
	}
	if err := w.gate.Writer(client, w.Report).Send(ctx, inv.evidence(), write.DeleteNode(node)); !errors.Is(err, write.ErrGone) {
		return err
	}
	return nil
}
