package preflight

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// lastResorts end the options of a stuck deletion. They leave out whatever would get past a guard of the platform.
func lastResorts(s *proposal, m *facts.Machine, stage facts.Stage) []remedy.Option {
	if stage == facts.StageDrain && drainAtStake(s, m) {
		return []remedy.Option{skipDrainOption(s, m), forceRemoval(s, m)}
	}
	return []remedy.Option{forceRemoval(s, m)}
}

func skipDrainOption(s *proposal, m *facts.Machine) remedy.Option {
	if guardsDrain(s, m) {
		return remedy.Option{}
	}
	return remedy.Destructive("Skip the drain; the instance is still terminated, and its pods die with it, "+
		"losing whatever is not saved elsewhere, be it the last replica of a volume",
		s.CLI.OnMachine("delete", m.Ref, "--skip-drain"))
}

func forceRemoval(s *proposal, m *facts.Machine) remedy.Option {
	hooks := pendingHooks(s, m)
	if s.intent.Force || guardsDrain(s, m) || slices.ContainsFunc(hooks, func(h facts.Hook) bool { return h.MayGuardEtcd() }) {
		return remedy.Option{}
	}
	flags := []string{"--force-finalizers"}
	if len(hooks) > 0 || m.Fault(facts.FaultPaused, facts.FaultMirror) != nil || drainAtStake(s, m) {
		flags = append(flags, "--ignore", "force-unsafe")
	}
	return remedy.Destructive("Force the removal; the Machine is lost, and its instance is left as an orphan, recorded, for you to terminate",
		s.CLI.OnMachine("delete", m.Ref, flags...))
}

// guardsDrain is true while etcd's hook or the platform's guard pods have a say in the drain, or may have unseen.
func guardsDrain(s *proposal, m *facts.Machine) bool {
	if !m.ControlPlane() || !drain.Drains(m, model.Intent{}) {
		return false
	}
	hooked := slices.ContainsFunc(m.Hooks, func(h facts.Hook) bool { return h.Etcd && h.Stage == facts.StagePreDrainHook })
	guarded := slices.ContainsFunc(s.prediction().On(m), func(d *drain.Displaced) bool { return guardsControlPlane(d.Pod) })
	return hooked || guarded || s.Unread(facts.EvidencePods, "") != "" || s.Unread(facts.EvidenceNodes, "") != ""
}

// guardsControlPlane is true of the platform's pods whose budgets keep etcd and the API servers up.
func guardsControlPlane(pod *corev1.Pod) bool {
	if !drain.Platform(pod) {
		return false
	}
	return pod.Labels["app"] == "guard" || strings.Contains(pod.Name, "quorum-guard") || strings.HasSuffix(pod.Namespace, "-apiserver")
}
