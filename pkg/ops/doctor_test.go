package ops

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func doctor(t *testing.T, input string, config cluster.Config, selection Selection) (model.Report, error) {
	client, err := cluster.Load([]string{"-"}, strings.NewReader(input), config)
	if err != nil {
		t.Fatal(err)
	}
	return (&Operator{Cluster: client}).Doctor(t.Context(), selection)
}

func TestFiltersNarrowTheViewAndNamesJudgeADeletion(t *testing.T) {
	names := func(report model.Report, name string) bool {
		return slices.ContainsFunc(report.Findings, func(f model.Finding) bool { return f.Object.Name == name })
	}
	judges := func(f model.Finding) bool { return f.IfDeleted }
	for _, selection := range []Selection{{MachineSet: "storage"}, {Selector: "tier=storage"}} {
		report, err := doctor(t, fleet, cluster.Config{}, selection)
		if err != nil || report.Machines != 1 || !names(report, "storage-a") || slices.ContainsFunc(report.Findings, judges) {
			t.Errorf("%+v: got %+v, %v", selection, report, err)
		}
		if names(report, "front-b") || names(report, "front") || names(report, "stray") {
			t.Errorf("%+v shows what it does not select: %+v", selection, report.Findings)
		}
	}
	if report, err := doctor(t, fleet, cluster.Config{}, Selection{Node: "alpha.example"}); err != nil || !slices.ContainsFunc(report.Findings, judges) {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestNothingToExamineIsAnError(t *testing.T) {
	if _, err := doctor(t, fleet, cluster.Config{}, Selection{Node: "nowhere"}); err == nil || !strings.Contains(err.Error(), "nowhere") {
		t.Errorf("a wrong Node gives %v", err)
	}
	if _, err := doctor(t, fleet, cluster.Config{Namespace: "typo"}, Selection{}); err == nil || !strings.Contains(err.Error(), "typo") {
		t.Errorf("a wrong namespace gives %v", err)
	}
}

func TestClusterWithoutMachinesIsExamined(t *testing.T) {
	const bare = `
{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: edge, namespace: fleet},
 status: {conditions: [{type: Networked, status: "False", reason: Failed, message: no subnet}]}}
---
{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, metadata: {name: loose, namespace: fleet}}`
	const byHand = `
{apiVersion: config.openshift.io/v1, kind: ClusterVersion, metadata: {name: version}}
---
{apiVersion: v1, kind: Node, metadata: {name: a}, status: {conditions: [{type: KernelDeadlock, status: "True", message: no subnet}]}}`
	for input, machines := range map[string]int{bare: 1, byHand: 0} {
		report, err := doctor(t, input, cluster.Config{}, Selection{})
		quoted := slices.ContainsFunc(report.Findings, func(f model.Finding) bool { return strings.Contains(f.Message, "no subnet") })
		if err != nil || !quoted || report.Machines != machines {
			t.Errorf("got %+v, %v", report, err)
		}
	}
}
