package deletion

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/run/removal"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestSuccessorIsToldByTheServersClock(t *testing.T) {
	for name, c := range map[string]struct {
		// skew is how far the server's clock is ahead, and created counts from the deletion.
		skew, created time.Duration
		want          bool
	}{
		"the clocks agree":                  {0, time.Second, true},
		"a timestamp in whole seconds":      {0, -time.Second, true},
		"this computer is ahead":            {-time.Hour, time.Second, true},
		"an earlier Machine's":              {0, -time.Minute, false},
		"an earlier one's, computer behind": {time.Hour, -time.Minute, false},
	} {
		t.Run(name, func(t *testing.T) {
			now := time.Now().Add(c.skew)
			// The old Machine is gone at the last check, so that nothing is sent and the client never learns the server's time.
			old := &facts.Machine{Ref: model.Ref{Name: "old"}, Role: facts.Master, Deletion: &facts.Deletion{}}
			intent := model.Intent{Targets: []model.Ref{old.Ref}}
			env := &removal.Env{Client: &kube.Client{}, Consent: &judge.Consent{}, Report: progress.New(nil, old.Ref)}
			target := removal.New(env, removal.Order{Intent: intent, Remaining: intent}, old)
			d := New(env, target, observe.Reading{Snapshot: &facts.Snapshot{Time: now}}, true).(*deletion)
			if err := d.Begin(t.Context()); err != nil {
				t.Fatal(err)
			}

			next := &facts.Machine{Ref: model.Ref{Name: "next"}, Role: facts.Master, Created: now.Add(c.created)}
			d.etcd.showSuccessors(&facts.Snapshot{Time: now, Machines: []*facts.Machine{next}})
			if got := d.etcd.successor != nil; got != c.want {
				t.Errorf("taken for the successor: got %v, want %v", got, c.want)
			}
		})
	}
}

func TestAMemberThatIsBackIsWaitedForAgain(t *testing.T) {
	next := &facts.Machine{Role: facts.Master, Node: "next"}
	withNext := func(ready corev1.ConditionStatus) *facts.Snapshot {
		node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}}}
		return &facts.Snapshot{Nodes: map[string]*corev1.Node{next.Node: node}, ControlPlane: facts.ControlPlane{Replicas: 3}}
	}
	up, down := withNext(corev1.ConditionTrue), withNext(corev1.ConditionUnknown)
	for name, c := range map[string]struct {
		planned, now *facts.Snapshot
		want         int
	}{
		"still down":      {down, down, 2},
		"back":            {down, up, 3},
		"down only since": {up, down, 3},
	} {
		w := &etcdWatch{planned: c.planned, next: []*facts.Machine{next}}
		if got := w.attainable(c.now); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
