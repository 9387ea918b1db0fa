package print

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fatih/color"
	"github.com/olekukonko/tablewriter/pkg/twwidth"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	frameTime = 100 * time.Millisecond
	heartbeat = time.Minute
	barWidth  = 14
	// mostLiveLines keeps the redrawn part within any terminal's height.
	mostLiveLines = 12
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// Progress shows events as they happen: with a spinner on a terminal, and as timestamped lines elsewhere.
// It never hides the cursor or changes the terminal's modes, so being killed leaves nothing to repair.
type Progress struct {
	mu      sync.Mutex
	printer *Printer
	named   bool
	// places holds "3 of 8" for each Machine of a batch that has had its heading; current is the one whose heading came last.
	places  map[model.Ref]string
	current model.Ref
	started map[model.Ref]time.Time
	active  []*activity
	drawn   int
	spoke   time.Time
	stop    context.CancelFunc
	// held collects the events that come during a pause; nil while there is none.
	held *[]model.Event
}

// activity is the step under way for one Machine.
type activity struct {
	step model.Event
	why  string
}

// NewProgress starts a display, which Close ends.
func NewProgress(out io.Writer) *Progress {
	ctx, stop := context.WithCancel(context.Background())
	p := &Progress{printer: New(out, Human), started: map[model.Ref]time.Time{}, places: map[model.Ref]string{}, spoke: time.Now(), stop: stop}
	go p.animate(ctx)
	return p
}

// NameMachines puts the Machine's name on every line, unless it has a place in a batch.
func (p *Progress) NameMachines() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.named = true
}

// Close removes the lines that were still changing.
func (p *Progress) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active = nil
	p.erase()
	p.stop()
}

// Pause clears the lines that are changing, and shows nothing until resume, so that a question can be asked. Events are not lost.
func (p *Progress) Pause() (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	held := &[]model.Event{}
	p.held = held
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.held = nil
		for _, event := range *held {
			p.show(event)
		}
	}
}

func (p *Progress) animate(ctx context.Context) {
	ticker := time.NewTicker(frameTime)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			p.tick(now)
		}
	}
}

func (p *Progress) tick(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held != nil {
		return
	}
	if p.printer.terminal != nil {
		p.draw(now)
	} else if now.Sub(p.spoke) >= heartbeat {
		for _, a := range p.active {
			elapsed := text.Duration(now.Sub(p.started[a.step.Machine]))
			message := fmt.Sprintf("Still at it after %s: %s. %s", elapsed, describeStep(a.step), a.why)
			p.plain(now, a.step.Machine, strings.TrimSpace(message))
		}
	}
}

// Show may be called from any goroutine.
func (p *Progress) Show(event model.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held != nil {
		*p.held = append(*p.held, event)
		return
	}
	p.show(event)
}

func (p *Progress) show(event model.Event) {
	if p.started[event.Machine].IsZero() {
		p.started[event.Machine] = event.Time
	}
	p.introduce(event)
	p.track(event)
	stuck := event.Kind == model.EventWaiting && event.Cause != nil && event.Cause.Severity != model.Info
	switch {
	case event.Kind == model.EventEnd:
	case stuck:
		p.erase()
		if p.printer.terminal == nil {
			p.plain(event.Time, event.Machine, "Stuck:")
		}
		p.printer.entry(entry{*event.Cause}, p.named)
	case event.Machine.Name == "":
		p.erase()
		p.printer.paragraph(0, map[model.EventKind]string{model.EventWarning: "Warning: "}[event.Kind]+event.Message)
	case p.printer.terminal == nil:
		p.plain(event.Time, event.Machine, describeStep(event))
	case event.Kind != model.EventStep && event.Kind != model.EventWaiting:
		p.erase()
		p.keep(event)
	}
	if p.printer.terminal != nil {
		p.draw(event.Time)
	}
}

// introduce names a batch's Machine once.
func (p *Progress) introduce(event model.Event) {
	if event.Of == 0 || event.Kind == model.EventEnd || p.places[event.Machine] != "" {
		return
	}
	p.places[event.Machine], p.current = fmt.Sprintf("%d of %d", event.Place, event.Of), event.Machine
	if p.printer.terminal == nil {
		p.plain(event.Time, event.Machine, "Machine "+event.Machine.Name)
		return
	}
	p.erase()
	p.printer.heading(p.places[event.Machine] + ": " + clean(event.Machine.Name))
}

