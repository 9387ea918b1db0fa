// Package approver holds the rules by which OpenShift's machine approver judges a kubelet's certificate requests.
// It never denies one, so a request that breaks a rule looks like one that waits.
package approver

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// Bootstrapper is the only user whose first requests are approved.
const Bootstrapper = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper"

const (
	// A first request must be made within this window around its Machine's creation.
	clockSkew, window = 10 * time.Second, 2 * time.Hour
	// spareRequests is how many more than there are Machines or Nodes may be pending from the last hour.
	spareRequests = 100
)

// Objection names the rule that holds a pending request of a Machine; empty if it breaks none. m may be nil.
func Objection(s *facts.Snapshot, m *facts.Machine, request facts.JoinRequest) string {
	if pending, most := recent(s), max(len(s.Machines), len(s.Nodes))+spareRequests; pending > most {
		return fmt.Sprintf("%d requests of the last hour are pending, and above %d it ignores them all", pending, most)
	}
	if m == nil {
		return "no Machine names Node " + request.Node
	}
	if request.Serving {
		return toServing(m, request)
	}
	return toClient(s, m, request)
}

func recent(s *facts.Snapshot) int {
	count := 0
	for _, request := range s.JoinRequests {
		if s.Time.Sub(request.Created) < time.Hour {
			count++
		}
	}
	return count
}

func toClient(s *facts.Snapshot, m *facts.Machine, request facts.JoinRequest) string {
	switch age := request.Created.Sub(m.Created); {
	case request.User != Bootstrapper:
		return "it was made by " + request.User + ", and not by the node bootstrapper"
	case s.Nodes[request.Node] != nil:
		return "a Node named " + request.Node + " exists already"
	case !hasAddress(m, request.Node, corev1.NodeInternalDNS):
		return "the Machine has no InternalDNS address " + request.Node + ", the name that the kubelet asks for"
	case m.Node != "":
		return "the Machine is linked to a Node already"
	case age > window:
		return "it was made " + text.Duration(age) + " after the Machine, and the limit is 2 hours"
	case age < -clockSkew:
		return "it is older than the Machine"
	}
	return ""
}

func toServing(m *facts.Machine, request facts.JoinRequest) string {
	for _, name := range request.DNSNames {
		if !hasAddress(m, name, corev1.NodeInternalDNS, corev1.NodeExternalDNS, corev1.NodeHostName) {
			return "the name " + name + " is not among the Machine's addresses"
		}
	}
	for _, address := range request.IPs {
		if !hasAddress(m, address, corev1.NodeInternalIP, corev1.NodeExternalIP) {
			return "the address " + address + " is not among the Machine's"
		}
	}
	return ""
}

func hasAddress(m *facts.Machine, wanted string, kinds ...corev1.NodeAddressType) bool {
	return slices.ContainsFunc(m.Joining.Addresses, func(a corev1.NodeAddress) bool {
		return slices.Contains(kinds, a.Type) && strings.EqualFold(strings.TrimSuffix(a.Address, "."), strings.TrimSuffix(wanted, "."))
	})
}
