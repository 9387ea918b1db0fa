// Package sandbox runs real Kubernetes control planes and upstream's Machine controllers on loopback.
package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// T is the part of testing.TB that the sandbox needs, so that the demo can use it too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	TempDir() string
	Context() context.Context
}

// Session owns the servers and temporary files of one process, and removes them on exit or on a signal.
type Session struct {
	root     string
	outer    string // the temporary folder from before
	signals  chan os.Signal
	mu       sync.Mutex
	cleanups []func()
}

// NewSession moves the process's temporary folder into one that Exit removes.
func NewSession() *Session {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	s := &Session{outer: os.TempDir(), signals: make(chan os.Signal, 1)}
	s.root = s.TempDir()
	Must(s, os.Setenv("TMPDIR", s.root))
	signal.Notify(s.signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		if _, signalled := <-s.signals; signalled {
			s.Exit(130)
		}
	}()
	return s
}

// Exit cleans up and ends the process.
func (s *Session) Exit(code int) {
	s.mu.Lock()
	s.cleanUp()
	os.Exit(code)
}

// End cleans up, so that another session can begin.
func (s *Session) End() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanUp()
	signal.Stop(s.signals)
	close(s.signals)
	_ = os.Setenv("TMPDIR", s.outer) // the name is valid
}

func (s *Session) cleanUp() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	killAll()
	_ = os.RemoveAll(s.root)
}

// Helper implements T.
func (s *Session) Helper() {}

// Context implements T.
func (s *Session) Context() context.Context { return context.Background() }

// Fatalf implements T.
func (s *Session) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "sandbox: "+format+"\n", args...)
	s.Exit(1)
}

// Cleanup implements T.
func (s *Session) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

// TempDir implements T.
func (s *Session) TempDir() string {
	dir, err := os.MkdirTemp(s.root, "sandbox-")
	Must(s, err)
	return dir
}

// Must ends the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Patience bounds every wait. It is far longer than any should take, so that a busy computer fails no test.
const Patience = 2 * time.Minute

// Eventually waits until a condition holds. It asks less and less often, since asking takes the servers' time.
func Eventually(t T, what string, holds func() bool) {
	t.Helper()
	began := time.Now()
	for asked := began; !holds(); asked = time.Now() {
		waited := time.Since(began)
		if waited > Patience {
			t.Fatalf("timed out waiting until %s", what)
		}
		rest := max(time.Since(asked), 30*time.Millisecond) // a busy server is asked less often
		time.Sleep(min(rest+waited/5, time.Second))
	}
}
