package print

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Lines shows progress to a program, as one JSON object a line. Any goroutine may use it.
type Lines struct {
	mu  sync.Mutex
	out io.Writer
}

type line struct {
	Time     time.Time       `json:"time"`
	Kind     model.EventKind `json:"kind"`
	Machine  model.Ref       `json:"machine,omitzero"`
	Stage    string          `json:"stage,omitempty"`
	Message  string          `json:"message"`
	Place    int             `json:"place,omitempty"`
	Of       int             `json:"of,omitempty"`
	Outcome  model.Outcome   `json:"outcome,omitempty"`
	Done     *int            `json:"done,omitempty"`
	Total    int             `json:"total,omitempty"`
	Findings []model.Finding `json:"findings,omitempty"`
}

// NewLines writes to out.
func NewLines(out io.Writer) *Lines { return &Lines{out: out} }

// Show prints an event.
func (l *Lines) Show(event model.Event) {
	shown := line{Time: event.Time, Kind: event.Kind, Machine: event.Machine, Stage: event.Stage, Message: event.Message, Total: event.Total}
	shown.Place, shown.Of, shown.Outcome = event.Place, event.Of, event.Outcome
	if event.Total > 0 {
		shown.Done = &event.Done
	}
	if event.Cause != nil && event.Cause.Check != "" {
		shown.Findings = []model.Finding{*event.Cause}
	}
	l.write(shown)
}

// Plan prints one line for each target, with the findings about it, and one for any others.
func (l *Lines) Plan(plan model.Plan) {
	rest := slices.Clone(plan.Findings)
	for _, target := range plan.Intent.Targets {
		about := func(f model.Finding) bool { return f.Object == target }
		own := slices.DeleteFunc(slices.Clone(rest), func(f model.Finding) bool { return !about(f) })
		rest = slices.DeleteFunc(rest, about)
		l.write(line{Time: time.Now(), Kind: "plan", Machine: target, Findings: own})
	}
	if len(rest) > 0 {
		l.write(line{Time: time.Now(), Kind: "plan", Findings: rest})
	}
}

func (l *Lines) write(shown line) {
	shown.Time = shown.Time.UTC()
	var indented, compact bytes.Buffer
	New(&indented, JSON).document(shown)
	_ = json.Compact(&compact, indented.Bytes()) // it has just been encoded
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintln(l.out, compact.String())
}
