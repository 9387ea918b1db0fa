package ops

import (
	"cmp"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/master"
	"github.com/kubectl-machine/kubectl-machine/internal/run/scale"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// refuse ends each target that may not go ahead, and reports whether there was one.
func (p *plan) refuse() bool {
	refused := false
	for _, t := range p.targets {
		var refusal *ending.Error
		errs := judge.Blocking(p.Intent, p.Findings, t.ref)
		if reason := p.unsupported(t); reason != "" {
			refusal = ending.Refused("%s", reason)
		} else if slices.ContainsFunc(errs, func(f model.Finding) bool { return judge.Stops(p.Intent, f, t.machine) }) {
			refusal = ending.RefusedBy(errs)
		}
		if refusal != nil {
			t.end(refusal, t.reporter(nil))
			refused = true
		}
	}
	return refused
}

// unsupported says why a Machine cannot be scaled down or replaced, which no flag overrides.
func (p *plan) unsupported(t *target) string {
	switch {
	case p.Intent.Operation == model.Delete || t.withdrawn:
		return ""
	case t.pair != nil:
		return p.unsupportedOfCopy(t)
	case t.begun() && t.marker.Operation != p.options.scaling():
		return scale.YieldingTo(t.marker.Operation)
	case t.set != nil && t.set.CountOwner == nil && t.set.Unscalable != "":
		return t.set.Unscalable
	case p.Intent.Operation == model.Abort:
		return p.unsupportedAbort(t)
	case t.machine == nil || t.begun():
		return ""
	case t.machine.Deletion != nil:
		return p.deletedOtherwise(t)
	case t.machine.API.ManualScaling != "":
		return "--scale-down and replace do not work on " + t.machine.APIGroup + ". " + t.machine.API.ManualScaling
	case t.machine.ControlPlane():
		return p.unsupportedOfControlPlane(t.machine)
	}
	return p.unsupportedInSet(t.set)
}

func (p *plan) unsupportedOfCopy(t *target) string {
	if p.Intent.Operation == model.Abort && t.hasCopy() && !t.pair.OldStands() {
		return master.TooLateToAbort
	}
	return ""
}

// unsupportedAbort lets a batch go on to the Machines that can still be kept.
func (p *plan) unsupportedAbort(t *target) string {
	if t.begun() && t.marker.Removed() && t.machine != nil && len(p.targets) == 1 {
		return tooLateToAbort
	}
	return ""
}

func (p *plan) unsupportedOfControlPlane(m *facts.Machine) string {
	s := p.reading.Snapshot
	unread, replaced := s.Unread(facts.EvidenceControlPlane, ""), quorum.Replaced(s, m)
	managed := replaced && quorum.Managed(s)
	switch {
	case p.Intent.Operation == model.ScaleDown:
		return "the control plane cannot be scaled down: its size is etcd's"
	case !m.API.CopiesMasters && !managed:
		return cmp.Or(unread, `no working control plane of a known kind is seen to own it, so no successor can be awaited; "doctor" says more`)
	case !replaced:
		return cmp.Or(unread, `its ControlPlaneMachineSet or other owner would create no successor, and might remove a copy; "doctor" says more`)
	}
	return ""
}

func (p *plan) unsupportedInSet(set *facts.Set) string {
	switch {
	case set == nil:
		const standalone = "it belongs to no MachineSet, so there is no set to grow or shrink; a plain delete removes it for good"
		return cmp.Or(p.reading.Unread(facts.EvidenceSets, ""), standalone)
	case p.Intent.Operation == model.Replace && set.Trouble != "" && set.CountsDeleting:
		return "MachineSet " + set.Name + " would make no successor: " + text.Clip(set.Trouble)
	}
	return set.Unscalable
}

// deletedOtherwise says why watching a deletion that is under way would not give what was asked for; empty if it would.
func (p *plan) deletedOtherwise(t *target) string {
	m := t.machine
	scaledAway := len(machineset.Annotated(m)) > 0 && !machineset.ChosenBy(m, model.Replace)
	switch {
	case t.marker != nil || p.reading.Set(m.Owner) == nil:
		return ""
	case p.options.scaling() == model.Replace && machineset.ChosenBy(m, model.ScaleDown):
		return "a scale-down is already removing it, so no successor will come; to watch it, use delete"
	// A selection also takes the successor that the set has made.
	case p.Intent.Operation == model.ScaleDown && !scaledAway && p.options.filter() == "":
		return "it is already being deleted, so shrinking its set now would remove another Machine; to watch it, leave out --scale-down"
	}
	return ""
}

// passesOver is true of a Machine that is already deleting and has its successor, unless watching it is all that was asked for.
func (p *plan) passesOver(t *target) bool {
	s, m := p.reading.Snapshot, t.machine
	if p.options.scaling() != model.Replace || t.withdrawn || m == nil || judge.Changes(p.Intent, m) {
		return false
	}
	set := s.Set(m.Owner)
	if set == nil || set.CountsDeleting { // such a set makes no other successor until it is gone
		return false
	}
	givenUp := t.marker != nil && t.marker.Removed()
	if !givenUp && machineset.Working(s, set) < machineset.SizeAtRest(set) {
		return false
	}
	moreToDo := slices.ContainsFunc(p.targets, func(other *target) bool { return other.machine.Stands() })
	onlySelected := t.marker == nil && p.options.filter() != ""
	return moreToDo || onlySelected
}

const tooLateToAbort = "its set has already shrunk to remove it, which cannot be taken back; to watch it go, leave out --abort"
