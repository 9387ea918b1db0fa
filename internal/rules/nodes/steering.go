package nodes

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
)

// LiveRuns holds the runs that have lately renewed their mark on some Node.
func LiveRuns(s *facts.Snapshot) map[string]bool {
	alive := map[string]bool{}
	for _, node := range s.Nodes {
		if steering := record.SteeringOf(node); steering != nil && s.Time.Before(steering.Until) {
			alive[steering.Run] = true
		}
	}
	return alive
}

// Abandoned returns the Nodes that stay, and that a run which has died has marked.
func Abandoned(s *facts.Snapshot) []*corev1.Node {
	alive := LiveRuns(s)
	var abandoned []*corev1.Node
	for _, m := range s.Machines {
		if steering := record.SteeringOf(s.Nodes[m.Node]); steering != nil && !alive[steering.Run] && m.Deletion == nil {
			abandoned = append(abandoned, s.Nodes[m.Node])
		}
	}
	return abandoned
}
