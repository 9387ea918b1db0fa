package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
)

func TestWrongUsageGivesOneLineAndWritesNothing(t *testing.T) {
	cluster := newFakeCluster(t)
	for line, want := range map[string]string{
		"delete worker-a worker-bb --yes":                "did you mean worker-b?",
		"delete node-a --yes":                            "did you mean its Machine, worker-a?",
		"delete worker-a --yes -n shop":                  "did you mean -n openshift-machine-api?",
		"delete worker-a --yes --namespace=":             "does not mean everything",
		"delete worker-a --yes --ignore pdb-block-drain": "did you mean pdb-blocks-drain?",
		"delete worker-a --yes --ignore all":             `there is no "all"`,
		"delete --selector= --yes":                       "does not mean everything",
		"delete -l a=b=c --yes":                          "invalid selector",
		"delete --phase Faild --yes":                     "unknown phase",
		"delete worker-a -l a=b --yes":                   "not both",
		"delete worker-a -f " + fleetFile:                "not both",
		"delete worker-a --force":                        "--force-finalizers",
		"delete worker-a --force-after 1s":               "does nothing without --force-finalizers",
		"delete worker-a --dry-run=maybe":                "choose client, server or none",
		"delete worker-a --progress=bar":                 "choose auto or json",
		"delete --all":                                   "select Machines with -l",
		"delete --yes":                                   "name a Machine",
		"delete pod/worker-a --yes":                      "does not name a Machine",
		"delete -f nothing.yaml --yes":                   "nothing.yaml",
		"delete --yes -n shop -f " + fleetFile:           "one namespace at a time",
		"delete worker-a --yes --parallel 0":             "at least 1",
		"replace worker-a --abort --print-successor":     "none of the others",
		"doctor --fail-on info":                          "choose from",
		"doctor -o table":                                "choose json or yaml",
		"list -o table":                                  "choose from wide, name",
		"list --sort-by size":                            "choose from namespace, name",
		"list --zone=":                                   "does not mean everything",
		"list --all":                                     "see kubectl machine list --help",
		"checks etcd-qorum":                              "did you mean etcd-quorum?",
		"orphans list -o name":                           "choose wide, json or yaml",
		"orphans forget worker-a":                        "no orphan record",
		"orphans lst":                                    "did you mean list?",
		"docter":                                         "did you mean doctor?",
	} {
		t.Run(line, func(t *testing.T) { run(t, line).failsWith(t, want) })
	}
	cluster.expectOnlyReads(t)
}

func TestExitCodes(t *testing.T) {
	for err, want := range map[error]int{
		errors.New("plain"): 1, ops.ErrFailed: 1, ops.ErrRefused: 2, errFindings: 2,
		ops.ErrNotConfirmed: 3, ops.ErrUnfinished: 4, context.Canceled: 130,
	} {
		if got := code(fmt.Errorf("wrapped: %w", err)); got != want {
			t.Errorf("%v: got %d, want %d", err, got, want)
		}
	}
}

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	isolate(t)
	for queue := []*cobra.Command{newRoot(&globals{})}; len(queue) > 0; queue = queue[1:] {
		queue = append(queue, queue[0].Commands()...)
		line := strings.TrimPrefix(queue[0].CommandPath(), "kubectl machine") + " --help"
		got := run(t, line)
		if got.code != 0 || !strings.Contains(got.stdout, "Examples:") {
			t.Errorf("%s: %s", line, got)
		}
		for flag, shown := range map[string]bool{"--context": true, "--kubeconfig": true, "--token": false, "--password": false} {
			if strings.Contains(got.stdout, flag) != shown {
				t.Errorf("%s: want %s shown: %t", line, flag, shown)
			}
		}
	}
}

func TestCompletion(t *testing.T) {
	newFakeCluster(t)
	for line, want := range map[string]string{
		"delete worker-a work":                    "worker-b worker-c :4",
		"delete worker-a --ignore no-room,etcd-q": "no-room,etcd-quorum :4",
		"checks mhc-s":                            "mhc-selector mhc-strategy :4",
		"doctor -n open":                          "openshift-machine-api :4",
		"doctor -o j":                             "json jsonpath-as-json= jsonpath-file= jsonpath= :4",
		"list -o go-template-":                    "go-template-file= :6",
		"orphans list -o w":                       "wide :4",
	} {
		if got := strings.Join(strings.Fields(run(t, "__complete "+line).stdout), " "); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
