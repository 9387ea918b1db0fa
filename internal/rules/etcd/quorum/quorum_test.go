package quorum

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// A change alters a healthy control plane of the Machines m0, m1 and m2, on the Nodes n0, n1 and n2.
type change func(*facts.Snapshot)

func cluster(changes ...change) *facts.Snapshot {
	s := &facts.Snapshot{Nodes: map[string]*corev1.Node{}}
	for _, c := range slices.Concat([]change{master(0), master(1), master(2)}, changes) {
		c(s)
	}
	return s
}

func master(i int) change {
	return func(s *facts.Snapshot) {
		name := fmt.Sprint("n", i)
		node := &corev1.Node{}
		node.Name, node.Labels = name, map[string]string{"node-role.kubernetes.io/control-plane": ""}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		s.Nodes[name] = node
		s.Machines = append(s.Machines, &facts.Machine{
			Ref: model.Ref{Name: fmt.Sprint("m", i)}, Role: facts.Master, Node: name, Hooks: []facts.Hook{{Etcd: true}},
		})
	}
}

func dead(i int) change {
	return func(s *facts.Snapshot) {
		s.Nodes[fmt.Sprint("n", i)].Status.Conditions[0].Status = corev1.ConditionUnknown
	}
}

func noNode(i int) change { return func(s *facts.Snapshot) { delete(s.Nodes, fmt.Sprint("n", i)) } }

func noThirdMachine(s *facts.Snapshot) { s.Machines = slices.Delete(s.Machines, 2, 3) }

func unhooked(i int) change { return func(s *facts.Snapshot) { s.Machines[i].Hooks = nil } }

func deleting(i int, stage facts.Stage) change {
	return func(s *facts.Snapshot) { s.Machines[i].Deletion = &facts.Deletion{Stage: stage} }
}

func nodeless(i int, failure string) change {
	return func(s *facts.Snapshot) {
		m := s.Machines[i]
		delete(s.Nodes, m.Node)
		m.Node, m.Nodeless, m.Instance.ID, m.Error = "", true, "i-1", failure
	}
}

func operator(available, members int, unhealthy ...string) change {
	return func(s *facts.Snapshot) {
		s.ControlPlane.Available, s.ControlPlane.Members, s.ControlPlane.Unhealthy = available, members, unhealthy
	}
}

func replicas(n int) change { return func(s *facts.Snapshot) { s.ControlPlane.Replicas = n } }

func unread(evidence facts.Evidence) change {
	return func(s *facts.Snapshot) {
		s.Gaps = append(s.Gaps, facts.Gap{Evidence: evidence, Reason: "forbidden"})
		if evidence == facts.EvidenceNodes {
			clear(s.Nodes)
		}
	}
}

func learning(s *facts.Snapshot) { s.ControlPlane.NonVoters = []string{"n3"} }

func TestNeededIsAMajority(t *testing.T) {
	for voters, want := range map[int]int{1: 1, 2: 2, 3: 2, 4: 3, 5: 3, 6: 4} {
		if got := (Count{Voters: voters}).Needed(); got != want {
			t.Errorf("%d voters need %d, want %d", voters, got, want)
		}
	}
}

