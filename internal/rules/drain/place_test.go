package drain

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func terms(app, key string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{LabelSelector: selecting(app), TopologyKey: key}}
}

func avoid(app, key string) *corev1.Affinity {
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(app, key)}}
}

func seek(app string) *corev1.Affinity {
	return &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(app, corev1.LabelHostname)}}
}

func (f *fixture) taint(effect corev1.TaintEffect) {
	f.Nodes["b"].Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: effect}}
	f.Nodes["c"].Spec.Taints = f.Nodes["b"].Spec.Taints
}

func (f *fixture) mount(pod *corev1.Pod, zones string) *corev1.PersistentVolume {
	claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	pv := &corev1.PersistentVolume{}
	pv.Name, pv.Labels = "pv", map[string]string{corev1.LabelTopologyZone: zones}
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: "data"}
	f.Volumes = append(f.Volumes, pv)
	return pv
}

// spread has the pod keep even over the zones with two peers, on b and c.
func (f *fixture) spread(pod *corev1.Pod, maxSkew int32) *corev1.TopologySpreadConstraint {
	f.app("peer", "b", "c")
	pod.Labels["app"] = "peer"
	pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: maxSkew, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selecting("peer"),
	}}
	return &pod.Spec.TopologySpreadConstraints[0]
}

func (f *fixture) sharePort(pod *corev1.Pod, own, others corev1.ContainerPort) {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{own}
	for _, other := range f.app("proxy", "b", "c") {
		other.Spec.Containers[0].Ports = []corev1.ContainerPort{others}
	}
}

