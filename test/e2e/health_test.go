package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509/pkix"
	"net/http"
	"strings"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func TestDoctorAnswersThePage(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	w.Plugin("doctor").Exits(0).Says("No problems", "Version 4.20.2", "5/5 Machines running, 5/5 Nodes ready, etcd 3/3, 1/1 sets full")

	master := w.Masters[0]
	w.Unplug(sandbox.NodeOf(master))
	w.Unplug(sandbox.NodeOf("a"))
	w.Plugin("doctor").Exits(2).Says("3/5 Nodes ready, etcd 2/3, 0/1 sets full")
	found := decode[report](t, w.Plugin(asJSON("doctor")...).Exits(2))
	found.has(t, "node-unhealthy", "warning", "unreachable", "No health check")
	found.has(t, "set-short", "warning", "wants 2 Machines and has 1 working")
	paste(w.Shell, found.has(t, "etcd-degraded", "warning", "2 of 3", "No more may fail").option(t, "status").Commands)
	w.fromDump().has(t, "etcd-degraded", "warning", "2 of 3")

	w.Plugin("doctor", "--ignore", "etcd-degraded,set-short,node-unhealthy=a").Exits(2).Says("1 warning", master)
	w.Plugin("doctor", "--ignore", "etcd-degraded,set-short,node-unhealthy").Exits(0).Says("Ignored: ")
	w.Plugin("doctor", "--node", sandbox.NodeOf("a")).Exits(2).Says("in 1 Machine", "node-unhealthy").Never("etcd-degraded")
	w.Plugin("delete", "a", "--dry-run").Exits(0).Says("STATUS", "Unreachable")
}

func TestProviderErrorIsQuotedBeforeADeletion(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.Annotate("a", standin.ExistsError, "AuthFailure: the key has expired")
	diagnosis(t, w.Shell, "provider-error", "the key has expired")
	decode[report](t, w.Plugin(asJSON("delete", "a", "--dry-run")...).Exits(0)).has(t, "provider-error", "warning", "termination will fail too")
	w.Plugin("delete", "b", "--dry-run").Exits(0).Never("provider-error")
}

func TestPendingCertificateIsNamedAndCanBeApproved(t *testing.T) {
	w := newWorld(t)
	m := sandbox.NewMachine("late")
	m.Annotations[standin.NeverJoins] = "true"
	w.Launch(m)
	w.AwaitPhase("late", machinev1.PhaseProvisioned)
	request := joinRequest(t, "csr-late", "late")
	bootstrapper := rest.CopyConfig(w.Config)
	bootstrapper.Impersonate = rest.ImpersonationConfig{UserName: "system:bootstrap:abcdef", Groups: []string{"system:masters"}}
	kubelet, err := client.New(bootstrapper, client.Options{})
	sandbox.Must(t, err)
	sandbox.Must(t, kubelet.Create(t.Context(), request))
	sandbox.Must(t, kubelet.Create(t.Context(), joinRequest(t, "csr-other", "other")))
	w.Create(joinRequest(t, "csr-by-a-person", "late"))
	w.Plugin("doctor").Exits(0).Says("has not joined as a Node yet")

	// The server's clock is read from its replies, so that the request is old to the plugin.
	proxy, later := w.proxied()
	proxy.Inject(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		rw.Header().Set("Date", time.Now().Add(10*time.Minute).UTC().Format(http.TimeFormat))
		next.ServeHTTP(rw, r)
	})
	waiting := decode[report](t, later.Plugin(asJSON("doctor")...).Exits(2).Never("csr-by-a-person")).has(t, "no-node", "warning", "csr-late")
	expect(t, !strings.Contains(waiting.Message, "csr-other"), "another's request is taken for this Machine's: %s", waiting.Message)
	paste(w.Shell, waiting.option(t, "approve").Commands)
	expect(t, w.Exists(request) && request.Status.Conditions[0].Type == certificatesv1.CertificateApproved, "got %+v", request.Status)
}

func joinRequest(t *testing.T, name, node string) *certificatesv1.CertificateSigningRequest {
	key, err := ecdsa.GenerateKey(elliptic.P256(), nil)
	sandbox.Must(t, err)
	request, err := cert.MakeCSR(key, &pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}, nil, nil)
	sandbox.Must(t, err)
	return &certificatesv1.CertificateSigningRequest{ObjectMeta: sandbox.Meta("", name), Spec: certificatesv1.CertificateSigningRequestSpec{
		Request: request, SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
		Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
	}}
}

func TestOverlappingBudgetsShowInTheFleet(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.Deploy("web", 2, sandbox.NodeOf("a"))
	w.Protect("web", "web", 1)
	w.Create(sandbox.NewBudget(sandbox.AppNamespace, "other", "other", 1))
	w.Plugin("doctor").Exits(0)
	w.Create(sandbox.NewBudget(sandbox.AppNamespace, "again", "web", 1))
	diagnosis(t, w.Shell, "pdb-overlap", "shop/again, shop/web")
}

func TestClusterAPIHealth(t *testing.T) {
	w := newCAPIWorld(t, "a", "b")
	w.Plugin("doctor").Exits(0).Says("3/3 Machines running, 3/3 Nodes ready, etcd 1/1")
	w.Workload.Unplug(sandbox.NodeOf("a"))
	diagnosis(t, w.Shell, "node-unhealthy", "unreachable")
	w.Patch(standin.InfraMachine(sandbox.CAPINamespace, "b"), `{"status":{"conditions":[{"type":"Ready","status":"False","reason":"Failed","message":"expired token"}]}}`)
	diagnosis(t, w.Shell, "provider-error", "expired token")
	w.Workload.Unplug(sandbox.NodeOf(sandbox.CAPIControlPlane))
	diagnosis(t, w.Shell, "etcd-degraded", "0 of 1")
	w.Plugin("list").Exits(0).Says("a ", "Unreachable", "b ", "Ready")
}

func TestFetchCommandFillsWhatFilesLack(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.pin("a")
	w.Paste("oc get machines -A -o yaml > machines.yaml")
	partial := decode[report](t, w.Plugin(asJSON("doctor", "-f", "machines.yaml")...).Exits(0))
	paste(w.Shell, partial.has(t, "pdb-blocks-drain", "unknown").option(t, "Fetch").Commands)
	w.Plugin("doctor", "-f", "machines.yaml", "-f", "missing.json").Exits(2).Says("5/5 Nodes ready, etcd 3/3", "shop/postgres")
}
