package dump

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

var catalog = Catalog{Resources: []kube.Resource{kube.Nodes, kube.Pods}}

const (
	nodeA    = "apiVersion: v1\nkind: Node\nmetadata:\n  name: a\n"
	nodeB    = "apiVersion: v1\nkind: Node\nmetadata:\n  name: b\n"
	yamlList = "apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: Node\n  metadata:\n    name: a\n" +
		"- apiVersion: v1\n  kind: Node\n  metadata:\n    name: b\nkind: List\n"
	jsonList  = `{"apiVersion":"v1","kind":"NodeList","items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}]}`
	logFile   = "namespaces/openshift-machine-api/pods/p/machine-controller/machine-controller/logs/current.log"
	logLine   = "2026-01-01T00:00:00Z E0101 controller.go:1] m: failed to delete machine: denied\n"
	gatherDir = "must-gather.local.1/image/"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fromStdin(data string, limits Limits) (*Dump, error) {
	return Read([]string{"-"}, strings.NewReader(data), catalog, limits)
}

func nodes(t *testing.T, d *Dump) (string, error) {
	list, err := d.List(t.Context(), kube.Query{Resource: kube.Nodes})
	var names []string
	for _, item := range list.Items {
		names = append(names, item.GetName())
	}
	slices.Sort(names)
	return strings.Join(names, " "), err
}

func TestEverySpellingGivesTheSameObjects(t *testing.T) {
	encodings := map[string]func(string) string{
		"plain": func(s string) string { return s },
		"BOM":   func(s string) string { return "\ufeff" + s },
		"CRLF":  func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"PowerShell": func(s string) string {
			return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(s, "\n", "\r\n")))
		},
		"CR":   func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"gzip": gzipped,
	}
	bulk := "  # " + strings.Repeat("x", yamlBatch) + "\n"
	for _, text := range []string{
		yamlList, jsonList, "---\n" + nodeA + "--- # next\n\n...\n---\n" + nodeB,
		strings.Replace(yamlList, "name: a\n", "name: a\n"+bulk, 1),
		"apiVersion: v1\nitems:\n  - metadata: {name: a}\n  " + bulk + "  -\n    metadata: {name: b}\nkind: NodeList\n",
		`{"items":[{"metadata":{"name":"a","creationTimestamp":"null"}},{"metadata":{"name":"b"}}],"apiVersion":"v1","kind":"NodeList"}`,
		`{"apiVersion":"v1","kind":"Node","metadata":{"name":"a"}}` + "\n---\n" + nodeB,
		"[&a {apiVersion: v1, kind: Node, metadata: {name: a}}, {metadata: {name: b}, <<: *a}]",
	} {
		for name, encode := range encodings {
			d := must(fromStdin(encode(text), DefaultLimits))
			if got, err := nodes(t, d); got != "a b" || err != nil || len(d.Problems) > 0 {
				t.Errorf("%s of %.30q: got %q, %v, %v", name, text, got, err, d.Problems)
			}
		}
	}
}

func gather() fstest.MapFS {
	files := fstest.MapFS{}
	for name, content := range map[string]string{
		"timestamp": "2026-01-01 00:00:00.1 +0000 UTC m=+0.1\n2026-01-01 00:05:00 +0000 UTC m=+300\n",
		"cluster-scoped-resources/core/nodes/a.yaml": nodeA,
		"cluster-scoped-resources/core/nodes.yaml":   yamlList,
		"namespaces/shop/core/pods.yaml":             "apiVersion: v1\nitems: []\nkind: PodList\n",
		"namespaces/shop/core/secrets.yaml":          "{{ never opened",
		"insights-data/older.tar.gz": gzipped(tarred(fstest.MapFS{
			"old.yaml": {Data: []byte(strings.Replace(nodeA, "name: a", "name: old", 1))},
		})),
		logFile: logLine,
	} {
		files[gatherDir+name] = &fstest.MapFile{Data: []byte(content), Mode: 0o600}
	}
	return files
}

func compressed[W io.WriteCloser](s string, compress func(io.Writer) (W, error)) string {
	var out bytes.Buffer
	w := must(compress(&out))
	must(io.WriteString(w, s))
	must(0, w.Close())
	return out.String()
}

