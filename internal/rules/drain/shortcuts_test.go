package drain

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// randomFixture has up to nine nodes in three zones, and applications that spread, crash, preempt or want a rare resource.
func randomFixture(random *rand.Rand) *fixture {
	f := newFixture()
	for i := range random.IntN(7) {
		f.addNode(fmt.Sprint("n", i))
	}
	names := slices.Sorted(maps.Keys(f.Nodes))
	pick := func() string { return names[random.IntN(len(names))] }
	for _, name := range names {
		f.Nodes[name].Labels[corev1.LabelTopologyZone] = fmt.Sprint("zone-", random.IntN(3))
		f.Nodes[name].Status.Allocatable["example.com/gpu"] = *resource.NewQuantity(random.Int64N(3), "")
		f.Nodes[name].Spec.Unschedulable = random.IntN(10) == 0
		if random.IntN(2) == 0 {
			f.inSet(name)
		}
	}
	delete(f.Nodes[pick()].Labels, corev1.LabelTopologyZone)
	for i := range 1 + random.IntN(4) {
		name := fmt.Sprint("app", i)
		pods := f.app(name, []string{pick(), pick(), pick(), pick()}[random.IntN(3):]...)
		spread := corev1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: []string{corev1.LabelHostname, corev1.LabelTopologyZone}[random.IntN(2)], LabelSelector: selecting(name),
			WhenUnsatisfiable: corev1.DoNotSchedule, MinDomains: new(1 + random.Int32N(3)),
		}
		priority, gpus := random.Int32N(2), *resource.NewQuantity(random.Int64N(4)/3, "")
		for _, pod := range pods {
			pod.Spec.TopologySpreadConstraints, pod.Spec.Priority = []corev1.TopologySpreadConstraint{spread}, &priority
			pod.Spec.Containers[0].Resources.Requests["example.com/gpu"] = gpus
		}
		if random.IntN(5) == 0 {
			f.crashing(pods[0])
		}
		addRandomContainers(random, pods[len(pods)-1])
		f.budget(name, random.Int32N(3))
	}
	f.target(slices.Compact(slices.Sorted(slices.Values([]string{pick(), pick()})))...)
	f.Settle()
	return f
}

func addRandomContainers(random *rand.Rand, pod *corev1.Pod) {
	requests := corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(random.Int64N(1500), resource.DecimalSI)}
	container := corev1.Container{Resources: corev1.ResourceRequirements{Requests: requests}}
	switch random.IntN(6) {
	case 0:
		pod.Spec.Containers = append(pod.Spec.Containers, container)
	case 1:
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
	case 2:
		pod.Spec.Overhead = requests
	case 3:
		pod.Spec.Resources = &container.Resources
	}
}

// plainSpread is the scheduler's rule, with a look at every node and every pod.
func plainSpread(r *run, pod *corev1.Pod, n *node) bool {
	spread, counts := pod.Spec.TopologySpreadConstraints[0], map[string]int{}
	for _, other := range r.nodes {
		value, labelled := other.Labels[spread.TopologyKey]
		if labelled && r.isThere(other) && !r.gone[other.Name] {
			counts[value] += 0
		}
	}
	for _, sibling := range r.podsOf(ownerUID(pod)) {
		r.eachPlace(sibling, func(place *node) {
			if value, labelled := place.Labels[spread.TopologyKey]; labelled {
				counts[value]++
			}
		})
	}
	least := 0
	if len(counts) >= int(*spread.MinDomains) {
		least = slices.Min(slices.Collect(maps.Values(counts)))
	}
	value, labelled := n.Labels[spread.TopologyKey]
	return labelled && counts[value]+1-least <= int(spread.MaxSkew)
}

// plainRoom adds up the quantities of the pods that are on a node by now.
func plainRoom(r *run, pod *corev1.Pod, n *node) bool {
	for name, wanted := range helpers.PodRequests(pod, helpers.PodResourcesOptions{}) {
		free := n.Status.Allocatable[name].DeepCopy()
		for _, other := range r.podsOn(n) {
			free.Sub(helpers.PodRequests(other, helpers.PodResourcesOptions{})[name])
		}
		if !wanted.IsZero() && wanted.Cmp(free) > 0 {
			return false
		}
	}
	return true
}

