package master

import (
	"context"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// successorWatch shows how a master's successor comes along.
type successorWatch struct {
	env     *removal.Env
	removal *removal.Removal
	old     model.Ref
	// passed holds the milestones that have been shown.
	passed []string
	// known is the pair as it was last seen with its marker, which a colleague may take off.
	known succession.Pair
}

// waiter is a way to watch the cluster until something holds.
type waiter func(context.Context, func(*facts.Snapshot) bool) error

// await returns once the pair is as wanted, or its successor has failed or been deleted. Evidence with gaps shows neither.
func (w *successorWatch) await(ctx context.Context, wait waiter, step string, wanted func(succession.Pair) bool) (succession.Pair, error) {
	var pair succession.Pair
	var shown model.Finding
	err := wait(ctx, func(s *facts.Snapshot) bool {
		pair = w.see(s)
		p := preflight.SuccessorProgress(s, w.old)
		if p.Why != "" {
			w.removal.Holdup = &p.Cause
		}
		_, blind := w.env.Judge.Blind(s)
		seen := !blind && s.Unread(facts.EvidenceVoters, "") == ""
		reached := seen && wanted(pair)
		if reached || !pair.Viable() {
			return true
		}
		if shown.Check == "" {
			w.env.Report.Step("%s", step)
		}
		if p.Cause.Message != shown.Message || p.Cause.Severity != shown.Severity {
			shown = p.Cause
			w.env.Report.Emit(model.Event{Kind: model.EventWaiting, Message: p.Why, Cause: &p.Cause})
		}
		return false
	})
	if err != nil {
		return pair, err
	}
	if pair.Viable() || pair.OldStands() {
		w.removal.Holdup = nil
	}
	return pair, nil
}

// see shows the milestones that a snapshot has passed.
func (w *successorWatch) see(s *facts.Snapshot) succession.Pair {
	pair := succession.Of(s, w.old)
	if pair.Successor == nil && w.known.Successor != nil && pair.Old == nil {
		pair.Succession, pair.Successor = w.known.Succession, s.Machine(w.known.Successor.Ref)
	}
	if pair.Successor == nil {
		return pair
	}
	w.known, w.removal.Successor = pair, &pair.Successor.Ref
	name := pair.Successor.Name
	w.pass(nodes.Ready(s.Nodes[pair.Successor.Node]), "Successor "+name+" is Ready")
	w.pass(pair.Member != "" && len(s.ControlPlane.Voters) > 0 && !pair.OldVotes(), "Member "+pair.Node+" has left etcd")
	w.pass(pair.SuccessorVotes(), "Successor "+name+" votes in etcd")
	return pair
}

func (w *successorWatch) pass(reached bool, milestone string) {
	if reached && !slices.Contains(w.passed, milestone) {
		w.passed = append(w.passed, milestone)
		w.env.Report.Done("%s", milestone)
	}
}
