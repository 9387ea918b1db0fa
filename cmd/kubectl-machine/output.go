package main

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

type outputFlag print.Format

func (o *outputFlag) String() string { return string(*o) }

func (o *outputFlag) Type() string { return "format" }

func (o *outputFlag) Set(value string) error {
	if format := print.Format(value); format != print.JSON && format != print.YAML {
		return errors.New("choose json or yaml")
	}
	*o = outputFlag(value)
	return nil
}

// wideFlag is an outputFlag that also takes wide.
type wideFlag struct {
	*outputFlag
	wide bool
}

func (o *wideFlag) Set(value string) error {
	if o.wide = value == "wide"; !o.wide && o.outputFlag.Set(value) != nil {
		return errors.New("choose wide, json or yaml")
	}
	return nil
}

func (g *globals) human() bool { return print.Format(g.output) == print.Human }

// emptyReport is what a command shows if it is interrupted before it has one.
func emptyReport() model.Report {
	return model.Report{Findings: []model.Finding{}, Results: []model.Result{}}
}

// show prints a result, unless err is a plain error with nothing to report, and returns the error that decides the exit code.
func (g *globals) show(err error, result func(*print.Printer)) error {
	if !reported(err) {
		return err
	}
	printer := print.New(g.Out, print.Format(g.output))
	result(printer)
	if err == nil && printer.Err() != nil && !errors.Is(printer.Err(), syscall.EPIPE) {
		return fmt.Errorf("cannot write the result: %w", printer.Err())
	}
	return err
}
