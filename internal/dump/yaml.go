package dump

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// yamlBatch is the size up to which a YAML document is parsed whole. The parser takes many times that in memory, so a
// larger list is handed to it a batch of items at a time.
const yamlBatch = 512 << 10

var (
	documentEnd = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	itemsKey    = regexp.MustCompile(`^"?items"?:\s*(#.*)?$`)
	itemStart   = regexp.MustCompile(`^ *-( |$)`)
	anchor      = regexp.MustCompile(`(?m)[:-] &\w+( |$)`)
	kindLine    = regexp.MustCompile(`(?m)^\s*(?:- )?"?kind"?: *"?(\w+)`)
)

// yamlPiece is the part of a document that is yet to be parsed.
type yamlPiece struct {
	text []byte
	// skipped counts the file's lines that are not in text and come before its end.
	skipped int
	// items is where a list's items begin in text, and zero outside them. dash is how each of them starts.
	items int
	dash  []byte
	// anchored is true once an item has an anchor, which a later one may refer to.
	anchored bool
}

func (f *objectFile) readYAML(stream io.Reader) error {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, int(f.dump.limits.ObjectBytes))
	var piece yamlPiece
	for number := 0; lines.Scan(); number++ {
		line := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")) // files that were joined
		var err error
		switch {
		case documentEnd.Match(line):
			err = f.parse(piece.text, piece.skipped, 0)
			piece = yamlPiece{text: piece.text[:0], skipped: number}
		case int64(len(piece.text)) > f.batchSize(piece) && piece.startsItem(line):
			err = f.parseItems(&piece)
		}
		if err != nil {
			return err
		}
		piece.add(line)
		if int64(len(piece.text)) > f.dump.limits.ObjectBytes {
			return objectTooLarge(f.dump.limits.ObjectBytes)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return objectTooLarge(f.dump.limits.ObjectBytes)
	}
	if lines.Err() != nil {
		f.noteKinds(piece.text)
		return lines.Err()
	}
	return f.parse(piece.text, piece.skipped, 0)
}

func (p *yamlPiece) startsItem(line []byte) bool {
	return p.dash != nil && bytes.HasPrefix(line, p.dash) && itemStart.Match(line)
}

func (p *yamlPiece) add(line []byte) {
	if bytes.HasPrefix(line, []byte("...")) && len(p.text) == 0 { // the parser takes no end without a document
		line = nil
	}
	p.text = append(append(p.text, line...), '\n')
	switch topLevel := len(line) > 0 && !bytes.ContainsAny(line[:1], " \t-#"); {
	case topLevel && itemsKey.Match(line):
		p.items, p.dash = len(p.text), nil
	case topLevel:
		p.items, p.dash = 0, nil
	case p.items > 0 && p.dash == nil && itemStart.Match(line):
		p.dash = bytes.Clone(line[:bytes.IndexByte(line, '-')+1])
	}
}

func (f *objectFile) batchSize(p yamlPiece) int64 {
	if p.anchored {
		return f.dump.limits.ObjectBytes / 2
	}
	return yamlBatch
}

// parseItems takes the items so far out of the piece.
func (f *objectFile) parseItems(p *yamlPiece) error {
	head, items := p.text[:p.items], p.text[p.items:]
	if !p.anchored && bytes.Contains(items, []byte(" &")) && anchor.Match(items) {
		p.anchored = true
		return nil
	}
	err := f.parse(items, p.skipped+bytes.Count(head, []byte("\n")), 1)
	p.text = head
	p.skipped += bytes.Count(items, []byte("\n"))
	return err
}

// parse reads YAML that begins after this many lines of its file. It returns only the errors that end the file.
func (f *objectFile) parse(text []byte, skipped, depth int) error {
	limit := f.dump.limits.ObjectBytes
	err := eachDocument(bytes.NewReader(text), limit, func(raw []byte) error { return f.take(raw, depth) })
	if errors.Is(err, errTooLarge) || errors.Is(err, errLimit) {
		return err
	}
	if err != nil {
		_ = f.flush() // what is wrong with an earlier object comes first; the memory is checked below
		f.noteKinds(text)
	}
	if err != nil && f.problem == nil { // again behind blank lines, so that the parser names the file's own line
		f.note(eachDocument(io.MultiReader(strings.NewReader(strings.Repeat("\n", skipped)), bytes.NewReader(text)), limit, ignore))
	}
	return f.dump.checkMemory()
}

func ignore([]byte) error { return nil }

// noteKinds notes what may be in text that cannot be parsed.
func (f *objectFile) noteKinds(text []byte) {
	for _, match := range kindLine.FindAllSubmatch(text, -1) {
		f.kinds[strings.TrimSuffix(string(match[1]), "List")] = true
	}
}

func eachDocument(text io.Reader, limit int64, read func([]byte) error) error {
	for decoder := yaml.NewDecoder(text); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		w := jsonWriter{limit: limit}
		if err := w.value(document.Content[0], 0); err != nil {
			return err
		}
		if err := read(w.text); err != nil {
			return err
		}
	}
}
