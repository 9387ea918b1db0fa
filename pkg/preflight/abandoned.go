package preflight

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var operationAbandoned = &check{
	id:      "operation-abandoned",
	summary: "A `replace` or `--scale-down` was left half-way",
	explanation: "One finding for each command: how many are done, by whom, why, and the command that resumes it from any computer. " +
		"A warning once it has stopped, and info while it runs or may. " +
		"Also a warning for a Node that still has a taint or cordon from an interrupted run.",
	fleet: func(s *scope) {
		s.require(nil, facts.EvidenceSets)
		marked := map[string]bool{}
		for _, set := range s.Sets {
			for _, marker := range record.Markers(set) {
				marked[marker.Machine.UID], marked[marker.Successor.UID] = true, true
				if marker.Step == "" && (!s.judging() || slices.Contains(s.intent.Targets, marker.Machine)) {
					reportStrayMarker(s, set, marker)
				}
			}
		}
		for _, roll := range machineset.Rolls(s.Snapshot) {
			reportRoll(s, roll)
		}
		reportSteering(s)
		for _, m := range s.Machines {
			unmarked := m.Deletion == nil && !marked[m.UID]
			if unmarked && s.concerns(m) {
				reportUnmarked(s, m)
			}
		}
	},
}

// reportUnmarked is for what a run has left on a Machine of which its set says nothing.
func reportUnmarked(s *scope, m *facts.Machine) {
	ours := machineset.OurAnnotations(m)
	operation, _, held := record.HookOf(m)
	switch {
	case m.Detached && s.Unread(facts.EvidenceSets, "") == "":
		s.report(model.Warning, m.Ref, "A replace took this Machine out of MachineSet %s, which is gone since. Nothing else will remove it.",
			m.Owner.Name).offer(deleteOption(s.Snapshot, "Delete it", m.Ref))
	case held:
		s.report(model.Warning, m.Ref, "A %s put a hook on this Machine and stopped there. Any deletion of it would wait for that hook.", operation).
			offer(callOffOption(s.Snapshot, m))
	case len(ours) > 0:
		s.report(model.Warning, m.Ref, "A scale-down annotated this Machine and stopped there. It goes first whenever its set shrinks.").
			offer(callOffOption(s.Snapshot, m), deleteOption(s.Snapshot, "Finish it", m.Ref, "--scale-down"))
	}
}

// callOffOption is no option for a Machine that is deleting, or that no run has marked to go. m may be nil.
func callOffOption(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	if m == nil || m.Deletion != nil {
		return remedy.Option{}
	}
	keys := machineset.OurAnnotations(m)
	if _, _, held := record.HookOf(m); held {
		keys = append(keys, record.HookKey)
	}
	if len(keys) == 0 {
		return remedy.Option{}
	}
	return unannotate(s, remedy.Safe("Call it off"), m.Ref, m.Annotations, keys...)
}

// inProgress is true while an operation has good reason to be waiting.
func (s *proposal) inProgress(marker record.Marker) bool {
	age, old, successor := s.Time.Sub(marker.At), s.Machine(marker.Machine), s.Machine(marker.Successor)
	switch {
	case old != nil && old.Deletion != nil && old.Annotations[record.HookKey] != "":
		return s.Time.Sub(old.Deletion.RequestedAt) < time.Minute
	case old != nil && old.Deletion != nil:
		return age < 2*time.Hour
	case marker.Surged() && successor != nil && successor.Error == "" && !rollout.CanTakeOver(s.Snapshot, successor, old):
		return age < drain.JoinAllowance(successor)
	}
	return age < time.Minute
}

// reportStrayMarker is for one that cannot be read, or whose own set is gone.
func reportStrayMarker(s *scope, set *facts.Set, marker record.Marker) {
	bearer := set.Ref
	if set.CountOwner != nil {
		bearer = set.CountOwner.Ref
	}
	message := "This MachineSet carries an operation marker that cannot be read."
	if marker.Set != "" {
		message = fmt.Sprintf("A %s of %s was left half-way, and its MachineSet %s is gone. %s %s may keep a replica that was added for it.",
			marker.Operation, marker.Machine.Name, marker.Set, bearer.Kind, bearer.Name)
	}
	s.report(model.Warning, set.Ref, "%s", message).
		offer(unannotate(s.Snapshot, remedy.Safe("Check its replicas, then remove the marker"), bearer, set.Annotations, marker.Key()))
}

var stepWords = map[record.Step]string{
	record.Queued:      "has not started on this Machine",
	record.Grown:       "has grown the set by one",
	record.RollingBack: "is taking back a successor",
	record.Detached:    "has taken this Machine out of the set, so that a successor comes",
	record.Held:        "has deleted this Machine, and has yet to shrink the set",
	record.Shrunk:      "has shrunk the set",
	record.Verified:    "waits for the deletion of this Machine to end",
}

