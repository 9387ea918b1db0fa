// Package remedy builds the options that a finding offers.
package remedy

import (
	"strings"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var byRisk = []model.Risk{model.Safe, model.Disruptive, model.Destructive}

// Option is one way out. The zero Option stands for one that does not apply.
type Option model.Option

// Safe stops nothing and loses nothing.
func Safe(summary string, steps ...string) Option { return newOption(model.Safe, summary, steps) }

// Disruptive may leave something down or unprotected for a time.
func Disruptive(summary string, steps ...string) Option {
	return newOption(model.Disruptive, summary, steps)
}

// Destructive loses something for good, which the summary has to name.
func Destructive(summary string, steps ...string) Option {
	return newOption(model.Destructive, summary, steps)
}

func newOption(risk model.Risk, summary string, steps []string) Option {
	return Option{Summary: summary, Risk: risk, Undo: []string{}}.Then(steps...)
}

// Applies is false of the zero Option.
func (o Option) Applies() bool { return o.Risk != "" }

// Then adds steps. It leaves out empty ones, so that a caller can pass one that may not apply.
func (o Option) Then(steps ...string) Option {
	o.Commands = append([]string{}, o.Commands...)
	for _, step := range steps {
		if step != "" {
			o.Commands = append(o.Commands, step)
		}
	}
	return o
}

// UndoneBy sets the steps that put things back as they were seen.
func (o Option) UndoneBy(steps ...string) Option {
	o.Undo = steps
	return o
}

// Of orders options by risk, and keeps the given order within one risk.
func Of(options ...Option) model.Remedy {
	r := model.Remedy{Commands: []string{}, Options: []model.Option{}}
	var summaries []string
	for _, risk := range byRisk {
		for _, option := range options {
			if option.Risk != risk {
				continue
			}
			r.Options = append(r.Options, model.Option(option))
			summaries = append(summaries, option.Summary+".")
			if len(option.Commands) > 0 {
				r.Commands = append(r.Commands, strings.Join(option.Commands, " && "))
			}
		}
	}
	r.Summary = strings.Join(summaries, " Or: ")
	return r
}
