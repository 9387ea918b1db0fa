package removal

import (
	"context"
	"errors"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/run/console"
	"github.com/kubectl-machine/kubectl-machine/internal/run/follow"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/run/recorder"
	"github.com/kubectl-machine/kubectl-machine/internal/run/steer"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Env is what the operation on one Machine reads, judges, writes and speaks with.
type Env struct {
	Reader   observe.Reader
	Judge    *judge.Judge
	Consent  *judge.Consent
	Writer   *write.Writer
	Recorder *recorder.Recorder
	Report   *progress.Reporter
	Client   *kube.Client
	Steering *steer.Batch
	Mover    *steer.Mover
	Console  *console.Saver
}

// Changed is true once the operation has changed something, or may have.
func (e *Env) Changed() bool { return e.Writer.Changed() || e.Mover.Writer.Changed() }

func (e *Env) follower(intent model.Intent, report *progress.Reporter) *follow.Follower {
	return &follow.Follower{Intent: intent, Reader: e.Reader, Client: e.Client, Report: report, Recorder: e.Recorder}
}

// TimedOut is true if err comes of ctx's own deadline. One request that goes unanswered ends in the same error.
func TimedOut(ctx context.Context, err error) bool {
	deadline, limited := ctx.Deadline()
	return errors.Is(err, context.DeadlineExceeded) && limited && !time.Now().Before(deadline)
}

// Operation is a deletion, a scale-down or a replacement of one Machine.
type Operation interface {
	// Begin makes the first write, so that the next job's check sees it.
	Begin(context.Context) error
	// Finish sees the operation through. ctx carries the timeout; parent does not.
	Finish(ctx, parent context.Context) (model.Outcome, error)
	// Tidy undoes what a failure has left half done.
	Tidy(context.Context)
}
