package succession

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// masters is a healthy OpenShift control plane of m0, m1 and m2, of which m0 is to be replaced.
type masters struct {
	*facts.Snapshot
	old *facts.Machine
}

func newMasters() masters {
	c := masters{Snapshot: &facts.Snapshot{Time: time.Unix(1e9, 0), Nodes: map[string]*corev1.Node{}}}
	c.Cluster.Version, c.ControlPlane.Voters = "4.16.3", map[string]string{}
	for _, i := range []string{"0", "1", "2"} {
		c.add(i)
		c.vote(i)
	}
	c.old = c.Machines[0]
	return c
}

func (c masters) add(i string) *facts.Machine {
	node := &corev1.Node{}
	node.Labels = map[string]string{"node-role.kubernetes.io/master": ""}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.Addresses = []corev1.NodeAddress{{Address: "10.0.0." + i}}
	m := &facts.Machine{Ref: model.Ref{Name: "m" + i, UID: i}, API: api.OpenShift, Role: facts.Master, Node: "n" + i}
	m.Instance.Provider = "aws"
	c.Nodes[m.Node], c.Machines = node, append(c.Machines, m)
	return m
}

func (c masters) vote(i string) {
	c.ControlPlane.Voters["id"+i] = "10.0.0." + i
	c.ControlPlane.Members++
	c.ControlPlane.Available++
}

func (c masters) begin() {
	c.add("3").Annotations = map[string]string{record.SuccessionKey: Mark(c.Snapshot, c.old, record.Requester{})}
}

func (c masters) silence(node string, age time.Duration) {
	ready := &c.Nodes[node].Status.Conditions[0]
	ready.Status, ready.LastTransitionTime.Time = corev1.ConditionUnknown, c.Time.Add(-age)
}

func TestAPairFromBeginningToEnd(t *testing.T) {
	type state struct{ oldStands, oldVotes, successorVotes, relieved, done bool }
	c := newMasters()
	for _, step := range []struct {
		name string
		want state
		do   func()
	}{
		{"the successor's Node is ready", state{oldStands: true, oldVotes: true}, c.begin},
		{"it votes", state{true, true, true, true, false}, func() { c.vote("3") }},
		{"the old one is deleted", state{false, true, true, true, false}, func() { c.old.Deletion = &facts.Deletion{} }},
		{"its member has left", state{successorVotes: true, relieved: true}, func() {
			delete(c.ControlPlane.Voters, "id0")
			c.ControlPlane.Members, c.ControlPlane.Available, c.old.Deletion.Stage = 3, 3, facts.StageDrain
		}},
		{"it is gone", state{successorVotes: true, relieved: true, done: true}, func() { c.Machines = c.Machines[1:]; delete(c.Nodes, "n0") }},
		{"another dies", state{successorVotes: true}, func() { c.silence("n1", 0) }},
	} {
		step.do()
		p := Of(c.Snapshot, c.old.Ref)
		if got := (state{p.OldStands(), p.OldVotes(), p.SuccessorVotes(), p.Relieved(), p.Done()}); got != step.want {
			t.Errorf("%s: got %+v, want %+v", step.name, got, step.want)
		}
	}
}

