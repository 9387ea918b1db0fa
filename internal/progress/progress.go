// Package progress turns what happens to one Machine into events, and into the words of its result.
package progress

import (
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Reporter speaks of one Machine, or with a zero Ref of the whole command. Any goroutine may emit; only one may do the rest.
type Reporter struct {
	Position Position

	emit    func(model.Event)
	machine model.Ref
	remarks []string
}

// New sends its events to emit, which may be nil.
func New(emit func(model.Event), machine model.Ref) *Reporter {
	return &Reporter{emit: emit, machine: machine}
}

// About returns a Reporter for another Machine, with the same audience.
func (r *Reporter) About(machine model.Ref) *Reporter { return New(r.emit, machine) }

// Emit adds the Machine and the time.
func (r *Reporter) Emit(event model.Event) {
	if r.emit == nil {
		return
	}
	event.Machine = r.machine
	event.Time = time.Now()
	r.emit(event)
}

// Step announces what is now under way.
func (r *Reporter) Step(format string, args ...any) { r.say(model.EventStep, format, args) }

// Done announces a finished step.
func (r *Reporter) Done(format string, args ...any) { r.say(model.EventStepDone, format, args) }

// Note gives context.
func (r *Reporter) Note(format string, args ...any) { r.say(model.EventNote, format, args) }

// Warn tells of trouble that does not end the operation.
func (r *Reporter) Warn(format string, args ...any) { r.say(model.EventWarning, format, args) }

func (r *Reporter) say(kind model.EventKind, format string, args []any) {
	r.Emit(model.Event{Kind: kind, Message: ending.Sprintf(format, args...)})
}

// Remark adds to the result's message, once.
func (r *Reporter) Remark(format string, args ...any) {
	if remark := ending.Sprintf(format, args...); !slices.Contains(r.remarks, remark) {
		r.remarks = append(r.remarks, remark)
	}
}

// Summary is the result's message: the verdict, if there is one, and then the remarks.
func (r *Reporter) Summary(verdict string) string {
	if verdict == "" {
		return strings.Join(r.remarks, "; ")
	}
	return strings.Join(append([]string{verdict}, r.remarks...), "; ")
}
