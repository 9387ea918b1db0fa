package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

const noFinalizers = `{"metadata":{"finalizers":null}}`

// expireLogin has the server reject every new request. Watches that are open stay so, as on a real server.
func expireLogin(proxy *sandbox.Proxy) { proxy.Inject(status(http.StatusUnauthorized)) }

func TestStrippedFinalizerIsNeverCalledATermination(t *testing.T) {
	w := newWorld(t, "node-gone", "node-goes", "logged-out", "no-log")
	neverJoined := sandbox.NewMachine("never-joined")
	neverJoined.Annotations[standin.NeverJoins] = "true"
	w.Launch(neverJoined)
	w.AwaitPhase(neverJoined.Name, machinev1.PhaseProvisioned)
	w.Delete(sandbox.Node(sandbox.NodeOf("node-gone")))

	for name, meanwhile := range map[string]func(*sandbox.Proxy){
		"node-gone":    func(*sandbox.Proxy) {},
		"never-joined": func(*sandbox.Proxy) {},
		"node-goes":    func(*sandbox.Proxy) { w.Delete(sandbox.Node(sandbox.NodeOf("node-goes"))) },
		"logged-out":   expireLogin,
		"no-log":       func(proxy *sandbox.Proxy) { proxy.Inject(on(http.MethodGet, "/log", status(http.StatusForbidden))) },
	} {
		w.Annotate(name, standin.DeleteError, "access denied")
		proxy, shell := w.proxied()
		job := shell.Follow("delete", name, "--yes").AwaitAlarm()
		meanwhile(proxy)
		w.Patch(sandbox.Machine(name), noFinalizers)
		job.Wait().Exits(0).Says("not known to be terminated", "may still be running").Never("Terminated instance")
		expect(t, w.Running(name) && recordFor(t, w.Shell, name), "the instance of %s must be on record", name)
	}
}

func TestHealthyDeletionLeavesNoRecordWithoutANode(t *testing.T) {
	w := newWorld(t, "a")
	w.Delete(sandbox.Node(sandbox.NodeOf("a")))
	w.Plugin("delete", "a", "--yes").Exits(0).Says("Terminated instance")
	expect(t, len(w.stateFiles())+len(w.recordMaps()) == 0, "a healthy deletion leaves no record")
}
func TestExpiredLoginIsNamedAndEndsTheWait(t *testing.T) {
	w := newWorld(t, "stuck", "hooked")
	w.Annotate("stuck", standin.DeleteError, "access denied")
	w.hook("hooked", "preDrain")
	proxy, shell := w.proxied()
	jobs := []sandbox.Job{
		shell.Follow("delete", "stuck", "--yes").AwaitAlarm(),
		shell.Follow("delete", "hooked", "--yes").AwaitHold(sandbox.PreDrainHooks),
	}
	expireLogin(proxy)
	proxy.CloseClientConnections()
	for _, job := range jobs {
		job.Wait().Exits(4).Says("rejects the login", "machine delete", "log in again")
	}
	w.Patch(sandbox.Machine("stuck"), noFinalizers)
	expect(t, recordState(t, w.Shell, "stuck") == "recorded", "a stuck instance that can no longer be watched is on record")
}

func TestCredentialPluginThatFailsEndsTheWait(t *testing.T) {
	w := newWorld(t, "a")
	w.hook("a", "preDrain")
	proxy := sandbox.NewProxy(t, w.Config)
	secure := overTLS(t, proxy)
	w.Paste(`echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"` + w.Config.BearerToken + `","expirationTimestamp":"2001-01-01T00:00:00Z"}}' > session`)
	user := `{exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: cat, args: [session]}}`
	sandbox.Must(t, os.WriteFile(w.Home+"/sso", []byte(kubeconfigText(secure.URL, user)), 0o600))
	job := w.With("KUBECONFIG=sso").Follow("delete", "a", "--yes").AwaitHold(sandbox.PreDrainHooks)
	sandbox.Must(t, os.Remove(w.Home+"/session"))
	secure.CloseClientConnections()
	job.Wait().Exits(4).Says("cannot be renewed", "log in again")
}

// overTLS serves a proxy over TLS too, since a token is sent over nothing else.
func overTLS(t *testing.T, proxy *sandbox.Proxy) *httptest.Server {
	secure := httptest.NewTLSServer(proxy.Config.Handler)
	t.Cleanup(func() {
		secure.CloseClientConnections()
		secure.Listener.Close()
	})
	return secure
}

