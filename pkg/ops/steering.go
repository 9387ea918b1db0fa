package ops

import (
	"context"
	"errors"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/run/steer"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// steering keeps pods off a batch's nodes, so that each moves once. A failure of it never fails the batch.
type steering struct {
	steerer *steer.Steerer
	reader  observe.Reader
	report  *progress.Reporter
	// confirmed is false of a batch that only watches.
	confirmed bool
}

// avoid taints the targets' nodes, and takes back what runs that have died left on others.
func (s *steering) avoid(ctx context.Context, planned *model.Snapshot, targets []*model.Machine) {
	if !s.confirmed {
		return
	}
	if abandoned := nodes.Abandoned(planned); len(abandoned) > 0 {
		s.report.Note("Taking back the taint or cordon that a run which has died left on %s.", text.Count(len(abandoned), "node"))
		s.release(ctx, abandoned)
	}
	workers := slices.DeleteFunc(targets, func(m *model.Machine) bool { return m.ControlPlane || planned.Nodes[m.Node] == nil })
	var names []string
	for _, m := range workers {
		if m.Deletion == nil && (len(workers) > 1 || nodes.SteeringOf(planned.Nodes[m.Node]) != nil) {
			names = append(names, m.Node)
		}
	}
	if len(names) == 0 {
		return
	}
	if err := s.steerer.Avoid(ctx, names); err != nil {
		s.report.Note("A pod may move more than once, since it cannot be steered away from the nodes that go later: %v.", err)
		return
	}
	s.report.Note("Steering pods away from %s, with the soft taint %s.", text.Count(len(names), "node"), nodes.LeavingTaint.Key)
}

// keepAlive returns what ends the steering, and gives back the nodes that are spared.
func (s *steering) keepAlive(ctx context.Context) (end func()) {
	alive, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { s.steerer.KeepAlive(alive) })
	return func() {
		cancel()
		renewing.Wait()
		s.spare(ctx, func(*model.Machine) bool { return true })
	}
}

// spare gives back the nodes of those among these Machines that stay.
func (s *steering) spare(ctx context.Context, among func(*model.Machine) bool) {
	if s.steerer.Idle() {
		return
	}
	ctx, cancel := write.Tidying(ctx)
	defer cancel()
	look, err := s.reader.Outline(ctx)
	if err == nil && look.Unread(model.EvidenceNodes, "") != "" {
		err = errors.New(look.Unread(model.EvidenceNodes, ""))
	}
	if err != nil {
		s.warn(err)
		return
	}
	var spared []*corev1.Node
	for _, m := range look.Machines {
		if among(m) && m.Deletion == nil && !awaitsVerdict(look.Snapshot, m) && s.steerer.Owns(look.Nodes[m.Node]) {
			spared = append(spared, look.Nodes[m.Node])
		}
	}
	s.release(ctx, spared)
}

// calledOffNodes returns the marked Nodes that a plan gives back: under --abort, all that stay of the runs which it calls off,
// and otherwise those of the Machines that were to go and now stay.
func (p *plan) calledOffNodes() []*corev1.Node {
	s := p.look.Snapshot
	runs, staying := map[string]bool{}, slices.Clone(p.Spared)
	for _, t := range p.targets {
		mark := nodes.SteeringOf(s.Nodes[t.shown().Node])
		if p.options.Abort && mark != nil && t.marker != nil && t.marker.Operation == machineset.Replace {
			runs[mark.Run] = true
		}
		if t.withdrawn {
			staying = append(staying, t.marker.Machine)
		}
	}
	var marked []*corev1.Node
	for _, m := range s.Machines {
		mark := nodes.SteeringOf(s.Nodes[m.Node])
		if mark == nil || m.Deletion != nil || awaitsVerdict(s, m) {
			continue
		}
		if runs[mark.Run] || slices.Contains(staying, m.Ref) {
			marked = append(marked, s.Nodes[m.Node])
		}
	}
	return marked
}

func (s *steering) release(ctx context.Context, marked []*corev1.Node) {
	for _, node := range marked {
		if err := s.steerer.Release(ctx, node); err != nil {
			s.warn(err)
			return
		}
	}
}

func (s *steering) warn(err error) {
	s.report.Warn(`A node that stays may keep this plugin's taint or cordon, which "doctor" shows after a minute: %v`, err)
}
