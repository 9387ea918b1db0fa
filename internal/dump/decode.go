package dump

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

// deepestList bounds lists within lists.
const deepestList = 10

var (
	startsAsJSON = regexp.MustCompile(`^[\s\[]*\{\s*"`)
	// emptyTime is how some collectors write a time that is not set.
	emptyTime = regexp.MustCompile(`("\w*(?:Time|Timestamp|At)":\s*)"null"`)

	// kubectl prints a list's kind after its items, so one without may have lost its end.
	errNoKind = errors.New("the list has no kind, so it is not known to be whole")
)

// objectFile reads one file of objects piece by piece, so that its size does not matter.
type objectFile struct {
	dump *Dump
	name string
	// inspected is true of a file in the layout of a must-gather; supplement, of the Supplement.
	inspected, supplement bool
	// kinds are those that it is known to hold. problem is the first thing in it that could not be read.
	kinds   map[string]bool
	problem error
	// ofInsights is true of a file whose path gives its kind.
	ofInsights bool
	kindOfPath metav1.TypeMeta
	// untyped are the items of the current list that leave their kind to the list, which may name it last.
	untyped [][]byte

	filling, decoding *batch
}

// readObjects keeps whatever it can, and returns the first thing that it could not read.
func (d *Dump) readObjects(name string, text io.Reader) error {
	f := &objectFile{dump: d, name: name, kinds: map[string]bool{}, filling: &batch{}, decoding: &batch{}}
	f.inspected, f.supplement = inspectPath.MatchString(name), path.Base(name) == Supplement
	d.supplemented = d.supplemented || f.supplement
	f.kindOfPath, f.ofInsights = insightsKind(name)
	stream := bufio.NewReader(&objectMeter{Reader: text, dump: d})
	read := f.readYAML
	if head, _ := stream.Peek(512); startsAsJSON.Match(head) {
		read = f.readJSON
	}
	err := cmp.Or(read(stream), f.flush())
	err = cmp.Or(err, f.problem)
	if err != nil {
		for kind := range f.kinds {
			d.damaged[kind] = name
		}
	}
	return err
}

func (f *objectFile) note(problem error) { f.problem = cmp.Or(f.problem, problem) }

type envelope struct {
	metav1.TypeMeta
	Items []jsontext.Value `json:"items"`
	// Fetched and From are those of a receipt: a resource, and the namespace in which it was listed.
	Fetched string `json:"fetched"`
	From    string `json:"from"`
}

func (e envelope) isList() bool { return e.Items != nil || strings.HasSuffix(e.Kind, "List") }

// value is an object, a list or an array, this deep within others. Any other is not ours to judge.
type value struct {
	raw   []byte
	depth int

	// The rest is set by decode. unreadable is true of what has no envelope.
	envelope
	unreadable bool
	object     decoded
}

func (v *value) isArray() bool { return bytes.HasPrefix(v.raw, []byte("[")) }

// decode does the part of the work that changes nothing but the value, and so may run beside others.
func (f *objectFile) decode(v *value) {
	if v.isArray() {
		v.unreadable = json.Unmarshal(v.raw, &v.Items, kube.Lenient) != nil
		return
	}
	v.unreadable = json.Unmarshal(v.raw, &v.envelope, kube.Lenient) != nil
	if !v.unreadable && !v.isList() && v.Kind != "" {
		v.object = f.decodeAs(v.TypeMeta, v.raw)
	}
}

func (f *objectFile) decodeAs(kind metav1.TypeMeta, raw []byte) decoded {
	if bytes.Contains(raw, []byte(`"null"`)) {
		raw = emptyTime.ReplaceAll(raw, []byte("${1}null"))
	}
	if f.ofInsights {
		raw = unmask(raw)
	}
	return f.dump.catalog.decode(kind, raw)
}

// keep takes in a value that has been decoded.
func (f *objectFile) keep(v *value) {
	switch {
	case v.depth > deepestList:
		f.note(fmt.Errorf("lists nest more than %d deep", deepestList))
	case v.unreadable:
	case v.isArray():
		f.keepItems(v)
	case v.isList():
		f.keepItems(v)
		f.endList(v.TypeMeta)
	case v.Kind != "":
		f.add(v.object)
	case v.Fetched != "":
		f.dump.noteFetched(v.Fetched, v.From)
	case f.ofInsights && v.depth == 0:
		f.add(f.decodeAs(f.kindOfPath, v.raw))
	case v.depth > 0:
		f.untyped = append(f.untyped, v.raw)
	}
}

func (f *objectFile) keepItems(list *value) {
	for _, raw := range list.Items {
		item := &value{raw: raw, depth: list.depth + 1}
		f.decode(item)
		f.keep(item)
	}
}

func (f *objectFile) endList(list metav1.TypeMeta) {
	if list.Kind == "" && list.APIVersion != "" {
		f.note(errNoKind)
	}
	item := metav1.TypeMeta{APIVersion: list.APIVersion, Kind: strings.TrimSuffix(list.Kind, "List")}
	for _, raw := range f.untyped {
		f.add(f.decodeAs(item, raw))
	}
	f.untyped = nil
	f.dump.noteList(f.name, item)
}

func (f *objectFile) add(object decoded) {
	f.kinds[object.kind] = true
	f.note(object.err)
	if object.Object != nil {
		f.dump.add(f, object)
	}
}
