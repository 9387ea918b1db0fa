package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func TestResumedSelectionMatchesAfresh(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, w workers) {
		old := w.Members()
		for _, name := range old[:2] {
			w.label(name, "retire", `"yes"`)
		}
		retire := scaleDown("-l", "retire=yes")
		w.dieAfter(marks("verified"), retire...)
		w.label(old[1], "retire", "null")
		w.Plugin(retire...).Exits(0).Says(old[1], "no longer matches")
		good := w.atRest(2, old[1], old[2])

		roll := []string{"replace", "--outdated", "--yes"}
		for _, becomesReady := range []bool{false, true} {
			w.useLargeType(true)
			release := w.holdBoots()
			w.dieAfter(namesSuccessor, roll...)
			bad := w.newcomer(good)
			if becomesReady {
				release()
				sandbox.Eventually(t, "the bad successor is Ready", func() bool { return w.ready(bad) })
			}
			w.useLargeType(false)
			w.Plugin(roll...).Exits(0)
			w.atRest(2, good...)
			expect(t, !w.management.Running(bad), "the instance of %s still runs", bad)
			if !becomesReady {
				release()
			}
		}
	})
}

func TestMachineThatStopsMatchingMidRunIsSpared(t *testing.T) {
	w := newWorld(t, "a", "b")
	for _, name := range []string{"a", "b"} {
		w.Patch(sandbox.Machine(name), `{"metadata":{"labels":{"retire":"yes"}}}`)
	}
	w.hook("a", "preTerminate")
	job := w.Follow("delete", "-l", "retire=yes", "--yes").AwaitStage(sandbox.PreTerminateHooks)
	w.Patch(sandbox.Machine("b"), `{"metadata":{"labels":{"retire":null}}}`)
	w.liftHooks("a")
	job.Wait().Exits(0).Says("machine/b skipped")
	w.untouched("b")
	w.unmarked("b")
}

func TestPrintedResumeCommandKeepsASelectorThatNoSuccessorMatches(t *testing.T) {
	w := newWorld(t).workers("workers", "a", "b")
	w.label("a", "retire", `"yes"`)
	w.label("a", "machine.openshift.io/zone", `"a"`)
	w.failTermination("a")
	resume := func(selector string) string {
		_, command, _ := strings.Cut(w.Plugin("delete", "-l", selector, "--yes", "--timeout", "4s").Exits(4).Stderr, "To resume:\n")
		return command
	}
	byLabel, byName := resume("retire=yes"), resume("machine.openshift.io/zone=a")
	expect(t, strings.Contains(byLabel, "retire=yes") && !strings.Contains(byName, "selector"), "the commands are %q and %q", byLabel, byName)
}

func TestWhatLandsDuringThePromptIsShown(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, w workers) {
		name := w.Members()[0]
		prompted := func(args ...string) sandbox.Terminal {
			terminal := w.StartTerminal(200, "kubectl-machine", args...)
			terminal.Await("[y/N]")
			return terminal
		}
		for i, command := range [][]string{{"delete", name}, {"delete", name, "--scale-down"}, {"replace", name}} {
			terminal := prompted(command...)
			pod := w.landBarePod(fmt.Sprint("debug-", i), name)
			terminal.Type("y\n")
			terminal.Wait().Exits(2).Says("unmanaged-pod", pod.Name)
			w.Plugin(append(command, "--yes")...).Exits(2).Says("--ignore unmanaged-pod")
			w.workload.Delete(pod)
			sandbox.Eventually(t, "the pod is gone", func() bool { return !w.workload.Exists(pod) })
		}

		terminal := prompted("delete", name)
		w.workload.Deploy("cache", 1, sandbox.NodeOf(name))
		terminal.Type("y\n")
		terminal.Await("Go on with " + name)
		terminal.Type("n\n")
		terminal.Wait().Exits(3).Says("has arisen since the plan", "last-replica", "shop/cache")
		w.atRest(3, name)
		expect(t, len(records(t, w.Shell)) == 0, "a Machine that stays needs no record")
	})
}

