package ops

import (
	"context"
	"slices"
	"sync"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/run/console"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/run/recorder"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/internal/run/scale"
	"github.com/kubectl-machine/kubectl-machine/internal/run/steer"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// batch runs a confirmed plan.
type batch struct {
	plan *plan
	jobs []*job
	// markers is for the jobs that resize a set.
	markers  scale.Batch
	steering *steer.Batch
	report   *progress.Reporter

	mu   sync.Mutex
	errs []error
}

// newBatch takes a nil gate for a plan that only watches.
func newBatch(o *Operator, p *plan, site *cluster.Site, client, workload *kube.Client, gate *write.Gate) *batch {
	b := &batch{plan: p, report: o.report()}
	b.markers = scale.Batch{
		Operation: p.options.scaling(),
		Selection: p.options.filter(),
		Options:   p.options.shapingFlags(),
		Reader:    observe.Reader{Site: site, Report: b.report},
		Writer:    gate.Writer(client, b.report),
	}
	b.steering = steer.NewBatch(gate, workload, b.markers.Reader)
	planned := judge.New(p.Plan, p.reading.Snapshot, p.options.ignores)
	consent := judge.NewConsent(gate, planned, &p.Plan)
	author := recorder.Author{Client: client, ServerCA: o.ServerCA, Why: p.options.Reason}
	for i, t := range p.targets {
		report := t.reporter(t.numbering(o.Emit, i+1, len(p.targets)))
		env := &removal.Env{
			Judge:    planned,
			Consent:  consent,
			Client:   client,
			Report:   report,
			Reader:   observe.Reader{Site: site, Report: report},
			Writer:   gate.Writer(client, report),
			Steering: b.steering,
			Mover:    &steer.Mover{Client: workload, Writer: gate.Writer(workload, report), Report: report},
			Recorder: &recorder.Recorder{Author: author, Cluster: p.Cluster, Store: o.Records, Report: report},
		}
		if o.SaveConsoles && o.Records != nil {
			env.Console = &console.Saver{StateDir: o.Records.Dir(), Cluster: p.Cluster, Report: report}
		}
		b.jobs = append(b.jobs, newJob(p, t, env))
	}
	return b
}

// run takes the schedule's steps in turn, and starts nothing more once a job has gone wrong. Backing out goes on regardless.
func (b *batch) run(ctx context.Context) error {
	defer b.steering.KeepAlive(ctx)()
	if failure := b.prepare(ctx); failure != nil {
		return ending.Worst(b.jobs[0].end(ctx, failure))
	}
	for _, step := range b.steps() {
		b.runStep(ctx, step)
	}
	b.clearMarkers(ctx)
	return b.worst()
}

// steps has the spared Machines first, each on its own.
func (b *batch) steps() [][]*job {
	var steps [][]*job
	rest := b.jobs
	for _, step := range slices.Concat(slices.Collect(slices.Chunk(b.plan.Spared, 1)), b.plan.Intent.Steps) {
		steps, rest = append(steps, rest[:len(step)]), rest[len(step):]
	}
	return steps
}

// runStep starts its jobs in order, each after a fresh check, and waits for them all.
func (b *batch) runStep(ctx context.Context, step []*job) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, j := range step {
		b.note(ctx.Err())
		halted := b.worst() != nil && b.plan.Intent.Operation != model.Abort
		if ctx.Err() != nil || halted {
			return
		}
		finish, err := j.start(ctx)
		if err != nil {
			b.note(err)
			continue
		}
		running.Go(func() { b.note(finish()) })
	}
}

func (b *batch) note(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.errs = append(b.errs, err)
}

func (b *batch) worst() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return ending.Worst(b.errs...)
}

// prepare does what concerns the batch as a whole.
func (b *batch) prepare(ctx context.Context) *ending.Error {
	timeout := b.jobs[0].timeout
	ctx, cancel := within(ctx, timeout)
	defer cancel()
	b.steering.Release(ctx, b.plan.calledOffNodes())
	if sets := b.plan.spentSets(); len(sets) > 0 && b.plan.writes() {
		_ = b.markers.ClearSpent(ctx, sets, b.entries()) // they do no harm, and the next run tries again
	}
	if b.plan.Intent.Operation == model.Abort {
		return nil
	}
	err := b.queue(ctx)
	if err == nil && b.steering.Avoid(ctx, b.plan.reading.Snapshot, b.machines()) {
		b.markers.NoHeartbeat = true
		err = b.queue(ctx)
	}
	if err != nil {
		return endingOf(ctx, err, timeout, progress.Position{})
	}
	return nil
}

func (b *batch) queue(ctx context.Context) error {
	if entries := b.entries(); len(entries) > 0 {
		return b.markers.Queue(ctx, entries)
	}
	return nil
}

// machines returns the targets that were there when the plan was made.
func (b *batch) machines() []*facts.Machine {
	var machines []*facts.Machine
	for _, j := range b.jobs {
		if m := j.target.machine; m != nil && !j.target.spared {
			machines = append(machines, m)
		}
	}
	return machines
}

func (b *batch) entries() []scale.Entry {
	var entries []scale.Entry
	for _, j := range b.jobs {
		if t := j.target; t.set != nil && !t.spared && !t.withdrawn {
			entries = append(entries, scale.Entry{Machine: t.ref, Set: t.set.Ref, Done: j.succeeded()})
		}
	}
	return entries
}

func (b *batch) clearMarkers(ctx context.Context) {
	entries := b.entries()
	if len(entries) == 0 || b.plan.Intent.Operation == model.Abort {
		return
	}
	resumable, err := b.markers.Clear(ctx, entries)
	if err != nil {
		b.report.Warn("Could not remove the operation's marker, which running it again will do: %v", err)
	} else if resumable {
		b.report.Note("The operation is noted on the MachineSet, so it can be resumed from any computer.")
	}
}
