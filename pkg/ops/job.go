package ops

import (
	"context"
	"errors"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	workerTimeout       = 30 * time.Minute
	controlPlaneTimeout = 90 * time.Minute
)

// job runs one target's operation under its timeout, and words the result.
type job struct {
	target    *target
	env       *removal.Env
	removal   *removal.Removal
	operation removal.Operation
	timeout   time.Duration
	event     *auditEvent
	// jobsTimeout bounds the wait for Jobs before the operation begins.
	jobsTimeout time.Duration

	ended bool
	err   error
}

func newJob(p *plan, t *target, env *removal.Env) *job {
	j := &job{target: t, env: env, timeout: timeoutFor(p.options, t.shown()), event: newAuditEvent(p, t)}
	j.jobsTimeout = ptr.Deref(p.options.Timeout, 0)
	j.removal = removal.New(env, p.orderFor(t), t.machine)
	j.operation = p.operationFor(j)
	return j
}

// lastLook bounds the reading with which a master's job ends.
const lastLook = 10 * time.Second

func timeoutFor(options Options, m *facts.Machine) time.Duration {
	switch {
	case options.Timeout != nil:
		return *options.Timeout
	case m != nil && m.ControlPlane():
		return controlPlaneTimeout
	case m != nil && options.scaling() == model.Replace && drain.JoinAllowance(m) > workerTimeout:
		return drain.JoinAllowance(m) + workerTimeout
	}
	return workerTimeout
}

// within takes a timeout of zero for none.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

// start begins the operation, and returns what finishes it.
func (j *job) start(parent context.Context) (finish func() error, err error) {
	j.target.result.StartedAt = time.Now().UTC()
	if err := j.awaitJobs(parent); err != nil {
		return nil, err
	}
	ctx, cancel := within(parent, j.timeout)
	err = j.operation.Begin(ctx)
	j.leaveEvent(ctx)
	if err != nil {
		defer cancel()
		return nil, j.fail(ctx, parent, err)
	}
	return func() error {
		defer cancel()
		outcome, err := j.operation.Finish(ctx, parent)
		j.leaveEvent(ctx)
		j.tellOfEtcd(parent)
		if err != nil {
			return j.fail(ctx, parent, err)
		}
		if outcome == model.Aborted || j.target.spared {
			j.removal.Account(parent)
		}
		j.succeed(parent, outcome)
		return nil
	}, nil
}

func (j *job) awaitJobs(parent context.Context) error {
	if j.target.spared {
		return nil
	}
	ctx, cancel := within(parent, j.jobsTimeout)
	defer cancel()
	if err := j.removal.AwaitJobs(ctx); err != nil {
		return j.fail(ctx, parent, err)
	}
	return nil
}

// leaveEvent does so once, as soon as the job has changed anything, however it ends.
func (j *job) leaveEvent(ctx context.Context) {
	if j.event != nil && j.env.Changed() {
		j.event.open(ctx, j.env.Writer)
	}
}

// tellOfEtcd ends a master's job with etcd's state, however the job went, unless the user has interrupted it.
func (j *job) tellOfEtcd(parent context.Context) {
	if !j.target.shown().HoldsEtcd() || parent.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(parent, lastLook)
	defer cancel()
	reading, err := j.env.Reader.Overview(ctx)
	if err != nil || !quorum.Seen(reading.Snapshot) {
		j.env.Report.Remark(`etcd's state could not be read; try "doctor"`)
		return
	}
	j.env.Report.Remark("%s", quorum.Describe(reading.Snapshot))
}

func (j *job) succeeded() bool { return j.ended && j.err == nil }

func (j *job) succeed(ctx context.Context, outcome model.Outcome) {
	verdict := ""
	if outcome == model.Pending {
		verdict = "the deletion was accepted"
	}
	j.target.result.Outcome = outcome
	j.target.result.Message = j.env.Report.Summary(verdict)
	j.close(ctx)
}

// fail tidies up and ends the job. ctx carries the timeout; parent does not.
func (j *job) fail(ctx, parent context.Context, err error) error {
	e := endingOf(ctx, err, j.timeout, j.env.Report.Position) // before tidying up moves the position on
	if !errors.Is(err, kube.ErrLoggedOut) {
		j.operation.Tidy(parent)
		j.removal.Account(parent)
	}
	return j.end(parent, e)
}

// end makes an ending the job's result.
func (j *job) end(ctx context.Context, e *ending.Error) error {
	if j.env.Writer.InDoubt() && e.Outcome != model.Pending {
		j.env.Report.Remark("%s", progress.Doubt(j.env.Writer.Unanswered()))
	}
	var rescue *model.Finding
	if errors.Is(e, context.Canceled) {
		rescue = j.tellOfRescue()
	}
	j.target.end(e, j.env.Report)
	if cause := j.removal.Cause(); cause != nil && e.Outcome == model.Pending {
		j.target.findings = append(j.target.findings, *cause)
	}
	if rescue != nil {
		j.target.findings = append(j.target.findings, *rescue)
	}
	j.err = e
	j.close(ctx)
	return e
}

func (j *job) tellOfRescue() *model.Finding {
	verdict, how := j.removal.Rescue()
	if verdict != "" {
		j.env.Report.Remark("%s", verdict)
	}
	return how
}

// endingOf words an error. ctx is the one that carries the timeout.
func endingOf(ctx context.Context, err error, timeout time.Duration, reached progress.Position) *ending.Error {
	e := *ending.Of(err)
	switch {
	case errors.Is(err, context.Canceled):
		e = ending.Error{Kind: context.Canceled, Outcome: model.Pending, Message: "interrupted: " + reached.String()}
	case removal.TimedOut(ctx, err):
		e = *ending.Pending("timed out after %s: %s", timeout, reached)
	case errors.Is(err, kube.ErrLoggedOut):
		e = *ending.Pending("%v. Meanwhile %s", kube.ErrLoggedOut, reached)
	}
	e.TimedOut = errors.Is(ctx.Err(), context.DeadlineExceeded)
	return &e
}

func (j *job) close(ctx context.Context) {
	j.ended = true
	j.target.result.Successor = j.removal.Successor
	if !j.target.result.StartedAt.IsZero() {
		j.target.result.FinishedAt = time.Now().UTC()
	}
	j.target.result.Record, j.target.result.PendingRecord = j.env.Recorder.Orphan, j.env.Recorder.Unproven
	result := j.target.result
	j.event.close(ctx, j.env.Writer, result)
	j.env.Report.Emit(model.Event{Kind: model.EventEnd, Outcome: result.Outcome, Message: result.Message})
}
