package dump

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

// jsonStream cuts JSON into the values that are decoded, holding one item of a list at a time.
type jsonStream struct {
	*jsontext.Decoder
	piece *pieceReader
	file  *objectFile
	// object is where each object's text is put together.
	object *bytes.Buffer
}

// readJSON reads values until the input ends or goes on as YAML, as it does after a line of "---".
func (f *objectFile) readJSON(stream io.Reader) error {
	s := jsonStream{piece: &pieceReader{Reader: stream, limit: f.dump.limits.ObjectBytes}, file: f, object: &bytes.Buffer{}}
	s.Decoder = jsontext.NewDecoder(s.piece, kube.Lenient)
	for next := s.PeekKind(); next == '{' || next == '['; next = s.PeekKind() {
		if err := s.value(); err != nil {
			return fmt.Errorf("JSON near byte %d: %w", s.InputOffset(), err)
		}
	}
	if rest := s.UnreadBuffer(); len(bytes.TrimSpace(rest)) > 0 {
		return f.readYAML(io.MultiReader(bytes.NewReader(rest), stream))
	}
	if _, err := s.ReadToken(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// value reads an array, or an object and any items that it has.
func (s jsonStream) value() error {
	s.piece.restart()
	if s.PeekKind() == '[' {
		if err := s.items(); err != nil {
			return err
		}
		return s.file.take([]byte(`{"kind":"List"}`), 0)
	}
	if _, err := s.ReadToken(); err != nil {
		return err
	}
	s.object.Reset()
	s.object.WriteByte('{')
	for s.PeekKind() != '}' {
		key, err := s.ReadValue()
		if err != nil {
			return err
		}
		if s.object.Len() > 1 {
			s.object.WriteByte(',')
		}
		s.object.Write(key)
		s.object.WriteByte(':')
		value, err := s.member(string(key) == `"items"`)
		if err != nil {
			return err
		}
		s.object.Write(value)
	}
	if _, err := s.ReadToken(); err != nil {
		return err
	}
	s.object.WriteByte('}')
	return s.file.take(bytes.Clone(s.object.Bytes()), 0)
}

// member returns the text of an object's next value. Items are read on the spot, and leave an empty array.
func (s jsonStream) member(isItems bool) ([]byte, error) {
	switch {
	case !isItems:
		return s.ReadValue()
	case s.PeekKind() == '[':
		return []byte("[]"), s.items()
	}
	return []byte("[]"), s.SkipValue()
}

func (s jsonStream) items() error {
	if _, err := s.ReadToken(); err != nil {
		return err
	}
	for s.piece.restart(); s.PeekKind() != ']'; s.piece.restart() {
		item, err := s.ReadValue()
		if err != nil {
			return err
		}
		if err := s.file.take(item.Clone(), 1); err != nil {
			return err
		}
	}
	_, err := s.ReadToken()
	return err
}
