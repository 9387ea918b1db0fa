package preflight

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var controlPlaneReplacement = &check{
	id:      "control-plane-replacement",
	summary: "Nothing will replace this control-plane Machine",
	explanation: "An error where the etcd hook would wait for ever: the member is healthy, etcd has no surplus voter, " +
		"and there is no Active, sound ControlPlaneMachineSet; or the control plane that owns the hook is paused. " +
		"Otherwise a warning, since the control plane stays a member short. Unknown for a [provider that is not known](distributions.md). " +
		"Also an error where the owner's [own preconditions](dead-master.md#who-makes-the-successor) fail.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		if !m.ControlPlane() || s.replacesByCopy(m) {
			return
		}
		if unknown := s.ControlPlane.Unknown; unknown != "" {
			s.report(model.Unknown, m.Ref, "Nothing is known of %s. "+
				"Assume that this Machine's etcd member stays behind, and that no successor comes.", unknown).
				fix("Look up how that provider wants a control-plane Machine replaced")
			return
		}
		if hookIsOrphaned(s.proposal, m) {
			s.report(model.Error, m.Ref, "The etcd hook holds this Machine until its owner lifts it, and %s. The deletion would wait for ever.",
				whyUnmanaged(s.Snapshot, m)).fix("Resume or restore it first", s.CLI.On("describe", quorum.IdleOwner(m).Object))
			return
		}
		if s.Set(m.Owner) == nil && !s.require(m, facts.EvidenceControlPlane) {
			return
		}
		if !s.require(m, facts.EvidenceNodes) || reportPreconditions(s, m) || replacementComes(s.proposal, m) {
			return
		}
		if awaitsSuccessor(s.proposal, m) {
			s.report(model.Error, m.Ref, "The etcd hook holds this Machine until a successor has joined etcd, and %s. "+
				"The deletion would wait for ever.",
				whyUnmanaged(s.Snapshot, m)).offer(provideSuccessor(s.Snapshot, m)...)
			return
		}
		s.report(model.Warning, m.Ref, "Nothing will replace this control-plane Machine, since %s. The control plane stays a member short.",
			whyUnmanaged(s.Snapshot, m)).offer(provideSuccessor(s.Snapshot, m)...)
	},
}

// replacementComes is true if the control plane will be at full strength without m.
func replacementComes(s *proposal, m *facts.Machine) bool {
	gone := append(slices.Clone(s.earlier(m)), m)
	staying := quorum.After(s.Snapshot, gone, nil).Survivors
	for _, other := range s.Machines {
		young := s.Time.Sub(other.Created) < drain.JoinAllowance(other)
		if other.HoldsEtcd() && !other.Nodeless && other.Node == "" && other.Error == "" && young && !s.leaving(other) {
			staying++
		}
	}
	if quorum.Replaced(s.Snapshot, m) || quorum.Heir(s.Snapshot, m) != nil {
		return true
	}
	return m.HoldsEtcd() && staying >= quorum.Wanted(s.Snapshot)
}

// hookIsOrphaned is true if the control plane that would lift a Machine's etcd hook is paused or gone.
func hookIsOrphaned(s *proposal, m *facts.Machine) bool {
	return quorum.IdleOwner(m) != nil && slices.ContainsFunc(pendingHooks(s, m), func(h facts.Hook) bool { return h.Etcd })
}

func awaitsSuccessor(s *proposal, m *facts.Machine) bool {
	return !s.ControlPlane.LeavesFirst && quorum.Healthy(s.Snapshot, m.Node) && !quorum.Outside(s.Snapshot, m) &&
		slices.ContainsFunc(pendingHooks(s, m), func(h facts.Hook) bool { return h.Etcd && h.Stage == facts.StagePreDrainHook })
}

func whyUnmanaged(s *facts.Snapshot, m *facts.Machine) string {
	if fault := cmp.Or(quorum.IdleOwner(m), m.Fault(facts.FaultNoInfraCluster)); fault != nil {
		state := "gone"
		if fault.Kind == facts.FaultOwnerPaused {
			state = "paused"
		}
		return fmt.Sprintf("%s %s is %s", fault.Object.Kind, fault.Object.Name, state)
	}
	if set := s.Set(m.Owner); set != nil {
		return "MachineSet " + set.Name + " is " + cmp.Or(set.Idle, "making no Machines ("+text.Clip(set.Trouble)+")")
	}
	if plane := s.ControlPlane; plane.Manager.Name != "" && plane.Idle != "" {
		return fmt.Sprintf("%s %s is %s", plane.Manager.Kind, plane.Manager.Name, plane.Idle)
	}
	return "no ControlPlaneMachineSet or other owner manages it"
}

func provideSuccessor(s *facts.Snapshot, m *facts.Machine) []remedy.Option {
	plane := s.ControlPlane
	if answer := answerToDeath(s, m); answer != nil {
		return answer
	}
	if plane.Ailing { // a copy would be one master too many once it works again
		return one(remedy.Safe("Fix what it reports", s.CLI.On("describe", plane.Manager)))
	}
	options := one(remedy.Safe("Create a successor from a copy of this Machine's spec, and wait until it has joined etcd"))
	if succession.Applies(s, m) {
		options = one(replaceMaster(s, m))
	}
	if plane.Manager.Kind == "ControlPlaneMachineSet" && plane.Idle == "Inactive" {
		const activate = "Make the set Active; that cannot be undone, and it then replaces every Machine that differs from its template"
		options = append(options, remedy.Disruptive(activate, s.CLI.On("edit", plane.Manager)))
	}
	return options
}
