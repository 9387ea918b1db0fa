package standin

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ControlPlaneRole is the label that kubeadm gives a control-plane Node.
const ControlPlaneRole = "node-role.kubernetes.io/control-plane"

// Kubeadm does what "kubeadm init" and "kubeadm join" do on a control-plane Node. KubeadmControlPlane does the rest.
type Kubeadm struct {
	// Client reaches the workload cluster.
	Client client.Client
	Etcd   Etcd
	// Found starts etcd's first member.
	Found       func(...Instance) error
	KubeletPort int32

	// joined names the Nodes that were added to etcd. Nothing adds one a second time.
	joined []string
}

// Sync makes one pass.
func (k *Kubeadm) Sync(ctx context.Context) error {
	var nodes corev1.NodeList
	if err := k.Client.List(ctx, &nodes, client.HasLabels{ControlPlaneRole}); err != nil || len(nodes.Items) == 0 {
		return err
	}
	powered := Powered(nodes.Items)
	if len(k.joined) == 0 && len(powered) > 0 {
		k.joined = []string{powered[0]}
		return k.Found(Instance{Node: powered[0]})
	}
	if err := k.Etcd.Power(powered); err != nil {
		return err
	}
	members, err := k.Etcd.Members(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, node := range nodes.Items {
		errs = append(errs, k.join(ctx, &node, memberOn(members, node.Name)))
	}
	votes := func(node string) bool {
		member := memberOn(members, node)
		return member != nil && member.Healthy && !member.Learner
	}
	for _, component := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		errs = append(errs, staticPods{client: k.Client, namespace: metav1.NamespaceSystem, component: component}.keep(ctx, nodes.Items, votes))
	}
	return errors.Join(errs...)
}

// join takes a Node one step further. member is nil until it has been added.
func (k *Kubeadm) join(ctx context.Context, node *corev1.Node, member *Member) error {
	switch {
	case node.Status.DaemonEndpoints.KubeletEndpoint.Port == 0:
		return k.Client.Status().Patch(ctx, node, mergePatch(`{"status":{"daemonEndpoints":{"kubeletEndpoint":{"Port":%d}}}}`, k.KubeletPort))
	case member != nil && member.Learner:
		return k.Etcd.Promote(ctx, *member)
	case slices.Contains(k.joined, node.Name) || !NodeReady(node):
		return nil
	}
	if err := k.Etcd.AddLearner(ctx, Instance{Node: node.Name}); err != nil {
		return err
	}
	k.joined = append(k.joined, node.Name)
	return nil
}
