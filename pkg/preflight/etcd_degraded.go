package preflight

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var etcdDegraded = &check{
	id:      "etcd-degraded",
	summary: "etcd has members down or missing, or nothing sound would replace one",
	explanation: "In `doctor`, a warning that says how many more may fail, and an error without a majority. " +
		"Info while a member's node reboots or a successor is on its way. Also a warning for a Degraded or failing ControlPlaneMachineSet.",
	fleet: func(s *scope) {
		if s.judging() && !slices.ContainsFunc(s.targets, isControlPlane) {
			return
		}
		plane := s.ControlPlane
		if plane.Ailing {
			s.report(model.Warning, plane.Manager, "This %s is %s, so it would replace no control-plane Machine.",
				plane.Manager.Kind, text.Clip(plane.Idle)).fix("Mend what it reports", s.CLI.On("describe", plane.Manager))
		}
		if len(s.Machines) > 0 && s.require(nil, facts.EvidenceEtcd) {
			s.require(nil, facts.EvidenceControlPlane)
		}
		if quorum.Seen(s.Snapshot) {
			reportEtcdHealth(s)
		} else if slices.ContainsFunc(s.Machines, isControlPlane) && s.require(nil, facts.EvidenceNodes, facts.EvidenceControlPlane) {
			s.report(model.Unknown, etcdObject(s.Snapshot, nil), "etcd's members have no Nodes, and their owner does not count the ready ones.")
		}
	},
}

func reportEtcdHealth(s *scope) {
	count, down := quorum.Now(s.Snapshot), quorum.Down(s.Snapshot)
	missing := quorum.Missing(s.Snapshot)
	if plane := s.ControlPlane; count.Survivors == count.Voters && missing == 0 && !plane.NoQuorum {
		if plane.Operator.Name == "" && plane.Message != "" {
			severity := severityNow(s.proposal, s.Time.Sub(plane.Since) < briefOutage)
			s.report(severity, plane.Manager, "etcd is not known to be healthy: %s", text.Clip(plane.Message))
		}
		return
	}
	message := quorum.Describe(s.Snapshot)
	severity := severityNow(s.proposal, etcdRecovering(s.Snapshot, count, down, missing))
	switch spare := count.Survivors - count.Needed(); {
	case s.ControlPlane.Fenced && count.Survivors == 1 && !s.ControlPlane.NoQuorum:
		message += ". The other is meant to carry on alone, with no spare."
	case spare < 0 || s.ControlPlane.NoQuorum:
		severity, message = model.Error, message+". It has lost its majority."
	case spare == 0:
		message += ". No more may fail: one more stops the API."
	default:
		message += fmt.Sprintf(". %d more may fail.", spare)
	}
	if strangers := s.ControlPlane.Strangers; len(strangers) > 0 {
		message += " No Machine has member " + text.List(strangers) + "."
	}
	finding := s.report(severity, etcdObject(s.Snapshot, down), "%s", message)
	for _, node := range down {
		if m := machineOn(s.Snapshot, node); m != nil {
			finding.about(m.Ref)
		}
	}
	if severity != model.Info {
		finding.offer(mendEtcd(s.Snapshot, finding.Object, down, missing)...)
	}
}

func mendEtcd(s *facts.Snapshot, etcd model.Ref, down []string, missing int) []remedy.Option {
	if answer := answerToAnyDeath(s); answer != nil {
		return answer
	}
	options := mendControlPlane(s, nil)
	if missing > 0 && len(down) == 0 {
		options = append(options, restoreMaster(s)...)
	}
	if lost, stuck := succession.StuckWithoutMachine(s); stuck {
		options = append(options, removeMemberOptions(s, lost)...)
	}
	return append(options, remedy.Safe("Read etcd's status", s.CLI.On("describe", etcd)))
}

// etcdRecovering is true if all that etcd lacks is on its way back.
func etcdRecovering(s *facts.Snapshot, count quorum.Count, down []string, missing int) bool {
	coming := slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool {
		return m.HoldsEtcd() && m.Deletion == nil && m.Error == "" && !quorum.Votes(s, m) && s.Time.Sub(m.Created) < 2*drain.JoinAllowance(m)
	})
	lasting := slices.ContainsFunc(down, func(name string) bool {
		m, node := machineOn(s, name), s.Nodes[name]
		switch {
		case node == nil && m == nil: // a member that has yet to start has no name
			return !coming
		case nodes.Ready(node): // its member needs a moment after the node, or restarts by itself
			return s.Time.Sub(nodes.Since(node)) > briefOutage && s.Time.Sub(s.ControlPlane.Since) > briefOutage
		}
		return !isTransient(s, m, node)
	})
	// Cluster API makes the successor only once the old Machine is gone.
	coming = coming || slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool {
		return m.HoldsEtcd() && m.Deletion != nil && m.API.ReplacesAfterDeletion && quorum.Replaced(s, m)
	})
	unnamed := count.Voters-count.Survivors > len(down)
	if lasting {
		return false
	}
	allAccountedFor := missing == 0 && !unnamed
	return coming || allAccountedFor
}

// etcdObject is what manages etcd, or else the Machine concerned.
func etcdObject(s *facts.Snapshot, down []string) model.Ref {
	if manager := cmp.Or(s.ControlPlane.Operator, s.ControlPlane.Manager); manager.Name != "" || len(down) == 0 {
		return cmp.Or(manager, namespaceRef(s))
	}
	if m := machineOn(s, down[0]); m != nil {
		return m.Ref
	}
	return model.NodeRef(down[0])
}
