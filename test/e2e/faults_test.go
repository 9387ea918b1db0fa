package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func TestDeletionRidesOutFaults(t *testing.T) {
	w := newWorld(t)
	for name, fault := range map[string]sandbox.Fault{
		"dropped":   nil,
		"gone":      when(isWatch, status(http.StatusGone)),
		"throttled": status(http.StatusTooManyRequests),
		"failing":   status(http.StatusServiceUnavailable),
	} {
		w.AddWorkers(name)
		w.hook(name, "preTerminate")
		proxy, shell := w.proxied()
		job := shell.Follow("delete", name, "--yes").AwaitStage(sandbox.PreTerminateHooks)
		proxy.Inject(fault)
		proxy.CloseClientConnections()
		before := len(proxy.Requests(anyRequest))
		job.Await("reconnecting")
		sandbox.Eventually(t, "it has met the fault", func() bool { return len(proxy.Requests(anyRequest)) > before+8 })
		proxy.Inject(nil)
		job.Await("Reconnected")
		w.liftHooks(name)
		job.Wait().Exits(0).Says("Terminated instance", "deleted")
	}
}

func TestLongOutageDuringWhichTheDeletionEnds(t *testing.T) {
	w := newWorld(t, "a")
	w.hook("a", "preTerminate")
	proxy, shell := w.proxied()
	job := shell.Follow("delete", "a", "--yes").AwaitStage(sandbox.PreTerminateHooks)
	proxy.Inject(sandbox.HangUp)
	proxy.CloseClientConnections()
	job.Await("reconnecting")
	w.liftHooks("a")
	w.recreate("a")
	time.Sleep(size(time.Second, 70*time.Second))
	expect(t, !job.Ended(), "an outage is not the end of a deletion")
	proxy.Inject(nil)
	job.Wait().Exits(0).Says("reconnecting", size("", "Still reconnecting. Last seen: It waits for pre-terminate hook"), "machine/a deleted")
	w.untouched("a")
	expect(t, len(records(t, w.Shell)) == 0, "the namesake's Node is no orphan")
}

func TestLostRepliesAreNeitherRepeatedNorDenied(t *testing.T) {
	w := newWorld(t, "deleted", "forced", "unsent")
	w.AddSet("workers", "shrunk", "sibling", "other")
	w.removeLabel("forced")
	for _, c := range []struct {
		write func(*http.Request) bool
		fault sandbox.Fault
		args  []string
		sent  int32
		says  string
	}{
		{request(http.MethodDelete, "/deleted"), sandbox.LoseReply, []string{"deleted"}, 1, "deleted deleted"},
		{request(http.MethodDelete, "/unsent"), sandbox.HangUp, []string{"unsent"}, 2, "unsent deleted"},
		{request(http.MethodPatch, "/forced"), sandbox.LoseReply, []string{"forced", "--force-finalizers"}, 1, "forced forced"},
		{resizes, sandbox.LoseReply, []string{"shrunk", "--scale-down"}, 1, "shrunk deleted"},
	} {
		proxy, shell := w.proxied()
		var sent atomic.Int32
		proxy.Inject(when(func(r *http.Request) bool { return c.write(r) && sent.Add(1) == 1 }, c.fault))
		shell.Plugin(append([]string{"delete", "--yes"}, c.args...)...).Exits(0).Says("No answer", c.says)
		expect(t, sent.Load() == c.sent, "the write of %v was sent %d times, want %d", c.args, sent.Load(), c.sent)
	}
	w.settled("workers", "other", "sibling")
}

func TestRealWebhook(t *testing.T) {
	t.Parallel()
	w := populate(t, sandbox.NewOpenShift(t, openShiftPlanes.borrow(t), "-webhook"), "a")
	var hooks admissionv1.ValidatingWebhookConfigurationList
	sandbox.Must(t, w.Client.List(t.Context(), &hooks))
	hook := &hooks.Items[0]
	w.Delete(hook)
	invalid := `kubectl -n openshift-machine-api patch machine a --type=merge -p '{"spec":{"providerSpec":{"value":{"instanceType":null}}}}'`
	sandbox.Eventually(t, "the spec is invalid", func() bool { return w.Run("sh", "-c", invalid).Code == 0 })
	w.Annotate("a", standin.DeleteError, "cannot make a client from this spec")
	hook.ResourceVersion = ""
	w.Create(hook)
	sandbox.Eventually(t, "the webhook is back", func() bool {
		return w.Run("kubectl", "-n", sandbox.Namespace, "label", "machine", "a", "x=y", "--dry-run=server").Contains("denied the request")
	})

	w.Plugin("delete", "a", "--yes", "--skip-drain").Exits(1).Says("admission webhook", "instanceType", "fix what it names first")
	w.untouched("a")
	w.Plugin(append(force("a"), "--force-after", "0")...).Exits(0).Says("machine/a forced")
}

