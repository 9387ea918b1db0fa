package preflight

import (
	"cmp"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/checkid"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/distribution"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var apiLoadBalancer = &check{
	id:      checkid.APILoadBalancer,
	summary: "Nothing would add this master's successor to the API's load balancer",
	explanation: "An error on IBM Cloud, under a `UserManaged` balancer, and on AWS and Power VS where the successor's spec lists none. " +
		"A warning on GCP without target pools, which a private cluster needs none of, and where no successor would come anyway.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		copied := s.replacesByCopy(m)
		tooLate := !m.Stands() && (!copied || succession.Of(s.Snapshot, m.Ref).Successor != nil)
		neverServed := m.Node == "" && !copied
		if !succession.IsMaster(m) || tooLate || neverServed {
			return
		}
		s.relyOn(m, facts.EvidenceIdentity)
		if m.Unbalanced == nil {
			return
		}
		successorComes := copied || quorum.Replaced(s.Snapshot, m)
		s.report(either(successorComes && !m.Unbalanced.Doubtful, model.Error, model.Warning), m.Ref,
			"Nothing would add a successor to the API's load balancer: %s. "+
				"Each master that goes leaves the API a backend fewer, and after the last nothing reaches it.", m.Unbalanced.Reason).
			fix("Be ready to enter the new master's address yourself, for ports 6443 and 22623, and to take this one's out")
	},
}

// reportLastAPIServer goes by the servers that are seen to be ready.
func reportLastAPIServer(s *scope, m *facts.Machine) {
	if !m.ServesAPI() {
		return
	}
	s.relyOn(m, facts.EvidenceAPIServers)
	var working, failing []string
	for node, ready := range s.ControlPlane.APIServers {
		other := s.MachineOn(node)
		goesFirst := other != nil && slices.Contains(s.earlier(m), other)
		switch {
		case goesFirst && isStepwise(s.proposal):
			working = append(working, node) // as its successor
		case node != m.Node && (goesFirst || other != nil && !other.Stands()):
		case ready && nodes.Ready(s.Nodes[node]):
			working = append(working, node)
		default:
			failing = append(failing, node)
		}
	}
	if !slices.Equal(working, []string{m.Node}) || len(s.ControlPlane.APIServers) == 1 {
		return
	}
	slices.Sort(failing)
	s.report(model.Error, m.Ref, "This Machine runs the last API server that works (not ready: %s). Deleting it stops the cluster's API.",
		cmp.Or(text.List(failing), "those that are leaving")).guardingEtcd(true).offer(lookAtAPIServers(s.Snapshot))
}

func lookAtAPIServers(s *facts.Snapshot) remedy.Option {
	pods := []string{"-n", "openshift-kube-apiserver", "get", "pods", "-l", "apiserver=true", "-o", "wide"}
	if distribution.OfKind(s.ControlPlane.Manager.Kind) != distribution.OpenShift && s.ControlPlane.Operator.Name == "" {
		pods = []string{"-n", "kube-system", "get", "pods", "-l", "component=kube-apiserver", "-o", "wide"}
	}
	return remedy.Safe("See how the API servers fare", shell.Command(s.WorkloadCLI, pods...))
}

func apiServerWait(s *facts.Snapshot, node string) *cause {
	return &cause{
		message: "The API server on " + node + " is not ready yet.",
		options: one(lookAtAPIServers(s)),
		lasting: s.Time.Sub(nodes.Since(s.Nodes[node])) > joinPatience,
	}
}
