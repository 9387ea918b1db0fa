package ops

import (
	"context"
	"errors"
	"time"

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

	ended bool
	err   error
}

func newJob(p *plan, t *target, env *removal.Env) *job {
	j := &job{target: t, env: env, timeout: timeoutFor(p.options, t.shown()), event: newAuditEvent(p, t)}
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
	ctx, cancel := within(parent, j.timeout)
	j.target.result.StartedAt = time.Now().UTC()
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
		j.succeed(outcome)
		return nil
	}, nil
}

// leaveEvent does so once, as soon as the job has changed anything, however it ends.
func (j *job) leaveEvent(ctx context.Context) {
	if j.event != nil && j.env.Changed() {
		j.event.leave(ctx, j.env.Writer)
		j.event = nil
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

func (j *job) succeed(outcome model.Outcome) {
	verdict := ""
	if outcome == model.Pending {
		verdict = "the deletion was accepted"
	}
	j.target.result.Outcome = outcome
	j.target.result.Message = j.env.Report.Summary(verdict)
	j.close()
}

// fail tidies up and ends the job. ctx carries the timeout; parent does not.
func (j *job) fail(ctx, parent context.Context, err error) error {
	e := endingOf(ctx, err, j.timeout, j.env.Report.Position) // before tidying up moves the position on
	if !errors.Is(err, kube.ErrLoggedOut) {
		j.operation.Tidy(parent)
		j.removal.Account(parent)
	}
	return j.end(e)
}

// end makes an ending the job's result.
func (j *job) end(e *ending.Error) error {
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
	j.close()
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
	switch {
	case errors.Is(err, context.Canceled):
		return &ending.Error{Kind: context.Canceled, Outcome: model.Pending, Message: "interrupted: " + reached.String()}
	case removal.TimedOut(ctx, err):
		return ending.Pending("timed out after %s: %s", timeout, reached)
	case errors.Is(err, kube.ErrLoggedOut):
		return ending.Pending("%v. Meanwhile %s", kube.ErrLoggedOut, reached)
	}
	return ending.Of(err)
}

func (j *job) close() {
	j.ended = true
	j.target.result.Successor = j.removal.Successor
	if !j.target.result.StartedAt.IsZero() {
		j.target.result.FinishedAt = time.Now().UTC()
	}
	j.target.result.Record, j.target.result.PendingRecord = j.env.Recorder.Orphan, j.env.Recorder.Unproven
	j.env.Report.Emit(model.Event{Kind: model.EventEnd})
}
