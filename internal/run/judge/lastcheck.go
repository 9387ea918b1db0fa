package judge

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// recovery is how long a step waits for the pods that an earlier one has evicted.
const recovery = 5 * time.Minute

// NewsError stops an attempt short of its next write, until the user has seen what has arisen since the plan.
type NewsError struct {
	Snapshot *facts.Snapshot
	Intent   model.Intent
	Findings []model.Finding
	// Restarts are the Deployments that have come to need a move.
	Restarts []model.Ref
}

func (*NewsError) Error() string { return "something has arisen since the plan was made" }

// recoveringError stops an attempt for a moment: what has arisen may pass once a workload has its pods again.
type recoveringError struct{ Workload model.Ref }

func (e *recoveringError) Error() string { return e.Workload.Path() + " has yet to recover" }

// LastCheck judges what is left of the schedule as the plan was judged, and is nil if that costs no more than was let pass.
// The first of the intent's targets is the one to be changed now.
func (j *Judge) LastCheck(s *facts.Snapshot, intent model.Intent) error {
	target := intent.Targets[0]
	if gaps := j.NewGaps(s); len(gaps) > 0 {
		unread := Unchecked(model.Error, target, "Evidence has become unreadable since the plan was made: "+gaps[0].Reason+".")
		return ending.RefusedLater([]model.Finding{unread})
	}
	news := j.news(s, intent)
	if len(news) == 0 {
		return nil
	}
	stoppers := slices.DeleteFunc(slices.Clone(news), func(f model.Finding) bool { return !intent.Grave(f) || f.Ignored })
	if news[0].Severity != model.Error {
		if workload := j.recovering(s, target); workload != nil {
			return &recoveringError{cmp.Or(workload.Owner, workload.Ref)}
		}
	}
	if len(stoppers) > 0 {
		return ending.RefusedLater(stoppers)
	}
	return &NewsError{Snapshot: s, Intent: intent, Findings: news}
}

// news returns what is new or graver, worst first. An error counts on any target, so that a batch stops before it is half done.
// A Job, and anything milder, waits for its Machine's turn, by when it may have passed.
func (j *Judge) news(s *facts.Snapshot, intent model.Intent) []model.Finding {
	var news []model.Finding
	for _, f := range preflight.Run(s, intent) {
		machine := bearer(f, intent.Targets[0])
		due := f.Severity == model.Error && f.Check != "job-interrupted" || machine == intent.Targets[0]
		passes := f.Passing && !intent.Grave(f)
		costless := f.Severity == model.Info || passes
		if !due || costless || !Stops(intent, f, s.Machine(machine)) || j.covers(s, f) {
			continue
		}
		f.Ignored = intent.Grave(f) && j.ignores(f)
		if f.Ignored && intent.Unattended {
			f.Ignored = j.mayPassUnseen(s, f)
		}
		news = append(news, f)
	}
	return news
}

// mayPassUnseen says whether --ignore vouches for news with nobody there. Pods come and go, so it does for the loss of more of them.
// It does not for an error with a cause that the plan did not show, nor for one that was let pass as a warning.
func (j *Judge) mayPassUnseen(s *facts.Snapshot, f model.Finding) bool {
	if f.Severity != model.Error {
		return true
	}
	f.Severity = model.Warning
	return OfPodsAlone(f) && !j.covers(s, f)
}

// OfPodsAlone is true of a finding that names pods, and no other cause.
func OfPodsAlone(f model.Finding) bool {
	return len(f.Related) > 0 && !slices.ContainsFunc(f.Related, func(ref model.Ref) bool { return ref.Kind != "Pod" })
}

// recovering returns a workload on a Machine's node that was whole in the plan and is short now, for as long as that is worth waiting for.
func (j *Judge) recovering(s *facts.Snapshot, machine model.Ref) *facts.Workload {
	m := s.Machine(machine)
	if m == nil || m.Node == "" {
		return nil
	}
	for _, workload := range s.Workloads {
		if workload.Ready < workload.Replicas && runsOn(s, workload, m.Node) && j.wasWhole(workload) && j.mayWait(machine, s.Time) {
			return &workload
		}
	}
	return nil
}

func runsOn(s *facts.Snapshot, workload facts.Workload, node string) bool {
	return slices.ContainsFunc(s.Pods, func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		return pod.Spec.NodeName == node && owner != nil && string(owner.UID) == workload.UID
	})
}

func (j *Judge) wasWhole(workload facts.Workload) bool {
	return slices.ContainsFunc(j.planned.Workloads, func(then facts.Workload) bool {
		return identityOf(then) == identityOf(workload) && then.Ready >= then.Replicas
	})
}

func (j *Judge) mayWait(machine model.Ref, now time.Time) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.waitingSince[machine].IsZero() {
		j.waitingSince[machine] = now
	}
	return now.Sub(j.waitingSince[machine]) < recovery
}
