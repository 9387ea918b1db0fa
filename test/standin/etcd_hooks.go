package standin

import (
	"context"
	"errors"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (p *etcdPass) machineOf(member Member) *machinev1.Machine {
	for i, m := range p.masters {
		if slices.Contains(m.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: member.Address}) {
			return &p.masters[i]
		}
	}
	return nil
}

func (p *etcdPass) isMember(m *machinev1.Machine) bool {
	return slices.ContainsFunc(p.members, func(member Member) bool { return p.machineOf(member) == m })
}

func hooked(m *machinev1.Machine) bool {
	return slices.Contains(m.Spec.LifecycleHooks.PreDrain, EtcdHook)
}

// functional is the operator's test of the Machine API, without which it touches no hook and removes nobody.
func (p *etcdPass) functional() bool {
	return slices.ContainsFunc(p.masters, func(m machinev1.Machine) bool { return ptr.Deref(m.Status.Phase, "") == machinev1.PhaseRunning })
}

// keepHooks hooks each master that stays, and frees each deleting one that holds no member.
func (p *etcdPass) keepHooks(ctx context.Context) error {
	var errs []error
	for i := range p.masters {
		m := &p.masters[i]
		hooks := &m.Spec.LifecycleHooks.PreDrain
		switch deleting := m.DeletionTimestamp != nil; {
		case p.functional() && !deleting && !hooked(m):
			*hooks = append(*hooks, EtcdHook)
		case p.functional() && deleting && hooked(m) && !p.isMember(m):
			*hooks = slices.DeleteFunc(*hooks, func(h machinev1.LifecycleHook) bool { return h == EtcdHook })
		default:
			continue
		}
		errs = append(errs, p.client.Update(ctx, m))
	}
	return errors.Join(errs...)
}

// keepGuards gives each voter a guard pod, and takes it from a cordoned node whose Machine has lost its hook.
func (p *etcdPass) keepGuards(ctx context.Context) error {
	var errs []error
	for i := range p.masters {
		m := &p.masters[i]
		node := p.node(InstanceOf(m).Node)
		if node == nil {
			continue
		}
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: EtcdNamespace, Name: "etcd-guard-" + node.Name, Labels: map[string]string{"app": "guard"}},
			Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: "guard", Image: "guard"}}},
		}
		exists := p.client.Get(ctx, client.ObjectKeyFromObject(pod), pod) == nil
		votes := slices.ContainsFunc(p.members, func(member Member) bool { return member.Node == node.Name && !member.Learner })
		if !exists && votes && !node.Spec.Unschedulable {
			errs = append(errs, client.IgnoreAlreadyExists(p.client.Create(ctx, pod)))
		}
		if exists && pod.DeletionTimestamp == nil && m.DeletionTimestamp != nil && !hooked(m) && node.Spec.Unschedulable {
			errs = append(errs, client.IgnoreNotFound(p.client.Delete(ctx, pod)))
		}
	}
	return errors.Join(errs...)
}
