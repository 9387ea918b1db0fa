package dump

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// kinds are those that it is known to hold. problem is the first thing in it that could not be read.
	kinds   map[string]bool
	problem error
	// ofInsights is true of a file whose path gives its kind.
	ofInsights bool
	kindOfPath metav1.TypeMeta
	// untyped are the items of the current list that leave their kind to the list, which may name it last.
	untyped []json.RawMessage
}

// readObjects keeps whatever it can, and returns the first thing that it could not read.
func (d *Dump) readObjects(name string, text io.Reader) error {
	f := &objectFile{dump: d, name: name, kinds: map[string]bool{}}
	f.kindOfPath, f.ofInsights = insightsKind(name)
	stream := bufio.NewReader(&objectMeter{Reader: text, dump: d})
	read := f.readYAML
	if head, _ := stream.Peek(512); startsAsJSON.Match(head) {
		read = f.readJSON
	}
	err := cmp.Or(read(stream), f.problem)
	if err != nil {
		for kind := range f.kinds {
			d.damaged[kind] = name
		}
	}
	return err
}

func (f *objectFile) note(problem error) { f.problem = cmp.Or(f.problem, problem) }

// readJSON reads values until the input ends or goes on as YAML, as it does after a line of "---".
func (f *objectFile) readJSON(stream io.Reader) error {
	piece := &pieceReader{Reader: stream, limit: f.dump.limits.ObjectBytes}
	decoder := json.NewDecoder(piece)
	for decoder.More() {
		var next [1]byte
		_, _ = decoder.Buffered().Read(next[:])
		if next[0] != '{' && next[0] != '[' {
			return f.readYAML(io.MultiReader(decoder.Buffered(), stream))
		}
		if err := f.streamValue(decoder, piece); err != nil {
			return fmt.Errorf("JSON near byte %d: %w", decoder.InputOffset(), err)
		}
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// streamValue reads an array, or an object and any items that it has, holding one item at a time.
func (f *objectFile) streamValue(decoder *json.Decoder, piece *pieceReader) error {
	piece.restart()
	opening, err := decoder.Token()
	if err != nil {
		return err
	}
	if opening == json.Delim('[') {
		defer f.endList(metav1.TypeMeta{Kind: "List"})
		return f.streamItems(decoder, piece)
	}
	fields := map[string]json.RawMessage{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		value := json.RawMessage("[]")
		if key != "items" {
			err = decoder.Decode(&value)
		} else if opening, err = decoder.Token(); opening == json.Delim('[') {
			err = f.streamItems(decoder, piece)
		}
		if err != nil {
			return err
		}
		fields[fmt.Sprint(key)] = value
	}
	if err := closing(decoder); err != nil {
		return err
	}
	rest, _ := json.Marshal(fields) // each was just decoded
	f.readValue(rest, 0)
	return f.dump.checkMemory()
}

func (f *objectFile) streamItems(decoder *json.Decoder, piece *pieceReader) error {
	for decoder.More() {
		piece.restart()
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		f.readValue(item, 1)
		if err := f.dump.checkMemory(); err != nil {
			return err
		}
	}
	return closing(decoder)
}

func closing(decoder *json.Decoder) error {
	_, err := decoder.Token()
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

type envelope struct {
	metav1.TypeMeta
	Items []json.RawMessage `json:"items"`
	// Fetched and From are those of a receipt: a resource, and the namespace in which it was listed.
	Fetched string `json:"fetched"`
	From    string `json:"from"`
}

// readValue takes an object, a list or an array, this deep within others. Any other value is not ours to judge.
func (f *objectFile) readValue(raw json.RawMessage, depth int) {
	var e envelope
	switch {
	case depth > deepestList:
		f.note(fmt.Errorf("lists nest more than %d deep", deepestList))
	case bytes.HasPrefix(raw, []byte("[")):
		f.note(json.Unmarshal(raw, &e.Items))
		f.readItems(e.Items, depth+1)
	case json.Unmarshal(raw, &e) != nil:
	case e.Items != nil || strings.HasSuffix(e.Kind, "List"):
		f.readItems(e.Items, depth+1)
		f.endList(e.TypeMeta)
	case e.Fetched != "" && e.Kind == "":
		f.dump.noteFetched(e.Fetched, e.From)
	case e.Kind != "":
		f.add(e.TypeMeta, raw)
	case f.ofInsights && depth == 0:
		f.add(f.kindOfPath, raw)
	case depth > 0:
		f.untyped = append(f.untyped, raw)
	}
}

func (f *objectFile) readItems(items []json.RawMessage, depth int) {
	for _, item := range items {
		f.readValue(item, depth)
	}
}

func (f *objectFile) endList(list metav1.TypeMeta) {
	if list.Kind == "" && list.APIVersion != "" {
		f.note(errNoKind)
	}
	item := metav1.TypeMeta{APIVersion: list.APIVersion, Kind: strings.TrimSuffix(list.Kind, "List")}
	for _, raw := range f.untyped {
		f.add(item, raw)
	}
	f.untyped = nil
	f.dump.noteList(f.name, item)
}

func (f *objectFile) add(kind metav1.TypeMeta, raw json.RawMessage) {
	if bytes.Contains(raw, []byte(`"null"`)) {
		raw = emptyTime.ReplaceAll(raw, []byte("${1}null"))
	}
	if f.ofInsights {
		raw = unmask(raw)
	}
	f.kinds[kind.Kind] = true
	f.note(f.dump.add(f.name, kind, raw))
}
