package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var lifecycleHook = &check{
	id:      "lifecycle-hook",
	summary: "A lifecycle hook will hold the deletion until its owner lifts it",
	explanation: "A warning before a deletion. Hooks have no timeout. " +
		"The platform's own etcd hook is normal and is judged by the control-plane checks instead.",
	machine: func(s *scope, m *facts.Machine) {
		for _, hook := range pendingHooks(s.proposal, m) {
			reached := m.Deletion != nil && m.Deletion.Stage >= hook.Stage
			switch {
			case hook.Etcd || reached:
			case s.leaving(m):
				s.report(either(s.judging(), model.Warning, model.Info), m.Ref, "A deletion waits, with no timeout, for %s.", describeHook(hook)).
					offer(remedy.Safe(seeToOwner), removeHook(s.Snapshot, m, hook))
			default:
				s.report(model.Info, m.Ref, "This Machine has %s.", describeHook(hook))
			}
		}
	},
}

const seeToOwner = "Make sure that the hook's owner is running, and let it finish"

// pendingHooks returns the hooks that a deletion has yet to pass.
func pendingHooks(s *proposal, m *facts.Machine) []facts.Hook {
	return slices.DeleteFunc(slices.Clone(m.Hooks), func(hook facts.Hook) bool {
		skipped := hook.Stage == facts.StagePreDrainHook && m.API.SkipDrainSkipsHooks && !drain.Drains(m, s.intent)
		passed := m.Deletion != nil && m.Deletion.Stage > hook.Stage
		liftedByThisRun := hook.Ours && s.resizesSet()
		return skipped || passed || liftedByThisRun
	})
}

func describeHook(hook facts.Hook) string {
	kind, owner := "pre-terminate", "no owner named"
	if hook.Stage == facts.StagePreDrainHook {
		kind = "pre-drain"
	}
	if strings.TrimSpace(hook.Owner) != "" {
		owner = "owner " + hook.Owner
	}
	return fmt.Sprintf("%s hook %s (%s)", kind, hook.Name, owner)
}

// removeHook is never offered for one that is or may be etcd's.
func removeHook(s *facts.Snapshot, m *facts.Machine, hook facts.Hook) remedy.Option {
	if hook.MayGuardEtcd() {
		return remedy.Option{}
	}
	option := remedy.Destructive("If its owner is gone for good, remove hook " + hook.Name +
		"; whatever the owner was to save or clean up is lost with the instance")
	if hook.Annotation != "" {
		return unannotate(s, option, m.Ref, m.Annotations, hook.Annotation)
	}
	list := "/spec/lifecycleHooks/preTerminate"
	if hook.Stage == facts.StagePreDrainHook {
		list = "/spec/lifecycleHooks/preDrain"
	}
	sameStage := slices.DeleteFunc(slices.Clone(m.Hooks), func(h facts.Hook) bool { return h.Stage != hook.Stage })
	return option.Then(s.CLI.On("patch", m.Ref, removeItem(list, slices.Index(sameStage, hook), "/name", hook.Name)...))
}

var skipDrainHooks = &check{
	id:      "skip-drain-hooks",
	refuses: true,
	summary: "Skipping the drain also skips the pre-drain hooks, etcd's among them",
	explanation: "An error, whether the drain is skipped by `--skip-drain` or by an annotation that is already there, whatever its value, " +
		"or because a control-plane Machine was never linked to its Node.",
	target: func(s *scope, m *facts.Machine) {
		past := m.Deletion != nil && m.Deletion.Stage > facts.StageDrain
		if !m.API.SkipDrainSkipsHooks || cmp.Or(m.Node, quorum.MemberOf(s.Snapshot, m)) == "" || past || drain.Drains(m, s.intent) {
			return
		}
		cause, fix := "--skip-drain is given", remedy.Safe("Leave out --skip-drain")
		if m.Node == "" {
			cause = "it was never linked to its Node " + quorum.MemberOf(s.Snapshot, m)
			fix = remedy.Safe("Give the Machine that Node's providerID, so that the two are linked")
		} else if m.Drain.Skipped != "" {
			cause, fix = m.Drain.Skipped, remedy.Safe("Remove the annotation", s.CLI.On("annotate", m.Ref, m.API.SkipDrainAnnotation+"-"))
		}
		for _, hook := range m.Hooks {
			if hook.Stage != facts.StagePreDrainHook {
				continue
			}
			harm := "Its owner gets no chance to act."
			if hook.Etcd {
				harm = "The instance would be terminated while it is still a member of etcd."
			}
			s.report(model.Error, m.Ref, "The drain is skipped, since %s, and so is %s. %s", cause, describeHook(hook), harm).
				about(hookRef(hook)).guardingEtcd(hook.MayGuardEtcd()).offer(fix)
		}
	},
}
