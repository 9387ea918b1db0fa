package write

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestRecordChangesOnlyFromTheVersionThatWasRead(t *testing.T) {
	const key = "configmaps/orphan-worker-uid"
	s := newServer()
	ctx, client := t.Context(), s.client(t)
	stored := func(state model.RecordState, label string) *corev1.ConfigMap {
		t.Helper()
		o := s.objects[key]
		r, err := record.Decode([]byte(o.Data[record.DataKey]))
		if err != nil || r.State != state || !maps.Equal(o.Labels, map[string]string{label: "true"}) {
			t.Errorf("stored %+v with the labels %v: %v", r, o.Labels, err)
		}
		return &corev1.ConfigMap{ObjectMeta: o.ObjectMeta}
	}
	r := model.Record{Machine: worker.Ref, State: model.StatePending}
	wantError(t, CreateRecord(ctx, client, r), "")
	first := stored(model.StatePending, "kubectl-machine.io/pending")
	if err := CreateRecord(ctx, client, r); !apierrors.IsAlreadyExists(err) {
		t.Errorf("creating it twice: %v", err)
	}

	r.State = model.StateRecorded
	wantError(t, UpdateRecord(ctx, client, first, r), "")
	second := stored(model.StateRecorded, "kubectl-machine.io/orphan")
	for _, err := range []error{UpdateRecord(ctx, client, first, r), DeleteRecord(ctx, client, first)} {
		if !apierrors.IsConflict(err) {
			t.Errorf("from an old version: %v", err)
		}
	}

	for range 2 {
		wantError(t, DeleteRecord(ctx, client, second), "")
	}
	if s.objects[key] != nil {
		t.Error("it is still there")
	}
}
