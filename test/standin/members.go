package standin

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// EtcdCrashes, on a Node, stops its etcd process while the Node stays Ready.
const EtcdCrashes = "sandbox.test/etcd-crashes"

// Member is one member, as etcd lists it.
type Member struct {
	ID uint64
	// Node and Address are those of the instance that was added.
	Node, Address             string
	Learner, Started, Healthy bool
}

// Etcd is a cluster of real etcd processes, one for each control-plane Node.
type Etcd interface {
	Members(ctx context.Context) ([]Member, error)
	// AddLearner only tells the cluster. The process starts once its Node has power.
	AddLearner(ctx context.Context, instance Instance) error
	Promote(ctx context.Context, member Member) error
	Remove(ctx context.Context, member Member) error
	// Power runs the process of each Node that is named, and kills all others.
	Power(nodes []string) error
	// Restart returns once the member answers again.
	Restart(ctx context.Context, member Member) error
}

// NodeReady is true if a Node's Ready condition is.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// Powered names the Nodes on which etcd can run.
func Powered(nodes []corev1.Node) []string {
	var names []string
	for _, node := range nodes {
		if NodeReady(&node) && node.Annotations[EtcdCrashes] == "" {
			names = append(names, node.Name)
		}
	}
	return names
}

func memberOn(members []Member, node string) *Member {
	if i := slices.IndexFunc(members, func(m Member) bool { return m.Node == node }); i >= 0 {
		return &members[i]
	}
	return nil
}
