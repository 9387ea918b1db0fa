package judge

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func web(ready int, at time.Time) *facts.Snapshot {
	owner := metav1.OwnerReference{Kind: "ReplicaSet", UID: "web", Controller: new(true)}
	return &facts.Snapshot{
		Time:      at,
		Machines:  []*facts.Machine{{Ref: model.Ref{Name: "a"}, Node: "a"}, {Ref: model.Ref{Name: "b"}, Node: "b"}},
		Pods:      []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{owner}}, Spec: corev1.PodSpec{NodeName: "a"}}},
		Workloads: []facts.Workload{{Ref: model.Ref{UID: "web"}, Replicas: 2, Ready: ready}},
	}
}

func TestAStepWaitsForAWorkloadThatAnEarlierOneLeftShort(t *testing.T) {
	for name, c := range map[string]struct {
		machine      string
		planned, now int
		after        time.Duration
		want         bool
	}{
		"short since the plan": {"a", 2, 1, time.Minute, true},
		"for too long":         {"a", 2, 1, recovery, false},
		"whole again":          {"a", 2, 2, time.Minute, false},
		"short all along":      {"a", 1, 1, time.Minute, false},
		"on another node":      {"b", 2, 1, time.Minute, false},
	} {
		start, machine := time.Now(), model.Ref{Name: c.machine}
		j := New(model.Plan{}, web(c.planned, start), nil)
		j.recovering(web(c.now, start), machine)
		if got := j.recovering(web(c.now, start.Add(c.after)), machine) != nil; got != c.want {
			t.Errorf("%s: waits is %v", name, got)
		}
	}
}
