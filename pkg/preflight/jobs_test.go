package preflight_test

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// job has run one pod on each of the nodes since yesterday.
func (f *fixture) job(name string, backoffLimit int32, nodes ...string) (*batchv1.Job, *corev1.Pod) {
	pods := f.app(name, nodes...)
	f.Workloads = f.Workloads[:len(f.Workloads)-1]
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{UID: pods[0].OwnerReferences[0].UID}, Spec: batchv1.JobSpec{BackoffLimit: &backoffLimit}}
	for _, pod := range pods {
		owner := &pod.OwnerReferences[0]
		owner.APIVersion, owner.Kind, owner.Name = "batch/v1", "Job", "ledger"
	}
	f.Jobs = append(f.Jobs, job)
	return job, pods[0]
}

func jobPair(name, targets string, build func(*fixture, bool), fires, otherwise model.Severity, says string) pair {
	return pair{check: "job-interrupted", name: name, targets: targets, build: build, fires: fires, otherwise: otherwise, says: says}
}

var jobPairs = []pair{
	jobPair("no retry", "w0", func(f *fixture, bad bool) { f.job("ledger", either[int32](bad, 0, 1), "w0") },
		model.Error, model.Warning, "Job shop/ledger, whose pod has run for 24h. The Job then fails").advising("--wait-for-jobs", ""),
	jobPair("retries used up", "w0", func(f *fixture, bad bool) {
		job, _ := f.job("ledger", 3, "w0")
		job.Status.Failed = either[int32](bad, 3, 2)
	}, model.Error, model.Warning, "backoffLimit of 3"),
	jobPair("retries used up by this very run", "w0 w1", func(f *fixture, bad bool) { f.job("ledger", 1, "w0", either(bad, "w1", "w2")) },
		model.Error, model.Warning, "backoffLimit of 1"),
	jobPair("asks to stay", "w0", func(f *fixture, bad bool) {
		_, pod := f.job("ledger", 6, "w0")
		pod.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": either(bad, "false", "true")}
	}, model.Error, model.Warning, "asks not to be evicted"),
	jobPair("no time for a retry", "w0", func(f *fixture, bad bool) {
		job, _ := f.job("ledger", 6, "w0")
		job.Status.StartTime, job.Spec.ActiveDeadlineSeconds = new(metav1.NewTime(yesterday)), new(either[int64](bad, 30, 50)*3600)
	}, model.Error, model.Warning, "leaves a retry only 6h"),
	jobPair("fails on a signal", "w0", func(f *fixture, bad bool) {
		job, _ := f.job("ledger", 6, "w0")
		codes := &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: either[batchv1.PodFailurePolicyOnExitCodesOperator](bad, "NotIn", "In"), Values: []int32{42}}
		job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{Action: "FailJob", OnExitCodes: codes}}}
	}, model.Error, model.Warning, "FailJob"),
	jobPair("just begun", "w0", func(f *fixture, bad bool) {
		_, pod := f.job("ledger", 6, "w0")
		pod.Status.StartTime = new(metav1.NewTime(now.Add(-either(bad, time.Hour, time.Minute))))
	}, model.Warning, model.Info, "has run for 60m. That work is lost"),
	jobPair("finished", "w0", func(f *fixture, bad bool) {
		_, pod := f.job("ledger", 0, "w0")
		pod.Status.Phase = either(bad, corev1.PodRunning, corev1.PodSucceeded)
	}, model.Error, "", ""),
	jobPair("waited for", "w0", func(f *fixture, bad bool) {
		f.job("ledger", 0, "w0")
		f.intent.WaitForJobs = !bad
	}, model.Error, model.Info, ""),
	jobPair("the platform's chore", "w0", func(f *fixture, bad bool) {
		job, _ := f.job(either(bad, "pruner", "openshift-image-registry/pruner"), 0, "w0")
		job.OwnerReferences = []metav1.OwnerReference{{Kind: "CronJob", Controller: new(true)}}
	}, model.Error, model.Warning, ""),
	jobPair("the drain waits for it", "w0", func(f *fixture, bad bool) {
		_, pod := f.job("ledger", 0, "w0")
		pod.Labels["drain"] = "wait-completed"
		f.m("w0").Drain = facts.DrainPolicy{Label: "drain", Timeout: either(bad, time.Minute, 0)}
	}, model.Error, "", ""),
	{check: "pdb-blocks-drain", name: "of a Job that is waited for", targets: "w0", fires: model.Error, build: func(f *fixture, bad bool) {
		_, pod := f.job("ledger", 0, "w0")
		f.protect("ledger", 1, pod)
		f.intent.WaitForJobs = !bad
	}},
}
