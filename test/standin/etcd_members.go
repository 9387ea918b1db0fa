package standin

import (
	"context"
	"slices"
)

// dueChange is the one change of the members that is due; nil if none is.
func (p *etcdPass) dueChange() func(context.Context) error {
	if leaving := p.dueToLeave(); leaving != nil {
		return func(ctx context.Context) error { return p.etcd.Remove(ctx, *leaving) }
	}
	if slices.ContainsFunc(p.members, func(m Member) bool { return !m.Healthy }) {
		return nil // and says nothing of it
	}
	for i := range p.masters {
		m := &p.masters[i]
		instance := InstanceOf(m)
		member := memberOn(p.members, instance.Node)
		switch {
		case m.DeletionTimestamp != nil || !hooked(m) || !p.hasEtcdPod(instance.Node):
		case member == nil && !p.stalls(StallAdd):
			return func(ctx context.Context) error { return p.etcd.AddLearner(ctx, instance) }
		case member != nil && member.Learner && !p.stalls(StallPromote):
			return func(ctx context.Context) error { return p.etcd.Promote(ctx, *member) }
		}
	}
	return nil
}

// dueToLeave is nil while a revision is unsettled, whatever the member.
func (p *etcdPass) dueToLeave() *Member {
	if !p.functional() || !p.settled() {
		return nil
	}
	var deleting []Member
	for _, member := range p.members {
		m := p.machineOf(member)
		switch {
		case m == nil && p.node(member.Node) == nil && !member.Healthy && !member.Learner:
			return &member
		case m == nil || m.DeletionTimestamp == nil || !hooked(m):
		case member.Learner:
			return &member
		default:
			deleting = append(deleting, member)
		}
	}
	voters, healthy := p.countVoters()
	if len(deleting) == 0 || voters < etcdSize || healthy <= etcdSize/2 {
		return nil
	}
	isSick := func(m Member) bool { return !m.Healthy }
	sick := slices.IndexFunc(deleting, isSick)
	switch {
	case sick >= 0:
		return &deleting[sick]
	case slices.ContainsFunc(p.members, isSick):
		p.refusal = "cannot proceed with scaling down, since no unhealthy member is pending deletion"
	case voters > etcdSize:
		return &deleting[0]
	}
	return nil
}

func (p *etcdPass) countVoters() (voters, healthy int) {
	for _, m := range p.members {
		if !m.Learner {
			voters++
		}
		if !m.Learner && m.Healthy {
			healthy++
		}
	}
	return voters, healthy
}
