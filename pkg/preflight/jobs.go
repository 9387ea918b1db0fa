package preflight

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/jobs"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// briefWork is less than is worth a question.
const briefWork = 10 * time.Minute

var jobInterrupted = &check{
	id:      "job-interrupted",
	summary: "A drain would end a running Job",
	explanation: "An error where nothing would retry it, or its pod asks autoscalers not to evict it. " +
		"Otherwise a warning that says how much work is lost, and info under 10 minutes. `--wait-for-jobs` waits for it instead.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		if !seesPods(s, m) {
			return
		}
		for _, pod := range s.index.JobPods(m) {
			if drain.AwaitsJobs(m, s.intent) {
				s.report(model.Info, m.Ref, "The node is cordoned, and the deletion waits for %s.", describeJob(s.Snapshot, pod)).about(jobs.Of(pod))
			} else if isStopped(s.proposal, m, pod) {
				reportJob(s, m, pod)
			}
		}
	},
}

// isStopped is false of a pod that the drain waits for, with no timeout.
func isStopped(s *proposal, m *facts.Machine, pod *corev1.Pod) bool {
	return drain.Action(m, pod) != facts.DrainAwait || !drain.Drains(m, s.intent) || m.Drain.Timeout > 0
}

func describeJob(s *facts.Snapshot, pod *corev1.Pod) string {
	return fmt.Sprintf("Job %s, whose pod has run for %s", jobs.Of(pod).Path(), text.Duration(jobs.Work(pod, s.Time)))
}

func jobOf(s *facts.Snapshot, pod *corev1.Pod) *batchv1.Job {
	if i := slices.IndexFunc(s.Jobs, func(job *batchv1.Job) bool { return string(job.UID) == jobs.Of(pod).UID }); i >= 0 {
		return s.Jobs[i]
	}
	return nil
}

func reportJob(s *scope, m *facts.Machine, pod *corev1.Pod) {
	job := jobOf(s.Snapshot, pod)
	severity, fate := either(jobs.Work(pod, s.Time) < briefWork, model.Info, model.Warning), "That work is lost, and the Job starts the pod again."
	if job == nil {
		if s.require(m, facts.EvidenceJobs) { // so it has been deleted, and its pod is next
			return
		}
		fate = "That work is lost, and it is not known whether the Job would try again."
	}
	if why := whyJobMatters(s.Snapshot, job, pod, stoppedBefore(s.proposal, m, pod)+1); why != "" {
		tooLate := m.Deletion != nil || nodes.Unreachable(s.Nodes[m.Node])
		severity, fate = either(tooLate, model.Warning, model.Error), why
	}
	finding := s.report(severity, m.Ref, "This stops %s. %s", describeJob(s.Snapshot, pod), fate).about(jobs.Of(pod))
	if severity != model.Info {
		finding.offer(waitForJobs(s.proposal, m, pod))
	}
}

// whyJobMatters is a sentence, or empty if stopping the pod only costs time. job may be nil.
func whyJobMatters(s *facts.Snapshot, job *batchv1.Job, pod *corev1.Pod, stopped int) string {
	if plea := jobs.Plea(pod); plea != "" {
		return "The pod asks not to be evicted, with " + plea + "."
	}
	if job == nil || drain.Platform(pod) && isScheduled(job) { // the platform's chores run again by themselves
		return ""
	}
	if why := jobs.WhyNoRetry(job, pod, stopped, s.Time); why != "" {
		return "The Job then fails, since " + why + "."
	}
	return ""
}

func isScheduled(job *batchv1.Job) bool {
	owner := metav1.GetControllerOfNoCopy(job)
	return owner != nil && owner.Kind == "CronJob"
}

// stoppedBefore counts the pods of the same Job that the operation stops ahead of this one.
func stoppedBefore(s *proposal, m *facts.Machine, pod *corev1.Pod) int {
	count := 0
	for _, machine := range append(slices.Clone(s.earlier(m)), m) {
		for _, other := range s.index.JobPods(machine) {
			if other == pod {
				return count
			}
			if jobs.Of(other) == jobs.Of(pod) {
				count++
			}
		}
	}
	return count
}

func waitForJobs(s *proposal, m *facts.Machine, pod *corev1.Pod) remedy.Option {
	switch {
	case m.Deletion != nil:
		return remedy.Option{}
	case m.IsNode():
		return remedy.Safe("Cordon the Node, and drain it only once the Job has ended", s.WorkloadCLI.On("get", jobs.Of(pod)))
	}
	return remedy.Safe("Add --wait-for-jobs, which cordons the node and lets its Jobs end first. To preview it", planWith(s, m, "--wait-for-jobs"))
}

// reportJobs is for those that an update would end for good.
func (f *forecast) reportJobs() {
	f.check = jobInterrupted
	for _, m := range f.pool.Members {
		for _, pod := range f.index.JobPods(m) {
			why := whyJobMatters(f.Snapshot, jobOf(f.Snapshot, pod), pod, 1)
			if why != "" && isStopped(f.proposal, m, pod) {
				f.report(model.Warning, f.pool.Ref, "At Node %s it stops %s. %s", m.Node, describeJob(f.Snapshot, pod), why).
					about(jobs.Of(pod)).fix("Begin the update once the Job has ended", f.WorkloadCLI.On("get", jobs.Of(pod)))
			}
		}
	}
}
