package ops

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/run/recorder"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/internal/run/steer"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// failing is an operation whose first step fails.
type failing struct {
	nothingToAbort
	begin func(context.Context) error
}

func (f failing) Begin(ctx context.Context) error { return f.begin(ctx) }

func TestOnlyAJobsOwnDeadlineIsItsTimeout(t *testing.T) {
	unanswered := func(context.Context) error { return kube.Explain(context.DeadlineExceeded, "list", "machines", "") }
	slow := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	interrupted := func(context.Context) error { return context.Canceled }
	for name, c := range map[string]struct {
		timeout time.Duration
		begin   func(context.Context) error
		kind    error
		outcome model.Outcome
		says    string
	}{
		"one request":             {time.Hour, unanswered, ErrFailed, model.Failed, "cannot list machines: no answer in time"},
		"one request, no timeout": {0, unanswered, ErrFailed, model.Failed, "cannot list machines: no answer in time"},
		"the whole job":           {time.Millisecond, slow, ErrUnfinished, model.Pending, "timed out after 1ms"},
		"an interrupt":            {time.Hour, interrupted, context.Canceled, model.Pending, "interrupted"},
	} {
		t.Run(name, func(t *testing.T) {
			j := jobOf(planOf(Options{Timeout: &c.timeout}, &target{ref: ref("gone")}))
			j.operation = failing{begin: c.begin}
			_, err := j.start(t.Context())
			result := j.target.result
			if !errors.Is(err, c.kind) || result.Outcome != c.outcome || !strings.HasPrefix(result.Message, c.says) {
				t.Errorf("got %s, %q; want %s, %q, and an error of the kind %v", result.Outcome, result.Message, c.outcome, c.says, c.kind)
			}
		})
	}
}

// jobOf makes the job of a plan's first target, with no way to a cluster.
func jobOf(p *plan) *job {
	t := p.targets[0]
	report := t.reporter(nil)
	writer := (*write.Gate)(nil).Writer(nil, report)
	return newJob(p, t, &removal.Env{Report: report, Writer: writer, Mover: &steer.Mover{Writer: writer}, Recorder: &recorder.Recorder{}})
}
