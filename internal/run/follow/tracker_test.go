package follow

import (
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// frame is what one snapshot shows. Without a Machine, that is gone.
type frame struct {
	machine bool
	hook    *facts.Hook
	infra   *facts.Infra
}

func trackerOf(frames ...frame) *tracker {
	w := &tracker{}
	for _, f := range frames {
		m := &facts.Machine{Ref: model.Ref{Name: "m", UID: "uid"}, Infra: f.infra}
		m.Deletion = &facts.Deletion{Stage: facts.StageInstance, Since: start}
		if f.hook != nil {
			m.Hooks, m.Deletion.Stage = []facts.Hook{*f.hook}, f.hook.Stage
		}
		s := &facts.Snapshot{Time: start, CLI: []string{"oc"}}
		if f.machine {
			s.Machines = []*facts.Machine{m}
		}
		if w.machine == nil {
			w.machine, w.infra = m, m.Infra
		}
		w.see(s)
	}
	return w
}

func TestWhatSpeaksAgainstATerminationThatWasNotReported(t *testing.T) {
	held := &facts.Infra{Finalizers: []string{"provider"}}
	failing := &facts.Infra{Finalizers: held.Finalizers, DeletedAt: start, Stuck: true}
	for name, c := range map[string]struct {
		last frame
		says string
	}{
		"nothing":             {frame{machine: true, infra: held}, ""},
		"our own hook":        {frame{true, &facts.Hook{Stage: facts.StagePreTerminateHook, Ours: true}, held}, ""},
		"someone else's hook": {frame{true, &facts.Hook{Stage: facts.StagePreTerminateHook}, held}, "hook was still on"},
		"an error":            {frame{machine: true, infra: failing}, "still reported an error"},
		"no InfraMachine":     {frame{machine: true}, "was not seen"},
		"no finalizer":        {frame{machine: true, infra: &facts.Infra{}}, "had no finalizer"},
	} {
		doubt := trackerOf(c.last, frame{}).infraDoubt()
		if (doubt == "") != (c.says == "") || !strings.Contains(doubt, c.says) {
			t.Errorf("%s: got %q", name, doubt)
		}
	}
}
func TestOnlyThisDeletionsLogLinesProveATermination(t *testing.T) {
	m := &facts.Machine{Ref: model.Ref{Name: "m"}, Deletion: &facts.Deletion{RequestedAt: start}}
	for line, want := range map[string]bool{
		"2026-01-01T12:00:01Z I0101 m: machine deletion successful":             true,
		"2026-01-01T12:00:01Z E0101 m: error deleting node for machine: denied": true,
		"2026-01-01T11:00:00Z I0101 m: machine deletion successful":             false,
		"2026-01-01T12:00:01Z I0101 other-m: machine deletion successful":       false,
		"2026-01-01T12:00:01Z E0101 m: failed to delete machine: denied":        false,
	} {
		if got := loggedTermination(&facts.Snapshot{Controller: facts.Controller{Log: []string{line}}}, m); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
}
