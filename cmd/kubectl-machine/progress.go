package main

import (
	"errors"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

// The kinds of line that only the command adds to --progress=json.
const (
	eventError  model.EventKind = "error"
	eventResume model.EventKind = "resume"
)

// progressFlag is true for json.
type progressFlag bool

func (p *progressFlag) Type() string { return "format" }

func (p *progressFlag) String() string {
	if *p {
		return "json"
	}
	return "auto"
}

func (p *progressFlag) Set(value string) error {
	if value != "auto" && value != "json" {
		return errors.New("choose auto or json")
	}
	*p = value == "json"
	return nil
}

// display hears an operation's events.
type display struct {
	emit  func(model.Event)
	pause func() (resume func())
	end   func()
}

func (g *globals) showProgress(namesMachines bool) display {
	if g.jsonProgress {
		nothing := func() {}
		return display{emit: print.NewLines(g.ErrOut).Show, pause: func() func() { return nothing }, end: nothing}
	}
	progress := print.NewProgress(g.ErrOut)
	if namesMachines {
		progress.NameMachines()
	}
	return display{emit: progress.Show, pause: progress.Pause, end: progress.Close}
}

func (g *globals) printEvent(kind model.EventKind, machine model.Ref, message string) {
	print.NewLines(g.ErrOut).Show(model.Event{Time: time.Now(), Kind: kind, Machine: machine, Message: message})
}

// printRemainingEvents adds to --progress=json what no event has said: a plan that was never confirmed, and why each Machine failed.
func (g *globals) printRemainingEvents(report model.Report, planWasShown bool) {
	if report.Plan != nil && !planWasShown {
		print.NewLines(g.ErrOut).Plan(*report.Plan)
	}
	for _, result := range report.Results {
		if slices.Contains([]model.Outcome{model.Refused, model.Failed, model.WrongMachine}, result.Outcome) {
			g.printEvent(eventError, result.Machine, result.Message)
		}
	}
}
