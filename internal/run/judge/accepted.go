package judge

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// cost is one thing that a finding says would happen. It is recognised in a later check, by when pods have new names.
type cost struct {
	check    string
	severity model.Severity
	// subject is the Machine or the budget, with the other objects that the finding is about.
	subject string
	// workload is the one that is hit; empty if the finding names no pod.
	workload string
}

// costs goes by the budget alone where there is one, since that may come to hold another pod on another Machine.
func costs(s *facts.Snapshot, f model.Finding) []cost {
	ofBudget := len(f.Related) > 0 && f.Related[0].Kind == "PodDisruptionBudget"
	whole := cost{check: f.Check, severity: f.Severity}
	if !ofBudget {
		whole.subject = f.Object.UID
	}
	var workloads []string
	for _, ref := range f.Related {
		if ref.Kind != "Pod" {
			whole.subject += " " + ref.Kind + "/" + ref.Path()
		} else if !ofBudget {
			workloads = append(workloads, workloadOf(s, ref))
		}
	}
	if len(workloads) == 0 {
		return []cost{whole}
	}
	var all []cost
	for _, whole.workload = range workloads {
		all = append(all, whole)
	}
	return all
}

// workloadOf is the UID of a pod's highest known controller, or the name of a pod that has none.
func workloadOf(s *facts.Snapshot, ref model.Ref) string {
	i := slices.IndexFunc(s.Pods, func(pod *corev1.Pod) bool { return pod.Namespace == ref.Namespace && pod.Name == ref.Name })
	if i < 0 || metav1.GetControllerOfNoCopy(s.Pods[i]) == nil {
		return ref.Path()
	}
	owner := string(metav1.GetControllerOfNoCopy(s.Pods[i]).UID)
	for _, workload := range s.Workloads {
		if workload.UID == owner {
			return identityOf(workload)
		}
	}
	return owner
}

// identityOf outlasts a Deployment's restart, which brings another ReplicaSet.
func identityOf(workload facts.Workload) string { return cmp.Or(workload.Owner.UID, workload.UID) }

func (j *Judge) accept(s *facts.Snapshot, intent model.Intent, findings []model.Finding) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, f := range findings {
		if intent.Grave(f) && !f.Ignored {
			continue
		}
		for _, c := range costs(s, f) {
			j.accepted[c] = true
		}
	}
}

// covers is true if all that a finding says has been let pass, at this severity or as an error.
func (j *Judge) covers(s *facts.Snapshot, f model.Finding) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return !slices.ContainsFunc(costs(s, f), func(c cost) bool {
		worst := c
		worst.severity = model.Error
		return !j.accepted[c] && !j.accepted[worst]
	})
}

// Accepts is true if the user has been shown this error, and has ignored it.
func (j *Judge) Accepts(f model.Finding) bool {
	f.Severity = model.Error
	return j.covers(j.planned, f)
}