func holdToPlainWays(t *testing.T, seed uint64, r *run) {
	t.Helper()
	for _, pod := range r.Pods {
		siblings := r.countAfresh(r.podsOf(ownerUID(pod)))
		spread := pod.Spec.TopologySpreadConstraints[0]
		refusal := r.spreadRule(r.shape(pod), spread, spreadSelector(pod, spread))
		for _, n := range r.nodes {
			if got := r.siblingsOn(r.shape(pod), n); got != siblings[n] {
				t.Fatalf("seed %d: %s has %d siblings on %s, and not %d", seed, pod.Name, siblings[n], n.Name, got)
			}
			if (refusal(n) == "") != plainSpread(r, pod, n) {
				t.Fatalf("seed %d: the spread of %s on %s is misjudged", seed, pod.Name, n.Name)
			}
			if !r.closed(n) && (r.lack(r.shape(pod), n) == "") != plainRoom(r, pod, n) {
				t.Fatalf("seed %d: the room for %s on %s is misjudged", seed, pod.Name, n.Name)
			}
		}
	}
}

func TestShortcutsAgreeWithPlainCounting(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		f := randomFixture(random)
		w := NewIndex(f.Snapshot).newWorld(f.intent, f.Pods[:random.IntN(2)]...)
		holdToPlainWays(t, seed, w.simulate(random.IntN(4)))

		w = NewIndex(f.Snapshot).newWorld(model.Intent{Upgrade: true})
		rolls := []*Roll{{Members: f.Machines, AtOnce: 1 + random.IntN(2), Replaces: random.IntN(2) == 0, Surge: random.IntN(2)}}
		u := w.newUpdate(random.IntN(4), rolls, w.addSuccessors(rolls))
		u.play()
		holdToPlainWays(t, seed, u.run)
	}
}

func describe(p *Prediction) (lines []string) {
	for _, d := range p.Pods {
		lines = append(lines, fmt.Sprint(d.Pod.Name, d.Fate, d.Reason))
	}
	for _, h := range p.Holds {
		lines = append(lines, fmt.Sprint(h.Pod.Name, h.Wait, h.Why))
	}
	return lines
}

// The plain way has an Index for each prediction, and lookups whose hints mislead.
func TestSharedIndexPredictsLikeAFreshOne(t *testing.T) {
	for seed := range uint64(100) {
		f := randomFixture(rand.New(rand.NewPCG(seed, 1)))
		plain := &facts.Snapshot{}
		*plain = *f.Snapshot
		plain.Machines = slices.Clone(f.Machines)
		slices.Reverse(plain.Machines)
		plain.Settle()
		plain.Machines = f.Machines
		shared := NewIndex(f.Snapshot)
		for _, m := range f.Machines {
			intent := model.Intent{Targets: []model.Ref{m.Ref}}
			if got, want := describe(shared.Predict(intent)), describe(NewIndex(plain).Predict(intent)); !slices.Equal(got, want) {
				t.Fatalf("seed %d, Machine %s: got %q, want %q", seed, m.Name, got, want)
			}
		}
	}
}

// The plain way has every pod look at its neighbours, and keeps an update's courses in a map.
func TestUpdateGoesAlikeWithoutItsShortcuts(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 2))
		f := randomFixture(random)
		for _, pod := range f.Pods {
			if random.IntN(2) == 0 {
				pod.Spec.TopologySpreadConstraints = nil
			}
		}
		if random.IntN(2) == 0 {
			term := corev1.PodAffinityTerm{TopologyKey: corev1.LabelTopologyZone, LabelSelector: selecting("app0")}
			shuns := &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}
			f.Pods[len(f.Pods)-1].Spec.Affinity = &corev1.Affinity{PodAntiAffinity: shuns}
		}
		rolls := []*Roll{{Members: f.Machines, AtOnce: 1 + random.IntN(2), Replaces: random.IntN(2) == 0, Surge: random.IntN(2)}}
		play := func(plain bool) (story []string) {
			w := NewIndex(f.Snapshot).newWorld(model.Intent{Upgrade: true})
			for _, pod := range f.Pods {
				w.shape(pod).indifferent = w.shape(pod).indifferent && !plain
			}
			u := w.newUpdate(int(seed%4), rolls, w.addSuccessors(rolls))
			if plain {
				u.allCourses = nil
			}
			u.play()
			for _, pod := range f.Pods {
				u.eachPlace(pod, func(n *node) { story = append(story, pod.Name+" on "+n.Name) })
			}
			return append(story, describe(&Prediction{Holds: u.holds})...)
		}
		if got, want := play(false), play(true); !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %q, want %q", seed, got, want)
		}
	}
}

func TestAddingTheOverheadLeavesThePodAsItWas(t *testing.T) {
	own := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1.5Gi")}
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		Resources: &corev1.ResourceRequirements{Requests: own, Limits: own},
		Overhead:  corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("512Mi")},
	}}
	for _, sum := range []corev1.ResourceList{podRequests(pod), podLimits(pod), podRequests(pod)} {
		if sum.Memory().Cmp(resource.MustParse("2Gi")) != 0 {
			t.Errorf("it takes %s", sum.Memory())
		}
	}
}
