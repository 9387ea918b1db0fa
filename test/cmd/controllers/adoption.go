package main

import (
	"context"
	"errors"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// adoptingManager keeps a set from making Machines while a test hands it some.
// If an adoption meets another write, the controller would make one more, and then delete any.
type adoptingManager struct {
	manager.Manager
	direct client.Client
}

func (m adoptingManager) GetClient() client.Client {
	return adoptingClient{m.Manager.GetClient(), m.direct}
}

type adoptingClient struct {
	client.Client
	direct client.Client
}

func (c adoptingClient) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	if owner := metav1.GetControllerOf(object); owner != nil {
		var set machinev1.MachineSet
		if err := c.direct.Get(ctx, client.ObjectKey{Namespace: object.GetNamespace(), Name: owner.Name}, &set); client.IgnoreNotFound(err) != nil {
			return err
		}
		if set.Annotations[standin.Adopting] != "" {
			return errors.New("the set is still adopting its Machines")
		}
	}
	return c.Client.Create(ctx, object, options...)
}
