package cluster_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(t *testing.T, text string) *facts.Snapshot {
	client := must(cluster.Load([]string{"-"}, strings.NewReader(text), cluster.Config{}))
	return must(must(client.Fleet(t.Context())).Sites[0].Read(t.Context(), model.Intent{Diagnose: true})).Snapshot()
}

func problems(s *facts.Snapshot) (all []string) {
	for _, f := range preflight.Run(s, model.Intent{Diagnose: true}) {
		if f.Severity.Compare(model.Warning) >= 0 {
			all = append(all, f.Check+": "+f.Message)
		}
	}
	return all
}

func TestClusterAPIV1beta1(t *testing.T) {
	text := string(must(os.ReadFile("testdata/clusterapi-v1beta1.yaml")))
	s := read(t, text)
	plane, worker := s.Machines[0], s.Machines[1]
	for what, holds := range map[string]bool{
		"the Cluster identifies it":         s.Cluster.InfraID == "edge" && s.Cluster.ClusterID == "cluster-uid",
		"the old conditions give the stage": worker.Deletion.Stage == facts.StageVolumes && worker.Deletion.Since.Minute() == 2,
		"the timeout is converted":          worker.Drain.Timeout == 5*time.Minute,
		"the InfraMachine gives the ID":     worker.Instance.ID == "i-worker",
		"the Node is matched by providerID": worker.Node == "node-worker",
		"the missing InfraMachine is a fault": plane.Fault(facts.FaultNoInfra) != nil &&
			worker.Fault(facts.FaultNoProviderSpec, facts.FaultNoClusterLabel) == nil,
		"the etcd hook and health are read": plane.Hooks[0].Etcd && slices.Equal(s.ControlPlane.Unhealthy, []string{"node-cp"}),
		"it hosts its own controller":       s.Controller.Node == "node-cp",
	} {
		if !holds {
			t.Errorf("not so: %s", what)
		}
	}
	elsewhere := strings.Replace(text, `spec: {providerID: "aws:///us-east-2a/i-cp"}`, `spec: {providerID: "kind://cp"}`, 1)
	if node := read(t, elsewhere).Controller.Node; node != "" {
		t.Errorf("a Node that only shares the name is not the Machine's, got %s", node)
	}
}

func TestEveryReasonOfTheDeletingCondition(t *testing.T) {
	for reason, want := range map[string]facts.Stage{
		"WaitingForPreDrainHook": facts.StagePreDrainHook, "DrainingNode": facts.StageDrain, "WaitingForVolumeDetach": facts.StageVolumes,
		"WaitingForPreTerminateHook": facts.StagePreTerminateHook, "WaitingForInfrastructureDeletion": facts.StageInstance,
		"WaitingForBootstrapDeletion": facts.StageBootstrap, "DeletingNode": facts.StageNode, "InternalError": facts.StageAccepted,
	} {
		s := read(t, `{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, spec: {clusterName: edge},
metadata: {name: m, deletionTimestamp: "2026-01-01T00:00:00Z", finalizers: [machine.cluster.x-k8s.io]},
status: {conditions: [{type: Deleting, status: "True", reason: `+reason+`, message: its own words}]}}`)
		p := preflight.Progress(s, s.Machines[0])
		if p.Stage != want || !strings.Contains(p.Why, "its own words") && !strings.Contains(reason, "Hook") {
			t.Errorf("%s: got stage %d, %s", reason, p.Stage, p.Why)
		}
	}
}

func TestWaitIsFollowedIntoTheBareMetalHost(t *testing.T) {
	got := problems(read(t, string(must(os.ReadFile("testdata/baremetal.yaml")))))
	if len(got) != 2 || !strings.HasPrefix(got[0], "baremetal-host") ||
		!strings.Contains(got[1], "host-3 is deprovisioning, and reports: power management error: BMC timeout") {
		t.Errorf("got %q", got)
	}
}

