package ctrllog

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	maxLine = 16 << 10
	maxKept = 2000
)

// Tail keeps the latest line of each kind about each subject, so its size does not depend on the log's.
type Tail struct {
	mu    sync.Mutex
	lines map[tailKey]keptLine
	count int
}

type tailKey struct {
	kind    Kind
	subject string
}

type keptLine struct {
	text     string
	time     time.Time
	position int
}

// Consume reads a log to its end, and calls kept, if not nil, after each line that matters.
func (t *Tail) Consume(log io.Reader, kept func()) error {
	reader := bufio.NewReaderSize(log, maxLine)
	for {
		data, err := reader.ReadSlice('\n')
		if t.add(strings.TrimSpace(string(data))) && kept != nil {
			kept()
		}
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = reader.ReadSlice('\n')
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (t *Tail) add(line string) bool {
	entry, ok := parse(line)
	if !ok {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	key := tailKey{entry.Kind, entry.Subject}
	if entry.Time.Before(t.lines[key].time) {
		return false
	}
	if t.lines == nil {
		t.lines = map[tailKey]keptLine{}
	}
	t.count++
	t.lines[key] = keptLine{line, entry.Time, t.count}
	if len(t.lines) > maxKept {
		middle := t.sorted()[maxKept/2]
		maps.DeleteFunc(t.lines, func(_ tailKey, l keptLine) bool { return compareLines(l, middle) < 0 })
	}
	return true
}

func compareLines(a, b keptLine) int { return cmp.Or(a.time.Compare(b.time), a.position-b.position) }

func (t *Tail) sorted() []keptLine { return slices.SortedFunc(maps.Values(t.lines), compareLines) }

// Lines returns what was kept, oldest first.
func (t *Tail) Lines() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var lines []string
	for _, line := range t.sorted() {
		lines = append(lines, line.text)
	}
	return lines
}