func gzipped(s string) string {
	return compressed(s, func(w io.Writer) (*gzip.Writer, error) { return gzip.NewWriter(w), nil })
}

func tarred(files fstest.MapFS) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	must(0, errors.Join(w.AddFS(files), w.Close()))
	return out.String()
}

func zipped(files fstest.MapFS) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	must(0, errors.Join(w.AddFS(files), w.Close()))
	return out.String()
}

func TestMustGatherInEveryWrapping(t *testing.T) {
	dir := t.TempDir()
	must(0, os.CopyFS(filepath.Join(dir, "folder"), gather()))
	for name, data := range map[string]string{
		"a.tar": tarred(gather()), "a.tar.gz": gzipped(tarred(gather())), "a.zip": zipped(gather()),
		"a.tar.xz":  compressed(tarred(gather()), xz.NewWriter),
		"a.tar.zst": compressed(tarred(gather()), func(w io.Writer) (*zstd.Encoder, error) { return zstd.NewWriter(w) }),
	} {
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o600))
	}
	must(0, os.Mkdir(filepath.Join(dir, "links"), 0o700))
	must(0, os.Symlink("../folder", filepath.Join(dir, "links", "gather")))
	must(0, os.Symlink(".", filepath.Join(dir, "links", "loop")))
	for _, name := range []string{"folder", "folder/" + gatherDir, "links", "a.tar", "a.tar.gz", "a.tar.xz", "a.tar.zst", "a.zip"} {
		d := must(Read([]string{filepath.Join(dir, name)}, nil, catalog, DefaultLimits))
		got, err := nodes(t, d)
		if got != "a b" || err != nil || len(d.Problems) > 0 || !d.Now().Equal(time.Date(2026, 1, 1, 0, 5, 0, 0, time.UTC)) ||
			len(d.Log("openshift-machine-api").Lines()) != 1 {
			t.Errorf("%s: got %q, %v, %v, captured %v", name, got, err, d.Problems, d.Now())
		}
		var partial *PartialError
		if _, err := d.List(t.Context(), kube.Query{Resource: kube.Pods}); !errors.As(err, &partial) ||
			!slices.Equal(partial.Complete, []string{"shop"}) {
			t.Errorf("%s: pods must be known for one namespace only, got %v", name, err)
		}
	}
	if entries := must(os.ReadDir(dir)); len(entries) != 7 {
		t.Errorf("something was unpacked: %v", entries)
	}
}

func TestDamageIsNamedAndTheRestIsReadButNotTrustedToBeWhole(t *testing.T) {
	files := gather()
	files[gatherDir+"cluster-scoped-resources/core/nodes.yaml"].Data = []byte("items: [unclosed")
	whole := tarred(gather())
	for name, data := range map[string]string{
		"nodes.yaml": tarred(files), "breaks off": whole[:strings.Index(whole, "name: b")],
		"has no kind":                   yamlList[:strings.LastIndex(yamlList, "- apiVersion")],
		"unexpected EOF":                strings.Replace(jsonList[:len(jsonList)-9], `{"metadata"`, `{"apiVersion":"v1","kind":"Node","metadata"`, 1),
		"yaml: line 7: found character": nodeA + "---\nmetadata:\n\tname: b\nkind: Node",
		"line 7: a key is not text":     nodeA + "---\nkind: Node\nmetadata: {{ .Values }}",
	} {
		d := must(fromStdin(data, DefaultLimits))
		if got, err := nodes(t, d); got != "a" || err == nil || !strings.Contains(fmt.Sprint(d.Problems), name) {
			t.Errorf("%s: got %q, %v, %v", name, got, err, d.Problems)
		}
	}
}

func TestMisspeltKindIsNamed(t *testing.T) {
	misspelt := strings.Replace(nodeA, "Node", "node", 1)
	if d := must(fromStdin(misspelt, DefaultLimits)); !strings.Contains(fmt.Sprint(d.Problems), "should be spelt Node") {
		t.Errorf("got %v", d.Problems)
	}
}