func TestWarningThatArisesUnattendedIsPrintedAndJudged(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d")
	for _, c := range []struct {
		first, second, failOn string
		exit                  int
	}{{"a", "b", "warning", 2}, {"c", "d", "error", 0}} {
		w.hook(c.first, "preTerminate")
		job := w.Follow("delete", c.first, c.second, "--yes", "--fail-on", c.failOn, "--ignore", "lifecycle-hook").AwaitStage(sandbox.PreTerminateHooks)
		w.Deploy("cache-"+c.second, 1, "", func(pod *corev1.PodTemplateSpec) {
			pod.Spec.Tolerations = []corev1.Toleration{{Key: "kubectl-machine.io/leaving", Operator: corev1.TolerationOpExists}}
			pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].Preference.MatchExpressions[0].Values[0] = sandbox.NodeOf(c.second)
		})
		w.liftHooks(c.first)
		job.Wait().Exits(c.exit).Says("last-replica", "shop/cache-"+c.second)
	}
	w.untouched("b")
	w.terminated("d")
}

func TestIgnoredWarningDoesNotCoverALaterError(t *testing.T) {
	w := newCAPIWorld(t, "a", "b", "c")
	w.Workload.Deploy("postgres", 1, sandbox.NodeOf("b"))
	w.Workload.Protect("postgres", "postgres", 1)
	w.Patch(sandbox.CAPIMachine("b"), `{"spec":{"deletion":{"nodeDrainTimeoutSeconds":600}}}`)
	w.annotate(sandbox.CAPIMachine("a"), holdsTermination, `"backup"`)
	job := w.Follow("delete", "a", "b", "--yes", "--fail-on", "warning", "--ignore", "pdb-blocks-drain,last-replica,lifecycle-hook").AwaitStage(sandbox.PreTerminateHooks)
	w.Patch(sandbox.CAPIMachine("b"), `{"spec":{"deletion":null}}`)
	w.annotate(sandbox.CAPIMachine("a"), holdsTermination, "null")
	job.Wait().Exits(2).Says("pdb-blocks-drain", "arose after the plan was made")
	b := sandbox.CAPIMachine("b")
	expect(t, w.Exists(b) && b.DeletionTimestamp == nil, "b must stay")
}

func TestParallelRollOverTwoSetsKeepsADeploymentUp(t *testing.T) {
	w := newWorld(t)
	w.AddSet("east", "a")
	w.AddSet("west", "b")
	pods := w.Deploy("web", 2, "", func(pod *corev1.PodTemplateSpec) { pod.Spec.Affinity, pod.Spec.TopologySpreadConstraints = nil, nil })
	expect(t, pods[0].Spec.NodeName != pods[1].Spec.NodeName, "both pods are on %s", pods[0].Spec.NodeName)
	roll := []string{"replace", "a", "b", "--yes"}
	w.Plugin(append(roll, "--dry-run")...).Exits(0).Never("outage")
	w.Plugin(append(roll, "--dry-run", "--move-first")...).Exits(0).Never("moves first")
	w.Plugin(append(roll, "--dry-run", "--parallel", "2")...).Exits(0).Says("outage")

	history := watchPods(w.Cluster)
	result := w.Racing().Plugin(append(roll, "--move-first", "--parallel", "2")...).Exits(0).Says("shop/web moves first")
	w.terminated("a", "b")
	expect(t, history().leastReady["web"] > 0, "web was down:%s", result)
}

