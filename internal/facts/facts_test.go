package facts

import (
	"testing"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestUnread(t *testing.T) {
	s := &Snapshot{Gaps: []Gap{{Evidence: EvidencePods, Except: []string{"shop"}, Reason: "forbidden"}}}
	for _, tt := range []struct {
		evidence        Evidence
		namespace, want string
	}{{EvidencePods, "", "forbidden"}, {EvidencePods, "other", "forbidden"}, {EvidencePods, "shop", ""}, {EvidenceNodes, "", ""}} {
		if got := s.Unread(tt.evidence, tt.namespace); got != tt.want {
			t.Errorf("%s in %q: got %q", tt.evidence, tt.namespace, got)
		}
	}
}

func TestLookUpsTakeNoNamesake(t *testing.T) {
	ref := model.Ref{Kind: "MachineSet", Name: "a", UID: "1"}
	m, standIn, set := &Machine{Ref: ref}, &Machine{Ref: model.NodeRef("a")}, &Set{Ref: ref}
	s := &Snapshot{Machines: []*Machine{m}, Machineless: []*Machine{standIn}, Sets: []*Set{set}}
	for _, tt := range []struct {
		ref     model.Ref
		machine *Machine
		set     *Set
	}{{ref, m, set}, {model.Ref{Kind: "MachineSet", Name: "a", UID: "2"}, nil, nil}, {model.NodeRef("a"), standIn, nil}} {
		if s.Machine(tt.ref) != tt.machine || s.Set(tt.ref) != tt.set {
			t.Errorf("%+v finds the wrong object", tt.ref)
		}
	}
}

func TestInstances(t *testing.T) {
	for name, tt := range map[string]struct {
		m        Machine
		has, may bool
	}{
		"untouched":    {Machine{}, false, false},
		"pending":      {Machine{Phase: "Pending"}, false, false},
		"provisioning": {Machine{Phase: "Provisioning"}, false, true},
		"failed":       {Machine{Phase: "Failed"}, false, true},
		"an ID":        {Machine{Phase: "Pending", Instance: Instance{ID: "i-1"}}, true, true},
		"a Node":       {Machine{Node: "a"}, true, true},
	} {
		if has, may := tt.m.HasInstance(), tt.m.MayHaveInstance(); has != tt.has || may != tt.may {
			t.Errorf("%s: has %v, may have %v", name, has, may)
		}
	}
}

func TestRoles(t *testing.T) {
	for role, want := range map[Role][3]bool{Worker: {}, Master: {true, true, true}, EtcdOnly: {true, true, false}, APIOnly: {true, false, true}} {
		m := &Machine{Role: role}
		if got := [3]bool{m.ControlPlane(), m.HoldsEtcd(), m.ServesAPI()}; got != want {
			t.Errorf("role %d: control plane, etcd and API are %v, want %v", role, got, want)
		}
	}
}

func TestFaultGoesByTheMachinesOrder(t *testing.T) {
	m := &Machine{Faults: []Fault{{Kind: FaultPaused}, {Kind: FaultNoInfra}}}
	if m.Fault(FaultNoInfra, FaultPaused) != &m.Faults[0] || m.Fault(FaultNoInfra) != &m.Faults[1] || m.Fault(FaultMirror) != nil {
		t.Error("the wrong fault is found")
	}
}

func TestSizeIsTheCountOwners(t *testing.T) {
	for want, set := range map[int]*Set{2: {Replicas: 2}, 3: {Replicas: 2, CountOwner: &CountOwner{Replicas: 3}}} {
		if got := set.Size(); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}