func TestAfter(t *testing.T) {
	noQuorum := func(s *facts.Snapshot) { s.ControlPlane.NoQuorum = true }
	for _, tt := range []struct {
		name           string
		s              *facts.Snapshot
		lost, replaced []int
		want           Count
	}{
		{"nothing goes", cluster(), nil, nil, Count{3, 3}},
		{"one goes", cluster(), []int{0}, nil, Count{3, 2}},
		{"two go", cluster(), []int{0, 1}, nil, Count{3, 1}},
		{"one goes beside a dead one", cluster(dead(1)), []int{0}, nil, Count{3, 1}},
		{"the dead one goes", cluster(dead(1)), []int{1}, nil, Count{3, 2}},
		{"one goes beside a deleting one", cluster(deleting(1, facts.StagePreDrainHook)), []int{0}, nil, Count{3, 1}},
		{"one goes after the dead one is replaced", cluster(dead(1)), []int{0}, []int{1}, Count{3, 2}},
		{"a replaced one counts once", cluster(), nil, []int{1}, Count{3, 3}},
		{"a learner has no vote", cluster(master(3), learning), []int{0}, nil, Count{3, 2}},
		{"a Node without a Machine votes", cluster(noThirdMachine), []int{0}, nil, Count{3, 2}},
		{"a Machine without its Node is down", cluster(noNode(2)), []int{0}, nil, Count{3, 1}},
		{"a member that needs no Node", cluster(nodeless(2, "")), []int{0}, nil, Count{3, 2}},
		{"a failed member that needs no Node", cluster(nodeless(2, "gone")), []int{0}, nil, Count{3, 1}},
		{"the operator names a member on a ready Node", cluster(operator(2, 3, "n1")), []int{0}, nil, Count{3, 1}},
		{"the named member goes", cluster(operator(2, 3, "n1")), []int{1}, nil, Count{3, 2}},
		{"an unnamed failure may be any other's", cluster(operator(2, 3)), []int{0}, nil, Count{3, 1}},
		{"the operator has yet to see a death", cluster(operator(3, 3), dead(1)), []int{0}, nil, Count{3, 1}},
		{"a fourth has yet to join", cluster(master(3), operator(3, 3)), []int{0}, nil, Count{3, 2}},
		{"the fourth is held by the hook", cluster(master(3), operator(3, 3), deleting(0, facts.StagePreDrainHook)), nil, nil, Count{3, 2}},
		{"the fourth has retired", cluster(master(3), operator(3, 3), deleting(0, facts.StageDrain)), nil, nil, Count{3, 3}},
		{"a dead one retires nobody", cluster(master(3), operator(2, 3), dead(0), deleting(0, facts.StageDrain)), nil, nil, Count{3, 2}},
		{"never more than the voters", cluster(master(3), dead(0), operator(3, 3)), nil, []int{0}, Count{3, 3}},
		{"never less than none", cluster(operator(1, 3)), []int{0, 1}, nil, Count{3, 0}},
		{"the operator sees no quorum", cluster(noQuorum), nil, nil, Count{3, 0}},
	} {
		pick := func(indexes []int) (machines []*facts.Machine) {
			for _, i := range indexes {
				machines = append(machines, tt.s.Machines[i])
			}
			return machines
		}
		if got := After(tt.s, pick(tt.lost), pick(tt.replaced)); got != tt.want {
			t.Errorf("%s: got %+v, want %+v", tt.name, got, tt.want)
		}
	}
}

func TestNow(t *testing.T) {
	external := func(s *facts.Snapshot) { s.ControlPlane.External = true }
	for _, tt := range []struct {
		name string
		s    *facts.Snapshot
		want Count
		down []string
	}{
		{"healthy", cluster(), Count{3, 3}, nil},
		{"one is dead", cluster(dead(2)), Count{3, 2}, []string{"n2"}},
		{"a deleting one votes while hooked", cluster(deleting(0, facts.StageDrain)), Count{3, 3}, nil},
		{"its hook has lifted", cluster(deleting(0, facts.StageDrain), unhooked(0)), Count{2, 2}, nil},
		{"its Node is gone", cluster(deleting(0, facts.StageDrain), noNode(0)), Count{2, 2}, []string{"n0"}},
		{"a standing one needs no hook", cluster(unhooked(0)), Count{3, 3}, nil},
		{"external etcd is on no Node", cluster(noThirdMachine, external), Count{2, 2}, nil},
		{"the operator lags", cluster(operator(3, 3), dead(0), dead(1)), Count{3, 1}, []string{"n0", "n1"}},
		{"the operator knows more", cluster(operator(2, 3)), Count{3, 2}, nil},
		{"both see one death", cluster(operator(2, 3, "n0"), dead(0)), Count{3, 2}, []string{"n0"}},
		{"a dead Node that is no voter", cluster(master(3), dead(3), operator(3, 3)), Count{3, 3}, []string{"n3"}},
		{"a voter that has no Node or Machine", cluster(noThirdMachine, noNode(2), operator(3, 3)), Count{3, 3}, nil},
		{"unread Nodes leave the operator's count", cluster(operator(2, 3, "n1"), unread(facts.EvidenceNodes)), Count{3, 2}, []string{"n1"}},
	} {
		if got, down := Now(tt.s), Down(tt.s); got != tt.want || !slices.Equal(down, tt.down) {
			t.Errorf("%s: got %+v with %v down, want %+v with %v", tt.name, got, down, tt.want, tt.down)
		}
	}
}

func TestSize(t *testing.T) {
	changing := func(s *facts.Snapshot) { s.ControlPlane.Changing = true }
	for _, tt := range []struct {
		name            string
		s               *facts.Snapshot
		wanted, missing int
		whole, seen     bool
	}{
		{"three", cluster(), 3, 0, true, true},
		{"four are three and a successor", cluster(master(3)), 3, 0, true, true},
		{"five", cluster(master(3), master(4)), 5, 0, true, true},
		{"three of five", cluster(replicas(5)), 5, 2, false, true},
		{"more than stated", cluster(replicas(1)), 1, 0, true, true},
		{"a counted pair", cluster(noThirdMachine, noNode(2), operator(2, 2)), 3, 1, false, true},
		{"an uncounted pair", cluster(noThirdMachine, noNode(2)), 3, 0, false, true},
		{"a dead fourth", cluster(master(3), dead(3)), 3, 0, false, true},
		{"a member is being added", cluster(changing), 3, 0, false, true},
		{"a Node ahead of its Machine", cluster(noThirdMachine), 3, 0, false, true},
		{"the operator vouches for that Node", cluster(noThirdMachine, operator(3, 3)), 3, 0, true, true},
		{"unread Machines", cluster(replicas(5), unread(facts.EvidenceMachines)), 5, 0, false, true},
		{"unread Machines, and an operator", cluster(replicas(5), operator(3, 3), unread(facts.EvidenceMachines)), 5, 2, false, true},
		{"unread Nodes", cluster(unread(facts.EvidenceNodes)), 3, 0, false, false},
		{"nothing vouches for a member", cluster(nodeless(2, "")), 3, 0, true, false},
	} {
		got := fmt.Sprint(Wanted(tt.s), Missing(tt.s), Whole(tt.s, tt.wanted), Seen(tt.s))
		if want := fmt.Sprint(tt.wanted, tt.missing, tt.whole, tt.seen); got != want {
			t.Errorf("%s: wanted, missing, whole and seen are %s, want %s", tt.name, got, want)
		}
	}
}

