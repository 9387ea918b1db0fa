package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

// confirmer shows a plan and asks about it.
type confirmer struct {
	*globals
	action action
	yes    bool
	shown  bool

	input *bufio.Reader
	// typed is where a line that is being read arrives; nil while none is. It outlasts a question that has timed out.
	typed chan string
}

func (c *confirmer) confirm(ctx context.Context, plan model.Plan) error {
	printer := print.New(c.ErrOut, print.Human)
	file, isFile := c.In.(*os.File)
	canAsk := isFile && term.IsTerminal(int(file.Fd()))
	unattended := c.yes || !canAsk
	if unattended && bool(c.jsonProgress) {
		print.NewLines(c.ErrOut).Plan(plan)
	} else {
		printer.Plan(plan)
	}
	c.shown = true
	if c.yes || isAllDone(plan) {
		return nil
	}
	if !canAsk {
		return fmt.Errorf("%w: there is no terminal to ask on; give --yes. Nothing was changed", ops.ErrNotConfirmed)
	}
	if plan.Amends {
		return c.ask(ctx, printer, yesOrNo("Go on with "+plan.Targets[0].Machine.Name+"?"))
	}
	for _, line := range consequences(c.action, plan) {
		fmt.Fprintln(c.ErrOut, line)
	}
	for _, q := range questions(c.action, plan) {
		err := c.ask(ctx, printer, q)
		if errors.Is(err, ops.ErrNotConfirmed) {
			return fmt.Errorf("%w. Nothing was changed", err)
		}
		if err != nil {
			fmt.Fprintln(c.ErrOut, "Nothing was changed.")
			return err
		}
	}
	return nil
}

func (c *confirmer) ask(ctx context.Context, printer *print.Printer, q question) error {
	select {
	case <-c.typed: // a late answer to an earlier question is none to this one
		c.typed = nil
	default:
	}
	printer.Prompt(q.text)
	select {
	case <-ctx.Done():
		fmt.Fprintln(c.ErrOut)
		return ctx.Err()
	case answer := <-c.nextLine():
		c.typed = nil
		if !slices.Contains(q.accepts, strings.ToLower(answer)) {
			return ops.ErrNotConfirmed
		}
		return nil
	}
}

func (c *confirmer) nextLine() <-chan string {
	if c.input == nil {
		c.input = bufio.NewReader(c.In)
	}
	if c.typed == nil {
		typed := make(chan string, 1)
		c.typed = typed
		go func() {
			line, _ := c.input.ReadString('\n') // the end of input declines
			typed <- strings.TrimSpace(line)
		}()
	}
	return c.typed
}