func TestOldIsDown(t *testing.T) {
	for name, tt := range map[string]struct {
		silent, reported time.Duration
		failure          string
		want             bool
	}{
		"healthy":                      {0, 0, "", false},
		"a failed Machine that works":  {0, 0, "failed", false},
		"the operator does not see it": {time.Hour, 0, "", false},
		"a reboot":                     {9 * time.Minute, time.Hour, "", false},
		"longer than a reboot":         {11 * time.Minute, time.Minute, "", true},
		"a failed Machine":             {time.Minute, time.Minute, "failed", true},
		"a member's restart":           {0, 9 * time.Minute, "", false},
		"longer than a restart":        {0, 11 * time.Minute, "", true},
	} {
		c := newMasters()
		c.old.Error = tt.failure
		if tt.silent > 0 {
			c.silence("n0", tt.silent)
		}
		if tt.reported > 0 {
			c.ControlPlane.Unhealthy, c.ControlPlane.Since = []string{"n0"}, c.Time.Add(-tt.reported)
		}
		if got := Of(c.Snapshot, c.old.Ref).OldIsDown(); got != tt.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestOthersDownLeavesOutThePair(t *testing.T) {
	c := newMasters()
	c.begin()
	for _, node := range []string{"n0", "n1", "n3"} {
		c.silence(node, 0)
	}
	c.ControlPlane.Unhealthy = []string{"NAME-PENDING-10.0.0.3"}
	if got := Of(c.Snapshot, c.old.Ref).OthersDown(); !slices.Equal(got, []string{"n1"}) {
		t.Errorf("got %v", got)
	}
}

func TestAPeerThatRestartsIsNotLost(t *testing.T) {
	for age, want := range map[time.Duration]bool{9 * time.Minute: false, 11 * time.Minute: true} {
		c := newMasters()
		c.begin()
		c.ControlPlane.Available, c.ControlPlane.Unhealthy, c.ControlPlane.Since = 2, []string{"n1"}, c.Time.Add(-age)
		if got := Of(c.Snapshot, c.old.Ref).OtherLost(); got != want {
			t.Errorf("after %v: got %v", age, got)
		}
	}
}

func TestNeedOfSuccessor(t *testing.T) {
	named := func(member string, age time.Duration) func(masters) {
		return func(c masters) {
			c.ControlPlane.Available, c.ControlPlane.Unhealthy, c.ControlPlane.Since = 3, []string{member}, c.Time.Add(-age)
		}
	}
	silent := func(age time.Duration) func(masters) {
		return func(c masters) {
			named("n1", age)(c)
			c.silence("n1", age)
		}
	}
	for name, tt := range map[string]struct {
		change func(masters)
		want   Need
	}{
		"all four are healthy":          {func(masters) {}, Spare},
		"it has no vote":                {func(c masters) { delete(c.ControlPlane.Voters, "id3"); silent(time.Hour)(c) }, Spare},
		"it is unhealthy itself":        {named("n3", time.Minute), Spare},
		"it is not counted yet":         {func(c masters) { c.ControlPlane.Members, c.ControlPlane.Available = 3, 3 }, InDoubt},
		"it is counted as unstarted":    {named("NAME-PENDING-10.0.0.3", time.Hour), InDoubt},
		"a peer's member restarts":      {named("n1", time.Minute), InDoubt},
		"the old member restarts":       {named("n0", time.Minute), InDoubt},
		"a peer reboots":                {silent(time.Minute), InDoubt},
		"a peer's member stays down":    {named("n1", time.Hour), Essential},
		"a peer stays silent":           {silent(time.Hour), Essential},
		"a peer's Node is lost":         {func(c masters) { c.silence("n1", time.Hour) }, Essential},
		"a peer has just been shut off": {func(c masters) { silent(time.Minute)(c); c.Machines[1].Instance.State = "stopped" }, Essential},
		"it reboots beside a dead peer": {func(c masters) { silent(time.Hour)(c); c.silence("n3", time.Minute) }, InDoubt},
		"it is dead beside a dead peer": {func(c masters) { silent(time.Hour)(c); c.silence("n3", time.Hour) }, Spare},
		"a peer is being deleted":       {func(c masters) { c.Machines[1].Deletion = &facts.Deletion{} }, Essential},
	} {
		c := newMasters()
		c.begin()
		c.vote("3")
		tt.change(c)
		if got := Of(c.Snapshot, c.old.Ref).NeedOfSuccessor(); got != tt.want {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}

func TestTakes(t *testing.T) {
	managed := func(c masters, idle string, ailing bool) {
		c.ControlPlane.Manager.Name, c.ControlPlane.Idle, c.ControlPlane.Ailing = "cluster", idle, ailing
	}
	for name, tt := range map[string]struct {
		want bool
		set  func(masters)
	}{
		"unmanaged":              {true, func(masters) {}},
		"managed":                {false, func(c masters) { managed(c, "", false) }},
		"managed, but begun":     {true, func(c masters) { managed(c, "", false); c.begin() }},
		"an inactive manager":    {true, func(c masters) { managed(c, "inactive", false) }},
		"a degraded manager":     {false, func(c masters) { managed(c, "degraded", true) }},
		"an unread manager":      {false, func(c masters) { c.Gaps = []facts.Gap{{Evidence: facts.EvidenceControlPlane, Reason: "forbidden"}} }},
		"in a MachineSet":        {false, func(c masters) { c.old.Owner = model.Ref{Kind: "MachineSet", Name: "masters"} }},
		"Cluster API":            {false, func(c masters) { c.old.API = api.ClusterAPI }},
		"deleting":               {true, func(c masters) { c.old.Deletion = &facts.Deletion{} }},
		"deleting, and a fourth": {false, func(c masters) { c.old.Deletion = &facts.Deletion{}; c.add("3") }},
	} {
		c := newMasters()
		tt.set(c)
		if got := Takes(c.Snapshot, c.old); got != tt.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestWhyNoCopy(t *testing.T) {
	for want, set := range map[string]func(masters){
		"":                     func(c masters) { c.Cluster.Version = "4.12.0" },
		"and this is 4.11.9":   func(c masters) { c.Cluster.Version = "4.11.9" },
		"release is not known": func(c masters) { c.Cluster.Version = "" },
		"static address":       func(c masters) { c.old.Instance.Pinned = "network" },
		"no providerSpec":      func(c masters) { c.old.Faults = []facts.Fault{{Kind: facts.FaultNoProviderSpec}} },
		"nothing is known":     func(c masters) { c.old.Instance.Provider = "odd" },
	} {
		c := newMasters()
		set(c)
		if got := WhyNoCopy(c.Snapshot, c.old); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAMasterWithoutAMachineDoesNotKeepAPairFromEnding(t *testing.T) {
	c := newMasters()
	c.begin()
	c.vote("3")
	delete(c.ControlPlane.Voters, "id0")
	delete(c.Nodes, "n0")
	c.ControlPlane.Members, c.ControlPlane.Available = 3, 3
	c.Machines = c.Machines[2:] // m0 is gone, and n1 is left without m1
	if !Of(c.Snapshot, c.old.Ref).Done() {
		t.Error("three healthy voters remain, and the pair is not done")
	}
}
