package main

import (
	"fmt"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// action is what the user is asked to agree to.
type action int

const (
	actionDelete action = iota
	actionReplace
	actionAbort
	actionTerminate
	actionForget
)

var verbs = map[action]string{
	actionDelete:    "Delete",
	actionReplace:   "Replace",
	actionAbort:     "Call off the replace of",
	actionTerminate: "Terminate",
	actionForget:    "Forget",
}

// consequences says what a yes means, in lines that fit any terminal.
func consequences(action action, plan model.Plan) []string {
	switch {
	case action == actionForget:
		return []string{"The instance may still run, and nothing will name it any more."}
	case len(plan.Instances) > 0:
		return []string{"A terminated instance cannot be brought back, nor can its local data."}
	case plan.Intent.Operation == model.Abort && slices.ContainsFunc(plan.Targets, isControlPlane):
		return []string{"The Machine stays. Its successor is deleted, unless etcd needs it."}
	case plan.Intent.Operation == model.Abort || len(plan.Targets) == 0:
		return []string{"The Machine stays. A successor that is not Ready is deleted."}
	}
	var lines []string
	if len(plan.Left()) > 1 {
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
		return append(lines, "Once the successor is up, the old instance and its local data are destroyed.")
	}
	return append(lines, "A deletion cannot be cancelled, and ends the instance and its local data.")
}

// isAllDone is true of a plan that only removes the markers of finished work, which is not worth a question.
func isAllDone(plan model.Plan) bool {
	return len(plan.Targets) > 0 && len(plan.Left())+len(plan.Spared) == 0
}

type question struct {
	text    string
	accepts []string
}

// questions asks for the typed name of each control-plane Machine and forced removal, and y/N about the rest.
func questions(action action, plan model.Plan) []question {
	if len(plan.Targets) == 0 && len(plan.Spared) > 0 {
		return []question{yesOrNo("Call off what was queued?")}
	}
	var all []question
	for _, target := range plan.Left() {
		name := target.Machine.Name
		if plan.Intent.Force {
			all = append(all, question{"This may leave an orphan. To go on, type " + name + ":", []string{name}})
		} else if target.Machine.ControlPlane {
			all = append(all, question{"This is a control-plane Machine. To go on, type " + name + ":", []string{name}})
		}
	}
	count, noun := len(plan.Left()), "Machine"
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
	if count < len(plan.Targets) {
		subject = fmt.Sprintf("the remaining %d of %d Machines", count, len(plan.Targets))
	}
	return append([]question{yesOrNo(verbs[action] + " " + subject + "?")}, all...)
}

func yesOrNo(text string) question { return question{text + " [y/N]", []string{"y", "yes"}} }
