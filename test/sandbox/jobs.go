package sandbox

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RunJob starts a Job in the applications' namespace, whose pod seems to have run on this node for so long.
func (c Cluster) RunJob(name, node string, age time.Duration, change func(*batchv1.JobSpec)) *batchv1.Job {
	c.T.Helper()
	job := &batchv1.Job{ObjectMeta: Meta(AppNamespace, name)}
	job.Spec.Template = NewDeployment(AppNamespace, name, 1).Spec.Template
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	prefer(&job.Spec.Template, node)
	change(&job.Spec)
	c.Create(job)
	pod := c.runningPodOf(name)
	if pod.Spec.NodeName != node {
		c.T.Fatalf("Job %s runs on %s, not on %s", name, pod.Spec.NodeName, node)
	}
	c.PatchStatus(pod, `{"status":{"startTime":%q}}`, time.Now().Add(-age).UTC().Format(time.RFC3339))
	return job
}

// FinishJob lets a Job's pod succeed.
func (c Cluster) FinishJob(name string) {
	c.T.Helper()
	c.PatchStatus(c.runningPodOf(name), `{"status":{"phase":"Succeeded","containerStatuses":null}}`)
}

func (c Cluster) runningPodOf(job string) (running *corev1.Pod) {
	Eventually(c.T, "Job "+job+" has a running pod", func() bool {
		for _, pod := range c.Pods(client.InNamespace(AppNamespace), client.MatchingLabels{batchv1.JobNameLabel: job}) {
			if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				running = &pod
			}
		}
		return running != nil
	})
	return running
}
