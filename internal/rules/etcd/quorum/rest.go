package quorum

import (
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// Settled is false while a revision of etcd has yet to reach some master.
func Settled(s *facts.Snapshot) bool { return len(s.ControlPlane.Rollout.Behind) == 0 }

// Newest is the control-plane Machine that was made last, of those that stand; nil if there is none.
func Newest(s *facts.Snapshot) *facts.Machine {
	var newest *facts.Machine
	for _, m := range s.Machines {
		if m.ControlPlane() && m.Stands() && (newest == nil || m.Created.After(newest.Created)) {
			newest = m
		}
	}
	return newest
}

// AwaitedAPIServer names the newest master's Node while its API server is seen not to be ready; else it is empty.
func AwaitedAPIServer(s *facts.Snapshot) string {
	newest, servers := Newest(s), s.ControlPlane.APIServers
	if newest == nil || !newest.ServesAPI() || len(servers) == 0 || servers[newest.Node] {
		return ""
	}
	return newest.Node
}

// newestWorks is true once the newest master would also pass its owner's checks for the next replacement.
func newestWorks(s *facts.Snapshot) bool {
	newest := Newest(s)
	if newest == nil || len(s.ControlPlane.APIServers) == 0 {
		return true
	}
	return AwaitedAPIServer(s) == "" && len(newest.Ailments) == 0 && !newest.Unreported
}
