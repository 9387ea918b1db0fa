package gcp

import (
	"context"

	"google.golang.org/api/compute/v1"
)

// calls names neither the service nor its builders, which lead to it: the linker would keep every method of Compute Engine.
type calls struct {
	list   func(ctx context.Context, filter string, each func(*compute.InstanceAggregatedList) error) error
	delete func(ctx context.Context, zone, instance, requestID string) (*compute.Operation, error)
	// allowed returns those of the permissions that the user has on an instance.
	allowed    func(ctx context.Context, zone, instance string, permissions ...string) (*compute.TestPermissionsResponse, error)
	serialPort func(ctx context.Context, zone, instance string) (*compute.SerialPortOutput, error)
	wait       func(ctx context.Context, zone, operation string) (*compute.Operation, error)
}

func bind(service *compute.Service, project string) calls {
	return calls{
		list: func(ctx context.Context, filter string, each func(*compute.InstanceAggregatedList) error) error {
			return service.Instances.AggregatedList(project).Filter(filter).Pages(ctx, each)
		},
		delete: func(ctx context.Context, zone, instance, requestID string) (*compute.Operation, error) {
			return service.Instances.Delete(project, zone, instance).RequestId(requestID).Context(ctx).Do()
		},
		allowed: func(ctx context.Context, zone, instance string, permissions ...string) (*compute.TestPermissionsResponse, error) {
			request := &compute.TestPermissionsRequest{Permissions: permissions}
			return service.Instances.TestIamPermissions(project, zone, instance, request).Context(ctx).Do()
		},
		serialPort: func(ctx context.Context, zone, instance string) (*compute.SerialPortOutput, error) {
			return service.Instances.GetSerialPortOutput(project, zone, instance).Context(ctx).Do()
		},
		wait: func(ctx context.Context, zone, operation string) (*compute.Operation, error) {
			return service.ZoneOperations.Wait(project, zone, operation).Context(ctx).Do()
		},
	}
}
