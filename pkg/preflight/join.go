package preflight

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var noNode = &check{
	id:      "no-node",
	summary: "The Machine has no instance, or its instance has not joined the cluster",
	explanation: "Info while it may still be starting. " +
		"A warning after 20 minutes (90 on bare metal), or once its certificate request has been pending for 5. " +
		"Its deletion skips the drain, so skipping the drain cannot help one that hangs.",
	machine: func(s *scope, m *facts.Machine) {
		if !awaitsNode(s.proposal, m) {
			return
		}
		own, unclaimed := joinRequestsOf(s.Snapshot, m)
		message := "This Machine has no instance"
		if m.HasInstance() {
			message = "This Machine's instance has not joined as a Node"
		}
		consequence := s.ifDeleting(m, " There is nothing to drain, so the drain cannot be what holds its deletion.")
		longPending := len(own) > 0 && s.Time.Sub(own[len(own)-1].Created) >= briefOutage
		if !isOverdue(s.Snapshot, m) && !longPending {
			s.report(model.Info, m.Ref, "%s yet.%s", message, consequence)
			return
		}
		if isOverdue(s.Snapshot, m) {
			message += fmt.Sprintf(", more than %s after its creation", text.Duration(drain.JoinAllowance(m)))
		}
		cause, options := whyNoNode(s.Snapshot, m, own, unclaimed)
		s.report(model.Warning, m.Ref, "%s.%s%s", message, cause, consequence).about(requestRefs(append(own, unclaimed...))...).offer(options...)
	},
}

// awaitsNode is true of a Machine that should get a Node. A survey leaves the deleting and the failed ones to their own checks.
func awaitsNode(s *proposal, m *facts.Machine) bool {
	needsNone := m.Nodeless && m.HasInstance()
	if m.Node != "" || needsNone || m.Created.IsZero() {
		return false
	}
	ended := m.Deletion != nil || m.Error != ""
	return s.judging() || !ended
}

func isOverdue(s *facts.Snapshot, m *facts.Machine) bool {
	return s.Time.Sub(m.Created) >= drain.JoinAllowance(m)
}

// whyNoNode starts its cause with a space.
func whyNoNode(s *facts.Snapshot, m *facts.Machine, own, unclaimed []facts.JoinRequest) (string, []remedy.Option) {
	console := remedy.Safe("Read the instance's console, and check that it reaches the API server")
	switch unread := s.Unread(facts.EvidenceJoinRequests, ""); {
	case !m.HasInstance():
		return "", one(askProvider(s, m))
	case len(own) > 0:
		return " It waits for the approval of certificate request " + paths(requestRefs(own)) + ".",
			[]remedy.Option{
				remedy.Safe("See who asks", s.WorkloadCLI.On("describe", requestRefs(own)[0])),
				remedy.Disruptive("If it is this instance, approve the newest, which admits it as a node; a second request, for serving, follows",
					approveCommand(s, own[0])),
			}
	case len(unclaimed) > 0:
		return " A pending certificate request may be this instance's: " + paths(requestRefs(unclaimed)) + ".", []remedy.Option{
			remedy.Safe("See who asks", s.WorkloadCLI.On("describe", requestRefs(unclaimed)[0])), console,
			remedy.Disruptive("Approve it only once you know whose it is, since that admits a node to the cluster", approveCommand(s, unclaimed[0])),
		}
	case unread != "":
		return " Whether a certificate request is pending is not known, since " + unread + ".",
			one(remedy.Safe("Look for one, and at the instance's console", shell.Command(s.WorkloadCLI, "get", "certificatesigningrequests")))
	}
	return " It has no certificate request pending.", []remedy.Option{console, inspectInstance(s, m)}
}

// joinRequestsOf returns the pending requests for a Machine's node, and those that cannot be told to be any Machine's.
func joinRequestsOf(s *facts.Snapshot, m *facts.Machine) (own, unclaimed []facts.JoinRequest) {
	if !m.HasInstance() {
		return nil, nil
	}
	for _, request := range s.JoinRequests {
		isFor := func(m *facts.Machine) bool { return matchesNodeName(m, request.Node) }
		if isFor(m) {
			own = append(own, request)
		} else if s.Nodes[request.Node] == nil && !slices.ContainsFunc(s.Machines, isFor) {
			unclaimed = append(unclaimed, request)
		}
	}
	if len(own) > 0 {
		return own, nil
	}
	return nil, unclaimed
}

// matchesNodeName is true if a Machine's node would have this name.
func matchesNodeName(m *facts.Machine, node string) bool {
	if node == "" {
		return false
	}
	host, _, _ := strings.Cut(node, ".")
	addresses := m.Instance.Lookup.Addresses
	return host == m.Name || slices.Contains(addresses, node) || slices.Contains(addresses, host)
}

func requestRefs(requests []facts.JoinRequest) []model.Ref {
	var refs []model.Ref
	for _, request := range requests {
		refs = append(refs, model.Ref{APIGroup: "certificates.k8s.io", Kind: "CertificateSigningRequest", Name: request.Name})
	}
	return refs
}

func approveCommand(s *facts.Snapshot, request facts.JoinRequest) string {
	return s.WorkloadCLI.Admin("certificate", "approve", request.Name)
}
