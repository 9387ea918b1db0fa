package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func wantEvents(v *View, s *facts.Snapshot) []kube.Query {
	selectors := []string{}
	namesMachines := v.intent.Diagnose && len(v.intent.Targets) > 0
	if v.deep || namesMachines || len(deleting(s, v.intent)) > 0 {
		selectors = append(selectors, "involvedObject.kind=Machine")
	}
	if v.intent.Diagnose {
		selectors = append(selectors, "type=Warning")
	}
	if v.intent.Diagnose && slices.ContainsFunc(s.HealthChecks, func(hc facts.HealthCheck) bool { return !hc.Stock }) {
		selectors = append(selectors, "reason="+v.site.adapter.remediationEvent())
	}
	var queries []kube.Query
	for _, selector := range selectors {
		queries = append(queries, kube.Query{Resource: kube.Events, Namespace: s.Namespace, Fields: selector})
	}
	return queries
}

// wantNodeEvents looks in the namespace to which Kubernetes sends the events of objects that have none.
func wantNodeEvents(v *View, _ *facts.Snapshot) []kube.Query {
	if !v.intent.Diagnose {
		return nil
	}
	return []kube.Query{{Resource: kube.Events, Namespace: metav1.NamespaceDefault, Fields: "involvedObject.kind=Node,type=Warning", Cached: true}}
}

// fillEvents takes the time from whichever fields the event's writer fills.
func fillEvents(v *View, s *facts.Snapshot) {
	seen := map[string]bool{}
	for _, event := range slices.Concat(objects[*corev1.Event](v, facts.EvidenceEvents), objects[*corev1.Event](v, facts.EvidenceNodeEvents)) {
		if seen[event.Name] {
			continue
		}
		seen[event.Name] = true
		about := event.InvolvedObject
		read := facts.Event{
			Object: model.Ref{Kind: about.Kind, Namespace: about.Namespace, Name: about.Name, UID: string(about.UID)},
			Reason: event.Reason, Message: event.Message, Warning: event.Type == corev1.EventTypeWarning,
			Time: cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time), Count: int(event.Count),
		}
		if event.Series != nil {
			read.Time, read.Count = event.Series.LastObservedTime.Time, int(event.Series.Count)
		}
		s.Events = append(s.Events, read)
	}
	slices.SortStableFunc(s.Events, func(a, b facts.Event) int { return a.Time.Compare(b.Time) })
}
