// Package clouds lists the clouds that the plugin can ask.
package clouds

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/cloud/aws"
	"github.com/kubectl-machine/kubectl-machine/internal/cloud/azure"
	"github.com/kubectl-machine/kubectl-machine/internal/cloud/gcp"
	"github.com/kubectl-machine/kubectl-machine/internal/cloud/openstack"
	"github.com/kubectl-machine/kubectl-machine/internal/cloud/vsphere"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
)

// ErrUnsupported is returned for a provider that has to be asked by hand.
var ErrUnsupported = errors.New("the plugin cannot ask this provider")

// Open reads the user's configuration, and makes no request.
// recordedRegion is for AWS alone, where a region only picks among Amazon's own endpoints, and only if the cluster names none.
func Open(ctx context.Context, name string, owner cloud.Owner, recordedRegion string) (cloud.Cloud, error) {
	if !slices.Contains([]api.Providers{api.OpenShiftProviders, api.ClusterAPIProviders}, api.Of(owner.APIGroup).Providers) {
		return nil, fmt.Errorf("%w about instances of the API %q", ErrUnsupported, owner.APIGroup)
	}
	switch name {
	case provider.AWS:
		return aws.Open(ctx, owner, recordedRegion)
	case provider.Azure:
		return azure.Open(owner)
	case provider.GCP:
		return gcp.Open(ctx, owner)
	case provider.OpenStack:
		return openstack.Open(owner)
	case provider.VSphere:
		return vsphere.Open(owner)
	}
	return nil, ErrUnsupported
}