func TestManifestsAreJudgedOnlyByWhatTheyShow(t *testing.T) {
	const machine = "{apiVersion: machine.openshift.io/v1beta1, kind: Machine, " +
		"spec: {providerSpec: {value: {kind: AWSMachineProviderConfig}}}, metadata: {name: m"
	for manifest, want := range map[string]string{
		machine + ", labels: {machine.openshift.io/cluster-api-cluster: shop}}}": "",
		machine + "}}": "missing-labels",
		`{apiVersion: machine.openshift.io/v1beta1, kind: MachineHealthCheck, spec: {selector: {matchLabels: {a: b}}},
metadata: {name: m, annotations: {healthchecking.openshift.io/strategy: reboot}}}`: "mhc-strategy",
	} {
		got := problems(read(t, manifest))
		if check, _, _ := strings.Cut(strings.Join(got, ""), ":"); check != want || len(got) > 1 {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}

func TestNothingUsableIsAnError(t *testing.T) {
	for _, text := range []string{"", "hello", "{{", "{apiVersion: v1, kind: Pod, metadata: {name: p}}"} {
		if _, err := cluster.Load([]string{"-"}, strings.NewReader(text), cluster.Config{}); err == nil ||
			!strings.Contains(err.Error(), "found no Machine") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestControllerIsNotCalledDownWhereItsPodsWereNotCollected(t *testing.T) {
	text := string(must(os.ReadFile("testdata/baremetal.yaml"))) + `---
{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: one}}
---
{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: two}}`
	text = strings.Replace(text, "  phase: Deleting\n", "  phase: Deleting\n  nodeRef: {name: node}\n", 1)
	if down := read(t, text).Controller.Down; down != "" {
		t.Errorf("got %q", down)
	}
}

func TestEarlierFailureOfAnInfraMachineIsNotAStuckDeletion(t *testing.T) {
	text := string(must(os.ReadFile("testdata/clusterapi-v1beta1.yaml")))
	text = strings.Replace(text, "{name: worker, namespace: default,",
		`{name: worker, namespace: default, deletionTimestamp: "2026-01-02T00:03:00Z",`, 1)
	const spec = `spec: {providerID: "aws:///us-east-2a/i-worker"}`
	for reason, stuck := range map[string]bool{"InstanceProvisionFailed": false, "DeletingFailed": true} {
		status := `status: {failureMessage: old, conditions: [{status: "False", reason: ` + reason + `, lastTransitionTime: "2026-01-01T00:00:00Z"}]}`
		if infra := read(t, strings.Replace(text, spec, spec+"\n"+status, 1)).Machines[1].Infra; infra.Stuck != stuck {
			t.Errorf("%s: got %+v", reason, infra)
		}
	}
}

func TestNewestConditionGivesTheStage(t *testing.T) {
	for drainedAt, want := range map[string]facts.Stage{"00:01": facts.StagePreTerminateHook, "00:09": facts.StageDrain} {
		s := read(t, `{apiVersion: cluster.x-k8s.io/v1beta1, kind: Machine, spec: {clusterName: edge},
metadata: {name: m, deletionTimestamp: "2026-01-01T00:00:00Z", finalizers: [machine.cluster.x-k8s.io]},
status: {conditions: [{type: DrainingSucceeded, status: "False", lastTransitionTime: "2026-01-01T`+drainedAt+`:00Z"},
  {type: PreTerminateDeleteHookSucceeded, status: "False", lastTransitionTime: "2026-01-01T00:05:00Z"}]}}`)
		if got := s.Machines[0].Deletion.Stage; got != want {
			t.Errorf("with the drain's condition at %s: got stage %d", drainedAt, got)
		}
	}
}

func TestOnlyWebhooksThatSeeEvictionsAreRead(t *testing.T) {
	const rule = `rules: [{operations: [CREATE], apiGroups: [""], resources: [%s]}]`
	s := read(t, string(must(os.ReadFile("testdata/clusterapi-v1beta1.yaml")))+fmt.Sprintf(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: policies}, webhooks: [
  {name: evictions, `+rule+`}, {name: pods, `+rule+`}, {name: resources, `+rule+`},
  {name: labelled, objectSelector: {matchLabels: {a: b}}, `+rule+`}]}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: all}, webhooks: [{name: subresources, `+rule+`}]}`,
		"pods/eviction", "pods", `"*"`, "pods/eviction", `"*/*"`))
	if got := s.Webhooks; len(got) != 2 || got[0].Name != "evictions" || got[1].Configuration.Kind != "MutatingWebhookConfiguration" {
		t.Errorf("got %+v", got)
	}
}
