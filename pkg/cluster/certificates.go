package cluster

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"regexp"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/approver"
)

// wantJoinRequests asks for a diagnosis, and otherwise only while some instance has yet to join.
func wantJoinRequests(v *View, s *facts.Snapshot) []kube.Query {
	joining := func(m *facts.Machine) bool {
		return m.Node == "" && !m.Nodeless && m.HasInstance() && m.Deletion == nil
	}
	if !v.intent.Diagnose && !slices.ContainsFunc(s.Machines, joining) {
		return nil
	}
	return []kube.Query{{Resource: kube.Certificates, Cached: true}}
}

// fillJoinRequests takes the pending ones, newest first, but for those that a later request has made needless.
func fillJoinRequests(v *View, s *facts.Snapshot) {
	type purpose struct {
		node    string
		serving bool
	}
	all := objects[*certificatesv1.CertificateSigningRequest](v, facts.EvidenceJoinRequests)
	slices.SortStableFunc(all, func(a, b *certificatesv1.CertificateSigningRequest) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	answered := map[purpose]bool{}
	for _, object := range all {
		request, ofKubelet := joinRequest(object)
		key := purpose{request.Node, request.Serving}
		switch {
		case !ofKubelet || answered[key]:
		case len(object.Status.Conditions) == 0:
			s.JoinRequests = append(s.JoinRequests, request)
		default:
			answered[key] = request.Node != ""
		}
	}
}

var kubeletUser = regexp.MustCompile(`^(system:(node|bootstrap):.+|` + approver.Bootstrapper + `|kubelet-bootstrap)$`)

// joinRequest is false of what anyone else than a kubelet asks for, whose approval could give them a node's rights or more.
func joinRequest(object *certificatesv1.CertificateSigningRequest) (facts.JoinRequest, bool) {
	spec := object.Spec
	request := facts.JoinRequest{Name: object.Name, Created: object.CreationTimestamp.Time, User: spec.Username}
	isFor := func(signer string, usage certificatesv1.KeyUsage) bool {
		return cmp.Or(spec.SignerName, signer) == signer && slices.Contains(spec.Usages, usage) // before Kubernetes 1.18 there is no signer
	}
	asClient := isFor(certificatesv1.KubeAPIServerClientKubeletSignerName, certificatesv1.UsageClientAuth)
	asker, byNode := strings.CutPrefix(spec.Username, nodeUser)
	request.Serving = !asClient && byNode && isFor(certificatesv1.KubeletServingSignerName, certificatesv1.UsageServerAuth)
	if !kubeletUser.MatchString(spec.Username) || !asClient && !request.Serving {
		return request, false
	}
	if len(spec.Request) == 0 { // some collectors leave it out
		if byNode {
			request.Node = asker
		}
		return request, true
	}
	asNode := readRequest(spec.Request, &request)
	return request, asNode && (!request.Serving || request.Node == asker)
}

const nodeUser = "system:node:"

// readRequest is false of a request for any other identity than a node's.
func readRequest(data []byte, request *facts.JoinRequest) (asNode bool) {
	block, _ := pem.Decode(data)
	if block == nil {
		return false
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil || !slices.Equal(parsed.Subject.Organization, []string{"system:nodes"}) {
		return false
	}
	request.DNSNames = parsed.DNSNames
	for _, address := range parsed.IPAddresses {
		request.IPs = append(request.IPs, address.String())
	}
	request.Node, asNode = strings.CutPrefix(parsed.Subject.CommonName, nodeUser)
	return asNode
}
