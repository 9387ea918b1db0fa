package preflight

import (
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var hostsController = &check{
	id:      "hosts-controller",
	summary: "The Machine runs the controller that is to delete it",
	explanation: "A warning: the controller evicts itself, and deletions pause until its successor holds the lease. " +
		"Such a Machine is deleted last. " +
		"An error if the controller would have nowhere to go, or on OpenShift 4.1, whose controller refuses. `doctor` shows where it runs, as info.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		if m.Node == "" || !s.require(m, facts.EvidenceController) || !s.runsController(m) {
			return
		}
		if s.Cluster.Version == "" {
			s.relyOn(m, facts.EvidenceIdentity)
		}
		pod := podRef(s.Controller.Pod)
		switch {
		case refusesOwnHost(s.Snapshot):
			s.report(model.Error, m.Ref, "This Machine runs the Machine controller, pod %s. "+
				"On OpenShift %s the controller refuses to delete its own host, and says so only in its log.", pod.Path(), s.Cluster.Version).
				about(pod).offer(moveController(s.Snapshot, m))
		case s.require(m, facts.EvidenceNodes) && controllerStranded(s.proposal, m):
			s.report(model.Error, m.Ref, "This Machine runs the Machine controller, pod %s, and no other node can take it. "+
				"It would evict itself, and then nothing could finish this deletion or any other.", pod.Path()).
				about(pod).fix("Uncordon, repair or add another control-plane node first")
		default:
			s.report(model.Warning, m.Ref, "This Machine runs the Machine controller, pod %s. It will move to another node, "+
				"and deletions pause until it has the lease again, for up to 3 minutes.", pod.Path()).about(pod).offer(moveController(s.Snapshot, m))
		}
	},
	fleet: func(s *scope) {
		if i := slices.IndexFunc(s.Machines, s.runsController); i >= 0 && !s.judging() {
			pod := podRef(s.Controller.Pod)
			s.report(model.Info, s.Machines[i].Ref, "The Machine controller runs here, in pod %s.", pod.Path()).about(pod)
		}
	},
}

func (s *proposal) runsController(m *facts.Machine) bool {
	return m.Node != "" && s.Controller.Node == m.Node
}

func refusesOwnHost(s *facts.Snapshot) bool {
	return strings.HasPrefix(s.Cluster.Version, "4.1.") || strings.HasPrefix(s.Cluster.Version, "4.0.")
}

func moveController(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	move := setCordon(s, m.Node, true) + " && " + s.CLI.On("delete", podRef(s.Controller.Pod))
	return remedy.Disruptive("Move the controller to another node first; all deletions pause until it has the lease again", move).
		UndoneBy(setCordon(s, m.Node, false))
}

func controllerStranded(s *proposal, m *facts.Machine) bool {
	for _, d := range s.prediction().On(m) {
		if d.Pod.UID == s.Controller.Pod.UID && slices.Contains([]drain.Fate{drain.Moves, drain.AwaitsNode, drain.NoRoom, drain.Returns}, d.Fate) {
			return d.Fate == drain.NoRoom || d.Fate == drain.Returns
		}
	}
	// Its pod could not be placed, so settle for a node of the same kind.
	for name, node := range s.Nodes {
		if !s.prediction().Leaving(name) && nodes.Ready(node) && !node.Spec.Unschedulable && nodes.ControlPlane(node) == m.ControlPlane() {
			return false
		}
	}
	return true
}

var controllerDown = &check{
	id:      "controller-down",
	summary: "No Machine controller is working",
	explanation: "A warning. Its pod is missing or not ready, or its lease has run out. Files without a Lease are judged by the pod and its log. " +
		"A deletion is accepted, and then waits for the controller. `doctor` says the same of Cluster API's providers.",
	target: reportControllerDown,
	fleet: func(s *scope) {
		if !s.judging() && len(s.Machines) > 0 {
			reportControllerDown(s, nil)
		}
		for _, p := range providersInUse(s.Snapshot, s.subjects()) {
			if p.Down != "" && s.Time.Sub(p.Pod.CreationTimestamp.Time) >= briefOutage {
				s.report(model.Warning, p.Deployment, "Provider %s is down: %s. Nothing happens to its objects until it is back.", p.Label, p.Down).
					fix("Find out what ails its pod", s.CLI.On("describe", podRef(p.Pod)), s.CLI.On("logs", p.Deployment, "--tail=100"))
			}
		}
	},
}

func reportControllerDown(s *scope, m *facts.Machine) {
	if s.Controller.Down == "" {
		if s.require(m, facts.EvidenceController) && s.Offline && !s.Controller.Leased {
			s.require(m, facts.EvidenceLog)
		}
		return
	}
	object := controllerRef(s.Snapshot)
	if m != nil {
		object = m.Ref
	}
	s.report(model.Warning, object, "The Machine controller is down: %s. Nothing happens to any Machine until it is back.", s.Controller.Down).
		offer(reviveController(s.Snapshot)...)
}

func reviveController(s *facts.Snapshot) []remedy.Option {
	if pod := s.Controller.Pod; pod != nil {
		return one(remedy.Safe("Find out what ails its pod", s.CLI.On("describe", podRef(pod)), controllerLog(s)))
	}
	return []remedy.Option{
		remedy.Safe("See why its Deployment has no pod", s.CLI.On("describe", controllerRef(s))),
		remedy.Disruptive("If it was scaled down and may run again, scale it up; every pending deletion then goes on",
			s.CLI.On("scale", controllerRef(s), "--replicas=1")).UndoneBy(s.CLI.On("scale", controllerRef(s), "--replicas=0")),
	}
}
