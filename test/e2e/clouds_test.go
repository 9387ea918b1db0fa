package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func terminate(args ...string) []string {
	return append([]string{"orphans", "terminate", "--yes"}, args...)
}

func (w world) states(command ...string) (all []string) {
	list := decode[struct{ Items, Unexplained []record }](w.t, w.Plugin(asJSON(append([]string{"orphans"}, command...)...)...).Exits(0))
	for _, r := range slices.Concat(list.Items, list.Unexplained) {
		all = append(all, r.Lookup.Name+" "+r.State)
	}
	slices.Sort(all)
	return all
}

// forge writes a record, as anyone who can write ConfigMaps could.
func (w world) forge(name, instanceID string, change func(*record)) {
	r := record{FormatVersion: 1, Provider: "aws", InstanceID: instanceID, Region: standin.Region, InfraID: sandbox.InfraID, State: "recorded"}
	r.Machine, r.Lookup.Name = ref{Kind: "Machine", Namespace: sandbox.Namespace, Name: name, UID: name}, name
	if change != nil {
		change(&r)
	}
	data, _ := json.Marshal(r)
	configMap := &corev1.ConfigMap{ObjectMeta: sandbox.Meta(sandbox.Namespace, "orphan-"+name), Data: map[string]string{"record.json": string(data)}}
	configMap.Labels = map[string]string{"kubectl-machine.io/orphan": "true"}
	w.Create(configMap)
}

// orphan forces a Machine, whose instance stays.
func (w world) orphan(name string) {
	w.removeLabel(name)
	w.Plugin(force(name)...).Exits(0)
}

// testCloud is a cloud as its own administrator sees it.
type testCloud interface {
	Start(cloudsim.Spec) cloudsim.VM
	Runs(cloudsim.VM) bool
	End(cloudsim.VM)
	Protect(cloudsim.VM)
}

// serve puts a proxy before a stand-in, and logs the user in to it.
func (w world) serve(cloud cloudsim.Cloud, listen func(http.Handler) *httptest.Server) *sandbox.Proxy {
	server, folder := sandbox.Serve(w.t, cloud, listen), w.t.TempDir()
	w.Path = append([]string{folder}, w.Path...)
	w.Env = append(w.Env, cloud.Login(server.URL, folder)...)
	if server.TLS != nil {
		w.Env = append(w.Env, "SSL_CERT_FILE="+server.CertificateFile(w.t), "GOVC_TLS_CA_CERTS="+server.CertificateFile(w.t))
	}
	return server
}

// cloudTraits say how a cloud appears to the cluster, and on the wire.
type cloudTraits struct {
	// spec is a providerSpec; platform, a patch of Infrastructure's platformStatus.
	provider, spec, platform string
	api                      *sandbox.Proxy
	// loggedOut is the environment of a user without credentials.
	loggedOut           []string
	deletes, isNextPage func(*http.Request) bool
	// page, unless the server always does, makes it answer in small pages.
	throttle, deny, page sandbox.Fault
	// console answers a request for an instance's console with bootLog; nil where there is none.
	console sandbox.Fault
}

// cloudWorld is a cluster on a cloud.
type cloudWorld struct {
	world
	cloud testCloud
	cloudTraits
}

const namesake = "shop-q4m9d"

func onCloud(w world, cloud testCloud, traits cloudTraits) cloudWorld {
	w.PatchStatus(&configv1.Infrastructure{ObjectMeta: sandbox.Meta("", "cluster")}, `{"status":{"platformStatus":%s}}`, traits.platform)
	return cloudWorld{w, cloud, traits}
}

func (w cloudWorld) newMachine(name string) *machinev1.Machine {
	m := sandbox.NewMachine(name)
	m.Spec.ProviderSpec.Value.Raw = []byte(w.spec)
	return m
}

// start makes an instance with the cluster's mark.
func (w cloudWorld) start(name string) cloudsim.VM {
	return w.cloud.Start(cloudsim.Spec{Name: name, Cluster: sandbox.InfraID})
}

// worker adds a running Machine with an instance of ours.
func (w cloudWorld) worker(name string) cloudsim.VM {
	instance, m := w.start(name), w.newMachine(name)
	m.Annotations[standin.InstanceID], m.Annotations[standin.ProviderID] = instance.ID, instance.ProviderID
	w.Launch(m)
	w.AwaitRunning(name)
	return instance
}

// record writes one that the plugin has not made.
func (w cloudWorld) record(instance cloudsim.VM) {
	w.forge(instance.Name, instance.ID, func(r *record) { r.Provider = w.provider })
}

