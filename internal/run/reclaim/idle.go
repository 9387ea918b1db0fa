package reclaim

import (
	"cmp"
	"context"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// requireIdle refuses an instance whose Node still does work, or holds data. The findings are those of the drain that it advises.
func (s site) requireIdle(ctx context.Context, stored model.Record, instance cloud.Instance) ([]model.Finding, error) {
	if reason := s.Unread(facts.EvidenceNodes, ""); reason != "" {
		return nil, ending.Refused("cannot tell whether its Node runs a workload: %s", reason)
	}
	node := s.likelyNodeOf(stored, instance)
	if node == nil {
		return nil, nil
	}
	intent := model.Intent{Targets: []model.Ref{model.NodeRef(node.Name)}}
	view, err := s.source.Read(ctx, intent)
	if err != nil {
		return nil, err
	}
	now := view.Snapshot()
	findings, work := preflight.Run(now, intent), drain.Manual(now, node)
	if len(work.Pods) > 0 {
		return findings, ending.Refused("Node %s still runs %s; drain it first%s: %s", node.Name, text.List(work.Pods), work.Loss(), work.Command)
	}
	if nodes.HoldsEtcd(node) && nodes.Ready(node) && !node.Spec.Unschedulable {
		return findings, ending.Refused("Node %s still runs the control plane; drain it first: %s", node.Name, work.Command)
	}
	if reason := cmp.Or(now.Unread(facts.EvidenceNodes, ""), now.Unread(facts.EvidencePods, "")); reason != "" {
		return nil, ending.Refused("cannot tell whether Node %s runs a workload: %s", node.Name, reason)
	}
	if reason := now.Unread(facts.EvidenceVolumes, ""); reason != "" {
		return nil, ending.Refused("cannot tell whether Node %s holds a local volume: %s", node.Name, reason)
	}
	if lost := where(findings, func(f model.Finding) bool { return f.Check == "local-volume" }); len(lost) > 0 {
		return lost, ending.Refused("a volume exists only on Node %s; save its data, and delete its claim first", node.Name)
	}
	return nil, nil
}
