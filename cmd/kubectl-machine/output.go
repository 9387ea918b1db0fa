package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

var errUnknownFormat = errors.New("json or yaml, or a template: " + strings.Join(templateFormats, ", "))

// outputFlag is the value of -o.
type outputFlag struct {
	format   print.Format
	template *template
}

func (o *outputFlag) String() string { return string(o.format) }

func (o *outputFlag) Type() string { return "format" }

func (o *outputFlag) Set(value string) error {
	if format := print.Format(value); format == print.JSON || format == print.YAML {
		*o = outputFlag{format: format}
		return nil
	}
	format, source, _ := strings.Cut(value, "=")
	if !slices.Contains(templateFormats, format+"=") {
		return fmt.Errorf("choose %w", errUnknownFormat)
	}
	parsed, err := parseTemplate(format, source)
	*o = outputFlag{format: print.JSON, template: parsed}
	return err
}

// wideFlag is an outputFlag that also takes wide.
type wideFlag struct {
	*outputFlag
	wide bool
}

func (o *wideFlag) Set(value string) error {
	if o.wide = value == "wide"; o.wide {
		*o.outputFlag = outputFlag{}
		return nil
	}
	err := o.outputFlag.Set(value)
	if errors.Is(err, errUnknownFormat) {
		return fmt.Errorf("choose wide, %w", errUnknownFormat)
	}
	return err
}

func outputUsage(formats ...string) string {
	return "Output format: " + strings.Join(slices.Concat(formats, templateFormats), ", ")
}

func (g *globals) human() bool { return g.output.format == print.Human }

// emptyReport is what a command shows if it is interrupted before it has one.
func emptyReport() model.Report {
	return model.Report{Findings: []model.Finding{}, Results: []model.Result{}}
}

func (g *globals) printer() *print.Printer {
	printer := print.New(g.Out, g.output.format)
	if g.output.template != nil {
		printer.Template = g.output.template.render
	}
	return printer
}

// show prints a result, unless err is a plain error with nothing to report, and returns the error that decides the exit code.
func (g *globals) show(err error, result func(*print.Printer)) error {
	if !reported(err) {
		return err
	}
	printer := g.printer()
	result(printer)
	switch failure := printer.Err(); {
	case failure == nil, errors.Is(failure, syscall.EPIPE):
	case errors.Is(failure, errTemplate):
		return g.templateFailed(failure, err, result)
	case err == nil:
		return fmt.Errorf("cannot write the result: %w", failure)
	}
	return err
}

// templateFailed keeps an operation's own exit code, even 0, so that no script takes a finished deletion for a failed one.
func (g *globals) templateFailed(failure, outcome error, result func(*print.Printer)) error {
	if outcome == nil && !g.mutates {
		return failure
	}
	if g.mutates && !bool(g.jsonProgress) {
		result(print.New(g.ErrOut, print.Human))
	}
	g.printError(failure)
	return outcome
}
