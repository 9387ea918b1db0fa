package follow

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// tracker remembers what a watch has shown of one deletion, for when the objects are gone.
type tracker struct {
	// machine, infra and progress are as they were last seen.
	machine  *facts.Machine
	infra    *facts.Infra
	progress facts.Progress

	gone, infraGone bool
	// stuck is true if the last that was seen of the termination was trouble.
	stuck bool
}

func (w *tracker) see(s *facts.Snapshot) {
	m := s.Machine(w.machine.Ref)
	if m == nil {
		w.gone = true
		return
	}
	w.infraGone = m.Infra == nil && w.infra != nil && s.Unread(facts.EvidenceReferences, "") == ""
	w.infra = cmp.Or(m.Infra, w.infra)
	w.machine = withIdentity(m, w.machine)
	w.progress = preflight.Progress(s, m)
	if w.progress.Stage == facts.StageInstance && !w.infraGone {
		w.stuck = w.progress.Cause.Severity == model.Warning
	}
}

// withIdentity keeps what was known of the instance from objects that are gone by now.
func withIdentity(m, earlier *facts.Machine) *facts.Machine {
	lostInfra := m.Infra == nil && earlier.Infra != nil
	lostID := m.Instance.ProviderID == "" && earlier.Instance.ProviderID != ""
	if !lostInfra && !lostID {
		return m
	}
	known := *m
	known.Instance, known.Infra = earlier.Instance, earlier.Infra
	return &known
}

// isOwnNode is false of a Node that is going, and of a namesake on another instance.
func isOwnNode(m *facts.Machine, node *corev1.Node) bool {
	if node == nil || node.DeletionTimestamp != nil {
		return false
	}
	return node.Spec.ProviderID == "" || m.Instance.ProviderID == "" || node.Spec.ProviderID == m.Instance.ProviderID
}

// pastInstance is true once the controller will do no more about the instance.
func (w *tracker) pastInstance() bool {
	return w.gone || w.infraGone || w.progress.Stage > facts.StageInstance
}

// trouble says what stood between the deletion and the instance's end when it was last seen; empty if nothing did.
func (w *tracker) trouble() string {
	switch {
	case w.stuck:
		return "its termination was stuck when it was last seen"
	case w.progress.Halted:
		return "the controller had stopped at it"
	}
	return ""
}

// vanishedTooSoon says why a Machine that is gone cannot have been finished by its controller; empty if it can.
func (w *tracker) vanishedTooSoon() string {
	holds := func(h facts.Hook) bool { return h.Stage == facts.StagePreTerminateHook && !h.Ours }
	if w.gone && slices.ContainsFunc(w.machine.Hooks, holds) {
		return "it went while a pre-terminate hook was still on"
	}
	return w.trouble()
}

// infraDoubt says what speaks against a termination that the provider has not reported; empty if nothing does.
func (w *tracker) infraDoubt() string {
	switch infra := w.infra; {
	case infra == nil:
		return "its InfraMachine was not seen"
	case len(infra.Finalizers) == 0:
		return "its " + infra.Kind + " had no finalizer"
	case infra.Stuck:
		return "its " + infra.Kind + " went while it still reported an error"
	}
	return w.vanishedTooSoon()
}
