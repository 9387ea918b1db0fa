package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/move"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

const (
	// mostRounds bounds the moves of one Machine, should pods keep coming back to it.
	mostRounds = 4
	// settling is how long a Deployment at risk may be unfit for a move, as after another Machine's drain.
	settling = 5 * time.Minute
)

// movesDueError stops an attempt short of its point of no return, so that Deployments can move while no claim is held.
type movesDueError struct {
	node     string
	evidence write.Basis
	moves    []move.Move
	// unfit is one that cannot be moved now, and that the plan did not leave out; else nil.
	unfit *move.Move
}

func (*movesDueError) Error() string { return "Deployments have yet to move" }

// moving does what --move-first asks for one Machine.
type moving struct {
	env *Env
	// intent has the Machine first, and then the rest of the schedule.
	intent model.Intent
	// leftOut holds the Deployments that the confirmed plan does not move.
	leftOut  []model.Ref
	cordoned bool
}

// due is nil if nothing has to move before the Machine goes.
func (v *moving) due(reading observe.Reading, m *facts.Machine) error {
	due := &movesDueError{node: m.Node, evidence: v.env.Judge.Basis(reading)}
	var untold []model.Ref
	for _, planned := range move.Of(reading.Snapshot, v.intent) {
		switch {
		case planned.Machine != m:
		case planned.Obstacle == "" && !v.env.Consent.MayRestart(planned.Ref):
			untold = append(untold, planned.Ref)
		case planned.Obstacle == "":
			due.moves = append(due.moves, planned)
		case !slices.Contains(v.leftOut, planned.Ref):
			due.unfit = &planned
		}
	}
	if len(untold) > 0 {
		return v.newsOf(reading, untold)
	}
	if len(due.moves) == 0 && due.unfit == nil {
		return nil
	}
	return due
}

// newsOf words restarts that the plan did not have as the plan would have.
func (v *moving) newsOf(reading observe.Reading, restarts []model.Ref) error {
	news := &judge.NewsError{Snapshot: reading.Snapshot, Intent: v.intent, Restarts: restarts}
	for _, f := range preflight.Run(reading.Snapshot, v.intent) {
		if f.Object == v.intent.Targets[0] && len(f.Related) == 1 && slices.Contains(restarts, f.Related[0]) {
			news.Findings = append(news.Findings, f)
		}
	}
	return news
}

// around repeats an attempt, with the moves that it finds due in between.
func (v *moving) around(ctx context.Context, attempt func() error) error {
	var unfitSince time.Time
	for rounds := 0; ; {
		var due *movesDueError
		if err := attempt(); !errors.As(err, &due) {
			return err
		}
		if due.unfit != nil {
			if unfitSince.IsZero() {
				unfitSince = time.Now()
				v.env.Report.Step("Waiting until Deployment %s can be moved: %s", due.unfit.Ref.Path(), due.unfit.Obstacle)
			}
			if time.Since(unfitSince) > settling || !kube.Sleep(ctx, 2*time.Second) {
				const message = "the drain would hit Deployment %s, which cannot be moved: %s"
				return v.failed(ctx, fmt.Errorf(message, due.unfit.Ref.Path(), due.unfit.Obstacle))
			}
			continue
		}
		if rounds >= mostRounds {
			return v.failed(ctx, fmt.Errorf("pods of Deployment %s keep coming back to its node", due.moves[0].Ref.Path()))
		}
		if err := v.move(ctx, due); err == nil {
			rounds++
		} else if !errors.Is(err, write.ErrStale) {
			return v.failed(ctx, err)
		}
	}
}

func (v *moving) move(ctx context.Context, due *movesDueError) error {
	if err := v.cordon(ctx, due.node); err != nil {
		return err
	}
	return v.env.Mover.Move(ctx, due.evidence, due.moves)
}

func (v *moving) cordon(ctx context.Context, node string) error {
	first := !v.cordoned
	v.cordoned = true
	err := v.env.Steering.Cordon(ctx, node)
	if err == nil && first {
		v.env.Report.Done("Node %s cordoned", node)
	}
	return err
}

func (v *moving) failed(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return ending.CalledOff("%v; this Machine was not deleted", err)
}

// undo uncordons the node, if its Machine stays.
func (v *moving) undo(ctx context.Context) {
	if v.cordoned {
		v.env.Steering.Spare(ctx, func(m *facts.Machine) bool { return m.Ref == v.intent.Targets[0] })
	}
}
