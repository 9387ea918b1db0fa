package sandbox

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// Stage is where a deletion stands, as --progress=json names it.
type Stage string

// The stages at which tests hold a deletion.
const (
	PreDrainHooks     Stage = "pre-drain-hooks"
	PreTerminateHooks Stage = "pre-terminate-hooks"
	Termination       Stage = "instance"
)

// event is one line of --progress=json.
type event struct {
	Kind, Message string
	Findings      []struct{ Severity string }
	Stage         Stage
	Machine       struct{ Name string }
}

// Follow runs the plugin in the background, with progress that a program can wait on.
func (s *Shell) Follow(args ...string) Job {
	s.T.Helper()
	return s.StartPlugin(slices.Concat(args, []string{"--progress=json"})...)
}

// AwaitStage returns once a deletion has come to a stage.
func (j Job) AwaitStage(stage Stage) Job {
	j.t.Helper()
	return j.awaitEvent(func(e event) bool { return e.Stage == stage })
}

// AwaitStageOf is AwaitStage for one Machine of several.
func (j Job) AwaitStageOf(machine string, stage Stage) Job {
	j.t.Helper()
	return j.awaitEvent(func(e event) bool { return e.Stage == stage && e.Machine.Name == machine })
}

// AwaitHold returns once the plugin has said what holds a stage.
func (j Job) AwaitHold(stage Stage) Job {
	j.t.Helper()
	return j.awaitEvent(func(e event) bool { return e.Stage == stage && e.Kind == "waiting" })
}

// AwaitAlarm returns once the plugin has called a deletion stuck.
func (j Job) AwaitAlarm() Job {
	j.t.Helper()
	return j.awaitEvent(func(e event) bool {
		return e.Kind == "waiting" && len(e.Findings) > 0 && e.Findings[0].Severity == "warning"
	})
}

// AwaitEndOf returns once nothing more follows for a Machine.
func (j Job) AwaitEndOf(machine string) Job {
	j.t.Helper()
	return j.awaitEvent(func(e event) bool { return e.Kind == "end" && e.Machine.Name == machine })
}

// ResumeCommand is the one that a followed run has ended with.
func (r Result) ResumeCommand() string {
	r.t.Helper()
	for _, e := range eventsIn(r.Stderr) {
		if e.Kind == "resume" {
			return e.Message
		}
	}
	r.t.Fatalf("no command to resume was given:%s", r)
	return ""
}

func eventsIn(progress string) []event {
	var events []event
	for line := range strings.Lines(progress) {
		var e event
		if json.Unmarshal([]byte(line), &e) == nil { // the last line may be half written
			events = append(events, e)
		}
	}
	return events
}

func (j Job) awaitEvent(wanted func(event) bool) Job {
	j.t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(20 * time.Millisecond) {
		tooLate := j.Ended() || time.Now().After(deadline)
		if slices.ContainsFunc(eventsIn(j.Stderr.String()), wanted) {
			return j
		}
		if tooLate {
			j.t.Fatalf("the awaited event did not come:%s", j.result())
		}
	}
}
