// Package gcp asks Compute Engine.
package gcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var (
	resourceName = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)

	errNoCredentials = errors.New("found no usable Google credentials; " +
		"run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS")
)

type project struct {
	name string
	// region is empty if the cluster names none.
	region string
	mark   cloud.Mark
	calls
}

// Open takes the project from the cluster's Machines, or else from the variables that gcloud and Google's libraries read.
func Open(ctx context.Context, owner cloud.Owner) (cloud.Cloud, error) {
	name := owner.Only("project", "CLOUDSDK_CORE_PROJECT", "GOOGLE_CLOUD_PROJECT")
	if name == "" {
		return nil, errors.New("no Machine shows the cluster's one project; set CLOUDSDK_CORE_PROJECT")
	}
	if owner.Live && owner.OnClusterAPI() && owner.Region == "" {
		return nil, errors.New("nothing shows the cluster's one region, and a cluster of the same name in another would bear the same label")
	}
	tokens, err := google.DefaultTokenSource(ctx, compute.ComputeScope)
	if err != nil {
		return nil, fmt.Errorf("%w (%s)", errNoCredentials, cloud.OneLine(err))
	}
	client := oauth2.NewClient(ctx, explained{tokens})
	client.Timeout = 3 * cloud.RequestTimeout // one wait for an operation takes two minutes
	options := []option.ClientOption{option.WithHTTPClient(client)}
	if endpoint := os.Getenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE"); endpoint != "" {
		options = append(options, option.WithEndpoint(endpoint))
	}
	service, err := compute.NewService(ctx, options...)
	if err != nil {
		return nil, err
	}
	p := &project{name: name, region: owner.Region, mark: cloud.NewMark(owner.InfraID, "kubernetes-io-cluster-")}
	if owner.OnClusterAPI() {
		p.mark = cloud.NewMark(owner.InfraID, "capg-cluster-")
	}
	p.calls = bind(service, p.name)
	return p, nil
}

// explained tells a failure to log in from the failure of a request.
type explained struct{ oauth2.TokenSource }

func (e explained) Token() (*oauth2.Token, error) {
	token, err := e.TokenSource.Token()
	if err != nil {
		return nil, fmt.Errorf("%w (%s)", errNoCredentials, cloud.OneLine(err))
	}
	return token, nil
}

func (p *project) covers(zone string) bool {
	return p.region == "" || strings.HasPrefix(zone, p.region+"-")
}

func nameOf(record model.Record) string { return cmp.Or(record.InstanceID, cloud.NameOf(record)) }

func (p *project) Outside(record model.Record) string {
	switch recorded := record.Lookup.Scope["project"]; {
	case recorded != "" && recorded != p.name:
		return fmt.Sprintf("the record is for project %s, but this cluster is in %s", recorded, p.name)
	case record.Zone != "" && !p.covers(record.Zone):
		return fmt.Sprintf("the record is for zone %s, but this cluster is in %s", record.Zone, p.region)
	case nameOf(record) != "" && !resourceName.MatchString(nameOf(record)):
		return fmt.Sprintf("%q is not the name of an instance", nameOf(record))
	}
	return ""
}

func (p *project) Prove(_ context.Context, instance cloud.Instance, _ model.Record) (string, error) {
	return p.mark.Prove(instance)
}

func (p *project) instance(from *compute.Instance) cloud.Instance {
	zone := path.Base(from.Zone)
	instance := cloud.Instance{
		ID: from.Name, Name: from.Name, Zone: zone, ProviderID: "gce://" + p.name + "/" + zone + "/" + from.Name,
		Handle: strconv.FormatUint(from.Id, 10), Reusable: true,
		Tags: from.Labels, Foreign: p.mark.Foreign(from.Labels), Scope: map[string]string{"project": p.name},
	}
	instance.Created, _ = time.Parse(time.RFC3339, from.CreationTimestamp) // zero stands for unknown
	instance.ControlPlane = from.Labels["capg-role"] == "control-plane"
	if from.DeletionProtection {
		instance.Protection = p.protection(instance)
	}
	for _, nic := range from.NetworkInterfaces {
		instance.Addresses, instance.Network = append(instance.Addresses, nic.NetworkIP), cmp.Or(instance.Network, nic.Network)
	}
	for _, item := range ptr.Deref(from.Metadata, compute.Metadata{}).Items {
		if item.Key == "created-by" {
			instance.ManagedBy = "instance group " + path.Base(ptr.Deref(item.Value, ""))
		}
	}
	for _, disk := range from.Disks {
		if disk.AutoDelete && !disk.Boot && disk.Source != "" {
			instance.DeletedDisks = append(instance.DeletedDisks, path.Base(disk.Source))
		}
	}
	return instance
}

// Parts has none: disks follow their autoDelete, as they do for the provider.
func (*project) Parts(context.Context, model.Record, []cloud.Instance) ([]model.Leftover, error) {
	return nil, nil
}

func (*project) Remove(context.Context, model.Leftover) error { return errors.ErrUnsupported }

// status reports a rate limit as one, although Compute Engine answers it with 403.
func status(err error) int {
	var reply *googleapi.Error
	switch {
	case !errors.As(err, &reply):
		return 0
	case hasReason(err, "rateLimitExceeded", "userRateLimitExceeded"):
		return http.StatusTooManyRequests
	}
	return reply.Code
}

func hasReason(err error, reasons ...string) bool {
	var reply *googleapi.Error
	isWanted := func(item googleapi.ErrorItem) bool { return slices.Contains(reasons, item.Reason) }
	return errors.As(err, &reply) && slices.ContainsFunc(reply.Errors, isWanted)
}

func (p *project) lacks(permission string) error {
	return fmt.Errorf("your Google credentials lack the right %s in %s", permission, p.name)
}

func (p *project) explain(err error, permission string) error {
	var failure *url.Error
	switch {
	case err == nil || errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, errNoCredentials) && errors.As(err, &failure):
		return failure.Err
	case status(err) == http.StatusForbidden && hasReason(err, "forbidden"): // a disabled API or a policy gives another reason
		return p.lacks(permission)
	}
	return fmt.Errorf("GCP project %s: %s", p.name, cloud.OneLine(err))
}
