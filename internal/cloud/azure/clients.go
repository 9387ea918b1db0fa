package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
)

type (
	getter[Options, Reply any]  func(ctx context.Context, group, name string, options *Options) (Reply, error)
	lister[Options, Page any]   func(group string, options *Options) *runtime.Pager[Page]
	deleter[Options, Reply any] func(ctx context.Context, group, name string, options *Options) (*runtime.Poller[Reply], error)
)

// clients holds methods and not the clients, so that the linker can drop the others.
type clients struct {
	getVM    getter[armcompute.VirtualMachinesClientGetOptions, armcompute.VirtualMachinesClientGetResponse]
	listVMs  lister[armcompute.VirtualMachinesClientListOptions, armcompute.VirtualMachinesClientListResponse]
	deleteVM deleter[armcompute.VirtualMachinesClientBeginDeleteOptions, armcompute.VirtualMachinesClientDeleteResponse]

	bootDiagnostics getter[
		armcompute.VirtualMachinesClientRetrieveBootDiagnosticsDataOptions, armcompute.VirtualMachinesClientRetrieveBootDiagnosticsDataResponse,
	]

	listDisks  lister[armcompute.DisksClientListByResourceGroupOptions, armcompute.DisksClientListByResourceGroupResponse]
	deleteDisk deleter[armcompute.DisksClientBeginDeleteOptions, armcompute.DisksClientDeleteResponse]

	listNICs  lister[armnetwork.InterfacesClientListOptions, armnetwork.InterfacesClientListResponse]
	deleteNIC deleter[armnetwork.InterfacesClientBeginDeleteOptions, armnetwork.InterfacesClientDeleteResponse]

	getAddress    getter[armnetwork.PublicIPAddressesClientGetOptions, armnetwork.PublicIPAddressesClientGetResponse]
	deleteAddress deleter[armnetwork.PublicIPAddressesClientBeginDeleteOptions, armnetwork.PublicIPAddressesClientDeleteResponse]

	// manager is for locks and permissions.
	manager *arm.Client
}

var environments = map[string]azcloud.Configuration{
	"AzurePublicCloud": azcloud.AzurePublic, "AzureUSGovernmentCloud": azcloud.AzureGovernment, "AzureChinaCloud": azcloud.AzureChina,
}

func connect(subscription, environment string) (clients, error) {
	name := cmp.Or(environment, "AzurePublicCloud")
	configuration, known := environments[name]
	if !known {
		return clients{}, fmt.Errorf("the plugin cannot ask %s", name)
	}
	if endpoint := os.Getenv("AZURE_RESOURCE_MANAGER_ENDPOINT"); endpoint != "" {
		service := azcloud.ServiceConfiguration{Endpoint: endpoint, Audience: configuration.Services[azcloud.ResourceManager].Audience}
		configuration.Services = map[azcloud.ServiceName]azcloud.ServiceConfiguration{azcloud.ResourceManager: service}
	}
	options := &arm.ClientOptions{DisableRPRegistration: true}
	options.Cloud, options.Retry = configuration, policy.RetryOptions{MaxRetries: cloud.Attempts - 1, TryTimeout: cloud.RequestTimeout}
	login, err := credential(subscription, options.ClientOptions)
	if err != nil {
		return clients{}, err
	}
	vms, errVMs := armcompute.NewVirtualMachinesClient(subscription, login, options)
	disks, errDisks := armcompute.NewDisksClient(subscription, login, options)
	nics, errNICs := armnetwork.NewInterfacesClient(subscription, login, options)
	addresses, errAddresses := armnetwork.NewPublicIPAddressesClient(subscription, login, options)
	manager, errManager := arm.NewClient("kubectl-machine", "v1.0.0", login, options)
	if err := cmp.Or(errVMs, errDisks, errNICs, errAddresses, errManager); err != nil {
		return clients{}, err
	}
	return clients{
		getVM: vms.Get, listVMs: vms.NewListPager, deleteVM: vms.BeginDelete, bootDiagnostics: vms.RetrieveBootDiagnosticsData,
		listDisks: disks.NewListByResourceGroupPager, deleteDisk: disks.BeginDelete,
		listNICs: nics.NewListPager, deleteNIC: nics.BeginDelete,
		getAddress: addresses.Get, deleteAddress: addresses.BeginDelete,
		manager: manager,
	}, nil
}

// credential leaves out the managed identity, which the SDK's default chain would prefer to the user's own login.
// az is told the subscription, from which it takes the tenant.
func credential(subscription string, options azcore.ClientOptions) (azcore.TokenCredential, error) {
	if principal, err := azidentity.NewEnvironmentCredential(&azidentity.EnvironmentCredentialOptions{ClientOptions: options}); err == nil {
		return explained{principal}, nil
	}
	login, err := azidentity.NewAzureCLICredential(&azidentity.AzureCLICredentialOptions{Subscription: subscription})
	return explained{login}, err
}

var errNoCredentials = errors.New("found no usable Azure credentials; run az login, or set a service principal's AZURE_* variables")

// explained tells a failure to log in from the failure of a request.
type explained struct{ azcore.TokenCredential }

func (e explained) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := e.TokenCredential.GetToken(ctx, options)
	if err != nil {
		return token, fmt.Errorf("%w (%s)", errNoCredentials, cloud.OneLine(err))
	}
	return token, nil
}

func await[Options, Reply any](ctx context.Context, begin deleter[Options, Reply], group, name string) error {
	ctx, cancel := context.WithTimeout(ctx, cloud.DeletionTimeout)
	defer cancel()
	deletion, err := begin(ctx, group, name, nil)
	if err == nil {
		_, err = deletion.PollUntilDone(ctx, &runtime.PollUntilDoneOptions{Frequency: 5 * time.Second})
	}
	return err
}

// allPages finds none in a resource group that is not there.
func allPages[Page any](ctx context.Context, pager *runtime.Pager[Page]) ([]Page, error) {
	var pages []Page
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if isAbsent(err) && len(pages) == 0 {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		pages = append(pages, page)
	}
	return pages, nil
}