func (w cloudWorld) stillRun(instances ...cloudsim.VM) {
	w.t.Helper()
	for _, instance := range instances {
		expect(w.t, w.cloud.Runs(instance), "%s was terminated", instance.Name)
	}
}

func (w cloudWorld) ended(instance cloudsim.VM) {
	w.t.Helper()
	expect(w.t, !w.cloud.Runs(instance), "%s still runs", instance.Name)
}

// endToEnd takes the real program from a forced deletion to a clean account. The cases of the contract run in process.
func endToEnd(base world, cloud testCloud, traits cloudTraits) {
	w := onCloud(base, cloud, traits)
	claimed := w.worker("claimed")
	w.removesOurs()
	w.scansEveryPage()
	w.ridesOutFaults()
	w.stillRun(claimed)
	if w.console != nil {
		w.savesConsole()
	}
}

const bootLog = "ignition: GET error\x1b[31m: no route to host\r\n"

func (w cloudWorld) savesConsole() {
	w.api.Inject(w.console)
	w.AddSet("workers", "old")
	instance := w.start("successor")
	w.Patch(sandbox.Set("workers"), `{"spec":{"template":{"metadata":{"annotations":{%q:"x",%q:%q,%q:%q}},"spec":{"providerSpec":{"value":%s}}}}}`,
		standin.NeverJoins, standin.InstanceID, instance.ID, standin.ProviderID, instance.ProviderID, w.spec)
	result := w.Plugin("replace", "old", "--yes", "--timeout", "15s").Exits(4).Says("Saved the end of the console", "back at its size")
	saved, err := os.ReadFile(regexp.MustCompile(`/\S+\.log`).FindString(result.Stdout + result.Stderr))
	sandbox.Must(w.t, err)
	expect(w.t, string(saved) == "ignition: GET error[31m: no route to host\n", "the console reads %q", saved)
}

// answering replies to the requests whose path has this end. It puts bootLog in place of %s.
func answering(end, reply string) sandbox.Fault {
	quoted, _ := json.Marshal(bootLog)
	return when(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, end) }, func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
		rw.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(rw, strings.Replace(reply, "%s", string(quoted), 1))
	})
}

func (w cloudWorld) removesOurs() {
	ours, gone := w.worker("ours"), w.worker("gone")
	w.Plugin("orphans", "list", "--fail-on-found").Exits(0)
	w.orphan("ours")
	w.orphan("gone")
	w.Plugin("orphans", "list", "--fail-on-found", "-o", "wide").Exits(2).Says("BY", "admin", "forced: ")
	loggedOut := w.With(w.loggedOut...).Plugin("orphans", "verify").Exits(1).Says("found no usable")
	expect(w.t, strings.Count(loggedOut.Stderr, "\n") == 1, "want one line:%s", loggedOut)

	w.cloud.End(gone)
	if w.provider != "aws" { // which goes on showing a terminated instance
		equal(w.t, w.states("verify", "gone"), "gone unconfirmed")
	}
	w.Unplug(sandbox.NodeOf("gone"))
	equal(w.t, w.states("verify"), "gone leftovers", "ours running")
	w.Paste(diagnosis(w.t, w.Shell, "open-orphan", "may still be running").Remedy.Commands[0]).Says("Terminate instance")
	w.Plugin(terminate("--all", "--dry-run")...).Exits(0).Says("Terminate instance", "Proof: ", "Delete Node")
	w.Plugin("orphans", "terminate", "--all").Exits(3)
	w.stillRun(ours)
	w.Plugin(terminate("gone")...).Exits(0).Says("already gone", "Node "+sandbox.NodeOf("gone")+" removed")
	w.Plugin(terminate("--all")...).Exits(0).Says("machine/ours terminated", "Node "+sandbox.NodeOf("ours")+" removed")
	w.ended(ours)
	equal(w.t, w.states("list"))
}

// findsNoLeak expects a partial scan on AWS, where the sandbox's own masters claim to be.
func (w cloudWorld) findsNoLeak() sandbox.Result {
	scan := w.Plugin("orphans", "scan", "--fail-on-found")
	if w.provider == "aws" {
		return scan.Exits(2).Says("do not see the instance of Machine "+sandbox.InfraID+"-master-0", "Found none")
	}
	return scan.Exits(0).Says("Found no leaked instance")
}

