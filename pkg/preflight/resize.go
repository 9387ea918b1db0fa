package preflight

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/checkid"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// setToResize returns the set that has yet to part with m, or nil.
// One that is rolling out gets back a replica that was added for m in any case.
func setToResize(s *scope, m *facts.Machine) *facts.Set {
	if !s.resizesSet() || m.ControlPlane() || m.Deletion != nil || !s.require(m, facts.EvidenceSets) {
		return nil
	}
	set := s.Set(m.Owner)
	marker := machineset.MarkerOf(set, m.Ref)
	if marker == nil || !marker.Begun() {
		return set
	}
	if marker.Step == record.Grown && !set.Rolling {
		return set
	}
	return nil
}

// getsSuccessorFirst is true of a target of a replace, unless that target is itself a successor that is being withdrawn.
func getsSuccessorFirst(s *proposal, m *facts.Machine) bool {
	return s.intent.Operation == model.Replace && !slices.Contains(s.intent.Withdrawn, m.Ref)
}

func wayOf(s *proposal, set *facts.Set, m *facts.Machine) machineset.Way {
	if getsSuccessorFirst(s, m) {
		return machineset.WayOf(s.Snapshot, set, m, model.Replace)
	}
	return machineset.WayToShrink(set, m)
}

var scaleDownAmbiguous = &check{
	id:      checkid.ScaleDownAmbiguous,
	summary: "Shrinking the set might remove another Machine",
	explanation: "An error for `--scale-down` and `replace` in a set that is idle, or not at its wanted size. " +
		"For `--scale-down` on OpenShift, also beside a sibling that the set might take instead: one that has failed, is annotated for deletion, " +
		"or is a year old under policy Oldest before 4.14. " +
		"For `replace` on Cluster API, also beside a deleting sibling, which holds the successor's place.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		set := setToResize(s, m)
		if set == nil {
			return
		}
		ageMayDecide := set.OldestFirst && wayOf(s.proposal, set, m) == machineset.ByAnnotation
		if ageMayDecide && s.Cluster.Version == "" {
			s.relyOn(m, facts.EvidenceIdentity)
		}
		_, exempt := listMachines(s.earlier(m))
		exempt = append(exempt, machineset.Interchangeable(s.Snapshot, s.intent)...)
		for _, hazard := range hazardsOf(s.proposal, set, m, exempt) {
			if s.intent.Operation == model.Replace && hazard.Sibling != nil && machineset.CameOfGrowth(set, hazard.Sibling) {
				continue // a failed successor of this operation, which takes it back
			}
			if s.intent.Operation == model.Replace && hazard.Sibling == nil && awaitsGrowth(s.Snapshot, set) {
				continue // the check before the shrink sees the set at its size
			}
			if hazard.Sibling != nil && hazard.Sibling.Deletion != nil {
				reportDeletingSibling(s, m, set, hazard)
				continue
			}
			doubt := "Shrinking MachineSet %s might not remove this Machine: %s."
			if wayOf(s.proposal, set, m) == machineset.ByDetaching {
				doubt = "MachineSet %s might not make a successor: %s."
			}
			finding := s.report(model.Error, m.Ref, doubt, set.Name, hazard.Reason)
			switch sibling := hazard.Sibling; {
			case sibling == nil:
				finding.about(set.Ref).fix("Wait until the set is at its wanted size, or see why it is not", s.CLI.On("describe", set.Ref))
			case sibling.Error != "":
				finding.about(sibling.Ref).offer(deleteOption(s.Snapshot, "Delete the failed Machine first", sibling.Ref))
			case len(machineset.Annotated(sibling)) == 0:
				change := remedy.Safe("Change the delete policy", setDeletePolicy(s.Snapshot, set, "Random"))
				finding.about(sibling.Ref).offer(change.UndoneBy(setDeletePolicy(s.Snapshot, set, "Oldest")))
			default:
				keep := remedy.Safe("Unless that Machine is meant to go, remove its annotation")
				finding.about(sibling.Ref).offer(unannotate(s.Snapshot, keep, sibling.Ref, sibling.Annotations, machineset.Annotated(sibling)...))
			}
		}
	},
}

// awaitsGrowth is true of a sound set that has yet to make the Machines that a replace has asked for.
func awaitsGrowth(s *facts.Snapshot, set *facts.Set) bool {
	members := len(machineset.Members(s, set))
	asked := len(slices.DeleteFunc(record.Markers(set), func(marker record.Marker) bool { return !marker.Surged() }))
	return set.Idle == "" && set.Unscalable == "" && set.Size()-asked <= members && members < set.Size()
}

// hazardsOf adds, before a growth, a deleting Machine that would absorb that.
func hazardsOf(s *proposal, set *facts.Set, m *facts.Machine, exempt []model.Ref) []machineset.Hazard {
	hazards := machineset.Hazards(s.Snapshot, set, m, wayOf(s, set, m), exempt)
	marker := machineset.MarkerOf(set, m.Ref)
	begun := marker != nil && marker.Begun()
	if counted := machineset.Counted(s.Snapshot, set); len(hazards) == 0 && len(counted) > 0 && getsSuccessorFirst(s, m) && !begun {
		reason := counted[0].Name + " is being deleted and still counts as a replica, so no successor would come"
		return []machineset.Hazard{{Sibling: counted[0], Reason: reason}}
	}
	return hazards
}

