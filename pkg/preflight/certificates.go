package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/approver"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/life"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// abandonedRequest is far longer than a kubelet waits before it asks again.
const abandonedRequest = 2 * time.Hour

// accountForRequests reports the pending certificate requests that no-node does not: those of Nodes, and of no Machine at all.
func accountForRequests(s *scope) {
	byNode := map[string][]facts.JoinRequest{}
	var names []string
	for _, request := range s.JoinRequests {
		if byNode[request.Node] == nil {
			names = append(names, request.Node)
		}
		byNode[request.Node] = append(byNode[request.Node], request)
	}
	for _, name := range names {
		requests, m := byNode[name], s.MachineOn(name)
		lasting := s.Time.Sub(requests[len(requests)-1].Created) >= life.Brief
		outlivedItsNode := requests[0].Serving && s.Nodes[name] == nil && s.Unread(facts.EvidenceNodes, "") == ""
		if name == "" || !lasting || outlivedItsNode || s.judging() && !slices.Contains(s.targets, m) || m == nil && isMentioned(s, requests[0]) {
			continue
		}
		reportRequests(s, m, requests)
	}
}

// isMentioned is true if a request is a Machine's that has no Node yet, or may be.
func isMentioned(s *scope, request facts.JoinRequest) bool {
	ref := requestRefs([]facts.JoinRequest{request})[0]
	return slices.ContainsFunc(s.findings, func(f model.Finding) bool { return slices.Contains(f.Related, ref) }) ||
		slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return m.Node == "" && nodes.GoesBy(m, request.Node) })
}

// reportRequests takes the requests for one Node, newest first. m may be nil.
func reportRequests(s *scope, m *facts.Machine, requests []facts.JoinRequest) {
	newest, object := requests[0], model.NodeRef(requests[0].Node)
	if m != nil {
		object = m.Ref
	}
	need := "without which it cannot reach the API server"
	if newest.Serving {
		need = "without which logs, exec and metrics fail there"
	} else if isRenewal(newest) {
		need = "without which it loses the API server once its certificate expires"
	}
	message := fmt.Sprintf("The kubelet of %s has waited %s for certificate request %s, %s.%s", newest.Node,
		text.Duration(s.Time.Sub(requests[len(requests)-1].Created)), newest.Name, need, describeObjection(s.Snapshot, m, newest))
	options := approveOptions(s.Snapshot, newest)
	if silent := silentNodes(s.Snapshot); s.Nodes[newest.Node] == nil && (len(silent) > 0 || strings.HasPrefix(newest.Node, "localhost")) {
		message += " No Node has that name, so a host may have lost its own."
		options = []remedy.Option{options[0], remedy.Safe("Restore the host's name and restart its kubelet; approve no request under a wrong name")}
		if len(silent) > 0 {
			message += " Unreachable now: " + text.List(silent) + "."
		}
	}
	if state := s.stateOf(object); isProblem(state) {
		state[0].add(message)
		if newest.Serving {
			state[0].alsoOffer(options...)
		} else { // its kubelet runs, so there is nothing to give up
			state[0].offer(options...)
		}
		return
	}
	severity := either(s.Time.Sub(newest.Created) < abandonedRequest, model.Warning, model.Info)
	s.report(severity, object, "%s", message).about(requestRefs(requests)...).offer(options...)
}

func isRenewal(request facts.JoinRequest) bool {
	return !request.Serving && request.User == "system:node:"+request.Node
}

func silentNodes(s *facts.Snapshot) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Nodes)), func(name string) bool { return !nodes.Unreachable(s.Nodes[name]) })
}

// describeObjection names the rule of OpenShift's approver that a request breaks, after a space. m may be nil.
func describeObjection(s *facts.Snapshot, m *facts.Machine, request facts.JoinRequest) string {
	if isRenewal(request) {
		return " It is for kube-controller-manager to approve such a renewal."
	}
	hasApprover := m != nil && m.API.Group == api.OpenShift.Group || s.Cluster.Version != ""
	if !hasApprover {
		return ""
	}
	if rule := approver.Objection(s, m, request); rule != "" {
		return " The machine approver will not approve it: " + rule + "."
	}
	return " It breaks none of the machine approver's rules, so that may be down."
}

func approveOptions(s *facts.Snapshot, request facts.JoinRequest) []remedy.Option {
	look := remedy.Safe("See who asks", s.WorkloadCLI.On("describe", requestRefs([]facts.JoinRequest{request})[0]))
	if s.Cluster.Version != "" && !isRenewal(request) {
		deployment := deploymentRef("openshift-cluster-machine-approver", "machine-approver")
		look = look.Then(s.WorkloadCLI.On("logs", deployment, "-c", "machine-approver-controller", "--tail=100"))
	}
	approve := "If it is this instance, approve the newest, which admits it as a node; a second request, for serving, follows"
	if request.Serving {
		approve = "If its names and addresses are this instance's, approve the newest"
	}
	return []remedy.Option{look, remedy.Disruptive(approve, approveCommand(s, request))}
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