func (w cloudWorld) scansEveryPage() {
	w.findsNoLeak()
	stranded := w.worker("stranded")
	w.orphan("stranded")
	w.Plugin("orphans", "forget", "--yes", "stranded").Exits(0)
	w.cloud.End(stranded)
	w.Unplug(sandbox.NodeOf("stranded"))
	var hosts []string
	for i := range 6 {
		hosts = append(hosts, w.start(fmt.Sprint("host-", i)).Name+" unexplained")
	}
	var paged atomic.Bool
	w.api.Inject(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		paged.CompareAndSwap(false, w.isNextPage(r))
		if w.page != nil {
			w.page(rw, r, next)
		} else {
			next.ServeHTTP(rw, r)
		}
	})
	equal(w.t, w.states("scan", "--record"), append(hosts, "stranded leftovers")...)
	expect(w.t, paged.Load(), "the scan never asked for a second page")
	w.api.Inject(nil)
	w.Plugin("orphans", "scan", "--fail-on-found").Exits(2)
	w.Plugin(terminate(stranded.ID)...).Exits(0).Says("Node " + sandbox.NodeOf("stranded") + " removed")
	w.findsNoLeak().Says("Unexplained", "host-0").Never("Delete:")
}

func (w cloudWorld) ridesOutFaults() {
	throttled, unanswered, protected := w.start("throttled"), w.start("unanswered"), w.start("protected")
	for _, instance := range []cloudsim.VM{throttled, unanswered, protected} {
		w.record(instance)
	}
	w.api.Inject(when(w.deletes, w.deny))
	w.Plugin(terminate("throttled")...).Exits(1).Says("lack the right")
	var attempts atomic.Int32
	w.api.Inject(when(w.deletes, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if attempts.Add(1) > 4 {
			next.ServeHTTP(rw, r)
		} else {
			w.throttle(rw, r, next)
		}
	}))
	w.Plugin(terminate("throttled")...).Exits(1)
	expect(w.t, attempts.Load() == 3, "retries must be bounded, got %d attempts", attempts.Load())
	w.Plugin(terminate("throttled")...).Exits(0)
	w.ended(throttled)

	w.api.Inject(when(w.deletes, once(sandbox.LoseReply)))
	w.Plugin(terminate("unanswered")...).Exits(0)
	w.ended(unanswered)

	w.api.Inject(nil)
	w.cloud.Protect(protected)
	w.Plugin(terminate("protected")...).Exits(2).Says("protection")
	w.stillRun(protected)
	equal(w.t, w.states("verify", "protected"), "protected running")
}

func isDelete(r *http.Request) bool { return r.Method == http.MethodDelete }

func TestAzureEndToEnd(t *testing.T) {
	w, cloud := newWorld(t), cloudsim.NewAzure()
	blob := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(rw, bootLog)
	}))
	t.Cleanup(blob.Close)
	failing := func(status int, code string) sandbox.Fault {
		return func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) { cloudsim.AzureError(rw, status, code) }
	}
	endToEnd(w, cloud, cloudTraits{
		provider: "azure", spec: `{"kind":"AzureMachineProviderSpec"}`, platform: `{"type":"Azure","aws":null,"azure":{"resourceGroupName":"shop-RG","cloudName":"AzurePublicCloud"}}`,
		api: w.serve(cloud, httptest.NewTLSServer), loggedOut: []string{"LOGGED_OUT=1"}, deletes: isDelete,
		throttle: failing(http.StatusTooManyRequests, "TooManyRequests"), deny: failing(http.StatusForbidden, "AuthorizationFailed"),
		isNextPage: func(r *http.Request) bool { return r.URL.Query().Has("skip") },
		console:    answering("/retrieveBootDiagnosticsData", `{"serialConsoleLogBlobUri":"`+blob.URL+`"}`),
	})
}

func TestGCPEndToEnd(t *testing.T) {
	w, cloud := newWorld(t), cloudsim.NewGCE()
	forbidden := func(reason string) sandbox.Fault {
		return func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
			cloudsim.GCEError(rw, http.StatusForbidden, reason, "as staged")
		}
	}
	endToEnd(w, cloud, cloudTraits{
		provider: "gcp", spec: `{"kind":"GCPMachineProviderSpec"}`, platform: `{"type":"GCP","aws":null,"gcp":{"projectID":"` + cloudsim.GCEProject + `","region":"us-east1"}}`,
		api: w.serve(cloud, httptest.NewServer), loggedOut: []string{"GOOGLE_APPLICATION_CREDENTIALS="}, deletes: isDelete,
		throttle: forbidden("rateLimitExceeded"), deny: forbidden("forbidden"),
		isNextPage: func(r *http.Request) bool { return r.URL.Query().Has("pageToken") },
		console:    answering("/successor/serialPort", `{"contents":%s}`),
	})
}
