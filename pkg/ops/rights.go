package ops

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/write"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// checkRights fails if the user is seen to lack a right without which the plan would stop half-way.
func (p *plan) checkRights(ctx context.Context, client, workload *kube.Client) error {
	var own, inWorkload []kube.Right
	for _, t := range p.targets {
		if p.writesFor(t) {
			own, inWorkload = append(own, p.rightsFor(t)...), append(inWorkload, p.workloadRightsFor(t)...)
		}
	}
	for _, ref := range p.Touches {
		if ref.Kind == kube.Deployments.Kind {
			inWorkload = append(inWorkload, kube.RightTo("patch", kube.Object{Ref: ref, Resource: kube.Deployments}))
		}
	}
	lacking := slices.Concat(client.Lacking(ctx, own), workload.Lacking(ctx, inWorkload))
	if len(lacking) == 0 {
		return nil
	}
	return errors.New(text.NoRight + strings.Join(lacking, ", and to ") + ". Nothing was changed")
}

func (p *plan) rightsFor(t *target) []kube.Right {
	var rights []kube.Right
	if count, known := countOf(t); known {
		rights = append(rights, kube.RightTo("patch", count.Object))
	}
	m := t.machine
	if m == nil || t.spared || p.Intent.Operation == model.Abort {
		return rights
	}
	machine := kube.MachineObject(m)
	setDeletes := t.set != nil && machineset.WayOf(p.reading.Snapshot, t.set, m, p.Intent.Operation) == machineset.ByAnnotation
	if m.Stands() && !setDeletes {
		rights = append(rights, kube.RightTo("delete", machine))
	}
	if t.set != nil && m.Stands() || p.Intent.SkipDrain || p.Intent.Force {
		rights = append(rights, kube.RightTo("patch", machine))
	}
	if m.Stands() && m.ControlPlane() && t.set == nil {
		rights = append(rights, write.ControlPlane(m).Rights()...)
	}
	if t.pair != nil && !t.hasCopy() {
		machine.Name = ""
		rights = append(rights, kube.RightTo("create", machine))
	}
	if p.Intent.Force && m.Infra != nil {
		rights = append(rights, kube.RightTo("patch", kube.InfraObject(m.Infra)))
	}
	return rights
}

func countOf(t *target) (kube.Count, bool) {
	if t.set == nil {
		return kube.Count{}, false
	}
	return kube.CountOf(t.set)
}

// workloadRightsFor is for a cordon. The soft taint is not worth a refusal.
func (p *plan) workloadRightsFor(t *target) []kube.Right {
	node := p.reading.Nodes[t.shown().Node]
	moves := slices.ContainsFunc(p.Touches, func(ref model.Ref) bool { return ref.Kind == kube.Deployments.Kind })
	if node == nil || t.spared || !moves && !drain.AwaitsJobs(t.machine, p.Intent) {
		return nil
	}
	return []kube.Right{kube.RightTo("patch", kube.NodeObject(node))}
}
