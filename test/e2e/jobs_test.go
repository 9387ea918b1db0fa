package e2e

import (
	"os"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

func noRetry(spec *batchv1.JobSpec) { spec.BackoffLimit = new(int32(0)) }

func (w world) jobIs(job *batchv1.Job, state batchv1.JobConditionType) bool {
	return w.Exists(job) && slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == state })
}

func (w world) cordoned(machine string) bool {
	node := sandbox.Node(sandbox.NodeOf(machine))
	return w.Exists(node) && node.Spec.Unschedulable
}

func TestJobFailsExactlyWhereTheCheckRefuses(t *testing.T) {
	w := newWorld(t, "a", "b")
	onDisruption := func(action batchv1.PodFailurePolicyAction, limit int32) func(*batchv1.JobSpec) {
		return func(spec *batchv1.JobSpec) {
			rule := batchv1.PodFailurePolicyRule{Action: action, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}}}
			spec.BackoffLimit, spec.PodFailurePolicy = &limit, &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{rule}}
		}
	}
	jobs := map[string]*batchv1.Job{}
	for name, change := range map[string]func(*batchv1.JobSpec){
		"no-retry":  noRetry,
		"one-retry": func(spec *batchv1.JobSpec) { spec.BackoffLimit = new(int32(1)) },
		"ignores":   onDisruption(batchv1.PodFailurePolicyActionIgnore, 0),
		"gives-up":  onDisruption(batchv1.PodFailurePolicyActionFailJob, 6),
		"indexed": func(spec *batchv1.JobSpec) {
			spec.CompletionMode, spec.Completions, spec.BackoffLimitPerIndex = new(batchv1.IndexedCompletion), new(int32(1)), new(int32(0))
		},
	} {
		jobs[name] = w.RunJob(name, sandbox.NodeOf("a"), 5*time.Hour, change)
	}
	severities := map[string]string{}
	for _, f := range decode[report](t, w.Plugin(asJSON("delete", "a", "--yes")...).Exits(2).Says("has run for 5h")).Findings {
		if f.Check == "job-interrupted" {
			severities[f.Related[0].Name] = f.Severity
		}
	}
	w.untouched("a")
	w.Plugin("delete", "a", "--yes", "--ignore", "job-interrupted").Exits(0)
	for name, job := range jobs {
		retried := func() bool {
			return w.Exists(job) && job.Status.Active > 0 && job.Status.Ready != nil && *job.Status.Ready > 0
		}
		sandbox.Eventually(t, name+" has failed or runs again", func() bool { return w.jobIs(job, batchv1.JobFailed) || retried() })
		want := map[bool]string{true: "error", false: "warning"}[w.jobIs(job, batchv1.JobFailed)]
		expect(t, severities[name] == want, "%s was a %q, and the real controller makes it a %q", name, severities[name], want)
	}
}

func TestWaitForJobs(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b")
	ledger := w.RunJob("ledger", sandbox.NodeOf("a"), 5*time.Hour, noRetry)
	refusal := decode[report](t, w.Plugin(asJSON("replace", "a", "--yes")...).Exits(2)).has(t, "job-interrupted", "error", "backoffLimit of 0")
	w.Paste(refusal.Remedy.Commands[0]).Says("waits for Job shop/ledger")

	w.Plugin("replace", "a", "--yes", "--wait-for-jobs", "--timeout", "5s").Exits(4).Says("To resume:", "--wait-for-jobs", "timed out after 5s", "Job shop/ledger").
		Never("deadline exceeded")
	expect(t, !w.cordoned("a") && len(w.Members("workers")) == 2, "a wait that ends must leave all as it was")
	interrupted := w.StartPlugin("delete", "a", "--yes", "--wait-for-jobs").Await("Waiting for Job shop/ledger")
	interrupted.Signal(os.Interrupt)
	interrupted.Wait().Exits(130)
	expect(t, !w.cordoned("a"), "Ctrl-C must uncordon the node")

	run := as(w.Cluster, "on-call", documentedRoles(t, "rbac-openshift.yaml"), "").
		StartPlugin("replace", "a", "--yes", "--wait-for-jobs").Await("Waiting for Job shop/ledger")
	expect(t, w.cordoned("a"), "the node must take no further Job")
	w.Paste("oc patch node " + sandbox.NodeOf("a") + ` -p '{"spec":{"unschedulable":false}}'`)
	sandbox.Eventually(t, "the cordon is back", func() bool { return w.cordoned("a") })
	w.Plugin("doctor").Exits(0).Says("may still be running")
	w.untouched("a")
	w.FinishJob("ledger")
	run.Wait().Exits(0).Says("replaced")
	sandbox.Eventually(t, "the Job is complete", func() bool { return w.jobIs(ledger, batchv1.JobComplete) })
}