func TestClusterTextStaysText(t *testing.T) {
	w := newWorld(t, "logged", "evented", "odd")
	const escape = "\x1b]0;owned\a\x1b[2J"
	w.Annotate("logged", standin.DeleteError, "denied "+escape)
	w.Annotate("evented", standin.Lingers, "true")
	evented := sandbox.Machine("evented")
	w.Exists(evented)
	w.Delete(sandbox.Machine("logged"))
	w.Delete(evented)
	w.Create(&corev1.Event{
		ObjectMeta: sandbox.Meta(sandbox.Namespace, "event"), Reason: "FailedDelete", Message: "refused " + escape, LastTimestamp: metav1.NewTime(time.Now().Add(time.Hour)),
		InvolvedObject: corev1.ObjectReference{Kind: "Machine", Namespace: sandbox.Namespace, Name: "evented", UID: evented.UID},
	})
	sandbox.Eventually(t, "both are quoted", func() bool {
		shown := w.Plugin("doctor", "--fail-on", "never").Exits(0).Never("\x1b", "\a")
		return shown.Contains(`denied \x1b]0;owned`) && shown.Contains(`refused \x1b]0;owned`)
	})
	w.Plugin(asJSON("doctor")...).Exits(2).Never("\x1b")
	w.Plugin("doctor", "-o", "yaml").Exits(2).Never("\x1b")

	const id = `i-1;touch owned $(touch owned) 'x`
	w.removeLabel("odd")
	w.Patch(sandbox.Machine("odd"), `{"spec":{"providerID":%q}}`, "aws:///us-east-2a/"+id)
	_, command, _ := strings.Cut(w.Plugin(force("odd")...).Exits(0).Stdout, "Delete:  ")
	command, _, _ = strings.Cut(command, "\n")
	pasted := w.Paste(`aws() { printf '<%s>' "$@"; }; ` + command)
	_, err := os.Stat(w.Home + "/owned")
	expect(t, strings.HasSuffix(pasted.Stdout, "<--instance-ids><"+id+">") && os.IsNotExist(err), "the ID must stay one word:%s", pasted)
}

func TestClosedPipeDoesNotStopAnOperation(t *testing.T) {
	w := newWorld(t, "a")
	w.removeLabel("a")
	reader, writer, err := os.Pipe()
	sandbox.Must(t, err)
	reader.Close()
	defer writer.Close()
	cmd := w.Command("kubectl-machine", force("a")...)
	cmd.Stdout, cmd.Stderr = writer, writer
	w.Start(cmd).Wait().Exits(0)
	expect(t, !w.Exists(sandbox.Machine("a")) && onlyRecord(t, w.Shell).Machine.Name == "a", "the removal must be whole")
}

func TestRequestsAreFewAndNoneAreMadeWhileWaiting(t *testing.T) {
	w := newWorld(t, "a", "b", "c")
	count := func(args ...string) int {
		proxy, shell := w.proxied()
		shell.Plugin(args...).Exits(0)
		for _, r := range proxy.Requests(request(http.MethodGet, "/pods")) {
			expect(t, strings.Contains(r.Header.Get("Accept"), "protobuf") && r.URL.Query().Has("limit"), "%s must be paged protobuf", r.URL)
		}
		for _, r := range proxy.Requests(anyRequest) {
			expect(t, r.URL.Path == "/apis" || strings.Count(r.URL.Path, "/") > 3 || strings.HasPrefix(r.URL.Path, "/api/v1/"), "%s is discovery", r.URL)
			cached, target := r.URL.Query().Get("resourceVersion") == "0", strings.HasSuffix(r.URL.Path, "/machines") || strings.Contains(r.URL.RawQuery, sandbox.NodeOf("a"))
			expect(t, !cached || !target, "%s must not come from a cache", r.URL)
		}
		return len(proxy.Requests(anyRequest))
	}
	w.Deploy("one", 1, sandbox.NodeOf("a"))
	few := count("delete", "a", "--dry-run")
	for i := range 5 {
		w.Deploy(fmt.Sprint("app-", i), 6, sandbox.NodeOf("a"))
	}
	many, survey := count("delete", "a", "--dry-run"), count("doctor")
	expect(t, many == few && many <= 19 && survey <= 20, "%d requests for 1 pod, %d for 31, %d for doctor", few, many, survey)

	w.hook("b", "preTerminate")
	proxy, shell := w.proxied()
	shell.Follow("delete", "b", "--yes").AwaitHold(sandbox.PreTerminateHooks)
	sandbox.Eventually(t, "it follows the log", func() bool { return len(proxy.Requests(request(http.MethodGet, "/log"))) > 0 })
	time.Sleep(2 * time.Second)
	before := len(proxy.Requests(anyRequest))
	time.Sleep(6 * time.Second)
	expect(t, len(proxy.Requests(anyRequest)) == before, "it polls while it waits: %v", proxy.Requests(anyRequest)[before:])
}
