// Package life places a Machine on its way from creation to running. Each stage has a proof that ends it, and an allowance.
package life

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
)

// Stage is the first thing that a Machine has yet to get or to become.
type Stage int

// The stages, in order.
const (
	Created Stage = iota
	BootstrapData
	Instance
	PoweredOn
	Certificate
	Node
	Linked
	Configured
	Running
	AtRest
	// Deleting has stages of its own, and Ended, of a Machine that has failed or lost its Node, has checks of its own.
	Deleting
	Ended
)

// Brief is the allowance of a step that a controller takes by itself.
const Brief = 5 * time.Minute

// inPlaceUpdate is the allowance of an update that keeps the Machine.
const inPlaceUpdate = time.Hour

// Place is where a Machine stands.
type Place struct {
	Stage Stage
	// Since is when the stage began. Age and Allowance are counted from then.
	Since          time.Time
	Age, Allowance time.Duration
}

// OnItsWay is true of a stage that is still within its allowance.
func (p Place) OnItsWay() bool { return p.Stage < AtRest && !p.Overdue() }

// Overdue is true of one that has outlasted it.
func (p Place) Overdue() bool { return p.Stage < AtRest && p.Age >= p.Allowance }

// Of needs the Nodes to tell the stages after Node apart.
func Of(s *facts.Snapshot, m *facts.Machine) Place {
	var p Place
	switch {
	case m.Deletion != nil:
		return Place{Stage: Deleting}
	case m.Error != "":
		return Place{Stage: Ended}
	case m.Created.IsZero(), m.Nodeless && m.Node == "" && m.HasInstance():
		return Place{Stage: AtRest}
	case m.Node == "":
		p = beforeLink(s, m)
	default:
		p = afterLink(s, m)
	}
	p.Age = s.Time.Sub(p.Since)
	return p
}

func beforeLink(s *facts.Snapshot, m *facts.Machine) Place {
	allowance := drain.JoinAllowance(m)
	// A condition that flaps would start its stage anew for ever.
	began := func(at time.Time) time.Time {
		if at.Before(m.Created) || at.Sub(m.Created) > allowance {
			return m.Created
		}
		return at
	}
	if node := nodes.Unlinked(s, m); node != nil {
		return Place{Stage: Linked, Since: later(m.Created, node.CreationTimestamp.Time), Allowance: Brief}
	}
	switch requests := Requests(s, m); {
	case m.Joining.LacksData && !m.HasInstance():
		return Place{Stage: BootstrapData, Since: m.Created, Allowance: allowance}
	case m.Phase == "" && !m.HasInstance():
		return Place{Stage: Created, Since: m.Created, Allowance: allowance}
	case !m.HasInstance():
		return Place{Stage: Instance, Since: began(m.Joining.DataAt), Allowance: allowance}
	case len(requests) > 0 && s.Time.Sub(m.Created) < 2*allowance:
		return Place{Stage: Certificate, Since: requests[len(requests)-1].Created, Allowance: Brief}
	case len(requests) > 0: // old requests are collected, and the kubelet makes new ones
		return Place{Stage: Certificate, Since: m.Created, Allowance: Brief}
	case provider.Stopped(m.Instance.State):
		return Place{Stage: PoweredOn, Since: began(m.Joining.InstanceAt), Allowance: allowance}
	}
	return Place{Stage: Node, Since: began(m.Joining.InstanceAt), Allowance: allowance}
}

func afterLink(s *facts.Snapshot, m *facts.Machine) Place {
	node := s.Nodes[m.Node]
	switch {
	case node == nil && s.Unread(facts.EvidenceNodes, "") == "":
		return Place{Stage: Ended}
	case node == nil:
		return Place{Stage: AtRest}
	case StartUpTaint(node) != "":
		return Place{Stage: Configured, Since: node.CreationTimestamp.Time, Allowance: drain.JoinAllowance(m)}
	case m.Phase == "Updating":
		return Place{Stage: Running, Since: later(m.Joining.UpdatingSince, node.CreationTimestamp.Time), Allowance: inPlaceUpdate}
	case m.Phase != "Running" && m.Phase != "":
		return Place{Stage: Running, Since: later(m.Created, node.CreationTimestamp.Time), Allowance: Brief}
	}
	return Place{Stage: AtRest}
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// StartUpTaint is the key of a taint that a controller lifts once it has set a new Node up; empty if the Node has none.
func StartUpTaint(node *corev1.Node) string {
	for _, taint := range node.Spec.Taints {
		if strings.HasSuffix(taint.Key, "/uninitialized") || strings.HasSuffix(taint.Key, "/agent-not-ready") {
			return taint.Key
		}
	}
	return ""
}

// Requests returns the pending requests with which a Machine's kubelet asks to join, newest first.
func Requests(s *facts.Snapshot, m *facts.Machine) []facts.JoinRequest {
	return slices.DeleteFunc(slices.Clone(s.JoinRequests), func(request facts.JoinRequest) bool {
		return request.Serving || !m.HasInstance() || !nodes.GoesBy(m, request.Node)
	})
}
