package dump

import (
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

// newEvents are the events of the API group events.k8s.io. A cluster serves the same objects in both.
var newEvents = kube.ResourceOf[eventsv1.Event](eventsv1.GroupName, "v1", "events", "Event")

// asCoreEvent leaves any other object as it is.
func asCoreEvent(r kube.Resource, object metav1.Object) (kube.Resource, metav1.Object) {
	event, isNew := object.(*eventsv1.Event)
	if !isNew {
		return r, object
	}
	core := &corev1.Event{
		ObjectMeta: event.ObjectMeta, InvolvedObject: event.Regarding, Type: event.Type, Reason: event.Reason, Message: event.Note,
		EventTime: event.EventTime, LastTimestamp: event.DeprecatedLastTimestamp, Count: event.DeprecatedCount,
	}
	if series := event.Series; series != nil {
		core.Series = &corev1.EventSeries{Count: series.Count, LastObservedTime: series.LastObservedTime}
	}
	return kube.Events, core
}