func TestPlacement(t *testing.T) {
	type (
		pod  = corev1.Pod
		port = corev1.ContainerPort
	)
	tolerant := []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	for _, tt := range []struct {
		name   string
		fate   Fate
		reason string
		set    func(f *fixture, p *pod)
	}{
		{"free room", Moves, "", func(*fixture, *pod) {}},
		{"just enough room", Moves, "", func(f *fixture, _ *pod) { f.fill(3, "b", "c") }},
		{"full nodes", NoRoom, "2 short of cpu", func(f *fixture, _ *pod) { f.fill(4, "b", "c") }},
		{"finished", Ends, "", func(_ *fixture, p *pod) { p.Status.Phase = corev1.PodSucceeded }},
		{"no controller", Lost, "", func(_ *fixture, p *pod) { p.OwnerReferences = nil }},
		{"pinned", Returns, "its template pins it to the node with nodeName", func(f *fixture, _ *pod) { f.Workloads[0].Node = "a" }},
		{"every node goes", NoRoom, "no other node is left", func(f *fixture, _ *pod) { f.target("a", "b", "c") }},
		{"unusable nodes", NoRoom, "1 cordoned, 1 not ready", func(f *fixture, _ *pod) {
			f.Nodes["b"].Spec.Unschedulable, f.Nodes["c"].Status.Conditions = true, nil
		}},
		{"a hard taint", NoRoom, "2 tainted gpu", func(f *fixture, _ *pod) { f.taint(corev1.TaintEffectNoSchedule) }},
		{"a soft taint", Moves, "", func(f *fixture, _ *pod) { f.taint(corev1.TaintEffectPreferNoSchedule) }},
		{"a tolerated taint", Moves, "", func(f *fixture, p *pod) { f.taint(corev1.TaintEffectNoSchedule); p.Spec.Tolerations = tolerant }},
		{"back past the cordon", Returns, "it tolerates the cordon and fits nowhere else", func(f *fixture, p *pod) {
			f.fill(4, "b", "c")
			p.Spec.Tolerations = tolerant
		}},
		{"a node selector", NoRoom, "2 outside its node selector or affinity", func(_ *fixture, p *pod) {
			p.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "a"}
		}},
		{"a zonal volume", NoRoom, "2 out of reach of volume pv", func(f *fixture, p *pod) { f.mount(p, "a") }},
		{"a regional volume", Moves, "", func(f *fixture, p *pod) { f.mount(p, "a__c") }},
		{"a local volume", NoRoom, "2 out of reach of volume pv", func(f *fixture, p *pod) {
			onA := []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{"a"}}}
			required := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: onA}}}
			f.mount(p, "").Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: required}
		}},
		{"unread volumes", Unplaceable, "forbidden", func(f *fixture, p *pod) {
			f.mount(p, "b")
			f.Gaps = []facts.Gap{{Evidence: facts.EvidenceVolumes, Reason: "forbidden"}}
		}},
		{"its own anti-affinity", NoRoom, "2 ruled out by pod anti-affinity", func(f *fixture, p *pod) {
			f.app("db", "b", "c")
			p.Spec.Affinity = avoid("db", corev1.LabelTopologyZone)
		}},
		{"anti-affinity in another namespace", Moves, "", func(f *fixture, p *pod) {
			f.app("db", "b", "c")
			p.Spec.Affinity = avoid("db", corev1.LabelHostname)
			antiAffinity(p)[0].Namespaces = []string{"other"}
		}},
		{"the others' anti-affinity", NoRoom, "2 ruled out by pod anti-affinity", func(f *fixture, _ *pod) {
			for _, other := range f.app("db", "b", "c") {
				other.Spec.Affinity = avoid("web", corev1.LabelHostname)
			}
		}},
		{"affinity that is met", Moves, "", func(f *fixture, p *pod) { f.app("db", "c"); p.Spec.Affinity = seek("db") }},
		{"affinity to nothing", NoRoom, "2 ruled out by pod affinity", func(_ *fixture, p *pod) { p.Spec.Affinity = seek("db") }},
		{"affinity to its own kind", Moves, "", func(_ *fixture, p *pod) { p.Spec.Affinity = seek("web") }},
		{"a taken host port", NoRoom, "2 with its host port taken", func(f *fixture, p *pod) {
			f.sharePort(p, port{HostPort: 80}, port{HostPort: 80, HostIP: "10.0.0.1"})
		}},
		{"a host port on another address", Moves, "", func(f *fixture, p *pod) {
			f.sharePort(p, port{HostPort: 80, HostIP: "10.0.0.2"}, port{HostPort: 80, HostIP: "10.0.0.1"})
		}},
		{"a host port of another protocol", Moves, "", func(f *fixture, p *pod) {
			f.sharePort(p, port{HostPort: 53, Protocol: "TCP"}, port{HostPort: 53, Protocol: "UDP"})
		}},
		{"spread with room for skew", Moves, "", func(f *fixture, p *pod) { f.spread(p, 2) }},
		{"spread once the empty zone is gone", Moves, "", func(f *fixture, p *pod) { f.spread(p, 1) }},
		{"spread over three domains at least", NoRoom, "2 ruled out by topology spread", func(f *fixture, p *pod) {
			f.spread(p, 1).MinDomains = new(int32(3))
		}},
		{"preemption", Moves, "", func(f *fixture, p *pod) { f.fill(4, "b", "c"); p.Spec.Priority = new(int32(1)) }},
		{"no preemption", NoRoom, "2 short of cpu", func(f *fixture, p *pod) {
			f.fill(4, "b", "c")
			p.Spec.Priority, p.Spec.PreemptionPolicy = new(int32(1)), new(corev1.PreemptNever)
		}},
		{"another scheduler", Unplaceable, "it uses scheduler volcano", func(_ *fixture, p *pod) { p.Spec.SchedulerName = "volcano" }},
		{"unread nodes", Unplaceable, "the other nodes' pods were not read", func(f *fixture, _ *pod) {
			f.PodQueries = []facts.PodQuery{{Node: "a"}}
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := newFixture()
			tt.set(f, f.app("web", "a")[0])
			if d := displacedWebPod(t, f.predict()); d.Fate != tt.fate || d.Reason != tt.reason {
				t.Errorf("got fate %d (%q), want %d (%q)", d.Fate, d.Reason, tt.fate, tt.reason)
			}
		})
	}
}

