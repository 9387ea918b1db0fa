package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

const fleetFile = "testdata/fleet.yaml"

type object = map[string]any

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// isolate keeps a test from the user's own cluster and records.
func isolate(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("KUBECONFIG", filepath.Join(home, "kubeconfig"))
	t.Setenv("XDG_STATE_HOME", filepath.Join(home, "state"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "1")
}

func tempFile(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

type result struct {
	code           int
	stdout, stderr string
}

// run splits line into words, and takes each of more as one.
func run(t *testing.T, line string, more ...string) result {
	var stdout, stderr strings.Builder
	streams := genericiooptions.IOStreams{In: strings.NewReader(""), Out: &stdout, ErrOut: &stderr}
	code := execute(t, streams, append(strings.Fields(line), more...))
	return result{code, stdout.String(), stderr.String()}
}

func execute(t *testing.T, streams genericiooptions.IOStreams, args []string) int {
	g := &globals{IOStreams: streams}
	root := newRoot(g)
	root.SetArgs(args)
	return g.exitCode(root.ExecuteContext(t.Context()))
}

// runAtTerminal has keys typed ahead on a terminal of 80 columns, and returns all that it shows as stdout.
func runAtTerminal(t *testing.T, keys, line string) result {
	keyboard, tty, err := pty.Open()
	if err != nil {
		t.Skip("there is no terminal:", err)
	}
	defer keyboard.Close()
	must(t, pty.Setsize(tty, &pty.Winsize{Rows: 24, Cols: 80}))
	screen := make(chan string)
	go func() {
		data, _ := io.ReadAll(keyboard) // closing the terminal is an error to its reader
		screen <- strings.ReplaceAll(string(data), "\r\n", "\n")
	}()
	_, err = keyboard.WriteString(keys)
	must(t, err)
	code := execute(t, genericiooptions.IOStreams{In: tty, Out: tty, ErrOut: tty}, strings.Fields(line))
	must(t, tty.Close())
	return result{code: code, stdout: <-screen}
}

func (r result) String() string {
	return fmt.Sprintf("exit code %d\nstdout:\n%s\nstderr:\n%s", r.code, r.stdout, r.stderr)
}

func (r result) is(t *testing.T, code int, stdout string) {
	t.Helper()
	if r.code != code || r.stdout != stdout {
		t.Errorf("want exit code %d and:\n%s\ngot %s", code, stdout, r)
	}
}

// failsWith expects exit code 1, and one line on stderr only.
func (r result) failsWith(t *testing.T, text string) {
	t.Helper()
	oneLine := strings.HasPrefix(r.stderr, "error: ") && strings.Count(r.stderr, "\n") == 1
	if r.code != exitError || r.stdout != "" || !oneLine || !strings.Contains(r.stderr, text) {
		t.Fatalf("want one line that says %q, got %s", text, r)
	}
}

// serve points the isolated kubeconfig at a server on loopback.
func serve(t *testing.T, handler http.Handler) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv("KUBECONFIG", tempFile(t, `{"current-context": "test", "contexts": [{"name": "test", "context": {"cluster": "test"}}],
		"clusters": [{"name": "test", "cluster": {"server": "`+server.URL+`"}}]}`))
}

// fakeCluster serves fleetFile. It has no controllers, so a deletion never ends.
type fakeCluster struct {
	mu      sync.Mutex
	objects []*unstructured.Unstructured
	// requests are each a method and the last part of a path.
	requests []string
}

func newFakeCluster(t *testing.T) *fakeCluster {
	isolate(t)
	data, err := os.ReadFile(fleetFile)
	must(t, err)
	c := &fakeCluster{}
	for document := range strings.SplitSeq(string(data), "---\n") {
		item := &unstructured.Unstructured{}
		must(t, yaml.Unmarshal([]byte(document), item))
		c.objects = append(c.objects, item)
	}
	serve(t, c)
	return c
}

// sent returns the requests that begin with prefix.
func (c *fakeCluster) sent(prefix string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.requests), func(request string) bool { return !strings.HasPrefix(request, prefix) })
}

func (c *fakeCluster) expectOnlyReads(t *testing.T) {
	t.Helper()
	if all := c.sent(""); len(all) != len(c.sent(http.MethodGet)) {
		t.Errorf("something was written: %q", all)
	}
}

func (c *fakeCluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("watch") {
		<-r.Context().Done()
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	last := path.Base(r.URL.Path)
	if strings.HasSuffix(last, "reviews") {
		writeJSON(w, object{"status": object{"allowed": true, "userInfo": object{"username": "ann"}}})
		return
	}
	c.requests = append(c.requests, r.Method+" "+last)
	named := slices.IndexFunc(c.objects, func(item *unstructured.Unstructured) bool { return item.GetName() == last })
	switch {
	case last == "apis":
		writeJSON(w, object{"groups": []object{{"name": "machine.openshift.io", "versions": []object{{"version": "v1beta1"}}}}})
	case named >= 0:
		if r.Method == http.MethodDelete {
			c.objects[named].Object["metadata"].(object)["deletionTimestamp"] = time.Now().UTC().Format(time.RFC3339)
		}
		writeJSON(w, c.objects[named])
	case r.Method != http.MethodGet:
		writeJSON(w, object{})
	case r.URL.Query().Has("limit"):
		writeJSON(w, c.list(r, last))
	default:
		http.NotFound(w, r)
	}
}

func (c *fakeCluster) list(r *http.Request, resource string) object {
	holds := func(kind schema.GroupVersionKind) bool {
		plural, _ := meta.UnsafeGuessKindToResource(kind)
		return plural.Resource == resource && strings.Contains(r.URL.Path, "/"+kind.GroupVersion().String()+"/")
	}
	selector := fields.ParseSelectorOrDie(r.URL.Query().Get("fieldSelector"))
	everywhere := !strings.Contains(r.URL.Path, "/namespaces/")
	items := []object{}
	for _, item := range c.objects {
		inScope := everywhere || strings.Contains(r.URL.Path, "/namespaces/"+item.GetNamespace()+"/")
		if inScope && holds(item.GroupVersionKind()) && selector.Matches(fields.Set{"metadata.name": item.GetName()}) {
			items = append(items, item.Object)
		}
	}
	list := object{"metadata": object{"resourceVersion": "1"}, "items": items}
	for kind := range scheme.Scheme.AllKnownTypes() {
		if holds(kind) {
			list["apiVersion"], list["kind"] = kind.GroupVersion().String(), kind.Kind+"List"
		}
	}
	return list
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // the client reports a broken reply
}
