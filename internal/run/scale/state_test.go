package scale

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var started = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func ref(name string) model.Ref { return model.Ref{Kind: "Machine", Name: name, UID: name} }

// grown is a set of old and sibling, grown by a successor that is Ready.
func grown() State {
	set := &facts.Set{Ref: model.Ref{Kind: "MachineSet", Name: "workers", UID: "set"}, Replicas: 3, Selector: labels.Everything(), Annotations: map[string]string{}}
	ready := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	s := &facts.Snapshot{Sets: []*facts.Set{set}, Nodes: map[string]*corev1.Node{"next": ready}}
	for _, name := range []string{"old", "sibling", "next"} {
		s.Machines = append(s.Machines, &facts.Machine{Ref: ref(name), Owner: set.Ref, Node: name})
	}
	marker := record.Marker{Operation: model.Replace, Step: record.Grown, Machine: ref("old"), Successor: ref("next"), Members: []string{"old", "sibling"}, Replicas: 3}
	return State{Look: observe.Look{Snapshot: s}, Set: set, Marker: marker, Old: s.Machines[0]}
}

func mark(set *facts.Set, markers ...record.Marker) {
	for _, marker := range markers {
		set.Annotations[marker.Key()] = marker.Encode()
	}
}

func TestNextMoveOfAReplace(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*State)
		begun  bool
		want   Move
	}{
		"the successor is Ready":          {func(*State) {}, true, Remove},
		"no marker yet":                   {func(s *State) { s.Marker = record.Marker{} }, false, Surge},
		"queued by a scale-down":          {func(s *State) { s.Marker = record.Marker{Operation: model.ScaleDown, Step: record.Queued} }, false, Surge},
		"shrunk by a scale-down":          {func(s *State) { s.Marker = record.Marker{Operation: model.ScaleDown, Step: record.Shrunk} }, false, Yield},
		"a colleague removed the marker":  {func(s *State) { s.Marker = record.Marker{} }, true, Overtaken},
		"a colleague rolled it back":      {func(s *State) { s.Marker.Step = record.Queued }, true, Overtaken},
		"the Nodes cannot be read":        {func(s *State) { s.Nodes = nil }, true, AwaitSuccessor},
		"a rollout has begun":             {func(s *State) { s.Set.Rolling, s.Nodes = true, nil }, true, RollBack},
		"the successor is cordoned":       {func(s *State) { s.Nodes["next"].Spec.Unschedulable = true }, true, AwaitSuccessor},
		"the successor has failed":        {func(s *State) { s.Successor().Error = "no capacity" }, true, RollBack},
		"the successor is being deleted":  {func(s *State) { s.Successor().Deletion = &facts.Deletion{} }, true, NameSuccessor},
		"the old Machine is gone":         {func(s *State) { s.Old, s.Successor().Error = nil, "no capacity" }, true, Preempted},
		"someone lowered the replicas":    {func(s *State) { s.Set.Replicas = 2 }, true, SurgeUndone},
		"the same, with an early marker":  {func(s *State) { s.Set.Replicas, s.Marker.Replicas = 2, 0 }, true, SurgeUndone},
		"someone raised the replicas":     {func(s *State) { s.Set.Replicas = 4 }, true, Remove},
		"the set was shrunk by this one":  {func(s *State) { s.Marker.Step = record.Shrunk }, true, VerifyShrink},
		"the set is giving up the newest": {func(s *State) { s.Marker.Step = record.RollingBack }, true, VerifyRollBack},
		"an early batch has moved on": {func(s *State) {
			s.Marker.Replicas, s.Marker.Members = 0, []string{"done", "old", "sibling"}
			mark(s.Set, record.Marker{Operation: model.Replace, Step: record.Verified, Machine: ref("done")})
		}, true, Remove},
	} {
		state := grown()
		c.change(&state)
		if got := Next(model.Replace, state, c.begun); got != c.want {
			t.Errorf("%s: got move %d, want %d", name, got, c.want)
		}
	}
}

// detached is a set of sibling and a Ready successor, with old outside it.
func detached() State {
	state := grown()
	state.Set.Replicas, state.Old.Detached = 2, true
	state.Marker.Step, state.Marker.Replicas = record.Detached, 0
	return state
}

