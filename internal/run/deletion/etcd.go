package deletion

import (
	"context"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// etcdWatch follows the control plane while one of its Machines is replaced.
type etcdWatch struct {
	env     *removal.Env
	removal *removal.Removal
	planned *facts.Snapshot
	machine *facts.Machine
	intent  model.Intent
	// next are the control-plane Machines that the plan has after this one.
	next []*facts.Machine
	// began tells this Machine's successor from an earlier one's. It is by the server's clock.
	began time.Time
	// present were there when this Machine's turn came.
	present []model.Ref
	// shown is each successor's state as last reported, by UID.
	shown map[string]string
	// successor is the latest that has come since began; nil while there is none.
	successor *model.Ref
}

func newEtcdWatch(env *removal.Env, target *removal.Removal, planned *facts.Snapshot) *etcdWatch {
	machine, remaining := target.Machine, target.Remaining
	w := &etcdWatch{env: env, removal: target, planned: planned, machine: machine, intent: remaining, shown: map[string]string{}}
	for _, ref := range remaining.Targets[1:] {
		if m := planned.Machine(ref); m != nil && m.ControlPlane() && m.HoldsEtcd() == machine.HoldsEtcd() {
			w.next = append(w.next, m)
		}
	}
	return w
}

// needed is true if a successor will come, and either was asked for or has to be there before the next deletion.
func (w *etcdWatch) needed() bool {
	wanted := w.intent.Operation == model.Replace || len(w.next) > 0
	return quorum.Managed(w.planned) && !w.intent.Together && wanted && !w.awaitsNext()
}

// awaitsNext is true if the owner makes no successor until a Machine that is next in line has gone too.
func (w *etcdWatch) awaitsNext() bool {
	obstacle := quorum.ObstacleTo(w.planned, w.machine)
	return obstacle != nil && slices.ContainsFunc(obstacle.Machines, func(m *facts.Machine) bool {
		return slices.Contains(w.next, m) && quorum.Ailing(w.planned, m) && quorum.Ailing(w.planned, w.machine)
	})
}

// noteTurn takes in the last check of a turn that began a while ago. Only the snapshot is sure to have the server's time:
// the client that writes learns it from its first answer.
func (w *etcdWatch) noteTurn(s *facts.Snapshot, ago time.Duration) {
	w.began = s.Time.Add(-ago - 2*time.Second) // timestamps are in whole seconds
	for _, m := range s.Machines {
		w.present = append(w.present, m.Ref)
	}
}

func (w *etcdWatch) showSuccessors(s *facts.Snapshot) {
	for _, m := range s.Machines {
		if !m.ControlPlane() || w.planned.Machine(m.Ref) != nil {
			continue
		}
		if m.Deletion == nil && !m.Created.Before(w.began) && !slices.Contains(w.present, m.Ref) {
			w.successor = &m.Ref
		}
		if state := rollout.Describe(s, m, w.machine); w.shown[m.UID] != state {
			w.shown[m.UID] = state
			w.env.Report.Note("Successor %s %s", m.Name, state)
		}
	}
}

// awaitWhole waits until the successor is seen to be a healthy member.
func (w *etcdWatch) awaitWhole(ctx context.Context) error {
	if !w.machine.HoldsEtcd() {
		return w.awaitServer(ctx)
	}
	healthy := w.attainable(w.planned)
	report := w.env.Report
	report.Position = progress.Position{Point: progress.AwaitingEtcd}
	report.Step("Waiting until etcd has %d healthy members again", healthy)
	size := quorum.Wanted(w.planned)
	err := w.await(ctx, func(s *facts.Snapshot) bool {
		healthy = w.attainable(s)
		return quorum.Whole(s, size) || healthy < size && quorum.After(s, nil, nil).Survivors >= healthy
	})
	if err == nil {
		report.Done("etcd has %d healthy members", healthy)
	}
	return err
}

// attainable leaves out the members that are next in line, were down beforehand, and still are.
func (w *etcdWatch) attainable(now *facts.Snapshot) int {
	healthy := quorum.Wanted(w.planned)
	for _, m := range w.next {
		member := quorum.MemberOf(w.planned, m)
		if !quorum.Healthy(w.planned, member) && !quorum.Healthy(now, member) {
			healthy--
		}
	}
	return healthy
}

// await says what holds the control plane back, whenever that changes.
func (w *etcdWatch) await(ctx context.Context, done func(*facts.Snapshot) bool) error {
	var shown model.Finding
	unread := ""
	return w.env.Reader.AwaitSteady(ctx, func(s *facts.Snapshot) bool {
		w.showSuccessors(s)
		if reason, blind := w.env.Judge.Blind(s); blind {
			if reason != unread {
				unread = reason
				w.env.Report.Warn("Cannot tell whether etcd is whole: %s", unread)
			}
			return false
		}
		if done(s) {
			w.removal.Holdup = nil
			return true
		}
		p := preflight.ControlPlaneProgress(s, w.machine)
		w.removal.Holdup = &p.Cause
		if p.Cause.Message != shown.Message || p.Cause.Severity != shown.Severity {
			shown = p.Cause
			w.env.Report.Emit(model.Event{Kind: model.EventWaiting, Message: p.Why, Cause: &p.Cause})
		}
		return false
	})
}

// awaitServer is for a control plane whose etcd lives elsewhere.
func (w *etcdWatch) awaitServer(ctx context.Context) error {
	w.env.Report.Position = progress.Position{Point: progress.AwaitingSuccessor}
	w.env.Report.Step("Waiting until its successor is Ready")
	return w.await(ctx, func(s *facts.Snapshot) bool {
		return quorum.AwaitedAPIServer(s) == "" && slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool {
			isNew := !m.Created.Before(w.began) && w.planned.Machine(m.Ref) == nil
			return m.Owner == w.machine.Owner && m.Deletion == nil && isNew && nodes.Ready(s.Nodes[m.Node])
		})
	})
}
