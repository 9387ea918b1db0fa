package preflight

import (
	"cmp"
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

// ControlPlaneProgress says what a control plane waits for, once its owner is to replace a Machine that has gone.
func ControlPlaneProgress(snapshot *facts.Snapshot, gone *facts.Machine) facts.Progress {
	c := planeWait(snapshot, gone)
	p := facts.Progress{Why: c.message}
	p.Cause = newFinding(controlPlaneReplacement.id, either(c.lasting, model.Warning, model.Info), gone.Ref, c.message)
	draft{&p.Cause}.about(c.related...).offer(c.options...)
	return p
}

func planeWait(s *facts.Snapshot, gone *facts.Machine) *cause {
	newest := quorum.Newest(s)
	short := gone.ServesAPI() && s.ControlPlane.Replicas > 0 && !quorum.Surplus(s, gone)
	if newest == nil || short || s.ControlPlane.Scaling != "" {
		return ownerSays(s, gone)
	}
	node := s.Nodes[newest.Node]
	look := one(askDoctor(s, newest))
	switch {
	case newest.Error != "":
		return &cause{message: "Successor " + newest.Name + " has failed: " + text.Clip(newest.Error) + ".", options: look, lasting: true}
	case !nodes.Ready(node) && !newest.Nodeless:
		overdue := s.Time.Sub(newest.Created) > drain.JoinAllowance(newest)
		return &cause{message: "Successor " + newest.Name + " has no Ready node yet.", options: look, lasting: overdue}
	}
	if lost, stuck := succession.StuckWithoutMachine(s); stuck {
		return removalWait(s, lost)
	}
	joined := quorum.Healthy(s, quorum.MemberOf(s, newest)) && !slices.Contains(s.ControlPlane.Rollout.Bare, newest.Node)
	switch {
	case joined && !quorum.Settled(s) && !anyDead(s):
		return rolloutWait(s, "Successor "+newest.Name+" has joined.")
	case joined && quorum.AwaitedAPIServer(s) != "":
		return apiServerWait(s, newest.Node)
	}
	message := "Successor " + newest.Name + " is up, but etcd is not whole yet."
	if len(newest.Ailments) > 0 {
		message = "Successor " + newest.Name + " is up, but has " + newest.Ailments[0] + "."
	}
	return quoteOperator(s, &cause{
		message: message,
		options: one(remedy.Safe("Read etcd's status", etcdStatus(s, gone.Ref))),
		lasting: node != nil && s.Time.Sub(nodes.Since(node)) > joinPatience,
	})
}

// ownerSays is for the time before there is a successor.
func ownerSays(s *facts.Snapshot, gone *facts.Machine) *cause {
	plane := s.ControlPlane
	c := &cause{
		message: plane.Manager.Kind + " " + plane.Manager.Name + " has yet to make a successor.",
		options: one(remedy.Safe("Read what it reports", s.CLI.On("describe", cmp.Or(plane.Manager, gone.Owner)))),
	}
	if obstacle := quorum.ObstacleTo(s, gone); obstacle != nil {
		c = obstacleWait(s, obstacle)
	} else if plane.Idle != "" {
		c.message, c.lasting = c.message+" It is "+text.Clip(plane.Idle)+".", true
	}
	if plane.Scaling != "" {
		c.message += " It says: " + oneLine(plane.Scaling) + "."
	}
	return c
}
