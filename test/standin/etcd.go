package standin

import (
	"context"
	"errors"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	operatorv1 "github.com/openshift/api/operator/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Names that OpenShift uses.
const (
	MachineNamespace = "openshift-machine-api"
	EtcdNamespace    = "openshift-etcd"
	RoleLabel        = "machine.openshift.io/cluster-api-machine-role"
)

// EtcdHook is the hook that etcd's operator keeps on each master's Machine.
var EtcdHook = machinev1.LifecycleHook{Name: "EtcdQuorumOperator", Owner: "clusteroperator/etcd"}

// Stall, on the Etcd object, holds the operator at one of the steps below.
const Stall = "sandbox.test/stall"

// The values of Stall.
const (
	StallAdd     = "add"
	StallPromote = "promote"
	// StallStart keeps a learner's process from starting.
	StallStart = "start"
	// StallRollout makes a revision take its time on the Nodes that have an earlier one.
	StallRollout = "rollout"
	// StallCount keeps the count of the members as it was, while the list of voters goes on.
	StallCount = "count"
)

// CountFails, with "true" on the Etcd object, has the operator report that it cannot count the members.
const CountFails = "sandbox.test/count-fails"

// MasterRole is the label of a master's Node.
const MasterRole = "node-role.kubernetes.io/master"

// APIServerNamespace holds the static pods of OpenShift's API servers.
const APIServerNamespace = "openshift-kube-apiserver"

const etcdSize = 3

// EtcdOperator follows cluster-etcd-operator 4.21's rules for members, revisions, hooks and guard pods.
type EtcdOperator struct {
	Client client.Client
	Etcd   Etcd

	count     laggingCount
	published map[string]string
	// revision is the latest, and revised what it was made from.
	revision int32
	revised  string
}

// etcdPass is what one pass has read.
type etcdPass struct {
	client   client.Client
	etcd     Etcd
	operator operatorv1.Etcd
	masters  []machinev1.Machine
	nodes    []corev1.Node
	members  []Member
	// refusal says why no member is removed, where the operator complains of that.
	refusal string
}

func listMasters(ctx context.Context, c client.Reader) ([]machinev1.Machine, error) {
	var masters machinev1.MachineList
	err := c.List(ctx, &masters, client.InNamespace(MachineNamespace), client.MatchingLabels{RoleLabel: "master"})
	return masters.Items, err
}

func listMasterNodes(ctx context.Context, c client.Reader) ([]corev1.Node, error) {
	var nodes corev1.NodeList
	err := c.List(ctx, &nodes, client.HasLabels{MasterRole})
	slices.SortFunc(nodes.Items, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes.Items, err
}

// Sync makes one pass, which changes at most one member.
func (o *EtcdOperator) Sync(ctx context.Context) error {
	p, err := o.read(ctx)
	if err != nil {
		return err
	}
	if _, healthy := p.countVoters(); o.revised == "" && healthy < etcdSize { // the installation has yet to end
		return nil
	}
	before := p.operator.Status.DeepCopy()
	installed := p.install(ctx)
	p.trackNodes()
	o.revise(p)
	change := p.dueChange()
	if !p.stalls(StallCount) {
		o.count.advance(p.members)
	}
	p.setConditions(o.count.reported)
	if !equality.Semantic.DeepEqual(before, &p.operator.Status) {
		if err := p.client.Status().Update(ctx, &p.operator); err != nil {
			return err
		}
	}
	if err := errors.Join(installed, p.publishVoters(ctx), p.keepAPIServers(ctx), p.keepGuards(ctx), p.keepHooks(ctx)); err != nil || change == nil {
		return err
	}
	return change(ctx)
}

func (o *EtcdOperator) read(ctx context.Context) (*etcdPass, error) {
	p := &etcdPass{client: o.Client, etcd: o.Etcd}
	var err error
	if p.masters, err = listMasters(ctx, o.Client); err != nil {
		return nil, err
	}
	if p.nodes, err = listMasterNodes(ctx, o.Client); err != nil {
		return nil, err
	}
	if err := o.Client.Get(ctx, client.ObjectKey{Name: "cluster"}, &p.operator); err != nil {
		return nil, err
	}
	neverStarts := func(node string) bool { return p.stalls(StallStart) && p.revisionOn(node).CurrentRevision == 0 }
	if err := o.Etcd.Power(slices.DeleteFunc(Powered(p.nodes), neverStarts)); err != nil {
		return nil, err
	}
	p.members, err = o.Etcd.Members(ctx)
	return p, err
}

func (p *etcdPass) stalls(step string) bool { return p.operator.Annotations[Stall] == step }

// node is nil if there is no such master.
func (p *etcdPass) node(name string) *corev1.Node {
	if i := slices.IndexFunc(p.nodes, func(node corev1.Node) bool { return node.Name == name }); i >= 0 {
		return &p.nodes[i]
	}
	return nil
}

// keepAPIServers stands in for the API server's own operator.
func (p *etcdPass) keepAPIServers(ctx context.Context) error {
	pods := staticPods{p.client, APIServerNamespace, "kube-apiserver", map[string]string{"app": "openshift-kube-apiserver", "apiserver": "true"}}
	return pods.keep(ctx, p.nodes, func(string) bool { return true })
}
