package dump

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// PartialError comes with whatever the dump does hold, when it may not hold everything asked for.
type PartialError struct {
	// Complete lists the namespaces that were collected.
	Complete []string
	Reason   string
}

// Error is the Reason.
func (e *PartialError) Error() string { return e.Reason }

// List answers a query from the dump.
func (d *Dump) List(_ context.Context, q kube.Query) (kube.List, error) {
	byLabel, err := labels.Parse(q.Labels)
	if err != nil {
		return kube.List{}, err
	}
	byField, err := fields.ParseSelector(q.Fields)
	if err != nil {
		return kube.List{}, err
	}
	var list kube.List
	for _, object := range d.objects[groupKind(q.Resource)] {
		inNamespace := q.Namespace == "" || object.GetNamespace() == q.Namespace
		if !inNamespace || !byLabel.Matches(labels.Set(object.GetLabels())) {
			continue
		}
		if byField.Empty() || byField.Matches(fieldsOf(object)) {
			list.Items = append(list.Items, object)
		}
	}
	return list, d.coverage(q)
}

func fieldsOf(object metav1.Object) fields.Set {
	set := fields.Set{"metadata.name": object.GetName()}
	switch o := object.(type) {
	case *corev1.Pod:
		set["spec.nodeName"] = o.Spec.NodeName
	case *corev1.Event:
		set["involvedObject.kind"], set["type"], set["reason"] = o.InvolvedObject.Kind, o.Type, o.Reason
	}
	return set
}

func (d *Dump) coverage(q kube.Query) error {
	seen := d.seen[groupKind(q.Resource)]
	// Objects of several namespaces outside a must-gather come from "get --all-namespaces".
	loose := d.loose[q.Kind]
	besideAllPods := len(loose) > 0 && len(d.loose[kube.Pods.Kind]) > 1
	everyNamespace := len(loose) > 1 || besideAllPods
	switch {
	case len(seen) == 0 && d.damaged[q.Kind] == "":
		return &PartialError{Reason: text.NotInInput + q.String()}
	case d.damaged[q.Kind] != "":
		return &PartialError{Reason: fmt.Sprintf("some %s may be missing, since %s is damaged", q.String(), d.damaged[q.Kind])}
	case d.cutShort:
		return &PartialError{Reason: "the archive breaks off, so anything may be missing"}
	case seen[""], seen[q.Namespace], everyNamespace && q.Namespace == "":
		return nil
	}
	return &PartialError{Complete: slices.Sorted(maps.Keys(seen)), Reason: fmt.Sprintf("the input holds the %s of some namespaces only", q.String())}
}

// Manifests is true if some object of a kind has never been in a cluster.
func (d *Dump) Manifests(r kube.Resource) bool { return d.manifests[r.Kind] }

// Gathered is true if a must-gather has collected a kind without damage.
func (d *Dump) Gathered(r kube.Resource) bool {
	return d.inspected && !d.cutShort && len(d.seen[groupKind(r)]) > 0 && d.loose[r.Kind] == nil && d.damaged[r.Kind] == ""
}

// Defines is true if a resource's CustomResourceDefinition was collected.
func (d *Dump) Defines(r kube.Resource) bool { return d.definitions[r.String()] }

// KnowNone takes a kind of which nothing was collected, and nothing is damaged, to have no objects.
func (d *Dump) KnowNone(r kube.Resource) {
	if len(d.seen[groupKind(r)]) == 0 && d.damaged[r.Kind] == "" {
		d.seen[groupKind(r)] = map[string]bool{"": true}
	}
}
