package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
				plane.Manager.Kind, text.Clip(plane.Idle)).fix("Fix what it reports", s.CLI.On("describe", plane.Manager))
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
			finding := s.report(severity, plane.Manager, "etcd is not known to be healthy: %s", text.Clip(plane.Message))
			if severity != model.Info {
				finding.fix("See what its owner has tried", lookInto(s.Snapshot, plane.Manager)...)
			}
		}
		return
	}
	if why := whyUnconfirmed(s.Snapshot, down); why != "" && len(down) == count.Voters-count.Survivors {
		object := etcdObject(s.Snapshot, down)
		s.report(severityNow(s.proposal, etcdRecovering(s.Snapshot, count, down, missing)), object, "etcd is not known to be healthy: %s", why).
			fix("Read what its owner says, and delete no control-plane Machine meanwhile", lookInto(s.Snapshot, object)...)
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
	finding := s.report(severity, etcdObject(s.Snapshot, down), "%s%s", message, describeMembership(s.Snapshot, count))
	for _, node := range down {
		if m := s.MachineOn(node); m != nil {
			finding.about(m.Ref)
		}
	}
	if severity != model.Info {
		finding.offer(mendEtcd(s.Snapshot, finding.Object, down, missing)...)
	}
}

// describeMembership says, after a space, which members are going or have no Machine; empty if that is nothing to worry about.
func describeMembership(s *facts.Snapshot, count quorum.Count) (words string) {
	leaving := slices.DeleteFunc(slices.Clone(s.Machines), func(m *facts.Machine) bool { return m.Deletion == nil || !quorum.Votes(s, m) })
	if names, _ := listMachines(leaving); len(leaving) > 1 && count.Voters-len(leaving) < count.Needed() {
		words += " " + names + " are being deleted at once, which leaves less than a majority: take a backup, and lift no hook or finalizer."
	}
	if strangers := s.ControlPlane.Strangers; len(strangers) > 0 {
		words += " No Machine has member " + text.List(strangers) + "."
	}
	return words
}

// whyUnconfirmed is empty unless all these members only count as down for want of a word on them.
func whyUnconfirmed(s *facts.Snapshot, down []string) string {
	all := func(is func(*facts.Snapshot, string) bool) bool {
		return len(down) > 0 && !slices.ContainsFunc(down, func(node string) bool { return !is(s, node) })
	}
	switch {
	case all(isUnconfirmed):
		return "its owner cannot inspect the member on " + text.List(down) + ". " +
			"Nothing says that its pod or its Node is down, so the controller may be unable to reach etcd."
	case all(awaitsCertificate) && len(s.ControlPlane.Unhealthy) == 0 && !s.ControlPlane.NoQuorum:
		return "the kubelets of " + text.List(down) + " run, and cannot report until their certificate requests are approved."
	}
	return ""
}

func awaitsCertificate(s *facts.Snapshot, node string) bool {
	return slices.ContainsFunc(s.JoinRequests, func(r facts.JoinRequest) bool {
		return r.Node == node && !r.Serving && s.Time.Sub(r.Created) < abandonedRequest
	})
}

// isUnconfirmed is true of a member that its owner cannot inspect, on a Node that is ready.
func isUnconfirmed(s *facts.Snapshot, node string) bool {
	m := s.MachineOn(node)
	if node == "" || m == nil || !nodes.Ready(s.Nodes[node]) {
		return false
	}
	says := func(subject string) bool {
		return slices.ContainsFunc(quotesAbout(s, m), func(q quote) bool { return strings.HasPrefix(q.Subject, subject) })
	}
	return says("EtcdMemberHealthy is Unknown") && !says("EtcdPodHealthy is False")
}

// addSurplus adds to a finding about the control plane's owner that it has too many Machines, although all have long joined.
func addSurplus(s *facts.Snapshot, finding draft) {
	plane := s.ControlPlane
	masters := slices.DeleteFunc(slices.Clone(s.Machines), func(m *facts.Machine) bool { return !m.HoldsEtcd() || m.Deletion != nil })
	unjoined := slices.ContainsFunc(masters, func(m *facts.Machine) bool { return m.Node == "" })
	if plane.Replicas == 0 || len(masters) <= plane.Replicas || unjoined || masters[0].Infra == nil {
		return
	}
	oldest := slices.MinFunc(masters, func(a, b *facts.Machine) int { return a.Created.Compare(b.Created) })
	finding.add(fmt.Sprintf("It has %s and wants %d, so a scale-down has not ended. The oldest is %s.",
		text.Count(len(masters), "Machine"), plane.Replicas, oldest.Name))
	finding.offerLast(remedy.Safe("List etcd's members. If one Machine is no longer a member and the rest are healthy, delete that one"))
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
		m, node := s.MachineOn(name), s.Nodes[name]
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
	if m := s.MachineOn(down[0]); m != nil {
		return m.Ref
	}
	return model.NodeRef(down[0])
}