func TestLeavesFirst(t *testing.T) {
	kubeadm := func(s *facts.Snapshot) { s.ControlPlane.LeavesFirst = true }
	for name, tt := range map[string]struct {
		s    *facts.Snapshot
		want bool
	}{
		"hooked and healthy": {cluster(kubeadm), true},
		"a bare quorum":      {cluster(kubeadm, dead(1)), true},
		"no quorum":          {cluster(kubeadm, dead(1), dead(2)), false},
		"itself dead":        {cluster(kubeadm, dead(0)), false},
		"no hook":            {cluster(kubeadm, unhooked(0)), false},
		"another provider":   {cluster(), false},
	} {
		if got := LeavesFirst(tt.s, tt.s.Machines[0]); got != tt.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestMemberOf(t *testing.T) {
	s := cluster(noThirdMachine)
	s.Nodes["n1"].Spec.ProviderID, s.Nodes["n2"].Spec.ProviderID = "aws:///1", "aws:///2"
	s.Nodes["n2"].Status.Addresses = []corev1.NodeAddress{{Address: "10.0.0.2"}}
	unlinked := func(i facts.Instance) facts.Machine { return facts.Machine{Role: facts.Master, Instance: i} }
	for name, tt := range map[string]struct {
		m    facts.Machine
		want string
	}{
		"a worker":           {facts.Machine{Node: "n2"}, ""},
		"an API server only": {facts.Machine{Role: facts.APIOnly, Node: "n2"}, ""},
		"linked":             {facts.Machine{Role: facts.EtcdOnly, Node: "n2"}, "n2"},
		"by providerID":      {unlinked(facts.Instance{ProviderID: "aws:///2"}), "n2"},
		"by address":         {unlinked(facts.Instance{Lookup: model.Lookup{Addresses: []string{"10.0.0.2"}}}), "n2"},
		"another's Node":     {unlinked(facts.Instance{ProviderID: "aws:///1"}), ""},
		"no instance":        {unlinked(facts.Instance{}), ""},
	} {
		if got := MemberOf(s, &tt.m); got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestReplaced(t *testing.T) {
	manager, set := model.Ref{Name: "cluster"}, model.Ref{Kind: "MachineSet", Name: "masters"}
	managed := facts.ControlPlane{Manager: manager}
	faulty := func(kind facts.FaultKind, object string) facts.Machine {
		return facts.Machine{Faults: []facts.Fault{{Kind: kind, Object: model.Ref{Kind: object}}}}
	}
	for name, tt := range map[string]struct {
		plane facts.ControlPlane
		m     facts.Machine
		want  bool
	}{
		"managed":              {managed, facts.Machine{}, true},
		"no manager":           {facts.ControlPlane{}, facts.Machine{}, false},
		"an idle manager":      {facts.ControlPlane{Manager: manager, Idle: "inactive"}, facts.Machine{}, false},
		"an unknown manager":   {facts.ControlPlane{Manager: manager, Unknown: "Odd"}, facts.Machine{}, false},
		"in a MachineSet":      {facts.ControlPlane{}, facts.Machine{Owner: set}, true},
		"an arbiter":           {managed, facts.Machine{Role: facts.EtcdOnly}, false},
		"an owned etcd":        {managed, facts.Machine{Role: facts.EtcdOnly, Owner: manager}, true},
		"a paused owner":       {managed, faulty(facts.FaultOwnerPaused, "KubeadmControlPlane"), false},
		"no infrastructure":    {managed, faulty(facts.FaultNoInfraCluster, "AWSCluster"), false},
		"another owner is off": {managed, faulty(facts.FaultOwnerPaused, "MachineDeployment"), true},
	} {
		s := &facts.Snapshot{ControlPlane: tt.plane, Sets: []*facts.Set{{Ref: set}}}
		if got := Replaced(s, &tt.m); got != tt.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
