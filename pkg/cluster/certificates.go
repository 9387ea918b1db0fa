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
)

// wantJoinRequests asks only while some instance has yet to join.
func wantJoinRequests(_ *View, s *facts.Snapshot) []kube.Query {
	joining := func(m *facts.Machine) bool {
		return m.Node == "" && !m.Nodeless && m.HasInstance() && m.Deletion == nil
	}
	if !slices.ContainsFunc(s.Machines, joining) {
		return nil
	}
	return []kube.Query{{Resource: kube.Certificates, Cached: true}}
}

// fillJoinRequests takes the pending ones, newest first.
func fillJoinRequests(v *View, s *facts.Snapshot) {
	var pending []facts.JoinRequest
	for _, request := range objects[*certificatesv1.CertificateSigningRequest](v, facts.EvidenceJoinRequests) {
		node, asNode := requestedNode(request.Spec.Request)
		if asNode && len(request.Status.Conditions) == 0 && ofKubelet(request.Spec) {
			pending = append(pending, facts.JoinRequest{Name: request.Name, Created: request.CreationTimestamp.Time, Node: node})
		}
	}
	slices.SortStableFunc(pending, func(a, b facts.JoinRequest) int { return b.Created.Compare(a.Created) })
	s.JoinRequests = pending
}

// ofKubelet leaves out what anyone else asks for, whose approval could give them a node's rights or more.
func ofKubelet(spec certificatesv1.CertificateSigningRequestSpec) bool {
	signer := cmp.Or(spec.SignerName, certificatesv1.KubeAPIServerClientKubeletSignerName) // before Kubernetes 1.18 there is none
	return signer == certificatesv1.KubeAPIServerClientKubeletSignerName && slices.Contains(spec.Usages, certificatesv1.UsageClientAuth) &&
		kubeletUser.MatchString(spec.Username)
}

const openShiftBootstrapper = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper"

var kubeletUser = regexp.MustCompile(`^(system:(node|bootstrap):.+|` + openShiftBootstrapper + `|kubelet-bootstrap)$`)

// requestedNode is false of a request for any other identity than a node's. Some collectors leave the request out.
func requestedNode(data []byte) (string, bool) {
	block, _ := pem.Decode(data)
	if block == nil {
		return "", len(data) == 0
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil || !slices.Equal(request.Subject.Organization, []string{"system:nodes"}) {
		return "", false
	}
	return strings.CutPrefix(request.Subject.CommonName, "system:node:")
}
