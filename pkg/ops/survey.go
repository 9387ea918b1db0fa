package ops

import (
	"cmp"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// survey adds up what was seen of the sites. A tally that one of them lacks is not known of the whole.
func survey(snapshots []*facts.Snapshot) *model.Survey {
	if len(snapshots) == 0 {
		return nil
	}
	total := &model.Survey{Machines: &model.Tally{}, Nodes: &model.Tally{}, Etcd: &model.Tally{}, Sets: &model.Tally{}}
	if first := snapshots[0]; first.Offline {
		total.CapturedAt = first.Time
	}
	counted := map[string]bool{}
	for _, s := range snapshots {
		surveyMachines(s, total)
		cluster := s.Namespace + "/" + s.Cluster.InfraID
		if strings.HasPrefix(s.Namespace, "openshift-") { // its two APIs share one cluster
			cluster = s.Cluster.InfraID
		}
		if !counted[cluster] {
			surveyCluster(s, total)
		}
		counted[cluster] = true
	}
	return total
}

func surveyMachines(s *facts.Snapshot, total *model.Survey) {
	for _, m := range s.Machines {
		if m.Fault(facts.FaultMirror) == nil {
			count(total.Machines, m.Deletion == nil && isRunning(m))
		}
	}
	if cmp.Or(s.Unread(facts.EvidenceSets, ""), s.Unread(facts.EvidenceMachines, ""), s.Unread(facts.EvidenceNodes, "")) != "" {
		total.Sets = nil
	}
	for _, set := range s.Sets {
		if wanted := set.Replicas + set.Owed; wanted > 0 {
			count(total.Sets, machineset.Working(s, set) >= wanted)
		}
	}
}

func isRunning(m *facts.Machine) bool {
	switch m.Phase {
	case "Running":
		return true
	case "":
		return m.Node != ""
	case "Provisioned":
		return m.Nodeless
	}
	return false
}

func surveyCluster(s *facts.Snapshot, total *model.Survey) {
	if s.Unread(facts.EvidenceNodes, "") != "" {
		total.Nodes = nil
	}
	for _, node := range s.Nodes {
		count(total.Nodes, nodes.Ready(node))
	}
	if !quorum.Seen(s) || s.Unread(facts.EvidenceEtcd, "") != "" {
		total.Etcd = nil
	}
	if total.Etcd != nil {
		etcd := quorum.Now(s)
		total.Etcd.Good += etcd.Survivors
		total.Etcd.Total += etcd.Voters + quorum.Missing(s)
	}
}

// count does nothing to a tally that is not known.
func count(tally *model.Tally, good bool) {
	if tally == nil {
		return
	}
	tally.Total++
	if good {
		tally.Good++
	}
}
