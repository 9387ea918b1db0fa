package cluster

import (
	"io"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestWatchNeedsNoListener(t *testing.T) {
	view := &View{changed: make(chan struct{}, 1)}
	view.Watch(t.Context(), nil)
	view.report(&listing{kind: kind{essential: true}}, io.EOF)
	if view.told != nil {
		t.Errorf("nobody can have been told of %v", view.told)
	}
}

func TestListenerHearsOfTheWorstLoss(t *testing.T) {
	var heard []error
	view, machines, others := &View{}, &listing{kind: kind{essential: true}}, &listing{kind: kind{essential: true}}
	view.Watch(t.Context(), func(err error) { heard = append(heard, err) })
	expired := apierrors.NewUnauthorized("expired")
	view.report(machines, io.EOF)
	view.report(others, io.EOF)
	view.report(machines, expired)
	view.report(others, nil)
	view.report(machines, nil)
	if !slices.Equal(heard, []error{io.EOF, expired, nil}) {
		t.Errorf("heard %v", heard)
	}
}
