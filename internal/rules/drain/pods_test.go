package drain

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

func TestToleratesCordon(t *testing.T) {
	const key, exists = corev1.TaintNodeUnschedulable, corev1.TolerationOpExists
	for _, tt := range []struct {
		toleration corev1.Toleration
		want       bool
	}{
		{corev1.Toleration{Operator: exists}, true},
		{corev1.Toleration{Operator: exists, Effect: corev1.TaintEffectNoSchedule}, true},
		{corev1.Toleration{Operator: exists, Effect: corev1.TaintEffectNoExecute}, false},
		{corev1.Toleration{Operator: exists, Key: key}, true},
		{corev1.Toleration{Operator: exists, Key: "gpu"}, false},
		{corev1.Toleration{Key: key}, true},
		{corev1.Toleration{Key: key, Operator: corev1.TolerationOpEqual, Value: "true"}, false}, // the cordon's taint has no value
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Tolerations: []corev1.Toleration{tt.toleration}}}
		if got := ToleratesCordon(pod); got != tt.want {
			t.Errorf("%+v: got %v", tt.toleration, got)
		}
	}
}

func TestAction(t *testing.T) {
	m := &facts.Machine{Drain: facts.DrainPolicy{Label: "drain", Rules: []facts.DrainRule{
		{Action: facts.DrainSkip, Pods: labels.Everything(), Namespaces: map[string]bool{"storage": true}},
		{Action: facts.DrainAwait, Pods: Selector(selecting("job"))},
	}}}
	for _, tt := range []struct {
		name string
		want facts.DrainAction
		set  func(*corev1.Pod)
	}{
		{"plain", facts.DrainEvict, func(*corev1.Pod) {}},
		{"static", facts.DrainSkip, func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: ""} }},
		{"a daemon", facts.DrainSkip, func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "DaemonSet" }},
		{"a failed daemon", facts.DrainEvict, func(p *corev1.Pod) { p.OwnerReferences[0].Kind, p.Status.Phase = "DaemonSet", corev1.PodFailed }},
		{"labelled", facts.DrainSkip, func(p *corev1.Pod) { p.Labels["drain"] = "Skip" }},
		{"the label before the rules", facts.DrainAwait, func(p *corev1.Pod) { p.Labels["drain"], p.Namespace = "wait-completed", "storage" }},
		{"a rule", facts.DrainAwait, func(p *corev1.Pod) { p.Labels["app"] = "job" }},
		{"the first rule", facts.DrainSkip, func(p *corev1.Pod) { p.Labels["app"], p.Namespace = "job", "storage" }},
	} {
		pod := newFixture().app("web", "a")[0]
		tt.set(pod)
		if got := Action(m, pod); got != tt.want {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestManualForcesOnlyBarePods(t *testing.T) {
	const command = "oc adm drain a --ignore-daemonsets --delete-emptydir-data"
	f := newFixture()
	f.WorkloadCLI = []string{"oc"}
	pods := f.app("web", "a", "a", "b")
	if d := Manual(f.Snapshot, f.Nodes["a"]); d.Command != command || d.Loss() != "" || len(d.Pods) != 2 {
		t.Errorf("with controllers: got %+v", d)
	}
	pods[1].OwnerReferences = nil
	if d := Manual(f.Snapshot, f.Nodes["a"]); d.Command != command+" --force" || !strings.Contains(d.Loss(), "loses shop/web-1 for") {
		t.Errorf("with a bare pod: got %+v", d)
	}
}
