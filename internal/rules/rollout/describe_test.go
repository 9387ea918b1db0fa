package rollout

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

func TestDescribeASuccessorThatIsNotReady(t *testing.T) {
	s := &facts.Snapshot{Nodes: map[string]*corev1.Node{"a": {}}}
	for want, successor := range map[string]*facts.Machine{
		"has failed: no quota":                       {Node: "a", Error: "no quota\n"},
		"has joined as node a, and is not Ready yet": {Node: "a"},
	} {
		if got := Describe(s, successor, nil); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
