package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

func wantEvents(v *View, s *facts.Snapshot) []kube.Query {
	if !v.deep && len(deleting(s, v.intent)) == 0 {
		return nil
	}
	return []kube.Query{{Resource: kube.Events, Namespace: s.Namespace, Fields: "involvedObject.kind=Machine"}}
}

// fillEvents takes the time from whichever fields the event's writer fills.
func fillEvents(v *View, s *facts.Snapshot) {
	var all []facts.Event
	for _, event := range objects[*corev1.Event](v, facts.EvidenceEvents) {
		seen := facts.Event{
			MachineUID: string(event.InvolvedObject.UID), Reason: event.Reason, Message: event.Message,
			Time: event.LastTimestamp.Time, Count: int(event.Count),
		}
		if event.Series != nil {
			seen.Time, seen.Count = event.Series.LastObservedTime.Time, int(event.Series.Count)
		} else if seen.Time.IsZero() {
			seen.Time = event.EventTime.Time
		}
		all = append(all, seen)
	}
	slices.SortStableFunc(all, func(a, b facts.Event) int { return a.Time.Compare(b.Time) })
	s.Events = all
}
