package e2e

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

// selection is how a command finds its Machines; empty if it names them.
type selection string

const (
	byLabel selection = "label"
	byDrift selection = "drift"
)

// command is one that an admin types, without --yes.
type command struct {
	args      []string
	targets   []string
	selection selection
}

func byName(verb string, flags []string, targets ...string) command {
	return command{args: slices.Concat([]string{verb}, targets, flags), targets: targets}
}

func (c command) has(word string) bool { return slices.Contains(c.args, word) }

var mishaps = []string{"none", "none", "kill", "kill", "hang-up", "hang-up", "nap", "sleep", "sleep", "revoked", "revoked", "401", "401 for a moment", "lost reply"}

// admin is one run, on a computer of its own.
type admin struct {
	command
	shell  *sandbox.Shell
	proxy  *sandbox.Proxy
	job    sandbox.Job
	yes    bool
	mishap string
	result sandbox.Result
	// terminal is nil for a run that has none. answers counts the questions on it that got a y.
	terminal *sandbox.Terminal
	answers  int
	// asleep is true once the run is stopped until all the others have ended; dead, once it is killed.
	asleep, dead atomic.Bool
}

func (a *admin) confirmed() bool { return a.yes || a.answers > 0 }

func (r *round) newAdmin(c command, mishap string) *admin {
	a := &admin{command: c, mishap: mishap, proxy: sandbox.NewProxy(r.t, r.management.Config)}
	a.shell = sandbox.NewShell(r.t, kubeconfigFor(r.t, a.proxy.URL))
	if c.has("--parallel") {
		a.shell = a.shell.Racing()
	}
	r.admins = append(r.admins, a)
	return a
}

func (a *admin) words() []string {
	return slices.Concat(a.args, []string{"--timeout", "8s", "-o", "json"})
}

func (r *round) start(c command, yes bool, mishap string) {
	a := r.newAdmin(c, mishap)
	words := a.words()
	if a.yes = yes; yes {
		words = append(words, "--yes")
	}
	started := make(chan struct{})
	a.proxy.Inject(r.mishap(a, started))
	a.job = a.shell.StartPlugin(words...)
	close(started)
}

// startAtThePrompt lands a pod on a target while its plan is on the screen, and before any other run begins.
func (r *round) startAtThePrompt(c command, seed int) {
	a := r.newAdmin(c, "a pod lands")
	a.terminal = new(a.shell.StartTerminal(200, "sh", append([]string{"-c", `exec kubectl-machine "$@" > report`, "sh"}, a.words()...)...))
	a.job = a.terminal.Job
	a.job.Await("[y/N]")
	r.landPod(c.targets[0], seed)
	a.answer()
}

// answer says yes to whatever is asked.
func (a *admin) answer() {
	if a.terminal != nil && strings.Count(a.job.Stdout.String(), "[y/N]") > a.answers {
		a.answers++
		a.terminal.Type("y\n")
	}
}

func (a *admin) collect() {
	if a.result.Command != "" {
		return
	}
	a.proxy.Inject(nil)
	if a.terminal == nil {
		a.result = a.job.Wait()
		return
	}
	a.result = a.terminal.Wait()
	report, err := os.ReadFile(filepath.Join(a.shell.Home, "report"))
	sandbox.Must(a.shell.T, err)
	a.result.Stdout, a.result.Stderr = string(report), a.result.Stdout
}

// mishap strikes at a random request, or at a random write.
func (r *round) mishap(a *admin, started <-chan struct{}) sandbox.Fault {
	counts, nth := anyRequest, 1+r.random.IntN(60)
	if r.random.IntN(3) > 0 {
		counts, nth = isWrite, 1+r.random.IntN(r.random.IntN(14)+1)
	}
	revoked := oneOf(r.random, "/nodes", "/nodes", "/machinesets", "/machines", "/configmaps", "/log", "/poddisruptionbudgets")
	var seen atomic.Int32
	var struck atomic.Pointer[time.Time]
	return func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		<-started
		if counts(request) && int(seen.Add(1)) == nth {
			struck.Store(new(time.Now()))
			a.strike(w, request, next)
		}
		since := struck.Load()
		switch {
		case since == nil:
			next.ServeHTTP(w, request)
		case a.mishap == "revoked" && strings.Contains(request.URL.Path, revoked):
			status(http.StatusForbidden)(w, request, next)
		case a.mishap == "401", a.mishap == "401 for a moment" && time.Since(*since) < 2*time.Second:
			status(http.StatusUnauthorized)(w, request, next)
		default:
			next.ServeHTTP(w, request)
		}
	}
}

// strike does what happens once, as a request is on its way.
func (a *admin) strike(w http.ResponseWriter, request *http.Request, next http.Handler) {
	switch a.mishap {
	case "kill":
		defer a.dead.Store(true)
		defer a.job.Signal(os.Kill)
		sandbox.LoseReply(w, request, next)
	case "hang-up": // from the terminal, and then from the shell
		a.job.Signal(syscall.SIGHUP)
		time.Sleep(20 * time.Millisecond)
		a.job.Signal(syscall.SIGHUP)
	case "lost reply":
		sandbox.LoseReply(w, request, next)
	case "nap":
		a.job.Signal(syscall.SIGSTOP)
		time.AfterFunc(2*time.Second, func() { a.job.Signal(syscall.SIGCONT) })
	case "sleep": // its request is held up too, and arrives after all that the others have done
		body, _ := io.ReadAll(request.Body)
		a.job.Signal(syscall.SIGSTOP)
		for a.asleep.Store(true); a.asleep.Load(); {
			time.Sleep(20 * time.Millisecond)
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
}
