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
func grown() setState {
	set := &facts.Set{
		Ref: model.Ref{Kind: "MachineSet", Name: "workers", UID: "set"}, Replicas: 3, Selector: labels.Everything(), Annotations: map[string]string{},
	}
	ready := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
	s := &facts.Snapshot{Sets: []*facts.Set{set}, Nodes: map[string]*corev1.Node{"next": ready}}
	for _, name := range []string{"old", "sibling", "next"} {
		s.Machines = append(s.Machines, &facts.Machine{Ref: ref(name), Owner: set.Ref, Node: name})
	}
	marker := record.Marker{
		Operation: model.Replace, Step: record.Grown, Machine: ref("old"), Successor: ref("next"), Members: []string{"old", "sibling"}, Replicas: 3,
	}
	return setState{Reading: observe.Reading{Snapshot: s}, Set: set, Marker: marker, Old: s.Machines[0]}
}

func mark(set *facts.Set, markers ...record.Marker) {
	for _, marker := range markers {
		set.Annotations[marker.Key()] = marker.Encode()
	}
}

func TestNextMoveOfAReplace(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*setState)
		begun  bool
		want   move
	}{
		"the successor is Ready": {func(*setState) {}, true, moveRemove},
		"no marker yet":          {func(s *setState) { s.Marker = record.Marker{} }, false, moveSurge},
		"queued by a scale-down": {
			func(s *setState) { s.Marker = record.Marker{Operation: model.ScaleDown, Step: record.Queued} }, false, moveSurge,
		},
		"shrunk by a scale-down": {
			func(s *setState) { s.Marker = record.Marker{Operation: model.ScaleDown, Step: record.Shrunk} }, false, moveYield,
		},
		"a colleague removed the marker":  {func(s *setState) { s.Marker = record.Marker{} }, true, moveOvertaken},
		"a colleague rolled it back":      {func(s *setState) { s.Marker.Step = record.Queued }, true, moveOvertaken},
		"the Nodes cannot be read":        {func(s *setState) { s.Nodes = nil }, true, moveAwaitSuccessor},
		"a rollout has begun":             {func(s *setState) { s.Set.Rolling, s.Nodes = true, nil }, true, moveRollBack},
		"the successor is cordoned":       {func(s *setState) { s.Nodes["next"].Spec.Unschedulable = true }, true, moveAwaitSuccessor},
		"the successor has failed":        {func(s *setState) { s.Successor().Error = "no capacity" }, true, moveRollBack},
		"the successor is being deleted":  {func(s *setState) { s.Successor().Deletion = &facts.Deletion{} }, true, moveNameSuccessor},
		"the old Machine is gone":         {func(s *setState) { s.Old, s.Successor().Error = nil, "no capacity" }, true, movePreempted},
		"someone lowered the replicas":    {func(s *setState) { s.Set.Replicas = 2 }, true, moveSurgeUndone},
		"the same, with an early marker":  {func(s *setState) { s.Set.Replicas, s.Marker.Replicas = 2, 0 }, true, moveSurgeUndone},
		"someone raised the replicas":     {func(s *setState) { s.Set.Replicas = 4 }, true, moveRemove},
		"the set was shrunk by this one":  {func(s *setState) { s.Marker.Step = record.Shrunk }, true, moveVerifyShrink},
		"the set is giving up the newest": {func(s *setState) { s.Marker.Step = record.RollingBack }, true, moveVerifyRollBack},
		"an early batch has moved on": {func(s *setState) {
			s.Marker.Replicas, s.Marker.Members = 0, []string{"done", "old", "sibling"}
			mark(s.Set, record.Marker{Operation: model.Replace, Step: record.Verified, Machine: ref("done")})
		}, true, moveRemove},
	} {
		state := grown()
		c.change(&state)
		if got := nextMove(model.Replace, state, c.begun); got != c.want {
			t.Errorf("%s: got move %d, want %d", name, got, c.want)
		}
	}
}

// detached is a set of sibling and a Ready successor, with old outside it.
func detached() setState {
	state := grown()
	state.Set.Replicas, state.Old.Detached = 2, true
	state.Marker.Step, state.Marker.Replicas = record.Detached, 0
	return state
}

func TestNextMoveOfAReplaceByDetaching(t *testing.T) {
	deleted := func(s *setState) { s.Old.Deletion = &facts.Deletion{} }
	for name, c := range map[string]struct {
		change func(*setState)
		want   move
	}{
		"the successor is Ready":      {func(*setState) {}, moveRemove},
		"the successor has failed":    {func(s *setState) { s.Successor().Error = "no capacity" }, moveRollBack},
		"someone gave the label back": {func(s *setState) { s.Old.Detached = false }, moveSurgeUndone},
		"killed after the deletion":   {deleted, moveConclude},
		"deleted before its time":     {func(s *setState) { deleted(s); s.Nodes = nil }, movePreempted},
	} {
		state := detached()
		c.change(&state)
		if got := nextMove(model.Replace, state, true); got != c.want {
			t.Errorf("%s: got move %d, want %d", name, got, c.want)
		}
	}
}

func TestSetIsLoweredOnlyForThisOperationsOwnHook(t *testing.T) {
	for owner, want := range map[string]move{"replace of old": moveLower, "replace of sibling": movePreempted, "scale-down of old": movePreempted} {
		state := grown()
		state.Old.Deletion, state.Old.Annotations = &facts.Deletion{}, map[string]string{record.HookKey: owner}
		if got := nextMove(model.Replace, state, true); got != want {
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
		if got := nextMove(model.ScaleDown, state, false); got != moveYield {
			t.Errorf("%s: got move %d", step, got)
		}
	}
}

func TestSuccessorGoesOnlyIfSeenNotToBeReady(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*setState)
		mayGo  bool
	}{
		"Ready":            {func(*setState) {}, false},
		"failed but Ready": {func(s *setState) { s.Successor().Error = "gone" }, false},
		"Ready, not linked": {func(s *setState) {
			s.Nodes["next"].Spec.ProviderID, s.Successor().Instance.ProviderID, s.Successor().Node = "id", "id", ""
		}, false},
		"Nodes unread": {func(s *setState) {
			s.Nodes, s.Gaps = nil, []facts.Gap{{Evidence: facts.EvidenceNodes, Reason: "forbidden"}}
		}, false},
		"no Node": {func(s *setState) { s.Nodes = nil }, true},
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
