package standin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	operatorv1 "github.com/openshift/api/operator/v1"
)

// trackNodes gives each master's Node an entry, at revision 0, and takes it away with the Node.
func (p *etcdPass) trackNodes() {
	status := &p.operator.Status
	status.NodeStatuses = slices.DeleteFunc(status.NodeStatuses, func(entry operatorv1.NodeStatus) bool { return p.node(entry.NodeName) == nil })
	for _, node := range p.nodes {
		if p.revisionOn(node.Name).NodeName == "" {
			status.NodeStatuses = append(status.NodeStatuses, operatorv1.NodeStatus{NodeName: node.Name})
		}
	}
}

// revisionOn is zero for a Node without an entry.
func (p *etcdPass) revisionOn(node string) operatorv1.NodeStatus {
	for _, entry := range p.operator.Status.NodeStatuses {
		if entry.NodeName == node {
			return entry
		}
	}
	return operatorv1.NodeStatus{}
}

func (p *etcdPass) behind(entry operatorv1.NodeStatus) bool {
	return entry.CurrentRevision != p.operator.Status.LatestAvailableRevision
}

func (p *etcdPass) settled() bool {
	return !slices.ContainsFunc(p.operator.Status.NodeStatuses, p.behind)
}

// hasEtcdPod is true once the installer has reached a Node that can run it.
func (p *etcdPass) hasEtcdPod(node string) bool {
	entry := p.revisionOn(node)
	return slices.Contains(Powered(p.nodes), node) && entry.CurrentRevision+entry.TargetRevision > 0
}

// revise makes a revision whenever the published voters change, or one is forced, unless the quorum guard withholds it.
func (o *EtcdOperator) revise(p *etcdPass) {
	if o.published == nil {
		o.published = p.voters()
	}
	inputs := fmt.Sprint(o.published, p.operator.Spec.ForceRedeploymentReason)
	o.published = p.voters() // so the revision follows etcd-endpoints by a pass
	_, healthy := p.countVoters()
	guardOff := strings.Contains(string(p.operator.Spec.UnsupportedConfigOverrides.Raw), `UnstableEtcd":true`)
	withheld := p.settled() && healthy < etcdSize && !guardOff
	switch {
	case o.revised == "":
		o.revision = p.operator.Status.LatestAvailableRevision
	case inputs == o.revised || withheld:
		p.operator.Status.LatestAvailableRevision = o.revision
		return
	default:
		o.revision++
	}
	o.revised = inputs
	p.operator.Status.LatestAvailableRevision = o.revision
}

// install takes the rollout one step further. It has one Node in hand at a time, and keeps it until its pod is ready.
func (p *etcdPass) install(ctx context.Context) error {
	entries := p.operator.Status.NodeStatuses
	i := slices.IndexFunc(entries, func(entry operatorv1.NodeStatus) bool { return entry.TargetRevision != 0 })
	if i < 0 {
		p.chooseNode()
		return nil
	}
	entry := &entries[i]
	entry.TargetRevision = p.operator.Status.LatestAvailableRevision
	restarts := entry.CurrentRevision > 0
	if !p.podReady(entry.NodeName) || restarts && p.stalls(StallRollout) {
		return nil
	}
	if restarts {
		if err := p.etcd.Restart(ctx, *memberOn(p.members, entry.NodeName)); err != nil {
			return err
		}
	}
	entry.CurrentRevision, entry.TargetRevision = entry.TargetRevision, 0
	return nil
}

// podReady is true of a learner too, since the probe reads without a quorum.
func (p *etcdPass) podReady(node string) bool {
	member := memberOn(p.members, node)
	return member != nil && member.Healthy
}

// chooseNode begins with the worst: a Node that has no pod, then one whose pod is not ready.
func (p *etcdPass) chooseNode() {
	entries := p.operator.Status.NodeStatuses
	for _, isWorst := range []func(operatorv1.NodeStatus) bool{
		func(entry operatorv1.NodeStatus) bool { return entry.CurrentRevision == 0 },
		func(entry operatorv1.NodeStatus) bool { return p.behind(entry) && !p.podReady(entry.NodeName) },
		p.behind,
	} {
		if i := slices.IndexFunc(entries, isWorst); i >= 0 {
			entries[i].TargetRevision = p.operator.Status.LatestAvailableRevision
			return
		}
	}
}