func (p *Progress) track(event model.Event) {
	i := slices.IndexFunc(p.active, func(a *activity) bool { return a.step.Machine == event.Machine })
	switch {
	case event.Kind == model.EventStep && i < 0:
		p.active = append(p.active, &activity{step: event})
	case i < 0:
	case event.Kind == model.EventStep:
		p.active[i] = &activity{step: event}
	case event.Kind == model.EventWaiting:
		p.active[i].why = event.Message
	case event.Kind == model.EventEnd:
		p.active = slices.Delete(p.active, i, i+1)
	}
}

func describeStep(event model.Event) string {
	if event.Total > 0 {
		return fmt.Sprintf("%s, %d/%d pods", event.Message, event.Done, event.Total)
	}
	return event.Message
}

func (p *Progress) plain(at time.Time, machine model.Ref, message string) {
	p.spoke = at
	p.printer.write(fmt.Sprintf("%s %s: %s\n", at.Format(time.RFC3339), clean(cmp.Or(p.places[machine], machine.Name)), clean(message)))
}

func (p *Progress) label(machine model.Ref, message string) string {
	if place := p.places[machine]; place != "" {
		return place + ": " + message
	}
	if p.named {
		return machine.Name + ": " + message
	}
	return message
}

// keep prints a line for the scrollback.
func (p *Progress) keep(event model.Event) {
	mark := map[model.EventKind]string{
		model.EventStepDone: p.printer.paint("✔", color.FgGreen),
		model.EventWarning:  p.printer.paint("!", color.FgYellow, color.Bold),
		model.EventNote:     " ",
	}[event.Kind]
	message := event.Message
	if event.Machine != p.current {
		message = p.label(event.Machine, message)
	}
	for i, line := range p.printer.wrap(message, 2+timeWidth) {
		if i == 0 {
			p.printer.write(p.timed(mark, line, event.Machine, event.Time) + "\n")
		} else {
			p.printer.write("  " + line + "\n")
		}
	}
}

const timeWidth = 8

// timed ends a line with the time since the Machine's first event.
func (p *Progress) timed(mark, line string, machine model.Ref, now time.Time) string {
	room := min(p.printer.width()-1, 100) - 2 - timeWidth
	return fmt.Sprintf("%s %s%s%s", mark, line, strings.Repeat(" ", max(room-twwidth.Width(line), 0)),
		p.printer.paint(fmt.Sprintf("%*s", timeWidth, text.Duration(now.Sub(p.started[machine]))), color.Faint))
}

func (p *Progress) erasure() string {
	if p.drawn == 0 {
		return ""
	}
	defer func() { p.drawn = 0 }()
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", p.drawn)
}

func (p *Progress) erase() { p.printer.write(p.erasure()) }

// draw cuts every line to the terminal's width, since a wrapped line could not be erased.
func (p *Progress) draw(now time.Time) {
	width := p.printer.width() - 1
	frame := p.printer.paint(string(spinner[now.UnixMilli()/frameTime.Milliseconds()%int64(len(spinner))]), color.FgCyan)
	var lines []string
	for _, a := range p.active {
		message := a.step.Message
		if total := a.step.Total; total > 0 {
			filled := barWidth * min(max(a.step.Done, 0), total) / total
			message += fmt.Sprintf("  %s%s  %d/%d pods", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), a.step.Done, total)
		}
		lines = append(lines, p.timed(frame, twwidth.Truncate(clean(p.label(a.step.Machine, message)), width-2-timeWidth), a.step.Machine, now))
		if a.why != "" {
			why := p.printer.wrap(a.why, 4)
			for _, line := range why[:min(len(why), 3)] {
				lines = append(lines, "    "+p.printer.paint(twwidth.Truncate(line, width-4), color.Faint))
			}
		}
	}
	lines = lines[:min(len(lines), mostLiveLines)]
	frameText := p.erasure()
	for _, line := range lines {
		frameText += line + "\n"
	}
	p.drawn = len(lines)
	if frameText != "" {
		p.printer.write(frameText)
	}
}
