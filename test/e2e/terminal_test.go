package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func TestTerminalView(t *testing.T) {
	w := newWorld(t)
	for _, columns := range []int{80, 200} {
		name := fmt.Sprint(sandbox.InfraID, "-a-worker-with-quite-a-long-name-", columns)
		w.AddWorkers(name, name+"-spare")
		w.Deploy(fmt.Sprint("web-", columns), 3, sandbox.NodeOf(name), func(pod *corev1.PodTemplateSpec) { pod.Annotations[sandbox.StopsAfter] = "4s" })
		shell := w.With("NO_COLOR=" + map[int]string{200: "1"}[columns])
		terminal := shell.StartTerminal(columns, "kubectl-machine", "delete", name)
		terminal.Await("Delete this Machine? [y/N]")
		terminal.Type("y\n")
		result := terminal.Wait().Exits(0).Says(sandbox.InfraID, sandbox.Namespace, "[y/N]", "Draining", "░", "0/3 pods", "It waits for pods")
		expect(t, sandbox.Colour.MatchString(result.Stdout) == (columns == 80), "only NO_COLOR turns colour off:%s", result)

		for _, frame := range strings.FieldsFunc(sandbox.Colour.ReplaceAllString(result.Stdout, ""), func(r rune) bool { return r == '\n' || r == '\r' }) {
			if _, after, erases := strings.Cut(frame, "\x1b[J"); erases {
				frame = after
			}
			isCommand := strings.HasPrefix(strings.TrimSpace(frame), "oc ") // which is never wrapped
			expect(t, isCommand || len([]rune(frame)) < columns, "too wide for %d columns: %q", columns, frame)
		}
		screen := sandbox.Colour.ReplaceAllString(strings.Join(sandbox.Screen(result.Stdout), "\n"), "")
		expect(t, strings.Count(screen, "✔") == 6 && !strings.ContainsAny(screen, "░\x1b"), "only finished steps stay:\n%s", screen)
	}
}

func TestPrompts(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.ManageControlPlane()
	for _, c := range []struct {
		args         []string
		prompt, keys string
		exit         int
	}{
		{[]string{"a"}, "[y/N]", "\n", 3},
		{[]string{"a", "--skip-drain"}, "There is no drain: pods die", "\x04", 3},
		{[]string{"a"}, "[y/N]", "\x03", 130},
		{[]string{w.Masters[0]}, "type " + w.Masters[0], "y\n", 3},
		{[]string{"a", "--force-finalizers"}, "type a", "yes\n", 3},
	} {
		terminal := w.StartTerminal(80, "kubectl-machine", append([]string{"delete"}, c.args...)...)
		terminal.Await(c.prompt)
		terminal.Type(c.keys)
		terminal.Wait().Exits(c.exit).Says("cannot be cancelled", "Nothing was changed")
	}
	w.untouched("a", w.Masters[0])

	terminal := w.StartTerminal(80, "kubectl-machine", "delete", "b")
	terminal.Await("[y/N]")
	w.pin("b")
	terminal.Type("y\n")
	terminal.Wait().Exits(2).Says("pdb-blocks-drain", "arose after the plan was made")
	w.untouched("b")

	w.removeLabel("a")
	terminal = w.StartTerminal(80, "kubectl-machine", "delete", "a", "--force-finalizers")
	terminal.Await("type a")
	terminal.Type("a\n")
	terminal.Wait().Exits(0).Says("forced")
}

func TestSecondInterruptLeavesTheTerminalSane(t *testing.T) {
	w := newWorld(t, "a")
	w.removeLabel("a")
	proxy, shell := w.proxied()
	var inFlight atomic.Bool
	proxy.Inject(on(http.MethodPatch, "/machines/a", func(http.ResponseWriter, *http.Request, http.Handler) {
		inFlight.Store(true)
		<-t.Context().Done()
	}))
	terminal := shell.StartTerminal(80, "kubectl-machine", force("a")...)
	before, err := term.GetState(int(terminal.TTY.Fd()))
	sandbox.Must(t, err)
	sandbox.Eventually(t, "the patch is in flight", inFlight.Load)
	sandbox.Eventually(t, "it gives up", func() bool {
		terminal.Type("\x03")
		time.Sleep(100 * time.Millisecond)
		return terminal.Ended()
	})
	terminal.Wait().Exits(130).Never("\x1b[?")
	after, err := term.GetState(int(terminal.Keyboard.Fd()))
	sandbox.Must(t, err)
	expect(t, *before == *after, "the terminal's modes have changed")
	expect(t, onlyRecord(t, w.Shell).Machine.Name == "a" && w.Exists(sandbox.Machine("a")), "the record must be whole, and the Machine still there")
}

func TestCompletionThroughKubectlAndOC(t *testing.T) {
	w := newWorld(t, "worker-a", "worker-b")
	w.AddSet("workers", "member")
	helpers, node := t.TempDir(), sandbox.NodeOf("member")
	w.Path = append(w.Path, helpers)
	w.Plugin("completion", "install", helpers).Exits(0)
	for _, host := range []string{"kubectl", "oc"} {
		for line, want := range map[string][]string{
			"delete worker-a work":                    {"worker-b"},
			"delete worker-a --ignore no-room,etcd-q": {"no-room,etcd-quorum"},
			"checks mhc-s":                            {"mhc-selector", "mhc-strategy"},
			"list --zone us":                          {standin.Zone},
			"replace --machineset w":                  {"workers"},
			"doctor --node " + node[:len(node)-1]:     {node},
			"doctor --upgrade --pool n":               {"nodes"},
			"list --context s":                        {"sandbox"},
			"list --sort-by dr":                       {"drain"},
			"doctor -n open":                          {sandbox.Namespace},
		} {
			offered := strings.Fields(w.Run(host, strings.Fields("__complete machine "+line)...).Exits(0).Stdout)
			equal(t, offered[:len(offered)-1], want...)
		}
	}
}