func kubeconfigText(server, user string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], `+
		`clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: u, user: %s}]}`, server, user)
}

func TestClusterAPIWorkloadOutageIsNoExpiredLogin(t *testing.T) {
	w := newCAPIWorld(t, "a")
	w.annotate(sandbox.CAPIMachine("a"), holdsTermination, `"backup"`)
	proxy := sandbox.NewProxy(t, w.Workload.Config)
	job := w.Follow("delete", "a", "--yes", "--workload-kubeconfig", kubeconfigFor(t, proxy.URL)).AwaitHold(sandbox.PreTerminateHooks)
	expireLogin(proxy)
	proxy.CloseClientConnections()
	job.Await("Cannot watch the workload cluster")
	w.annotate(sandbox.CAPIMachine("a"), holdsTermination, "null")
	job.Wait().Exits(0).Says("Terminated instance").Never("rejects the login", "Recorded")
}

func TestClusterAPIMachineThatWentAtThePromptIsRecorded(t *testing.T) {
	w := newCAPIWorld(t, "a")
	infra := standin.InfraMachine(sandbox.CAPINamespace, "a")
	w.Patch(infra, `{"metadata":{"annotations":{%q:"denied"}}}`, standin.DeleteError)
	terminal := w.StartTerminal(200, "kubectl-machine", "delete", "a")
	terminal.Await("[y/N]")
	w.Delete(sandbox.CAPIMachine("a"))
	sandbox.Eventually(t, "the provider is asked", func() bool { return w.Exists(infra) && infra.DeletionTimestamp != nil })
	w.Patch(infra, noFinalizers)
	sandbox.Eventually(t, "the Machine is gone", func() bool { return !w.Exists(sandbox.CAPIMachine("a")) })
	terminal.Type("y\n")
	terminal.Wait().Exits(0).Never("Terminated instance")
	onlyRecord(t, w.Shell)
}

func TestClusterAPIRunThatSleepsThroughAColleaguesForcing(t *testing.T) {
	w := newCAPIWorld(t, "a")
	w.Patch(standin.InfraMachine(sandbox.CAPINamespace, "a"), `{"metadata":{"annotations":{%q:"denied"}}}`, standin.DeleteError)
	sleeper := w.StartPlugin("delete", "a", "--yes").Await("Deletion accepted")
	sleeper.Signal(syscall.SIGSTOP)
	sandbox.NewShell(t, w.Kubeconfig).Plugin(append(force("a"), "--force-after", "0")...).Exits(0)
	sleeper.Signal(syscall.SIGCONT)
	sleeper.Wait().Exits(0).Says("not known to be terminated").Never("Terminated instance")
}

func TestClusterAPIRunThatSleepsThroughAnErrorAndAStrippedFinalizer(t *testing.T) {
	w := newCAPIWorld(t, "a")
	infra := standin.InfraMachine(sandbox.CAPINamespace, "a")
	w.Patch(infra, `{"metadata":{"annotations":{%q:"denied"}}}`, standin.DeleteError)
	w.annotate(sandbox.CAPIMachine("a"), holdsTermination, `"backup"`)
	sleeper := w.Follow("delete", "a", "--yes").AwaitStage(sandbox.PreTerminateHooks)
	sleeper.Signal(syscall.SIGSTOP)
	w.annotate(sandbox.CAPIMachine("a"), holdsTermination, "null")
	sandbox.Eventually(t, "the provider has failed", func() bool {
		return strings.Contains(w.Run("kubectl", "get", standin.InfraKind.Kind, "a", "-o", "jsonpath={.status}").Stdout, "denied")
	})
	w.Patch(infra, noFinalizers)
	sandbox.Eventually(t, "the Machine is gone", func() bool { return !w.Exists(sandbox.CAPIMachine("a")) })
	sleeper.Signal(syscall.SIGCONT)
	sleeper.Wait().Exits(0).Says("went while it still reported an error").Never("Terminated instance")
	onlyRecord(t, w.Shell)
}

func TestClusterAPIInfraMachineThatCannotBeWatchedIsNoProof(t *testing.T) {
	w := newCAPIWorld(t, "a")
	proxy := sandbox.NewProxy(t, w.Config)
	proxy.Inject(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if isWatch(r) && strings.Contains(r.URL.Path, standin.InfraKind.Group) {
			status(http.StatusForbidden)(rw, r, next)
			return
		}
		next.ServeHTTP(rw, r)
	})
	w.With("KUBECONFIG="+kubeconfigFor(t, proxy.URL)).Plugin("delete", "a", "--yes").Exits(0).Says("is not proven").Never("Terminated instance")
	onlyRecord(t, w.Shell)
}

func TestRevokedRightIsNamedWhileWatching(t *testing.T) {
	w := newWorld(t, "a")
	w.hook("a", "preDrain")
	proxy, shell := w.proxied()
	job := shell.Follow("delete", "a", "--yes").AwaitHold(sandbox.PreDrainHooks)
	proxy.Inject(on(http.MethodGet, "/machines", status(http.StatusForbidden)))
	proxy.CloseClientConnections()
	job.Await("Cannot watch any more, since cannot list machines")
	proxy.Inject(nil)
	w.liftHooks("a")
	job.Wait().Exits(0).Says("Reconnected", "Terminated instance")
}

func TestHalfDeadServerIsNotWaitedForInSilence(t *testing.T) {
	w := newWorld(t, "a")
	proxy, shell := w.proxied()
	proxy.Inject(on(http.MethodGet, "/machines", func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }))
	for _, job := range []sandbox.Job{shell.StartPlugin("doctor"), shell.StartPlugin("delete", "a", "--yes"), shell.StartPlugin("orphans", "list")} {
		job.Await(proxy.URL + " has not answered").Kill()
	}
}

func TestClusterAPIWorkloadTokenIsReadAgain(t *testing.T) {
	w := newCAPIWorld(t, "a", "b")
	var valid atomic.Value
	issue := func(server, token string) {
		w.Patch(sandbox.KubeconfigSecret(), `{"stringData":{"value":%q}}`, kubeconfigText(server, "{token: "+token+"}"))
		valid.Store("Bearer " + token)
	}
	proxy := sandbox.NewProxy(t, w.Workload.Config)
	proxy.Inject(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.UserAgent() == "kubectl-machine" && r.Header.Get("Authorization") != valid.Load() {
			status(http.StatusUnauthorized)(rw, r, next)
			return
		}
		r.Header.Del("Authorization")
		next.ServeHTTP(rw, r)
	})
	secure := overTLS(t, proxy)
	issue(secure.URL, "first")

	terminal := w.StartTerminal(200, "kubectl-machine", "delete", "a")
	terminal.Await("[y/N]")
	issue(secure.URL, "second")
	terminal.Type("y\n")
	terminal.Wait().Exits(0).Never("expired", "unreadable")
	w.terminated("a")
}

func TestInterruptedBatchPrintsACommandThatResumesIt(t *testing.T) {
	w := newWorld(t, "a", "b", "c")
	w.hook("b", "preTerminate")
	job := w.Follow("delete", "a", "b", "c", "--yes", "--timeout", "5m").AwaitStageOf("b", sandbox.PreTerminateHooks)
	job.Signal(os.Interrupt)
	command := job.Wait().Exits(130).Never("same command").ResumeCommand()
	w.recreate("a")
	w.liftHooks("b")
	w.Paste(command).Says("machine/c deleted")
	w.terminated("b", "c")
	w.untouched("a")
}

func TestUnreadRecordsAreNeverCalledNone(t *testing.T) {
	w := newWorld(t, "a")
	unread := func(shell *sandbox.Shell) []string {
		return decode[struct {
			Unread []string `json:"unread"`
		}](t, shell.Plugin(asJSON("orphans", "list")...).Exits(0)).Unread
	}
	w.Plugin(asJSON("orphans", "list")...).Exits(0).Never("unread")

	proxy, forbidden := w.proxied()
	proxy.Inject(on(http.MethodGet, "/configmaps", status(http.StatusForbidden)))
	forbidden.Plugin("orphans", "list").Exits(0).Says("list configmaps", "could not be read").Never("No open orphan records")
	expect(t, len(unread(forbidden)) == 1, "want the ConfigMaps named: %q", unread(forbidden))

	w.removeLabel("a")
	w.Plugin(force("a")...).Exits(0)
	w.Patch(&w.recordMaps()[0], `{"data":{"record.json":"{"}}`)
	sandbox.Must(t, os.WriteFile(w.stateFiles()[0], []byte("{"), 0o600))
	w.Plugin("orphans", "list").Exits(0).Says("damaged", "could not be read").Never("No open orphan records")
	expect(t, len(unread(w.Shell)) == 2, "want both copies named: %q", unread(w.Shell))
	w.Plugin("doctor").Exits(2).Says("open-orphan", "leaving ConfigMap", filepath.Base(w.stateFiles()[0]))
}

func TestUnlinkedMasterIsUncheckedWithoutNodes(t *testing.T) {
	w := newWorld(t)
	master := sandbox.NewMachine("unlinked")
	master.Labels[standin.RoleLabel], master.Annotations[standin.NeverJoins] = "master", "true"
	w.Launch(master)
	w.AwaitPhase(master.Name, machinev1.PhaseProvisioned)
	w.Plugin("delete", master.Name, "--dry-run").Exits(0).Never("etcd-quorum")

	proxy, shell := w.proxied()
	proxy.Inject(on(http.MethodGet, "/nodes", status(http.StatusForbidden)))
	found := decode[report](t, shell.Plugin(asJSON("delete", master.Name, "--dry-run")...).Exits(2))
	found.has(t, "etcd-quorum", "unknown", "list nodes")
	found.has(t, "unchecked", "error", "etcd-quorum")
}
