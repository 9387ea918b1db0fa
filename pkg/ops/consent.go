package ops

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const lookAgainAfter = time.Second

// consent holds a run to what was confirmed, and asks again about what arises. Any goroutine may use it.
type consent struct {
	gate  *write.Gate
	judge *judge.Judge

	// mu lets one question be asked at a time, and guards the plan's findings.
	mu   sync.Mutex
	plan *plan
}

// around repeats an attempt, with the questions and the waits that its last check calls for in between, while no claim is held.
func (c *consent) around(ctx context.Context, report *progress.Reporter, attempt func() error) error {
	var awaited model.Ref
	for {
		var news *judge.NewsError
		var recovering *judge.RecoveringError
		switch err := attempt(); {
		case errors.As(err, &news):
			if err := c.ask(ctx, news); err != nil {
				return err
			}
		case errors.As(err, &recovering):
			if awaited != recovering.Workload {
				awaited = recovering.Workload
				report.Step("Waiting until %s %s has its pods again", awaited.Kind, awaited.Path())
			}
			if !kube.Sleep(ctx, lookAgainAfter) {
				return ctx.Err()
			}
		default:
			return err
		}
	}
}

func (c *consent) ask(ctx context.Context, news *judge.NewsError) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.gate.Amend(ctx, c.amendment(news))
	c.plan.Findings = append(c.plan.Findings, news.Findings...)
	switch {
	case errors.Is(err, ErrNotConfirmed):
		return &ending.Error{Kind: ErrNotConfirmed, Outcome: model.Skipped, Message: "what arose after the plan was made was not confirmed"}
	case err != nil:
		return err
	}
	c.judge.Accept(news)
	return nil
}

// amendment is the plan of the one Machine whose turn it is.
func (c *consent) amendment(news *judge.NewsError) model.Plan {
	s, ref := news.Snapshot, news.Intent.Targets[0]
	t := &target{ref: ref, machine: s.Machine(ref)}
	plan := model.Plan{
		Cluster: s.Cluster, Namespace: s.Namespace, Intent: c.plan.options.intent(ref), Findings: news.Findings, Touches: news.Restarts,
		Targets: []model.Target{t.row(drain.NewIndex(s), rollout.Schedule(c.plan.Intent.Steps).StepOf(ref)+1)},
	}
	if node := s.Nodes[t.shown().Node]; node != nil {
		plan.Touches = append(plan.Touches, api.Node(node).Ref)
	}
	return plan
}

// mayRestart is true of a Deployment whose restart the user has been told of.
func (c *consent) mayRestart(deployment model.Ref) bool {
	return c.gate.Allows(write.Restart(api.Object{Ref: deployment}, nil))
}
