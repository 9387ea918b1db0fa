package nodes

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func newNode(name string, ready corev1.ConditionStatus) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}, Annotations: map[string]string{}}}
	node.Spec.ProviderID = "aws:///" + name
	node.Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue}, {Type: corev1.NodeReady, Status: ready, Message: "no network"},
	}
	return node
}

func TestDescribe(t *testing.T) {
	cordoned := newNode("a", corev1.ConditionTrue)
	cordoned.Spec.Unschedulable = true
	for _, tt := range []struct {
		node            *corev1.Node
		gaps            []facts.Gap
		want, complaint string
	}{
		{newNode("a", corev1.ConditionTrue), nil, "Ready", ""},
		{newNode("a", corev1.ConditionFalse), nil, "NotReady", "no network"},
		{newNode("a", corev1.ConditionUnknown), nil, "Unreachable", ""},
		{&corev1.Node{}, nil, "NotReady", ""},
		{cordoned, nil, "Ready,SchedulingDisabled", ""},
		{nil, nil, "Missing", ""},
		{nil, []facts.Gap{{Evidence: facts.EvidenceNodes, Reason: "forbidden"}}, "Unknown", ""},
	} {
		s := &facts.Snapshot{Nodes: map[string]*corev1.Node{"a": tt.node}, Gaps: tt.gaps}
		if got := Describe(s, &facts.Machine{Node: "a"}); got != tt.want || Complaint(tt.node) != tt.complaint {
			t.Errorf("got %q (%q), want %q (%q)", got, Complaint(tt.node), tt.want, tt.complaint)
		}
	}
}

func TestWhatLabelsShow(t *testing.T) {
	for _, tt := range []struct {
		key, value         string
		controlPlane, etcd bool
		manager            string
	}{
		{"node-role.kubernetes.io/worker", "", false, false, ""},
		{"node-role.kubernetes.io/master", "", true, true, ""},
		{"node-role.kubernetes.io/control-plane", "", true, true, ""},
		{"node-role.kubernetes.io/arbiter", "", false, true, ""},
		{"node-role.kubernetes.io/etcd", "true", false, true, ""},
		{"karpenter.sh/nodepool", "default", false, false, "Karpenter"},
		{"eks.amazonaws.com/compute-type", "fargate", false, false, "EKS"},
		{"eks.amazonaws.com/compute-type", "ec2", false, false, ""},
	} {
		node := newNode("a", corev1.ConditionTrue)
		node.Labels[tt.key] = tt.value
		if ControlPlane(node) != tt.controlPlane || HoldsEtcd(node) != tt.etcd || Manager(node) != tt.manager {
			t.Errorf("%s=%s: got %v, %v and %q", tt.key, tt.value, ControlPlane(node), HoldsEtcd(node), Manager(node))
		}
	}
}

func TestOf(t *testing.T) {
	a, b := newNode("a", corev1.ConditionTrue), newNode("b", corev1.ConditionTrue)
	s := &facts.Snapshot{Nodes: map[string]*corev1.Node{"a": a, "b": b, "bare": {}}}
	for _, tt := range []struct {
		linked, providerID string
		want               *corev1.Node
	}{{"a", "aws:///b", a}, {"", "aws:///b", b}, {"gone", "aws:///b", nil}, {"", "aws:///c", nil}, {"", "", nil}} {
		if Of(s, &facts.Machine{Node: tt.linked, Instance: facts.Instance{ProviderID: tt.providerID}}) != tt.want {
			t.Errorf("wrong Node for link %q and providerID %q", tt.linked, tt.providerID)
		}
	}
}

func TestStrays(t *testing.T) {
	annotation := api.OpenShift.NodeAnnotation
	for _, tt := range []struct {
		name string
		want bool
		set  func(*corev1.Node, *facts.Machine)
	}{
		{"like the managed ones", true, func(*corev1.Node, *facts.Machine) {}},
		{"linked", false, func(_ *corev1.Node, m *facts.Machine) { m.Node = "b" }},
		{"about to be linked", false, func(_ *corev1.Node, m *facts.Machine) { m.Instance.ProviderID = "aws:///b" }},
		{"deleting", false, func(n *corev1.Node, _ *facts.Machine) { n.DeletionTimestamp = &metav1.Time{} }},
		{"on no cloud", false, func(n *corev1.Node, _ *facts.Machine) { n.Spec.ProviderID = "" }},
		{"of a role without Machines", false, func(n *corev1.Node, _ *facts.Machine) { n.Labels["node-role.kubernetes.io/master"] = "" }},
		{"its Machine is gone", true, func(n *corev1.Node, _ *facts.Machine) { n.Spec.ProviderID, n.Annotations[annotation] = "", "ns/gone" }},
		{"its Machine has no Node yet", false, func(n *corev1.Node, _ *facts.Machine) { n.Annotations[annotation] = "ns/new" }},
		{"its Machine has another instance", true, func(n *corev1.Node, _ *facts.Machine) { n.Annotations[annotation] = "ns/old" }},
	} {
		node := newNode("b", corev1.ConditionTrue)
		old := &facts.Machine{Ref: model.Ref{Namespace: "ns", Name: "old"}, API: api.OpenShift, Node: "a"}
		old.Instance.ProviderID = "aws:///a"
		fresh := &facts.Machine{Ref: model.Ref{Namespace: "ns", Name: "new"}}
		tt.set(node, fresh)
		s := &facts.Snapshot{Machines: []*facts.Machine{old, fresh}, Nodes: map[string]*corev1.Node{"b": node}}
		if got := len(Strays(s)) == 1; got != tt.want {
			t.Errorf("%s: got %v", tt.name, got)
		}
	}
}

func TestAbandoned(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	expired, alive := record.Steering{Run: "1", Until: now.Add(-time.Second)}, record.Steering{Run: "1", Until: now.Add(time.Second)}
	for name, tt := range map[string]struct {
		own, other record.Steering
		deletion   *facts.Deletion
		want       bool
	}{
		"expired":                       {expired, expired, nil, true},
		"alive":                         {alive, expired, nil, false},
		"alive on another Node":         {expired, alive, nil, false},
		"only another run is alive":     {expired, record.Steering{Run: "2", Until: alive.Until}, nil, true},
		"its Machine is on its way out": {expired, expired, &facts.Deletion{}, false},
	} {
		a, b := newNode("a", corev1.ConditionTrue), newNode("b", corev1.ConditionTrue)
		a.Annotations[record.SteeringKey], b.Annotations[record.SteeringKey] = tt.own.Encode(), tt.other.Encode()
		s := &facts.Snapshot{Time: now, Nodes: map[string]*corev1.Node{"a": a, "b": b}}
		s.Machines = []*facts.Machine{{Node: "a", Deletion: tt.deletion}}
		if got := slices.Contains(Abandoned(s), a); got != tt.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
