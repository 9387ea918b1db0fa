package master

import (
	"cmp"
	"context"
	"errors"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// TooLateToAbort is the refusal to back out once the old Machine has been deleted.
const TooLateToAbort = "its deletion has begun, which cannot be taken back; to see the replace through, leave out --abort"

// backOut removes the successor of a master that has not been deleted.
type backOut struct {
	env     *removal.Env
	planned succession.Pair
}

// NewAbort takes the pair as the plan saw it.
func NewAbort(env *removal.Env, planned succession.Pair) removal.Operation {
	return backOut{env, planned}
}

func (b backOut) Begin(ctx context.Context) error { return withdraw(ctx, b.env, b.planned) }
func (backOut) Tidy(context.Context)              {}

func (b backOut) Finish(context.Context, context.Context) (model.Outcome, error) {
	b.env.Report.Remark("this Machine is untouched, and its successor %s is removed", b.planned.Successor.Name)
	return model.Aborted, nil
}

// withdraw deletes a master's successor, and follows it until its instance is known to be gone.
func withdraw(ctx context.Context, env *removal.Env, pair succession.Pair) error {
	successor := pair.Successor
	attempt := func() error {
		reading, err := env.Judge.Read(ctx, env.Reader, model.Intent{Targets: []model.Ref{successor.Ref}})
		if err != nil {
			return err
		}
		latest, now := reading.Machine(successor.Ref), succession.Of(reading.Snapshot, pair.Machine)
		if unmarked := latest.Stands() && now.Successor != latest; unmarked && now.OldStands() {
			return ending.CalledOff("someone else called this replace off; this Machine is untouched, and %s stays", successor.Name)
		}
		successor = cmp.Or(latest, successor)
		return deleteSuccessor(ctx, env, reading, now)
	}
	for {
		err := env.Writer.Under(ctx, write.ControlPlane(successor), attempt)
		if err == nil {
			break
		}
		if !errors.Is(err, errNotYet) {
			return err
		}
		if err := awaitCertainty(ctx, env, pair.Machine); err != nil {
			return err
		}
	}
	env.Report.Position = progress.Position{Point: progress.SuccessorLeaving, Machine: successor.Name}
	return removal.SeeOff(ctx, env, successor)
}

// awaitCertainty returns once it shows whether etcd needs the successor, or there is nothing left to wait for.
func awaitCertainty(ctx context.Context, env *removal.Env, old model.Ref) error {
	env.Report.Position = progress.Position{Point: progress.SuccessorInDoubt}
	env.Report.Step("Waiting until it shows whether etcd needs the successor")
	var shown string
	return env.Reader.AwaitSteady(ctx, func(s *facts.Snapshot) bool {
		pair := succession.Of(s, old)
		blind := len(etcdBasis(env, observe.Reading{Snapshot: s}).Gaps) > 0
		if blind || !pair.OldStands() || !pair.Successor.Stands() || pair.NeedOfSuccessor() != succession.InDoubt {
			return true
		}
		if p := preflight.WithdrawalProgress(s, pair); p.Why != shown {
			shown = p.Why
			env.Report.Emit(model.Event{Kind: model.EventWaiting, Message: p.Why, Cause: &p.Cause})
		}
		return false
	})
}

func deleteSuccessor(ctx context.Context, env *removal.Env, reading observe.Reading, pair succession.Pair) error {
	switch {
	case !pair.OldStands():
		return ending.Refused(TooLateToAbort)
	case !pair.Successor.Stands():
		return nil
	}
	evidence := etcdBasis(env, reading)
	switch need := pair.NeedOfSuccessor(); {
	case need == succession.InDoubt && len(evidence.Gaps) > 0:
		return ending.Refused("its successor stays, and etcd may need it: %s", evidence.Gaps[0].Reason)
	case need == succession.InDoubt:
		return errNotYet
	case need == succession.Essential:
		return keepSuccessor(ctx, env, reading, pair)
	}
	if err := env.Recorder.Ahead(ctx, pair.Successor); err != nil {
		return err
	}
	if err := env.Writer.Send(ctx, evidence, write.Withdraw(pair.Successor, pair.Machine)); !errors.Is(err, write.ErrGone) {
		return err
	}
	return nil
}

// keepSuccessor makes it a master like any other.
func keepSuccessor(ctx context.Context, env *removal.Env, reading observe.Reading, pair succession.Pair) error {
	if err := env.Writer.Send(ctx, etcdBasis(env, reading), unmark(pair.Successor, pair.Machine)); err != nil {
		return err
	}
	healthy := quorum.After(reading.Snapshot, []*facts.Machine{pair.Successor}, nil).Survivors
	const message = "the replace is called off and this Machine is untouched, but %s stays, since etcd has only %d other healthy members"
	return ending.CalledOff(message, pair.Successor.Name, healthy)
}
