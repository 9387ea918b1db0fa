package follow

import (
	"cmp"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// stageIDs are what programs wait on, so none may change.
var stageIDs = map[facts.Stage]string{
	facts.StageAccepted:         "accepted",
	facts.StagePreDrainHook:     "pre-drain-hooks",
	facts.StageDrain:            "drain",
	facts.StageVolumes:          "volumes",
	facts.StagePreTerminateHook: "pre-terminate-hooks",
	facts.StageInstance:         "instance",
	facts.StageBootstrap:        "bootstrap",
	facts.StageNode:             "node",
	facts.StageFinalizers:       "finalizers",
}

// steps turns stages into events. A watch can miss stages, so it reports all that lie behind the one it sees.
type steps struct {
	report *progress.Reporter
	// first is the Machine before the deletion took its hooks and its pods.
	first    *facts.Machine
	drains   bool
	stage    facts.Stage
	entered  time.Time
	cordoned bool
	pods     int
	last     model.Event
	// terminated is true once that is proven.
	terminated bool
}

func newSteps(report *progress.Reporter, s *facts.Snapshot, m *facts.Machine, intent model.Intent) *steps {
	nodeIsGone := s.Nodes[m.Node] == nil && s.Unread(facts.EvidenceNodes, "") == ""
	st := &steps{report: report, first: m, entered: time.Now(), drains: drain.Drains(m, intent) && !nodeIsGone}
	if m.Deletion != nil {
		st.stage = m.Deletion.Stage
	}
	for _, pod := range s.Pods {
		if m.Node != "" && pod.Spec.NodeName == m.Node && drain.Action(m, pod) != facts.DrainSkip {
			st.pods++
		}
	}
	return st
}

func instanceOf(m *facts.Machine) string { return "instance " + cmp.Or(m.Instance.ID, "of "+m.Name) }

// advance shows the stage under way. orderly is false once an instance is left behind, when a later stage says nothing about the earlier ones.
func (st *steps) advance(s *facts.Snapshot, m *facts.Machine, p facts.Progress, orderly bool) {
	if m.Drain.Skipped != "" && st.stage <= facts.StageDrain {
		st.drains = false
	}
	if p.Stage > st.stage {
		if orderly {
			st.pass(p.Stage)
		}
		st.stage, st.entered = p.Stage, time.Now()
	}
	event := model.Event{Kind: model.EventStep, Stage: stageIDs[st.stage], Message: st.describeStage()}
	if st.stage == facts.StageDrain && st.drains {
		event.Message = "Cordoning the node"
		if node := s.Nodes[m.Node]; node == nil || node.Spec.Unschedulable {
			st.cordon()
			st.pods = max(st.pods, p.Pods)
			event.Message, event.Done, event.Total = "Draining", st.pods-p.Pods, st.pods
		}
	}
	if event != st.last {
		st.last = event
		st.report.Emit(event)
	}
}

func (st *steps) describeStage() string {
	switch st.stage {
	case facts.StagePreDrainHook:
		return "Waiting for pre-drain hooks"
	case facts.StageVolumes:
		return "Waiting for volumes to detach"
	case facts.StagePreTerminateHook:
		return "Waiting for pre-terminate hooks"
	case facts.StageInstance:
		return "Terminating " + instanceOf(st.first)
	case facts.StageBootstrap:
		return "Removing the bootstrap configuration"
	case facts.StageNode:
		return "Removing the node"
	case facts.StageFinalizers:
		return "Waiting for finalizers"
	}
	return "Waiting for the controller"
}

func (st *steps) cordon() {
	if !st.cordoned {
		st.cordoned = true
		st.report.Done("Node %s cordoned", st.first.Node)
	}
}

// pass reports the stages from the current one up to, but not including, until.
func (st *steps) pass(until facts.Stage) {
	awaitsHooks := st.drains || !st.first.API.SkipDrainSkipsHooks
	removesNode := st.drains || !st.first.API.MayLeaveNode
	for stage := st.stage; stage < until; stage++ {
		hooked := slices.ContainsFunc(st.first.Hooks, func(h facts.Hook) bool { return h.Stage == stage && !h.Ours })
		switch {
		case stage == facts.StagePreDrainHook && hooked && awaitsHooks:
			st.report.Done("Pre-drain hooks lifted")
		case stage == facts.StageDrain:
			st.passDrain()
		case stage == facts.StagePreTerminateHook && hooked:
			st.report.Done("Pre-terminate hooks lifted")
		case stage == facts.StageInstance && st.terminated:
			st.report.Done("Terminated %s", instanceOf(st.first))
		case stage == facts.StageNode && st.first.Node != "" && removesNode:
			st.report.Done("Node removed")
		}
	}
}

func (st *steps) passDrain() {
	switch {
	case !st.drains:
		st.report.Done("Drain skipped")
	case st.first.Drain.Timeout > 0:
		st.report.Done("Drain ended")
	default:
		st.cordon()
		st.report.Done("Node drained (%s)", text.Count(st.pods, "pod"))
	}
}

func (st *steps) end(orderly bool) {
	if orderly {
		st.pass(facts.StageFinalizers)
	}
	st.report.Done("Machine gone")
}
