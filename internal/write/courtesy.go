package write

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// courtesyTimeout bounds the writes that only inform, so that they never hold an operation up.
const courtesyTimeout = 5 * time.Second

// Requester names this run's user and reason. It is zero without a confirmed plan.
func (w *Writer) Requester(ctx context.Context) record.Requester {
	if w.gate == nil {
		return record.Requester{}
	}
	return record.Requester{By: w.client.User(ctx), Why: w.gate.plan.Intent.Reason}
}

// Sign annotates a deleting Machine. The UID is precondition enough for a note, whose lack fails nothing.
func (w *Writer) Sign(ctx context.Context, m *facts.Machine) {
	if !w.gate.covers(removes(m.Ref)) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, courtesyTimeout)
	defer cancel()
	note := patch{Metadata: patchMetadata{UID: m.UID, Annotations: Annotations{record.RequestedKey: new(w.Requester(ctx).Encode())}}}
	_, _ = w.client.Patch(ctx, kube.MachineObject(m).Resource, m.Namespace, m.Name, note)
}

// About is what an Event is about.
type About struct {
	model.Ref
	Version string
}

// Tell leaves an Event on each object. A failure is worth a word only to someone who has given a reason, and only once.
func (w *Writer) Tell(ctx context.Context, reason, message string, objects ...About) {
	if w.gate == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), courtesyTimeout)
	defer cancel()
	now := metav1.NewTime(w.client.Now())
	for _, o := range objects {
		event := &corev1.Event{
			InvolvedObject: corev1.ObjectReference{
				APIVersion: o.APIGroup + "/" + o.Version, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, UID: types.UID(o.UID),
			},
			Type: corev1.EventTypeNormal, Reason: reason, Message: message,
			Source: corev1.EventSource{Component: "kubectl-machine"}, Count: 1, FirstTimestamp: now, LastTimestamp: now,
		}
		event.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Event"))
		event.GenerateName = "kubectl-machine-"
		if _, err := w.client.Create(ctx, kube.Events, o.Namespace, event); err != nil {
			if w.gate.plan.Intent.Reason != "" && !w.gate.eventFailed.Swap(true) {
				w.report.Note("No Event was left: %v", kube.Explain(err, "create", "events", o.Namespace))
			}
			return
		}
	}
}
