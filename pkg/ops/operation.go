package ops

import (
	"context"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/internal/run/deletion"
	"github.com/kubectl-machine/kubectl-machine/internal/run/master"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/internal/run/scale"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func (p *plan) orderFor(t *target) removal.Order {
	intent := p.options.intent(t.ref)
	order := removal.Order{Intent: intent, Remaining: intent, Selection: matcher(p.options.Selection), LeftOut: p.leftOut}
	order.PassOver = p.passesOver(t)
	if !t.spared {
		order.Remaining = rollout.Schedule(p.Intent.Steps).From(t.ref, p.Intent)
	}
	return order
}

// operationFor picks what is done to a job's Machine.
func (p *plan) operationFor(j *job) removal.Operation {
	t := j.target
	inSet := scale.Target{Env: j.env, Removal: j.removal, Set: t.set, Marker: t.marker}
	switch {
	case t.spared:
		return scale.NewSparing(inSet)
	case t.withdrawn:
		return scale.NewWithdrawal(inSet)
	case p.Intent.Operation == model.Abort:
		return abortOf(j, inSet)
	case t.pair != nil:
		return master.NewReplacement(j.env, j.removal, *t.pair)
	case t.set == nil:
		return deletion.New(j.env, j.removal, p.reading, p.isCurrentFor(t))
	case p.Intent.Operation == model.Replace:
		return scale.NewReplacement(inSet, j.timeout, p.options.Outdated)
	}
	return scale.NewScaleDown(inSet)
}

func abortOf(j *job, inSet scale.Target) removal.Operation {
	switch t := j.target; {
	case t.hasCopy():
		return master.NewAbort(j.env, *t.pair)
	case t.marker != nil:
		return scale.NewAbort(inSet)
	}
	return nothingToAbort{j.env}
}

// isCurrentFor is true if the plan's evidence can stand in for a target's last check.
// Without a prompt no time has passed since; and deletions that are sent together were judged together.
func (p *plan) isCurrentFor(t *target) bool {
	prompted := !p.Intent.Unattended && p.writes()
	sentTogether := p.Intent.Together && !p.Intent.MoveFirst
	goesAtOnce := t == p.targets[0] || sentTogether
	return !prompted && goesAtOnce && !p.Intent.WaitForJobs
}

// matcher lets a running operation match its Machine afresh.
type matcher Selection

func (m matcher) Matches(s *facts.Snapshot, machine *facts.Machine) bool {
	return Selection(m).matches(s, machine)
}
func (m matcher) Mismatch() string { return Selection(m).unmatched() }

// nothingToAbort stands for a Machine without a replace.
type nothingToAbort struct{ env *removal.Env }

func (nothingToAbort) Begin(context.Context) error { return nil }

func (nothingToAbort) Tidy(context.Context) {}

func (n nothingToAbort) Finish(context.Context, context.Context) (model.Outcome, error) {
	n.env.Report.Remark("no replace of it is under way")
	return model.Skipped, nil
}
