package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/jobs"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// errJobsDue stops an attempt short of its point of no return, so that Jobs can be waited for while no claim is held.
var errJobsDue = errors.New("the node's Jobs have yet to end")

// jobsDue wants the node to be seen without a Job while it is cordoned, since one could start at any moment otherwise.
func (r *Removal) jobsDue(reading observe.Reading, m *facts.Machine) error {
	node := reading.Nodes[m.Node]
	if !drain.AwaitsJobs(m, r.Intent) || node == nil {
		return nil
	}
	if reason := reading.Unread(facts.EvidencePods, ""); reason != "" {
		return errors.New("cannot wait for its Jobs: " + reason)
	}
	if !node.Spec.Unschedulable || len(drain.NewIndex(reading.Snapshot).JobPods(m)) > 0 {
		return errJobsDue
	}
	return nil
}

// AwaitJobs lets the Jobs that run now end before the operation begins, so that no successor idles for hours.
// The cordon keeps new ones off meanwhile. A master gets none without need, since that takes its guard pods away.
func (r *Removal) AwaitJobs(ctx context.Context) error {
	if r.Machine == nil || !drain.AwaitsJobs(r.Machine, r.Intent) {
		return nil
	}
	reading, err := r.env.Reader.Read(ctx, r.Intent)
	if err != nil {
		return err
	}
	m := reading.Machine(r.Machine.Ref)
	if !m.Stands() || r.Unmatched(reading) || machineset.AwaitsVerdict(reading.Snapshot, m) || reading.Nodes[m.Node] == nil {
		return nil
	}
	if m.ControlPlane() && len(drain.NewIndex(reading.Snapshot).JobPods(m)) == 0 {
		return nil
	}
	return r.cordonAndAwaitJobs(ctx)
}

func (r *Removal) cordonAndAwaitJobs(ctx context.Context) error {
	if err := r.moving.cordon(ctx, r.Machine.Node); err != nil {
		return err
	}
	reading, err := r.env.Reader.Read(ctx, r.Intent)
	if err != nil {
		return err
	}
	watch := r.env.Reader.Watch(ctx, reading.View)
	defer watch.Stop()
	report, shown, seenCordoned := r.env.Report, "", false
	for s := reading.Snapshot; ; s = reading.View.Snapshot() {
		m := s.Machine(r.Machine.Ref)
		if !m.Stands() {
			break
		}
		pods := drain.NewIndex(s).JobPods(m)
		if len(pods) == 0 {
			break
		}
		wasCordoned := seenCordoned
		seenCordoned = s.Nodes[m.Node] != nil && s.Nodes[m.Node].Spec.Unschedulable
		if wasCordoned && !seenCordoned { // new Jobs would come for ever
			if err := r.moving.cordon(ctx, m.Node); err != nil {
				return err
			}
			report.Note("Node %s was uncordoned, and is cordoned again for this wait.", m.Node)
		}
		if names := nameJobs(pods); names != shown {
			shown, report.Position.Jobs = names, names
			report.Step("Waiting for %s", names)
			report.Emit(model.Event{Kind: model.EventWaiting, Message: describeWork(s, pods[0])})
		}
		if err := watch.Next(ctx); err != nil {
			return err
		}
	}
	if shown != "" {
		report.Position.Jobs = ""
		report.Done("No Job is left to wait for")
	}
	return nil
}

func nameJobs(pods []*corev1.Pod) string {
	var names []string
	for _, pod := range pods {
		names = append(names, jobs.Of(pod).Path())
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 1 {
		return "Job " + names[0]
	}
	return "Jobs " + text.List(names)
}

func describeWork(s *facts.Snapshot, pod *corev1.Pod) string {
	state := "has run since " + text.Moment(s.Time.Add(-jobs.Work(pod, s.Time)))
	if pod.Status.Phase == corev1.PodPending {
		state = "has yet to start"
	}
	return fmt.Sprintf("Pod %s %s. Ctrl-C leaves it running, and uncordons the node.", pod.Name, state)
}
