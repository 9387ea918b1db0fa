package ops

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// addTouches names the targets' sets and Nodes, and the Nodes that an earlier run has marked and that this one gives back.
func (p *plan) addTouches() {
	s := p.reading.Snapshot
	touched := slices.Concat(nodes.Abandoned(s), p.calledOffNodes())
	for _, t := range p.targets {
		if t.set != nil {
			count, _ := kube.CountOf(t.set)
			p.Touches = append(p.Touches, count.Ref)
		}
		if t.withdrawn {
			p.Touches = append(p.Touches, t.marker.Machine)
		}
		if node := s.Nodes[t.shown().Node]; node != nil {
			touched = append(touched, node)
		}
	}
	for _, set := range p.spentSets() {
		count, _ := kube.CountOf(s.Set(set))
		p.Touches = append(p.Touches, count.Ref)
	}
	for _, node := range touched {
		p.Touches = append(p.Touches, kube.NodeObject(node).Ref)
	}
}

// spentSets bear the markers of other runs that have nothing left to do.
func (p *plan) spentSets() []model.Ref {
	var sets []model.Ref
	for _, e := range machineset.Spent(p.reading.Snapshot) {
		ours := slices.ContainsFunc(p.targets, func(t *target) bool { return t.ref == e.Machine })
		if !ours && e.Set.CountOwner != nil && !slices.Contains(sets, e.Set.Ref) {
			sets = append(sets, e.Set.Ref)
		}
	}
	return sets
}

// calledOffNodes returns the marked Nodes that a plan gives back: under --abort, all that stay of the runs which it calls off,
// and otherwise those of the Machines that were to go and now stay.
func (p *plan) calledOffNodes() []*corev1.Node {
	s := p.reading.Snapshot
	runs, staying := map[string]bool{}, slices.Clone(p.Spared)
	for _, t := range p.targets {
		mark := record.SteeringOf(s.Nodes[t.shown().Node])
		if p.Intent.Operation == model.Abort && mark != nil && t.marker != nil && t.marker.Operation == model.Replace {
			runs[mark.Run] = true
		}
		if t.withdrawn {
			staying = append(staying, t.marker.Machine)
		}
	}
	var marked []*corev1.Node
	for _, m := range s.Machines {
		mark := record.SteeringOf(s.Nodes[m.Node])
		if mark == nil || m.Deletion != nil || machineset.AwaitsVerdict(s, m) {
			continue
		}
		if runs[mark.Run] || slices.Contains(staying, m.Ref) {
			marked = append(marked, s.Nodes[m.Node])
		}
	}
	return marked
}