// reportMarker is for a command on one Machine.
func reportMarker(s *scope, entry machineset.Entry) {
	marker, set := entry.Marker, entry.Set
	if marker.Removed() && s.Machine(marker.Machine) == nil {
		reportLastStep(s, entry)
		return
	}
	if !marker.Begun() && s.Machine(marker.Machine) == nil {
		const message = "Something else removed %s before its %s, so this set may not have shrunk."
		s.report(model.Warning, set.Ref, message, marker.Machine.Name, marker.Operation).
			fix("Check its size, and remove the note", operationCommand(s.Snapshot, marker.Operation, nil, marker.Machine))
		return
	}
	state, active := stepWords[marker.Step], s.inProgress(marker)
	if m := s.Machine(marker.Machine); m != nil {
		mark := record.SteeringOf(s.Nodes[m.Node])
		active = active || mark != nil && nodes.LiveRuns(s.Snapshot)[mark.Run]
	}
	var callOff remedy.Option
	if !marker.Begun() {
		callOff = callOffOption(s.Snapshot, s.Machine(marker.Machine))
	}
	if callOff.Applies() {
		state = "has marked this Machine to go first"
	}
	verdict := "and was left there"
	if active {
		verdict = "and may still be running"
	}
	resume := remedy.Destructive("If nobody is running it, resume it; this deletes the instance and its local data",
		operationCommand(s.Snapshot, marker.Operation, marker.ResumeFlags(), marker.Machine))
	var abort remedy.Option
	if marker.Operation == model.Replace && !marker.Removed() {
		abort = remedy.Destructive("Back out; a successor that is not Ready goes, with its instance and local data",
			s.CLI.OnMachine("replace", marker.Machine, "--abort"))
	}
	message := fmt.Sprintf("A %s in MachineSet %s %s, %s.", marker.Operation, set.Name, state, verdict)
	s.report(either(active, model.Info, model.Warning), marker.Machine, "%s", marker.After(message, "Requested")).
		about(set.Ref).offer(callOff, resume, abort)
}

// reportLastStep is for a Machine that is gone, before its run has seen that the set lost no other.
func reportLastStep(s *scope, entry machineset.Entry) {
	message := fmt.Sprintf("A %s has removed %s. Only its last look at this set is left.", entry.Operation, entry.Machine.Name)
	s.report(model.Info, entry.Set.Ref, "%s", entry.After(message, "Requested")).
		fix("Finish it, which deletes nothing", operationCommand(s.Snapshot, entry.Operation, entry.ResumeFlags(), entry.Machine))
}

func reportSteering(s *scope) {
	inRoll := machineset.InRoll(s.Snapshot)
	for _, node := range nodes.Abandoned(s.Snapshot) {
		m := s.MachineOn(node.Name)
		if m == nil || !s.concerns(m) || inRoll[m.Ref] {
			continue
		}
		mark, steps := "taint", []string{}
		if i := slices.IndexFunc(node.Spec.Taints, record.IsLeavingTaint); i >= 0 {
			untaint := removeItem("/spec/taints", i, "/key", record.LeavingTaint.Key)
			steps = append(steps, s.WorkloadCLI.On("patch", model.NodeRef(node.Name), untaint...))
		}
		if record.SteeringOf(node).Cordoned {
			mark, steps = "cordon", append(steps, setCordon(s.Snapshot, node.Name, false))
		}
		steps = append(steps, s.WorkloadCLI.On("annotate", model.NodeRef(node.Name), record.SteeringKey+"-"))
		s.report(model.Warning, m.Ref, "Its node still has a %s from an interrupted run, so pods avoid it.", mark).
			about(model.NodeRef(node.Name)).fix("Take it back, as the next delete or replace would", steps...)
	}
}

// describeAbort takes the place of every check, since no target is deleted.
func describeAbort(s *scope, m *facts.Machine) {
	set := s.Set(m.Owner)
	marker := machineset.MarkerOf(set, m.Ref)
	if marker == nil || marker.Operation != model.Replace || marker.Removed() {
		return
	}
	switch successor := machineset.SuccessorOf(s.Snapshot, set, *marker); {
	case !marker.Begun():
		s.report(model.Info, m.Ref, "Its replace has not begun, so only its marker is removed.").about(set.Ref)
	case m.Deletion != nil:
		s.report(model.Warning, m.Ref, "It is being deleted already, which cannot be taken back.").about(set.Ref)
	case successor == nil:
		s.report(model.Info, m.Ref, "MachineSet %s goes back to its size. A successor that is not Ready is deleted.", set.Name).about(set.Ref)
	case nodes.Ready(nodes.Of(s.Snapshot, successor)):
		s.report(model.Warning, m.Ref, "Its successor %s is Ready, and so is kept. You keep one extra Machine.", successor.Name).
			about(successor.Ref)
	default:
		s.report(model.Info, m.Ref, "Its successor %s is not Ready, and is deleted. MachineSet %s goes back to its size.",
			successor.Name, set.Name).about(successor.Ref)
	}
}