func TestNextMoveOfAReplaceByDetaching(t *testing.T) {
	deleted := func(s *State) { s.Old.Deletion = &facts.Deletion{} }
	for name, c := range map[string]struct {
		change func(*State)
		want   Move
	}{
		"the successor is Ready":      {func(*State) {}, Remove},
		"the successor has failed":    {func(s *State) { s.Successor().Error = "no capacity" }, RollBack},
		"someone gave the label back": {func(s *State) { s.Old.Detached = false }, SurgeUndone},
		"killed after the deletion":   {deleted, Conclude},
		"deleted before its time":     {func(s *State) { deleted(s); s.Nodes = nil }, Preempted},
	} {
		state := detached()
		c.change(&state)
		if got := Next(model.Replace, state, true); got != c.want {
			t.Errorf("%s: got move %d, want %d", name, got, c.want)
		}
	}
}

func TestSetIsLoweredOnlyForThisOperationsOwnHook(t *testing.T) {
	for owner, want := range map[string]Move{"replace of old": Lower, "replace of sibling": Preempted, "scale-down of old": Preempted} {
		state := grown()
		state.Old.Deletion, state.Old.Annotations = &facts.Deletion{}, map[string]string{record.HookKey: owner}
		if got := Next(model.Replace, state, true); got != want {
			t.Errorf("%s: got move %d, want %d", owner, got, want)
		}
	}
}

func TestReplicaIsNotGivenBackOnceARolloutHasEmptiedTheSet(t *testing.T) {
	state := grown()
	state.Set.Rolling, state.Old = true, nil
	during := state.MayGiveBack()
	state.Machines = nil
	if !during || state.MayGiveBack() {
		t.Errorf("got %v during the rollout, and %v after it", during, state.MayGiveBack())
	}
}

func TestScaleDownYieldsToAReplaceAtEveryStep(t *testing.T) {
	for _, step := range []record.Step{record.Grown, record.Detached, record.RollingBack, record.Shrunk, record.Verified} {
		state := grown()
		state.Marker.Step = step
		if got := Next(model.ScaleDown, state, false); got != Yield {
			t.Errorf("%s: got move %d", step, got)
		}
	}
}

func TestSuccessorGoesOnlyIfSeenNotToBeReady(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*State)
		mayGo  bool
	}{
		"Ready":            {func(*State) {}, false},
		"failed but Ready": {func(s *State) { s.Successor().Error = "gone" }, false},
		"Ready, not linked": {func(s *State) {
			s.Nodes["next"].Spec.ProviderID, s.Successor().Instance.ProviderID, s.Successor().Node = "id", "id", ""
		}, false},
		"Nodes unread": {func(s *State) {
			s.Nodes, s.Gaps = nil, []facts.Gap{{Evidence: facts.EvidenceNodes, Reason: "forbidden"}}
		}, false},
		"no Node": {func(s *State) { s.Nodes = nil }, true},
	} {
		state := grown()
		c.change(&state)
		if err := successorMayGo(state); (err == nil) != c.mayGo {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestMarkersStayWhileABatchIsUnfinished(t *testing.T) {
	const selection = "-l pool=a"
	for name, c := range map[string]struct {
		old, sibling record.Step
		done         bool
		run          string
		spent        int
	}{
		"nothing has begun":               {record.Queued, record.Queued, false, selection, 2},
		"one is done and one is queued":   {record.Verified, record.Queued, true, selection, 0},
		"the last is still draining":      {record.Verified, record.Verified, false, selection, 0},
		"all are done":                    {record.Verified, record.Verified, true, selection, 2},
		"they are another run's to start": {record.Queued, record.Queued, false, "", 0},
	} {
		state := grown()
		mark(state.Set,
			record.Marker{Operation: model.Replace, Step: c.old, Machine: ref("old"), Selection: selection},
			record.Marker{Operation: model.Replace, Step: c.sibling, Machine: ref("sibling"), Selection: selection})
		entries := []Entry{{ref("old"), state.Set.Ref, c.done}, {ref("sibling"), state.Set.Ref, c.done}}
		if spent, _ := (Batch{Operation: model.Replace, Selection: c.run}).spent(state.Snapshot, entries); len(spent) != c.spent {
			t.Errorf("%s: got %v", name, spent)
		}
	}
}

func TestResumedSelectionTakesWhatItLostButNoSuccessor(t *testing.T) {
	batch := []record.Marker{{Machine: ref("old"), Successor: ref("next"), Started: started, At: started.Add(time.Hour)}}
	for name, c := range map[string]struct {
		age  time.Duration
		want bool
	}{"unmarked": {time.Hour, true}, "old": {time.Hour, false}, "next": {time.Hour, false}, "younger": {-time.Minute, false}} {
		if got := LeftOut(&facts.Machine{Ref: ref(name), Created: started.Add(-c.age)}, batch); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
