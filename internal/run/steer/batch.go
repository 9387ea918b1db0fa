package steer

import (
	"context"
	"errors"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Batch keeps pods off a batch's nodes, so that each moves once. A failure of it never fails the batch.
type Batch struct {
	steerer *steerer
	reader  observe.Reader
	report  *progress.Reporter
	// confirmed is false of a batch that only watches.
	confirmed bool
}

// NewBatch takes the way to the cluster of the Nodes, and a nil gate for a batch that only watches.
func NewBatch(gate *write.Gate, workload *kube.Client, reader observe.Reader) *Batch {
	// The steerer writes from a goroutine of its own, and so needs its own Reporter.
	steerer := newSteerer(gate, workload, reader.Report.About(model.Ref{}))
	return &Batch{steerer: steerer, reader: reader, report: reader.Report, confirmed: gate != nil}
}

// Cordon closes a node until Spare gives it back.
func (b *Batch) Cordon(ctx context.Context, node string) error { return b.steerer.Cordon(ctx, node) }

// Avoid taints the targets' nodes, and takes back what runs that have died left on others.
// A lone target is tainted only if it is the rest of a roll, since the marks show that the roll is running.
func (b *Batch) Avoid(ctx context.Context, planned *facts.Snapshot, targets []*facts.Machine) (failed bool) {
	if !b.confirmed {
		return false
	}
	if abandoned := nodes.Abandoned(planned); len(abandoned) > 0 {
		b.report.Note("Removing an interrupted run's taint or cordon from %s.", text.Count(len(abandoned), "node"))
		b.Release(ctx, abandoned)
	}
	workers := slices.DeleteFunc(targets, func(m *facts.Machine) bool { return m.ControlPlane() || planned.Nodes[m.Node] == nil })
	var names []string
	inRoll := machineset.InRoll(planned)
	for _, m := range workers {
		worthIt := len(workers) > 1 || inRoll[m.Ref] || record.SteeringOf(planned.Nodes[m.Node]) != nil
		if m.Deletion == nil && worthIt {
			names = append(names, m.Node)
		}
	}
	if len(names) == 0 {
		return false
	}
	if err := b.steerer.Avoid(ctx, names); err != nil {
		b.report.Note("A pod may move more than once, since it cannot be steered away from the nodes that go later: %v.", err)
		return true
	}
	b.report.Note("Steering pods away from %s, with the soft taint %s.", text.Count(len(names), "node"), record.LeavingTaint.Key)
	return false
}

// KeepAlive returns what ends the steering, and gives back the nodes that are spared.
func (b *Batch) KeepAlive(ctx context.Context) (end func()) {
	alive, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { b.steerer.KeepAlive(alive) })
	return func() {
		cancel()
		renewing.Wait()
		b.Spare(ctx, func(*facts.Machine) bool { return true })
	}
}

// Spare gives back the nodes of those among these Machines that stay.
func (b *Batch) Spare(ctx context.Context, among func(*facts.Machine) bool) {
	if b.steerer.Idle() {
		return
	}
	ctx, cancel := write.Tidying(ctx)
	defer cancel()
	reading, err := b.reader.Overview(ctx)
	if err == nil && reading.Unread(facts.EvidenceNodes, "") != "" {
		err = errors.New(reading.Unread(facts.EvidenceNodes, ""))
	}
	if err != nil {
		b.warn(err)
		return
	}
	var spared []*corev1.Node
	for _, m := range reading.Machines {
		if among(m) && m.Deletion == nil && !machineset.AwaitsVerdict(reading.Snapshot, m) && b.steerer.Owns(reading.Nodes[m.Node]) {
			spared = append(spared, reading.Nodes[m.Node])
		}
	}
	b.Release(ctx, spared)
}

// Release gives these Nodes back.
func (b *Batch) Release(ctx context.Context, marked []*corev1.Node) {
	for _, node := range marked {
		if err := b.steerer.Release(ctx, node); err != nil {
			b.warn(err)
			return
		}
	}
}

func (b *Batch) warn(err error) {
	b.report.Warn(`A node that stays may keep this plugin's taint or cordon, which "doctor" shows after a minute: %v`, err)
}
