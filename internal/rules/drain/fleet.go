package drain

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// fleet is what holds of the Machines whatever the targets, so that no prediction has to go through them all.
type fleet struct {
	position map[*facts.Machine]int
	// moving are the Machines that are deleting or joining.
	moving []*facts.Machine
	// models are, by set, the Machine that its next node will be like. anyWorker is the last of them.
	models    map[*facts.Set]*facts.Machine
	anyWorker *facts.Machine
	zones     map[*facts.Set]string
}

func (x *Index) surveyFleet() *fleet {
	f := &fleet{position: map[*facts.Machine]int{}, models: map[*facts.Set]*facts.Machine{}, zones: map[*facts.Set]string{}}
	for i, m := range slices.Concat(x.Machines, x.Machineless) {
		f.position[m] = i
		if m.Deletion != nil || x.isJoining(m) {
			f.moving = append(f.moving, m)
		}
		if set := x.Set(m.Owner); set != nil {
			f.zones[set] = m.Instance.Zone
			if x.byName[m.Node] != nil && x.isBetterModel(m, f.models[set]) {
				f.models[set], f.anyWorker = m, m
			}
		}
	}
	return f
}

// concerned returns the targets, and the Machines that come or go by themselves, in the snapshot's order.
func (x *Index) concerned(targets []model.Ref) []*facts.Machine {
	if x.fleet == nil {
		x.fleet = x.surveyFleet()
	}
	machines := slices.Clone(x.fleet.moving)
	for _, ref := range targets {
		if m := x.Machine(ref); m != nil {
			machines = append(machines, m)
		}
	}
	slices.SortFunc(machines, func(a, b *facts.Machine) int { return x.fleet.position[a] - x.fleet.position[b] })
	return slices.Compact(machines)
}

// isJoining is false of a young Machine whose node has fallen silent, since nothing says that it will come back.
func (x *Index) isJoining(m *facts.Machine) bool {
	node := x.Nodes[m.Node]
	return m.Error == "" && !nodes.Ready(node) && !nodes.Unreachable(node) && x.Time.Sub(m.Created) < JoinAllowance(m)
}

// isBetterModel prefers, for a set's next node, a Machine that is up to date, and then one whose pods were read.
func (x *Index) isBetterModel(m, best *facts.Machine) bool {
	if best == nil {
		return true
	}
	if current := len(m.Outdated) == 0; current != (len(best.Outdated) == 0) {
		return current
	}
	return x.byName[m.Node].read
}