func TestNodesThatAreYetToCome(t *testing.T) {
	joining := func(age time.Duration) func(*fixture, *facts.Set) {
		return func(f *fixture, set *facts.Set) {
			f.intent.Operation = model.ScaleDown
			f.Machines = append(f.Machines, &facts.Machine{Ref: model.Ref{Name: "new"}, Owner: set.Ref, Created: now.Add(-age)})
		}
	}
	autoscaled := func(most int) func(*fixture, *facts.Set) {
		return func(f *fixture, set *facts.Set) {
			f.intent.Operation, set.Autoscaler = model.ScaleDown, &facts.Autoscaler{Max: most}
		}
	}
	for _, tt := range []struct {
		name string
		want Fate
		set  func(*fixture, *facts.Set)
	}{
		{"the set makes a successor", AwaitsNode, func(*fixture, *facts.Set) {}},
		{"a replace waits for it", Moves, func(f *fixture, _ *facts.Set) { f.intent.Operation = model.Replace }},
		{"a scale-down makes none", NoRoom, func(f *fixture, _ *facts.Set) { f.intent.Operation = model.ScaleDown }},
		{"an idle set", NoRoom, func(_ *fixture, set *facts.Set) { set.Idle = "paused" }},
		{"a failing set", NoRoom, func(_ *fixture, set *facts.Set) { set.Trouble = "quota" }},
		{"only after the deletion", NoRoom, func(f *fixture, _ *facts.Set) { f.machine("a").API.ReplacesAfterDeletion = true }},
		{"a tainted template", NoRoom, func(_ *fixture, set *facts.Set) { set.NodeTaints = []corev1.Taint{{Key: "gpu", Effect: "NoSchedule"}} }},
		{"a template that is too small", NoRoom, func(f *fixture, set *facts.Set) {
			f.machine("a").Outdated, set.Capacity = []model.Drift{{}}, cpus(0)
		}},
		{"a label that a person set", NoRoom, func(f *fixture, _ *facts.Set) {
			f.Nodes["a"].Labels["disk"], f.Pods[0].Spec.NodeSelector = "ssd", map[string]string{"disk": "ssd"}
		}},
		{"a Machine is joining", AwaitsNode, joining(19 * time.Minute)},
		{"it is overdue", NoRoom, joining(21 * time.Minute)},
		{"an autoscaler with room", AwaitsNode, autoscaled(2)},
		{"an autoscaler at its limit", NoRoom, autoscaled(1)},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := newFixture()
			f.app("web", "a")
			f.fill(4, "b", "c")
			tt.set(f, f.inSet("a"))
			if d := displacedWebPod(t, f.predict()); d.Fate != tt.want {
				t.Errorf("got fate %d (%s), want %d", d.Fate, d.Reason, tt.want)
			}
		})
	}
}

func TestRoomIsTakenOnce(t *testing.T) {
	f := newFixture()
	pods := f.app("web", "a", "a", "a")
	f.fill(3, "b", "c")
	p := f.predict()
	room := p.NewRoom()
	for i, want := range []string{"", "", "2 short of cpu"} {
		reason := room.Take(pods[i], f.machine("a"))
		if d := p.On(f.machine("a"))[i]; reason != want || d.Reason != want {
			t.Errorf("pod %d: a surge meets %q and the drain %q, want %q", i, reason, d.Reason, want)
		}
	}
	if !p.HasRoomForAnother(pods[0]) || !p.Leaving("a") || p.Leaving("b") {
		t.Error("one pod fits on the nodes that stay, which are b and c")
	}
}

func TestNeeds(t *testing.T) {
	for name, tt := range map[string]struct {
		nodes      int
		read, want []facts.PodQuery
	}{
		"everything is read":     {0, []facts.PodQuery{{}}, nil},
		"one other node will do": {0, []facts.PodQuery{{Node: "a"}, {Node: "b"}}, nil},
		"the leaving node":       {0, []facts.PodQuery{{Node: "b"}}, []facts.PodQuery{{Node: "a"}}},
		"all of a small cluster": {0, []facts.PodQuery{{Node: "a"}}, []facts.PodQuery{{}}},
		"the youngest of many":   {10, []facts.PodQuery{{Node: "a"}}, []facts.PodQuery{{Node: "n9"}, {Node: "n8"}, {Node: "n7"}, {Node: "n6"}}},
	} {
		f := newFixture()
		f.app("web", "a")
		for i := range tt.nodes {
			f.addNode(fmt.Sprint("n", i))
			f.Nodes[fmt.Sprint("n", i)].CreationTimestamp = metav1.Unix(int64(i), 0)
		}
		f.PodQueries = tt.read
		if got := Needs(f.Snapshot, f.intent); !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}
