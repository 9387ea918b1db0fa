package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Shell is one admin's computer: its own home, kubeconfig and state folder, and nothing of the real user's.
type Shell struct {
	T    T
	Home string
	Path []string
	Env  []string
}

// NewShell has the plugin, kubectl and oc on its PATH.
func NewShell(t T, kubeconfig string) *Shell {
	home := t.TempDir()
	s := &Shell{T: t, Home: home, Path: searchPath(), Env: []string{
		"HOME=" + home, "KUBECONFIG=" + kubeconfig, "XDG_STATE_HOME=" + filepath.Join(home, "state"), "TERM=xterm", "TMPDIR=" + home,
	}}
	s.Env = append(s.Env, NoClouds()...)
	if !HaveOC() {
		Must(t, os.Symlink(Program(t, "kubectl"), filepath.Join(home, "oc")))
		s.Path = append(s.Path, home)
	}
	return s
}

// NoClouds is an environment in which whatever is not pointed at loopback ends at a closed port there.
func NoClouds() []string {
	return []string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_ENDPOINT_URL=http://127.0.0.1:1", "GCE_METADATA_HOST=127.0.0.1:1",
		"HTTP_PROXY=http://127.0.0.1:1", "HTTPS_PROXY=http://127.0.0.1:1",
	}
}

// With returns the same computer with other environment variables.
func (s *Shell) With(env ...string) *Shell {
	changed := *s
	changed.Env = slices.Concat(s.Env, env)
	return &changed
}

// Racing returns the same computer with the plugin that is built with the race detector. A race makes that exit 66.
func (s *Shell) Racing() *Shell {
	s.T.Helper()
	folder := filepath.Join(Root(), "bin", "race")
	if lookIn([]string{folder}, "kubectl-machine") == "" {
		s.T.Fatalf("%s holds no plugin; make race-plugin builds it", folder)
	}
	racing := s.With("GORACE=halt_on_error=1 atexit_sleep_ms=0")
	racing.Path = slices.Concat([]string{folder}, s.Path)
	return racing
}

// Command prepares a program from the shell's PATH.
func (s *Shell) Command(program string, args ...string) *exec.Cmd {
	s.T.Helper()
	found := lookIn(s.Path, program)
	if found == "" {
		s.T.Fatalf("%s is not on the PATH", program)
	}
	cmd := exec.Command(found, args...)
	cmd.Dir, cmd.Env = s.Home, slices.Concat(s.Env, []string{"PATH=" + strings.Join(s.Path, string(filepath.ListSeparator))})
	return cmd
}

// Job is a command that a Shell has started.
type Job struct {
	*Process
	t T
}

// Start runs a command in the background.
func (s *Shell) Start(cmd *exec.Cmd) Job {
	s.T.Helper()
	process, err := start(cmd)
	Must(s.T, err)
	s.T.Cleanup(process.Kill)
	return Job{process, s.T}
}

// Run runs a program to its end.
func (s *Shell) Run(program string, args ...string) Result {
	s.T.Helper()
	return s.Start(s.Command(program, args...)).Wait()
}

// Plugin runs the plugin to its end.
func (s *Shell) Plugin(args ...string) Result {
	s.T.Helper()
	return s.Run("kubectl-machine", args...)
}

// StartPlugin runs the plugin in the background.
func (s *Shell) StartPlugin(args ...string) Job {
	s.T.Helper()
	return s.Start(s.Command("kubectl-machine", args...))
}

// Paste runs a line as a person's shell would, and expects it to succeed.
func (s *Shell) Paste(line string) Result {
	s.T.Helper()
	return s.Run("bash", "-c", line).Exits(0)
}

func (j Job) result() Result {
	r := Result{t: j.t, Command: strings.Join(j.cmd.Args, " "), Stdout: j.Stdout.String(), Stderr: j.Stderr.String(), Code: -1}
	if j.Ended() {
		r.Code, r.State = j.cmd.ProcessState.ExitCode(), j.cmd.ProcessState
	}
	return r
}

// Wait returns once the command has ended.
func (j Job) Wait() Result {
	j.t.Helper()
	select {
	case <-j.done:
	case <-time.After(Patience):
		j.t.Fatalf("the command does not end: %s", j.result())
	}
	return j.result()
}

// Await returns once the running command has printed a text.
func (j Job) Await(text string) Job {
	j.t.Helper()
	for deadline := time.Now().Add(Patience); !j.Ended() && time.Now().Before(deadline) && !j.result().Contains(text); {
		time.Sleep(10 * time.Millisecond)
	}
	j.result().Says(text)
	return j
}

// Result is how a command ended. Its checks end the test, and show all that the command printed.
type Result struct {
	Command, Stdout, Stderr string
	Code                    int
	State                   *os.ProcessState

	t           T
	exitChecked bool
}

func (r Result) String() string {
	return fmt.Sprintf("\n$ %s\n%s%s(exit %d)", r.Command, r.Stderr, r.Stdout, r.Code)
}

// Contains looks in both streams.
func (r Result) Contains(text string) bool { return strings.Contains(r.Stderr+r.Stdout, text) }

// Exits checks the exit code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("want exit %d:%s", code, r)
	}
	r.exitChecked = true
	return r
}

// Says checks that the texts were printed in this order, with stderr before stdout.
func (r Result) Says(texts ...string) Result {
	r.t.Helper()
	rest, found := r.Stderr+r.Stdout, false
	for _, text := range texts {
		_, rest, found = strings.Cut(rest, text)
		if !found {
			r.t.Fatalf("want %q:%s", text, r)
		}
	}
	return r
}

// Never checks that none of the texts was printed. It must follow Exits, since a crash prints none of them either.
func (r Result) Never(texts ...string) Result {
	r.t.Helper()
	if !r.exitChecked {
		r.t.Fatalf("check the exit code before what was not printed:%s", r)
	}
	for _, text := range texts {
		if r.Contains(text) {
			r.t.Fatalf("do not want %q:%s", text, r)
		}
	}
	return r
}
