package ops

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/run/recorder"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/run/steer"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	workerTimeout       = 30 * time.Minute
	controlPlaneTimeout = 90 * time.Minute

	untouched = "nothing was done to it"
)

// operation is a deletion, a scale-down or a replacement of one Machine.
type operation interface {
	// begin makes the first write, so that the next job's check sees it.
	begin(context.Context) error
	// finish sees the operation through. ctx carries the timeout; parent does not.
	finish(ctx, parent context.Context) (model.Outcome, error)
	// tidy undoes what a failure has left half done.
	tidy(context.Context)
}

// kit is what the operation on one Machine reads, judges, writes and speaks with.
type kit struct {
	reader   observe.Reader
	judge    *judge.Judge
	consent  *consent
	writer   *write.Writer
	recorder *recorder.Recorder
	report   *progress.Reporter
	client   *kube.Client
	steering *steering
	mover    *steer.Mover
}

// job runs one target's operation under its timeout, and words the result.
type job struct {
	target    *target
	kit       *kit
	departure *departure
	operation operation
	timeout   time.Duration
	notice    *notice

	ended bool
	err   error
}

func newJob(p *plan, t *target, k *kit) *job {
	d := newDeparture(k, p, t)
	j := &job{target: t, kit: k, timeout: timeoutFor(p.options, t.shown()), departure: d, notice: newNotice(p, t)}
	k.report.Standing = untouched
	switch {
	case t.spared:
		j.operation = &backOut{resizing: newResizing(d, t, p.options.scaling()), why: p.options.unmatched()}
	case t.withdrawn:
		j.operation = &withdrawal{newResizing(d, t, machineset.Replace)}
	case p.options.Abort && t.pair != nil && t.pair.Successor != nil:
		j.operation = masterBackOut{k, *t.pair}
	case p.options.Abort && t.marker == nil:
		j.operation = nothingToAbort{k}
	case p.options.Abort:
		j.operation = &backOut{resizing: newResizing(d, t, machineset.Replace)}
	case t.pair != nil:
		j.operation = newMasterReplacement(k, d, *t.pair)
	case t.set == nil:
		j.operation = newDeletion(k, d, p, t)
	case p.options.Replace:
		j.operation = newReplacement(newResizing(d, t, machineset.Replace), j.timeout, machineset.SizeAtRest(t.set), p.options.Outdated)
	default:
		j.operation = &scaleDown{resizing: newResizing(d, t, machineset.ScaleDown)}
	}
	return j
}

func timeoutFor(options Options, m *model.Machine) time.Duration {
	switch {
	case options.Timeout != nil:
		return *options.Timeout
	case m != nil && m.ControlPlane:
		return controlPlaneTimeout
	case m != nil && options.Replace && drain.JoinAllowance(m) > workerTimeout:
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
	err = j.operation.begin(ctx)
	j.leaveNotice(ctx)
	if err != nil {
		cancel()
		return nil, j.fail(parent, err)
	}
	return func() error {
		defer cancel()
		outcome, err := j.operation.finish(ctx, parent)
		j.leaveNotice(ctx)
		if err != nil {
			return j.fail(parent, err)
		}
		if outcome == model.Aborted || j.target.spared {
			j.departure.account(parent)
		}
		j.succeed(outcome)
		return nil
	}, nil
}

// leaveNotice does so once, as soon as the job has changed anything, however it ends.
func (j *job) leaveNotice(ctx context.Context) {
	if j.notice != nil && (j.kit.writer.Changed() || j.kit.mover.Writer.Changed()) {
		j.notice.leave(ctx, j.kit.writer)
		j.notice = nil
	}
}

func (j *job) succeeded() bool { return j.ended && j.err == nil }

func (j *job) succeed(outcome model.Outcome) {
	verdict := ""
	if outcome == model.Pending {
		verdict = "the deletion was accepted"
	}
	j.target.result.Outcome = outcome
	j.target.result.Message = j.kit.report.Summary(verdict)
	j.close()
}

func (j *job) fail(ctx context.Context, err error) error {
	standing := j.kit.report.Standing
	if !errors.Is(err, observe.ErrLoggedOut) {
		j.operation.tidy(ctx)
		j.departure.account(ctx)
	}
	j.kit.report.Standing = standing
	return j.end(err)
}

// end turns an error into the job's result.
func (j *job) end(err error) error {
	e := endingOf(err, j.timeout, j.kit.report.Standing)
	if doubt := j.kit.writer.Doubt(); doubt != "" && e.Outcome != model.Pending {
		j.kit.report.Remark("%s", doubt)
	}
	var rescue *model.Finding
	if errors.Is(err, context.Canceled) {
		rescue = j.tellOfRescue()
	}
	j.target.end(e, j.kit.report)
	if cause := cmp.Or(j.departure.follower.Cause(), j.departure.holdup); cause != nil && e.Outcome == model.Pending {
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
	verdict, how := j.departure.follower.Rescue()
	if verdict != "" {
		j.kit.report.Remark("%s", verdict)
	}
	return how
}

func endingOf(err error, timeout time.Duration, standing string) *ending.Error {
	switch {
	case errors.Is(err, context.Canceled):
		return &ending.Error{Kind: context.Canceled, Outcome: model.Pending, Message: "interrupted: " + standing}
	case errors.Is(err, context.DeadlineExceeded):
		return ending.Pending("timed out after %s: %s", timeout, standing)
	case errors.Is(err, observe.ErrLoggedOut):
		return ending.Pending("%v. Meanwhile %s", observe.ErrLoggedOut, standing)
	}
	return ending.Of(err)
}

func (j *job) close() {
	j.ended = true
	j.target.result.Successor = j.departure.successor
	if !j.target.result.StartedAt.IsZero() {
		j.target.result.FinishedAt = time.Now().UTC()
	}
	j.target.result.Record, j.target.result.PendingRecord = j.kit.recorder.Orphan, j.kit.recorder.Unproven
	j.kit.report.Emit(model.Event{Kind: model.EventEnd})
}
