package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestRepeatedFlagsParseAsTheyWereGiven(t *testing.T) {
	parse := func(words ...string) (flags *pflag.FlagSet, reason *string, scaleDown *bool) {
		flags = pflag.NewFlagSet("delete", pflag.ContinueOnError)
		reason, scaleDown = flags.String("reason", "unset", ""), flags.Bool("scale-down", false, "")
		if err := flags.Parse(words); err != nil {
			t.Fatal(err)
		}
		return flags, reason, scaleDown
	}
	for _, given := range []string{"", "true", "--scale-down", "two words"} {
		flags, _, _ := parse("--reason", given, "--scale-down")
		var words []string
		flags.Visit(func(flag *pflag.Flag) { words = append(words, flagWord(flag)) })
		if _, reason, scaleDown := parse(words...); *reason != given || !*scaleDown {
			t.Errorf("%q was repeated as %q", given, words)
		}
	}
}

func TestResumeCommand(t *testing.T) {
	const namespace = " -n openshift-machine-api"
	for flags, want := range map[string]string{
		"worker-a":                               "delete worker-a --ignore-not-found --timeout=300ms --yes" + namespace,
		"-l pool=workers":                        "delete worker-a worker-b --ignore-not-found --timeout=300ms --yes" + namespace,
		"worker-a --token secret --reason=OPS-1": "delete worker-a --ignore-not-found --reason=OPS-1 --timeout=300ms --yes" + namespace,
		"worker-a --context test":                "--context test",
	} {
		t.Run(flags, func(t *testing.T) {
			newFakeCluster(t)
			got := run(t, "delete --yes --timeout 300ms "+flags)
			_, command, _ := strings.Cut(got.stderr, "To resume:\n  oc machine ")
			if got.code != exitUnfinished || !strings.HasSuffix(command, want+"\n") || strings.Contains(command, "secret") {
				t.Errorf("want %q, got %s", want, got)
			}
		})
	}
}

func TestResumeLeavesOutWhatIsGone(t *testing.T) {
	plan := planOf(model.Intent{}, "gone", "master", "waiting")
	plan.Spared = []model.Ref{{Name: "spared"}}
	report := model.Report{Plan: &plan, Results: []model.Result{
		{Machine: model.Ref{Name: "spared"}, Outcome: model.Skipped},
		{Machine: model.Ref{Name: "gone"}, Outcome: model.Deleted},
		{Machine: model.Ref{Name: "master"}, Outcome: model.Replaced},
		{Machine: model.Ref{Name: "waiting"}, Outcome: model.Pending},
	}}
	for resizes, want := range map[bool]string{false: "waiting", true: "gone waiting"} {
		if got := strings.Join(namesToResume(report, resizes), " "); got != want {
			t.Errorf("resizes %t: got %q, want %q", resizes, got, want)
		}
	}
}
