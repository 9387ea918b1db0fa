package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// planOf takes the names that begin with "master" for the control plane.
func planOf(intent model.Intent, names ...string) model.Plan {
	plan := model.Plan{Intent: intent}
	for _, name := range names {
		machine := &model.Machine{Ref: model.Ref{Name: name}, ControlPlane: strings.HasPrefix(name, "master")}
		plan.Targets = append(plan.Targets, model.Target{Machine: machine})
	}
	return plan
}

func TestQuestionsAndConsequences(t *testing.T) {
	const (
		final      = "ends the instance and its local data"
		typeMaster = "This is a control-plane Machine. To go on, type master:"
		deleteOne  = "Delete this Machine? [y/N]"
	)
	replace, abort := model.Intent{Operation: model.Replace}, model.Intent{Operation: model.Abort}
	for _, c := range []struct {
		action                  action
		plan                    model.Plan
		questions, consequences string
	}{
		{actionDelete, planOf(model.Intent{}, "a"), deleteOne, final},
		{actionDelete, planOf(model.Intent{}, "master"), typeMaster, final},
		{actionDelete, planOf(model.Intent{}, "a", "master"), "Delete these 2 Machines? [y/N]|" + typeMaster, "soft taint|" + final},
		{actionDelete, planOf(model.Intent{SkipDrain: true}, "a"), deleteOne, "There is no drain|" + final},
		{actionDelete, planOf(model.Intent{Operation: model.ScaleDown}, "a"), deleteOne, "The set shrinks|" + final},
		{actionDelete, planOf(model.Intent{Force: true}, "a"), "This may leave an orphan. To go on, type a:", "runs on as an orphan"},
		{actionReplace, planOf(replace, "a"), "Replace this Machine? [y/N]", "Once the successor is up"},
		{actionReplace, planOf(replace, "master"), typeMaster, final},
		{actionReplace, model.Plan{Spared: make([]model.Ref, 1)}, "Call off what was queued? [y/N]", "The Machine stays"},
		{actionAbort, planOf(abort, "a"), "Call off the replace of this Machine? [y/N]", "A successor that is not Ready"},
		{actionAbort, planOf(abort, "master"), typeMaster, "Its successor is deleted"},
		{actionTerminate, model.Plan{Instances: make([]model.Record, 2)}, "Terminate these 2 instances? [y/N]", "cannot be brought back"},
		{actionForget, model.Plan{Instances: make([]model.Record, 1)}, "Forget this instance? [y/N]", "may still run"},
	} {
		var asked []string
		for _, q := range questions(c.action, c.plan) {
			asked = append(asked, q.text)
		}
		told := consequences(c.action, c.plan)
		if strings.Join(asked, "|") != c.questions || !slices.EqualFunc(told, strings.Split(c.consequences, "|"), strings.Contains) {
			t.Errorf("want %q after %q, got %q after %q", c.questions, c.consequences, asked, told)
		}
	}
}

func TestOnlyTheRightAnswerDeletes(t *testing.T) {
	for _, c := range []struct {
		flags, keys string
		code        int
	}{
		{"--wait=false", "y\n", 0},
		{"--wait=false", " YES \n", 0},
		{"--wait=false", "\n", exitNotConfirmed},
		{"--wait=false", "yep\n", exitNotConfirmed},
		{"--skip-drain", "\x04", exitNotConfirmed},
		{"--force-finalizers", "yes\n", exitNotConfirmed},
		{"--timeout 300ms --force-finalizers", "worker-a\n", exitUnfinished},
	} {
		t.Run(c.flags+" "+c.keys, func(t *testing.T) {
			cluster := newFakeCluster(t)
			got := runAtTerminal(t, c.keys, "delete worker-a "+c.flags)
			declined := c.code == exitNotConfirmed
			if got.code != c.code || strings.Contains(got.stdout, "Nothing was changed") != declined {
				t.Errorf("want exit code %d, got %s", c.code, got)
			}
			if declined {
				cluster.expectOnlyReads(t)
			} else if deleted := cluster.sent("DELETE worker"); !slices.Equal(deleted, []string{"DELETE worker-a"}) {
				t.Errorf("sent %q", deleted)
			}
		})
	}
}
