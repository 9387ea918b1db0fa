package preflight

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var setShort = &check{
	id:          "set-short",
	summary:     "A MachineSet has fewer working Machines than it wants",
	explanation: "In `doctor`, a warning that says why. Info while all that it lacks is on its way.",
	fleet: func(s *scope) {
		if len(s.Machines) > 0 {
			s.require(nil, facts.EvidenceSets)
		}
		for _, set := range s.Sets {
			concerned := !s.judging() || slices.ContainsFunc(s.targets, func(m *facts.Machine) bool { return s.Set(m.Owner) == set })
			wantsSome := set.UID != "" && set.Replicas+set.Owed > 0 && !isDeleting(s.Snapshot, set.Ref)
			if concerned && wantsSome && s.require(nil, facts.EvidenceMachines, facts.EvidenceNodes) {
				reportShortfall(s, set)
			}
		}
	},
}

func isDeleting(s *facts.Snapshot, object model.Ref) bool {
	return slices.ContainsFunc(s.Witnesses, func(w *facts.Witness) bool { return w.Ref == object && !w.DeletedAt.IsZero() })
}

// shortfall is one reason why a set lacks working Machines.
type shortfall struct {
	why     string
	passing bool
}

func reportShortfall(s *scope, set *facts.Set) {
	working, members := machineset.Working(s.Snapshot, set), machineset.Members(s.Snapshot, set)
	wanted := set.Replicas + set.Owed
	if working >= wanted {
		return
	}
	var reasons []shortfall
	if absent := set.Replicas - len(members); absent > 0 {
		reasons = append(reasons, whyAbsent(s.Snapshot, set, absent))
	}
	if set.Owed > 0 {
		reasons = append(reasons, shortfall{why: fmt.Sprintf("%d not passed on by its MachineDeployment", set.Owed)})
	}
	for _, m := range members {
		if !nodes.Ready(s.Nodes[m.Node]) {
			reasons = append(reasons, whyNotWorking(s.Snapshot, m))
		}
	}
	var all []string
	passing := true
	for _, reason := range reasons {
		all, passing = append(all, reason.why), passing && reason.passing
	}
	_, related := listMachines(members)
	finding := s.report(severityNow(s.proposal, passing), set.Ref, "This set wants %s and has %d working: %s.",
		text.Count(wanted, "Machine"), working, text.List(all)).about(related...)
	if !passing && len(members) < set.Replicas {
		finding.fix("See what its controller says", s.CLI.On("describe", set.Ref))
	}
}

func whyAbsent(s *facts.Snapshot, set *facts.Set, absent int) shortfall {
	subject := fmt.Sprintf("%d not created", absent)
	switch {
	case set.Idle != "":
		return shortfall{why: subject + ", since the set is " + set.Idle}
	case s.Controller.Down != "":
		return shortfall{why: subject + ", since the controller is down"}
	case set.Trouble != "":
		return shortfall{why: subject + " (" + text.Clip(set.Trouble) + ")"}
	}
	for _, m := range s.Machines {
		if m.Deletion == nil || s.Set(m.Owner) != set {
			continue
		}
		if age := s.Time.Sub(m.Deletion.RequestedAt); m.API.ReplacesAfterDeletion || age < time.Minute {
			return shortfall{subject + " while " + m.Name + " is deleting", age < drain.JoinAllowance(m)}
		}
	}
	return shortfall{why: subject}
}

func whyNotWorking(s *facts.Snapshot, m *facts.Machine) shortfall {
	switch node := s.Nodes[m.Node]; {
	case m.Error != "":
		return shortfall{why: m.Name + " has failed"}
	case nodes.Unlinked(s, m) != nil:
		return shortfall{m.Name + " is not linked to its Node", !isOverdue(s, m)}
	case m.Node == "" && !m.HasInstance():
		return shortfall{m.Name + " has no instance", !isOverdue(s, m) && complaintOf(s, m) == nil}
	case m.Node == "":
		return shortfall{m.Name + " has not joined", !isOverdue(s, m)}
	case node == nil:
		return shortfall{why: m.Name + " has lost its Node"}
	default:
		return shortfall{m.Name + " is not ready", isTransient(s, m, node)}
	}
}
