package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

func when(applies func(*http.Request) bool, fault sandbox.Fault) sandbox.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if applies(r) {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func request(method, suffix string) func(*http.Request) bool {
	return func(r *http.Request) bool {
		return r.Method == method && strings.HasSuffix(r.URL.Path, suffix) && !signs(r)
	}
}

// signs matches the patch that only says who asked for a deletion.
var signs = patchOf("kubectl-machine.io/requested")

// patchOf matches a patch whose body holds a text.
func patchOf(text string) func(*http.Request) bool {
	return func(r *http.Request) bool {
		if r.Method != http.MethodPatch || !isWrite(r) {
			return false
		}
		return strings.Contains(cloudsim.BodyOf(r), text)
	}
}

// The writes of a scale-down or a replace. Quotes inside a marker are escaped.
var (
	resizes        = patchOf(`"spec":{"replicas"`)
	namesSuccessor = patchOf(`\"successor\"`)
	choosesVictim  = patchOf(`delete-machine":"kubectl-machine`)
	detaches       = patchOf(`kubectl-machine.io/detached":"`)
	reattaches     = patchOf(`kubectl-machine.io/detached":null`)
)

func marks(step string) func(*http.Request) bool { return patchOf(`\"step\":\"` + step) }

func on(method, suffix string, fault sandbox.Fault) sandbox.Fault {
	return when(request(method, suffix), fault)
}

func once(fault sandbox.Fault) sandbox.Fault {
	var done atomic.Bool
	return when(func(*http.Request) bool { return !done.Swap(true) }, fault)
}

func status(code int) sandbox.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		if code == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"reason":%q,"message":"injected"}`, code, strings.ReplaceAll(http.StatusText(code), " ", ""))
	}
}

// holdAt stops the first request that matches, until release is called. reached waits for that request.
func holdAt(t *testing.T, proxy *sandbox.Proxy, matches func(*http.Request) bool) (reached, release func()) {
	var arrived atomic.Bool
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	proxy.Inject(when(matches, once(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body) // the request is applied even if its sender has gone by then
		arrived.Store(true)
		<-released
		r = r.WithContext(context.WithoutCancel(r.Context()))
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(rw, r)
	})))
	return func() { sandbox.Eventually(t, "the request is on its way", arrived.Load) }, release
}

// killAfter sends SIGKILL a delay after the nth request that counts has been applied. It reports whether there was such a request.
func killAfter(shell *sandbox.Shell, proxy *sandbox.Proxy, args []string, counts func(*http.Request) bool, n int, delay time.Duration) bool {
	_, killed := runUntilWrite(shell, proxy, args, counts, n, delay)
	return killed
}

// runUntilWrite is killAfter, with what the run has printed.
func runUntilWrite(shell *sandbox.Shell, proxy *sandbox.Proxy, args []string, counts func(*http.Request) bool, n int, delay time.Duration) (sandbox.Result, bool) {
	var seen atomic.Int32
	jobs := make(chan sandbox.Job, 1)
	proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case !counts(r):
		case delay == 0 && isWrite(r):
			reply := httptest.NewRecorder()
			next.ServeHTTP(reply, r)
			if reply.Code >= http.StatusBadRequest || int(seen.Add(1)) != n { // a conflict applies nothing
				relay(w, reply)
			} else {
				(<-jobs).Signal(os.Kill)
			}
			return
		case int(seen.Add(1)) == n:
			job := <-jobs
			time.AfterFunc(delay, func() { job.Signal(os.Kill) })
		}
		next.ServeHTTP(w, r)
	})
	defer proxy.Inject(nil)
	job := shell.StartPlugin(args...)
	jobs <- job
	result := job.Wait()
	return result, n > 0 && int(seen.Load()) >= n
}

func relay(w http.ResponseWriter, reply *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w) // the plugin may be dead by now
}

// isWrite is false of a question about rights, which is a POST that stores nothing.
func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(r.URL.Path, "/selfsubjectaccessreviews")
}

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

func anyRequest(*http.Request) bool { return true }

// changesCluster is false of the writes that keep an instance's record, and of asking for the name to sign that with.
func changesCluster(r *http.Request) bool {
	keepsRecord := request(http.MethodPost, "/configmaps")(r) || strings.Contains(r.URL.Path, "/configmaps/orphan-")
	return isWrite(r) && !keepsRecord && !strings.HasSuffix(r.URL.Path, "/selfsubjectreviews")
}
