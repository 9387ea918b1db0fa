package ops

import (
	"cmp"
	"context"
	"errors"

	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/run/scale"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const tooLateToKeepMaster = "its deletion has begun, which cannot be taken back; to see the replace through, leave out --abort"

// masterBackOut removes the successor of a master that has not been deleted.
type masterBackOut struct {
	kit     *kit
	planned succession.Pair
}

func (b masterBackOut) begin(ctx context.Context) error { return withdraw(ctx, b.kit, b.planned) }
func (masterBackOut) tidy(context.Context)              {}

func (b masterBackOut) finish(context.Context, context.Context) (model.Outcome, error) {
	b.kit.report.Remark("this Machine is untouched, and its successor %s is removed", b.planned.Successor.Name)
	return model.Aborted, nil
}

// withdraw deletes a master's successor, and follows it until its instance is known to be gone.
func withdraw(ctx context.Context, k *kit, pair succession.Pair) error {
	successor := pair.Successor
	err := k.writer.Under(ctx, write.ControlPlane(successor), func() error {
		look, err := k.judge.Look(ctx, k.reader, model.Intent{Targets: []model.Ref{successor.Ref}})
		if err != nil {
			return err
		}
		successor = cmp.Or(look.Machine(successor.Ref), successor)
		return deleteSuccessor(ctx, k, look, succession.Of(look.Snapshot, pair.Machine))
	})
	if err != nil {
		return err
	}
	k.report.Standing = "this Machine is untouched, and its successor " + successor.Name + " is being removed"
	return seeOff(ctx, k, successor)
}

func deleteSuccessor(ctx context.Context, k *kit, look observe.Look, pair succession.Pair) error {
	switch {
	case !pair.OldStands():
		return ending.Refused(tooLateToKeepMaster)
	case !scale.Standing(pair.Successor):
		return nil
	}
	evidence := k.judge.Evidence(look, model.EvidenceNodes, model.EvidenceEtcd, model.EvidenceVoters)
	staying := quorum.After(look.Snapshot, []*model.Machine{pair.Successor}, nil).Survivors
	if pair.SuccessorVotes() && quorum.Healthy(look.Snapshot, pair.Successor.Node) && staying < quorum.Wanted(look.Snapshot) {
		if err := k.writer.Send(ctx, evidence, unmark(pair.Successor, pair.Machine)); err != nil {
			return err
		}
		return ending.CalledOff("the replace is called off and this Machine is untouched, but %s stays, since etcd has only %d other healthy members", pair.Successor.Name, staying)
	}
	if err := k.recorder.Ahead(ctx, pair.Successor); err != nil {
		return err
	}
	if err := k.writer.Send(ctx, evidence, write.Withdraw(pair.Successor, pair.Machine)); !errors.Is(err, write.ErrGone) {
		return err
	}
	return nil
}