func TestLimitsRefuseClearly(t *testing.T) {
	nested := nodeA
	for range DefaultLimits.Archives + 1 {
		nested = zipped(fstest.MapFS{"inner.zip": {Data: []byte(nested)}})
	}
	for says, c := range map[string]struct {
		data   string
		change func(*Limits)
	}{
		"is larger than":   {gzipped(strings.Repeat(" ", 2<<20)), func(l *Limits) { l.FileBytes = 1 << 20 }},
		"more than 16 MiB": {gzipped(strings.Repeat("\n", 17<<20)), func(*Limits) {}},
		"near byte":        {`{"items":[{"a":"` + strings.Repeat("x", 4<<20), func(l *Limits) { l.ObjectBytes = 1 << 20 }},
		"aliases expanded": {"a: &a " + strings.Repeat("x", 1<<17) + "\nb: [" + strings.Repeat("*a,", 40000) + "]", func(*Limits) {}},
		"times its size":   {gzipped(`{"items":[` + strings.Repeat("0,", 1<<20)), func(l *Limits) { l.ObjectBytes = 1 << 16 }},
		"of memory":        {nodeA, func(l *Limits) { l.MemoryBytes = -1 << 40 }},
		"expands to more":  {gzipped(tarred(gather())), func(l *Limits) { l.TotalBytes = 5000 }},
		"than 2 files":     {tarred(gather()), func(l *Limits) { l.Files = 2 }},
		"archives deep":    {nested, func(*Limits) {}},
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			limits := DefaultLimits
			c.change(&limits)
			if _, err := fromStdin(c.data, limits); err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("want %q, got %v", says, err)
			}
		})
	}
}

func TestMemoryDoesNotFollowTheLogsSize(t *testing.T) {
	const size = 16 << 20
	noise := strings.Repeat("I0101 controller.go:1] m: reconciling Machine\n", size/100) + strings.Repeat("x", size/2) + "\n"
	archive := tarred(fstest.MapFS{logFile: {Data: []byte(noise + logLine)}})
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	d := must(fromStdin(archive, DefaultLimits))
	runtime.GC()
	runtime.ReadMemStats(&after)
	if kept := int64(after.HeapAlloc) - int64(before.HeapAlloc); kept > 1<<20 || len(d.Log("openshift-machine-api").Lines()) != 1 {
		t.Errorf("kept %d bytes and %q", kept, d.Log("openshift-machine-api").Lines())
	}
	runtime.KeepAlive(archive)
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"", yamlList, jsonList, nodeA + "---\n" + nodeB, "[[[[[[[[[[[[[]]]]]]]]]]]]]", "a: &a [*a]", "\xff\xfe{",
		tarred(gather()), zipped(gather()), gzipped(yamlList)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		d, err := fromStdin(data, Limits{ObjectBytes: 1 << 18, MemoryBytes: 1 << 30, FileBytes: 1 << 20, TotalBytes: 8 << 20, Files: 1000,
			Archives: 2})
		if err != nil {
			if !errors.Is(err, errLimit) && !errors.Is(err, errTooLarge) {
				t.Fatalf("only a limit may end the read: %v", err)
			}
			return
		}
		list, _ := d.List(t.Context(), kube.Query{Resource: kube.Nodes})
		for _, item := range list.Items {
			if item.GetName() == "" {
				t.Fatal("an object has no name")
			}
		}
	})
}

func TestAnchorsReachAcrossALargeList(t *testing.T) {
	filler := strings.Repeat("- {apiVersion: v1, kind: Other, metadata: {name: filler}}\n", yamlBatch/40)
	d := must(fromStdin("apiVersion: v1\nkind: List\nitems:\n- &a {apiVersion: v1, kind: Node, metadata: {name: a}}\n"+
		filler+"- {<<: *a, metadata: {name: b}}\n", DefaultLimits))
	if names, err := nodes(t, d); names != "a b" || err != nil {
		t.Errorf("got %q, %v", names, err)
	}
}

func TestObjectOfCountlessPartsIsRefused(t *testing.T) {
	pod := `{"apiVersion":"v1","kind":"Pod","spec":{"containers":[{}` + strings.Repeat(",{}", mostParts) + `]}}`
	if _, err := fromStdin(pod, DefaultLimits); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
}
