package gcp

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/api/compute/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const rightToDelete = "compute.instances.delete"

func (p *project) DryRun(ctx context.Context, instances []cloud.Instance, _ []model.Leftover) error {
	if err := cloud.Protected(instances); err != nil {
		return err
	}
	for _, instance := range instances {
		granted, err := p.allowed(ctx, instance.Zone, instance.Name, rightToDelete)
		if err != nil {
			return cloud.Unseen("your right to delete it (" + cloud.OneLine(err) + ")")
		}
		if !slices.Contains(granted.Permissions, rightToDelete) {
			return p.lacks(rightToDelete)
		}
	}
	return nil
}

func (p *project) protection(instance cloud.Instance) string {
	lift := shell.Command([]string{"gcloud", "compute", "instances", "update"},
		instance.Name, "--project", p.name, "--zone", instance.Zone, "--no-deletion-protection")
	return instance.Name + " has deletion protection. If it really is to go, lift that first: " + lift
}

// Terminate goes by the instance's number, which a namesake does not share.
func (p *project) Terminate(ctx context.Context, instance cloud.Instance) error {
	request := uuid.NewString() // with it, a second try returns the first one's operation
	var operation *compute.Operation
	err := cloud.RetryTransient(ctx, status, func() (err error) {
		operation, err = p.delete(ctx, instance.Zone, instance.Handle, request)
		return err
	})
	switch {
	case status(err) == http.StatusNotFound:
		return cloud.ErrNotFound
	case status(err) == http.StatusBadRequest && strings.Contains(err.Error(), "protected against deletion"):
		return ending.Refused("%s", p.protection(instance))
	case err != nil:
		return p.explain(err, rightToDelete)
	}
	return cloud.AwaitGone(ctx, instance.Name, func(ctx context.Context) (bool, error) { return p.finished(ctx, instance.Zone, operation.Name) })
}

func (p *project) finished(ctx context.Context, zone, name string) (bool, error) {
	var operation *compute.Operation
	err := cloud.RetryTransient(ctx, status, func() (err error) {
		operation, err = p.wait(ctx, zone, name)
		return err
	})
	switch {
	case err != nil:
		return false, p.explain(err, "compute.zoneOperations.get")
	case operation.Error != nil && operation.HttpErrorStatusCode == http.StatusNotFound:
		return false, cloud.ErrNotFound
	case operation.Error != nil:
		return false, fmt.Errorf("the deletion failed, says Compute Engine: %s", operation.HttpErrorMessage)
	}
	return operation.Status == "DONE", nil
}
