package ops

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/run/scale"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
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
	s, m, operation := p.look.Snapshot, t.machine, p.options.scaling()
	switch {
	case operation == "" || t.withdrawn:
		return ""
	case t.pair != nil && p.options.Abort && t.pair.Successor != nil && !t.pair.OldStands():
		return tooLateToKeepMaster
	case t.pair != nil:
		return ""
	case t.marker != nil && t.marker.Begun() && t.marker.Operation != operation:
		return yieldingTo(t.marker.Operation)
	case t.set != nil && t.set.Sizer == nil && t.set.Unscalable != "":
		return t.set.Unscalable
	case p.options.Abort && t.marker != nil && t.marker.Removed() && m != nil && len(p.targets) == 1:
		return tooLateToAbort
	case p.options.Abort || m == nil || t.marker != nil && (t.marker.Begun() || m.Deletion != nil):
		return ""
	case m.Deletion != nil:
		return p.deletedOtherwise(m)
	case m.API.ManualScaling != "":
		return "--scale-down and replace do not work on " + m.APIGroup + ". " + m.API.ManualScaling
	case m.ControlPlane && operation == machineset.ScaleDown:
		return "the control plane cannot be scaled down: its size is etcd's"
	case m.ControlPlane && m.APIGroup == api.ClusterAPIGroup && (!quorum.Replaced(s, m) || !quorum.Managed(s)):
		return cmp.Or(s.Unread(model.EvidenceControlPlane, ""), `no working control plane of a known kind is seen to own it, so no successor can be awaited; "doctor" says more`)
	case m.ControlPlane && !quorum.Replaced(s, m):
		return cmp.Or(s.Unread(model.EvidenceControlPlane, ""), `its ControlPlaneMachineSet or other owner would create no successor, and might remove a copy; "doctor" says more`)
	case m.ControlPlane:
		return ""
	case t.set == nil:
		return cmp.Or(s.Unread(model.EvidenceSets, ""), "it belongs to no MachineSet, so there is no set to grow or shrink; a plain delete removes it for good")
	case operation == machineset.Replace && t.set.Trouble != "" && t.set.CountsDeleting:
		return "MachineSet " + t.set.Name + " would make no successor: " + text.Clip(t.set.Trouble)
	}
	return t.set.Unscalable
}

// deletedOtherwise says why watching a deletion that is under way would not give what was asked for; empty if it would.
func (p *plan) deletedOtherwise(m *model.Machine) string {
	scaledAway := len(machineset.Annotated(m)) > 0 && !machineset.ChosenBy(m, machineset.Replace)
	switch {
	case p.look.Set(m.Owner) == nil:
		return ""
	case p.options.Replace && machineset.ChosenBy(m, machineset.ScaleDown):
		return "a scale-down is already removing it, so no successor will come; to watch it, use delete"
	// A selection also takes the successor that the set has made.
	case p.options.ScaleDown && !scaledAway && p.options.filter() == "":
		return "it is already being deleted, so shrinking its set now would remove another Machine; to watch it, leave out --scale-down"
	}
	return ""
}

func yieldingTo(other machineset.Operation) string {
	return fmt.Sprintf(`a %s of it was left half-way or is still running; finish that first, as "doctor" shows`, other)
}

// passesOver is true of a Machine that is already deleting and has its successor, unless watching it is all that was asked for.
func (p *plan) passesOver(t *target) bool {
	s, m := p.look.Snapshot, t.machine
	if !p.options.Replace || t.withdrawn || m == nil || judge.Changes(p.Intent, m) {
		return false
	}
	set := s.Set(m.Owner)
	if set == nil || set.CountsDeleting { // such a set makes no other successor until it is gone
		return false
	}
	succeeded := machineset.Working(s, set) >= machineset.SizeAtRest(set) || t.marker != nil && t.marker.Removed()
	moreToDo := slices.ContainsFunc(p.targets, func(other *target) bool { return scale.Standing(other.machine) })
	return succeeded && (moreToDo || t.marker == nil && p.options.filter() != "")
}
