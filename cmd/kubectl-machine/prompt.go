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

const forgetVerb = "Forget"

// confirmer shows a plan and asks about it.
type confirmer struct {
	*globals
	verb  string
	yes   bool
	shown bool

	input *bufio.Reader
	// typed is where a line that is being read arrives; nil while none is. It outlasts a question that has timed out.
	typed chan string
}

func (c *confirmer) confirm(ctx context.Context, plan model.Plan) error {
	printer := print.New(c.ErrOut, print.Human)
	file, isFile := c.In.(*os.File)
	canAsk := isFile && term.IsTerminal(int(file.Fd()))
	if bool(c.jsonProgress) && (c.yes || !canAsk) {
		print.NewLines(c.ErrOut).Plan(plan)
	} else {
		printer.Plan(plan)
	}
	c.shown = true
	if c.yes {
		return nil
	}
	if !canAsk {
		return fmt.Errorf("%w: there is no terminal to ask on; give --yes. Nothing was changed", ops.ErrNotConfirmed)
	}
	if plan.Amends {
		return c.ask(ctx, printer, yesOrNo("Go on with "+plan.Targets[0].Machine.Name+"?"))
	}
	for _, line := range consequences(c.verb, plan) {
		fmt.Fprintln(c.ErrOut, line)
	}
	for _, q := range questions(c.verb, plan) {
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

// consequences says what a yes means, in lines that fit any terminal.
func consequences(verb string, plan model.Plan) []string {
	switch {
	case verb == forgetVerb:
		return []string{"The instance may still run, and nothing will name it any more."}
	case len(plan.Instances) > 0:
		return []string{"A terminated instance cannot be brought back, nor can its local data."}
	case plan.Intent.Operation == model.Abort && slices.ContainsFunc(plan.Targets, isControlPlane):
		return []string{"The Machine stays. Its successor is deleted."}
	case plan.Intent.Operation == model.Abort || len(plan.Targets) == 0:
		return []string{"The Machine stays. A successor that is not Ready is deleted."}
	}
	var lines []string
	if len(plan.Targets) > 1 {
		lines = append(lines, "Until its turn, each worker's node gets a soft taint that pods avoid.")
	}
	undrained := slices.ContainsFunc(plan.Targets, func(t model.Target) bool { return t.SkipsDrain })
	if plan.Intent.SkipDrain || undrained {
		lines = append(lines, "There is no drain: pods die with the instance.")
	}
	if plan.Intent.Operation == model.ScaleDown {
		lines = append(lines, "The set shrinks, so no successor comes.")
	}
	leaks := slices.ContainsFunc(plan.Targets, func(t model.Target) bool { return t.Leaks })
	if plan.Intent.Force || leaks {
		return append(lines, "A deletion cannot be cancelled. The instance ends, or runs on as an orphan.")
	}
	if plan.Intent.Operation == model.Replace && !slices.ContainsFunc(plan.Targets, isControlPlane) {
		return append(lines, "Once the successor is up, the old instance is terminated, with no way back.")
	}
	return append(lines, "A deletion cannot be cancelled, and ends the instance and its local data.")
}

type question struct {
	text    string
	accepts []string
}

// questions asks for the typed name of each control-plane Machine and forced removal, and y/N about the rest.
func questions(verb string, plan model.Plan) []question {
	if len(plan.Targets) == 0 && len(plan.Spared) > 0 {
		return []question{yesOrNo("Call off what was queued?")}
	}
	var all []question
	for _, target := range plan.Targets {
		name := target.Machine.Name
		if plan.Intent.Force {
			all = append(all, question{"This may leave an orphan. To go on, type " + name + ":", []string{name}})
		} else if target.Machine.ControlPlane {
			all = append(all, question{"This is a control-plane Machine. To go on, type " + name + ":", []string{name}})
		}
	}
	count, noun := len(plan.Targets), "Machine"
	if len(plan.Instances) > 0 {
		count, noun = len(plan.Instances), "instance"
	}
	if len(all) == count {
		return all
	}
	subject := "this " + noun
	if count > 1 {
		subject = fmt.Sprintf("these %d %ss", count, noun)
	}
	return append([]question{yesOrNo(verb + " " + subject + "?")}, all...)
}

func yesOrNo(text string) question { return question{text + " [y/N]", []string{"y", "yes"}} }