// reportDeletingSibling lets a replace wait for a Machine that this plugin has had the set give up.
func reportDeletingSibling(s *scope, m *facts.Machine, set *facts.Set, hazard machineset.Hazard) {
	sibling := hazard.Sibling
	if marker := machineset.MarkerOf(set, sibling.Ref); s.intent.Operation == model.Replace && marker != nil && marker.Removed() {
		return
	}
	s.report(model.Error, m.Ref, "Resizing MachineSet %s would not act on this Machine: %s.", set.Name, hazard.Reason).
		about(sibling.Ref).fix("Wait until that Machine has been replaced, or see what holds it", s.CLI.OnMachine("doctor", sibling.Ref))
}

func setDeletePolicy(s *facts.Snapshot, set *facts.Set, policy string) string {
	return s.CLI.On("patch", set.Ref, mergePatch(`{"spec":{"deletePolicy":"`+policy+`"}}`)...)
}

var autoscalerConflict = &check{
	id:      "autoscaler-conflict",
	refuses: true,
	summary: "An autoscaler or a GitOps tool would undo the change of size",
	explanation: "A warning if the set would leave its autoscaler's range, if a GitOps tool manages its replicas, " +
		"or if its size follows the bare-metal hosts or a Hive MachinePool. " +
		"An error outside the range of a HyperShift NodePool, which puts the size back at once, " +
		"and for a `replace` that would raise replicas which a GitOps tool manages. " +
		"Info within the range, where the autoscaler acts only on demand. " +
		"On OpenShift, `replace` changes no size, unless no label can take the Machine out of its set.",
	target: func(s *scope, m *facts.Machine) {
		set := setToResize(s, m)
		if set == nil || wayOf(s.proposal, set, m) == machineset.ByDetaching || slices.Contains(s.intent.Withdrawn, m.Ref) {
			return
		}
		if set.GitOps != "" {
			reportGitOps(s, set, m)
		}
		if set.Autoscaler == nil {
			return
		}
		size := surgedSize(s.proposal, set, m)
		if s.intent.Operation == model.ScaleDown {
			size = set.Size() - 1
			for _, earlier := range s.earlier(m) {
				if setToResize(s, earlier) == set {
					size--
				}
			}
		}
		switch a := set.Autoscaler; {
		case a.Fixed:
			s.report(model.Warning, m.Ref, "The size of MachineSet %s is driven by %s, which will undo this change.", set.Name, a.Name).
				about(set.Ref).fix(a.Instead)
		case size < a.Min || size > a.Max:
			severity := either(a.Clamps, model.Error, model.Warning)
			s.report(severity, m.Ref, "MachineSet %s would have %s, outside the range %d to %d of %s, which may undo this change.",
				set.Name, text.Count(size, "replica"), a.Min, a.Max, a.Name).about(set.Ref).fix("Widen the autoscaler's range first")
		default:
			s.report(model.Info, m.Ref, "MachineSet %s is also sized by %s, which may change it again on demand.", set.Name, a.Name).about(set.Ref)
		}
	},
}

// reportGitOps lets a replace that has begun go on, since that is the quickest way out of the danger.
func reportGitOps(s *scope, set *facts.Set, m *facts.Machine) {
	severity, danger := model.Warning, ""
	suspend := remedy.Safe("Suspend its sync until this is done and Git states the new count")
	marker := machineset.MarkerOf(set, m.Ref)
	if begun := marker != nil && marker.Begun(); s.intent.Operation == model.Replace && !begun {
		severity, danger = model.Error, " If that comes while the successor is up, the set deletes a Machine of its own choice."
		suspend = remedy.Safe("Suspend its sync until this is done, and add --ignore autoscaler-conflict")
	}
	release := remedy.Safe("Take the replicas out of Git")
	if owner := set.CountOwner; owner != nil && set.Annotations[record.GitOpsKey(owner.Pool)] != "" {
		release = remedy.Safe("Take the replicas out of Git, and then remove the note that they were there",
			s.CLI.On("annotate", owner.Ref, record.GitOpsKey(owner.Pool)+"-"))
	}
	s.report(severity, m.Ref, "%s manages the replicas of %s, and will put them back at its next sync.%s",
		set.GitOps, machineset.DescribeCountOwner(set), danger).about(set.Ref).offer(suspend, release)
}

// surgedSize is a set's size while it has this Machine, the others of its step, and their successors. Earlier steps have ended by then.
func surgedSize(s *proposal, set *facts.Set, m *facts.Machine) int {
	size := machineset.SizeAtRest(set)
	for _, marker := range record.Markers(set) {
		if marker.Step == record.Grown && !slices.Contains(s.intent.Targets, marker.Machine) {
			size++
		}
	}
	for _, target := range s.inFlight(m) {
		if s.Set(target.Owner) == set {
			size++
		}
	}
	return size
}
