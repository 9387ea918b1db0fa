package judge

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const lookAgainAfter = time.Second

// Consent holds a run to what was confirmed, and asks again about what arises. Any goroutine may use it.
type Consent struct {
	gate  *write.Gate
	judge *Judge

	// mu lets one question be asked at a time, and guards the plan's findings.
	mu   sync.Mutex
	plan *model.Plan
}

// NewConsent adds to plan the findings that it asks about.
func NewConsent(gate *write.Gate, judge *Judge, plan *model.Plan) *Consent {
	return &Consent{gate: gate, judge: judge, plan: plan}
}

// Around repeats an attempt, with the questions and the waits that its last check calls for in between, while no claim is held.
func (c *Consent) Around(ctx context.Context, report *progress.Reporter, attempt func() error) error {
	var awaited model.Ref
	for {
		var news *NewsError
		var recovering *recoveringError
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

func (c *Consent) ask(ctx context.Context, news *NewsError) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.gate.Amend(ctx, c.amendment(news))
	c.plan.Findings = append(c.plan.Findings, news.Findings...)
	switch {
	case errors.Is(err, ending.ErrNotConfirmed):
		return &ending.Error{Kind: ending.ErrNotConfirmed, Outcome: model.Skipped, Message: "new findings appeared, and you did not confirm them"}
	case err != nil:
		return err
	}
	c.judge.accept(news.Snapshot, news.Intent, news.Findings)
	return nil
}

// amendment is the plan of the one Machine whose turn it is.
func (c *Consent) amendment(news *NewsError) model.Plan {
	s, ref := news.Snapshot, news.Intent.Targets[0]
	m := cmp.Or(s.Machine(ref), Placeholder(ref))
	intent := c.plan.Intent
	intent.Targets, intent.Steps, intent.Withdrawn = []model.Ref{ref}, nil, nil
	plan := model.Plan{Cluster: s.Cluster, Namespace: s.Namespace, Intent: intent, Findings: news.Findings, Touches: news.Restarts}
	plan.Targets = []model.Target{Row(drain.NewIndex(s), m, c.plan.Intent.Steps)}
	if node := s.Nodes[m.Node]; node != nil {
		plan.Touches = append(plan.Touches, kube.NodeObject(node).Ref)
	}
	return plan
}

// MayRestart is true of a Deployment whose restart the user has been told of.
func (c *Consent) MayRestart(deployment model.Ref) bool {
	return c.gate.Allows(write.Restart(kube.Object{Ref: deployment}, nil))
}
