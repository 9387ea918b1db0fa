package preflight

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
)

// loggedSince returns the latest such line since the deletion began, or nil.
func loggedSince(s *facts.Snapshot, m *facts.Machine, subject string, kinds ...ctrllog.Kind) *ctrllog.Entry {
	if m.Deletion == nil {
		return nil
	}
	return ctrllog.Latest(s.Controller.Log, subject, m.Deletion.RequestedAt, kinds...)
}

// eventSince returns the latest such event since the deletion began, or nil. One that only asks for a retry hides no other.
func eventSince(s *facts.Snapshot, m *facts.Machine, reasons ...string) *facts.Event {
	var bare *facts.Event
	for _, n := range slices.Backward(s.Events) {
		if n.Object.UID != m.UID || m.UID == "" || !slices.Contains(reasons, n.Reason) || n.Time.Before(m.Deletion.RequestedAt) {
			continue
		}
		if !ctrllog.Bare(n.Message) {
			return &n
		}
		bare = cmp.Or(bare, &n)
	}
	return bare
}

// outranks is true if an event is the better word than a line of the log, which may be nil: it says more, or else is newer.
func outranks(event *facts.Event, entry *ctrllog.Entry) bool {
	if entry == nil {
		return true
	}
	if ctrllog.Bare(entry.Detail) != ctrllog.Bare(event.Message) {
		return ctrllog.Bare(entry.Detail)
	}
	return !entry.Time.IsZero() && event.Time.After(entry.Time)
}

// drainError is the controller's latest complaint about this drain.
func drainError(s *facts.Snapshot, m *facts.Machine) string {
	entry := loggedSince(s, m, m.Name, ctrllog.DrainFailed, ctrllog.DrainError)
	if entry != nil && ctrllog.Bare(entry.Detail) {
		entry = cmp.Or(loggedSince(s, m, m.Name, ctrllog.DrainError), entry)
	}
	if event := eventSince(s, m, "DrainRequeued", "FailedDrainNode"); event != nil && outranks(event, entry) {
		return event.Message
	}
	if entry != nil {
		return entry.Detail
	}
	return ""
}

// refusalOf is the latest word on why a pod was not evicted, where that says more than its budgets show; else nil.
func refusalOf(s *facts.Snapshot, m *facts.Machine, pod *corev1.Pod) *ctrllog.Pod {
	words := []string{m.Deletion.Message, drainError(s, m)}
	// An attempt that was refused for its whole length ends with no more than a timeout.
	if entry := loggedSince(s, m, pod.Name, ctrllog.EvictionRefused); entry != nil {
		words = append(words, entry.Detail)
	}
	for _, word := range words {
		for _, named := range ctrllog.Pods(word) {
			if named.Namespace == pod.Namespace && named.Name == pod.Name && !named.Routine() {
				return &named
			}
		}
	}
	return nil
}