func TestSuccessorTakesOverOnlyOnceItIsUsable(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, w workers) {
		old := w.Members()
		release := w.holdBoots()
		job := w.StartPlugin("replace", old[0], "--yes")
		node := sandbox.Node(sandbox.NodeOf(w.newcomer(old)))
		const configs = `{"metadata":{"annotations":{"machineconfiguration.openshift.io/currentConfig":%q,
			"machineconfiguration.openshift.io/desiredConfig":"infra","machineconfiguration.openshift.io/state":"Done"}}}`
		w.workload.Patch(node, `{"spec":{"taints":[{"key":"node.cilium.io/agent-not-ready","effect":"NoSchedule"}]}}`)
		w.workload.Patch(node, configs, "worker")
		release()
		job.Await("is Ready, but still has taint node.cilium.io/agent-not-ready")
		w.workload.Patch(node, `{"spec":{"taints":null}}`)
		job.Await("the Machine Config Operator is not done with it")
		expect(t, w.standing(old[0]), "%s went too soon", old[0])
		w.workload.Patch(node, configs, "infra")
		job.Wait().Exits(0)
		w.atRest(3, old[1:]...)
	})
}

func TestSkippedDrainStopsUnlessItWasAskedFor(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.Deploy("web", 2, sandbox.NodeOf("a"))
	w.Annotate("a", "machine.openshift.io/exclude-node-draining", "")
	skipped := decode[report](t, w.Plugin(asJSON("delete", "a", "--yes")...).Exits(2)).has(t, "drain-skipped", "error")
	w.Plugin("delete", "a", "--dry-run", "--skip-drain").Exits(0)
	w.Plugin("delete", "a", "--dry-run", "--ignore", "drain-skipped").Exits(0)
	w.Paste(skipped.Remedy.Commands[0])
	w.Plugin("delete", "a", "--yes").Exits(0).Says("Node drained (2 pods)")
}

func TestAbsentEvidenceDoesNotPass(t *testing.T) {
	w := newWorld(t, "a")
	proxy, shell := w.proxied()
	proxy.Inject(on(http.MethodGet, "/poddisruptionbudgets", status(http.StatusNotFound)))
	w.pin("a")
	decode[report](t, shell.Plugin(asJSON("delete", "a", "--yes")...).Exits(2)).has(t, "pdb-blocks-drain", "unknown", "poddisruptionbudgets")

	w.Patch(sandbox.Machine("a"), `{"spec":{"providerSpec":{"value":{"placement":{"region":"eu-west-1"}}}}}`)
	decode[report](t, w.Plugin(asJSON("delete", "a", "--dry-run")...)).has(t, "foreign-cluster", "warning", "region eu-west-1")
	w.untouched("a")
}

func TestZoneThatHangsOnUnreadNodesIsAnError(t *testing.T) {
	w := newWorld(t)
	m := sandbox.NewMachine("a")
	m.Annotations[standin.ProviderID] = "nutanix://0000-1111"
	m.Spec.ProviderSpec.Value.Raw = []byte(`{"kind":"NutanixMachineProviderConfig"}`)
	w.Launch(m)
	w.AwaitRunning("a")
	command := []string{"delete", "--zone", "rack-1", "--dry-run"}
	w.Patch(sandbox.Node(sandbox.NodeOf("a")), `{"metadata":{"labels":{%q:"rack-1"}}}`, corev1.LabelTopologyZone)
	w.Plugin(command...).Exits(0).Says("machine/a")
	proxy, shell := w.proxied()
	proxy.Inject(on(http.MethodGet, "/nodes", status(http.StatusForbidden)))
	shell.Plugin(command...).Exits(1).Says("list nodes")
}

func TestWorkloadKubeconfigNeedsProofThatItIsThisClusters(t *testing.T) {
	w := newCAPIWorld(t, "a")
	for _, nodes := range []string{"", fmt.Sprintf(`{"metadata":{"name":%q}}`, sandbox.NodeOf("a"))} {
		other := sandbox.NewProxy(t, w.Config)
		other.Inject(on(http.MethodGet, "/nodes", func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
			rw.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(rw, `{"kind":"NodeList","apiVersion":"v1","metadata":{"resourceVersion":"1"},"items":[%s]}`, nodes)
		}))
		result := w.Plugin(asJSON("delete", "a", "--yes", "--workload-kubeconfig", kubeconfigFor(t, other.URL))...).Exits(2)
		decode[report](t, result).has(t, "local-volume", "unknown", "nothing shows that this is its workload cluster")
	}
	expect(t, w.Running("a"), "a must stay")
}
