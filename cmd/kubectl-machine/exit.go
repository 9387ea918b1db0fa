package main

import (
	"context"
	"errors"

	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

const (
	exitError        = 1
	exitRefused      = 2
	exitNotConfirmed = 3
	exitUnfinished   = 4
	exitInterrupted  = 130
)

// errFindings is the verdict of --fail-on and --fail-on-found.
var errFindings = errors.New("findings")

// reported is true of the endings that a report explains.
func reported(err error) bool {
	return err == nil || errors.Is(err, ops.ErrFailed) || code(err) != exitError
}

func code(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case errors.Is(err, ops.ErrRefused), errors.Is(err, errFindings):
		return exitRefused
	case errors.Is(err, ops.ErrNotConfirmed):
		return exitNotConfirmed
	case errors.Is(err, ops.ErrUnfinished):
		return exitUnfinished
	}
	return exitError
}

// exitCode prints whatever the report has not said.
func (g *globals) exitCode(err error) int {
	if !reported(err) || errors.Is(err, ops.ErrNotConfirmed) {
		g.printError(err)
	}
	return code(err)
}

func (g *globals) printError(err error) {
	if g.jsonProgress {
		g.printEvent(eventError, model.Ref{}, ending.Words(err))
	} else {
		print.New(g.ErrOut, print.Human).Error(err)
	}
}
