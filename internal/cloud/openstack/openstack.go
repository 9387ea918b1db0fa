// Package openstack asks Nova, Neutron and Cinder.
package openstack

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	providerTag  = "cluster-api-provider-openstack"
	installerKey = "openshiftClusterID"
)

// project is the one that the user's credentials are for.
type project struct {
	*login
	owner cloud.Owner
}

// server has a field that the library's own type lacks: whether a volume goes with it.
type server struct {
	ID       string            `json:"id"`
	Name     string            `json:"name"`
	Status   string            `json:"status"`
	Zone     string            `json:"OS-EXT-AZ:availability_zone"`
	Created  time.Time         `json:"created"`
	Locked   bool              `json:"locked"`
	Tags     []string          `json:"tags"`
	Metadata map[string]string `json:"metadata"`
	Volumes  []struct {
		ID                  string `json:"id"`
		DeleteOnTermination bool   `json:"delete_on_termination"`
	} `json:"os-extended-volumes:volumes_attached"`
}

// Open takes the endpoint, the project and the region from the user's configuration.
func Open(owner cloud.Owner) (cloud.Cloud, error) {
	login, err := readLogin(owner)
	return &project{login, owner}, err
}

// clusterName is how the provider names the cluster, in tags and descriptions.
func (p *project) clusterName() string { return p.owner.Namespace + "-" + p.owner.InfraID }

const descriptionPrefix = "Created by " + providerTag + " cluster "

// describes is true of the provider's description of this cluster's ports. Cluster API's has had no namespace since v0.11.
func (p *project) describes(description string) bool {
	withoutNamespace := p.owner.OnClusterAPI() && description == descriptionPrefix+p.owner.InfraID
	return withoutNamespace || description == descriptionPrefix+p.clusterName()
}

// Outside has only the region to go by. Only the cluster's own servers can show that the project is the right one.
func (p *project) Outside(record model.Record) string {
	switch region := cmp.Or(p.owner.Region, p.endpoint.Region); {
	case region != "" && record.Region != "" && record.Region != region:
		return fmt.Sprintf("the record is for region %s, but this cluster is in %s", record.Region, region)
	case record.InstanceID != "" && uuid.Validate(record.InstanceID) != nil:
		return fmt.Sprintf("%q is not the ID of a server", record.InstanceID)
	}
	return ""
}

// markOn words the cluster's mark among a server's tags; empty if it has none.
func (p *project) markOn(tags map[string]string) string {
	_, ofProvider := tags[providerTag]
	_, ofCluster := tags[p.clusterName()]
	switch {
	case p.owner.InfraID == "":
	case ofProvider && ofCluster:
		return "tags " + providerTag + " and " + p.clusterName()
	case tags[installerKey] == p.owner.InfraID:
		return "tag " + installerKey + "=" + p.owner.InfraID
	}
	return ""
}

// Prove goes by a server's ports on Cluster API, which marks those and not the server.
func (p *project) Prove(ctx context.Context, instance cloud.Instance, _ model.Record) (string, error) {
	if proof := p.markOn(instance.Tags); proof != "" {
		return proof, nil
	}
	if !p.owner.OnClusterAPI() || instance.Foreign {
		return "", ending.Refused("%s does not carry the tag %s, so it is not this cluster's", instance.ID, p.clusterName())
	}
	attached, err := p.ports(ctx, ports.ListOpts{DeviceID: instance.ID})
	for _, port := range attached {
		if p.describes(port.Description) {
			return fmt.Sprintf("its port's description, %q", port.Description), nil
		}
	}
	return "", cmp.Or(err, cloud.ErrNoMark)
}

func (p *project) instance(server *server) cloud.Instance {
	instance := cloud.Instance{
		ID: server.ID, Handle: server.ID, ProviderID: "openstack:///" + server.ID, Name: server.Name, Zone: server.Zone,
		Created: server.Created, Tags: map[string]string{}, Terminated: server.Status == "DELETED",
	}
	if cluster := server.Metadata[installerKey]; cluster != "" { // as before there were tags
		instance.Tags[installerKey] = cluster
	}
	for _, tag := range server.Tags {
		key, value, _ := strings.Cut(tag, "=")
		instance.Tags[key] = value
	}
	_, ofProvider := instance.Tags[providerTag]
	ofSomeCluster := ofProvider || instance.Tags[installerKey] != ""
	instance.Foreign = ofSomeCluster && p.markOn(instance.Tags) == ""
	if _, ofCluster := instance.Tags[p.clusterName()]; ofProvider && ofCluster {
		instance.Origin = "it has the tags that only the Machine controller gives"
	}
	if server.Locked { // Nova lets an administrator pass a lock
		instance.Protection = fmt.Sprintf("a lock gives %s deletion protection. "+
			"If it really is to go, lift that first: openstack server unlock %[1]s", server.ID)
	}
	if p.owner.OnClusterAPI() && strings.HasSuffix(server.Name, "-bastion") {
		instance.ManagedBy = "the cluster's OpenStackCluster, as its bastion"
	}
	for _, volume := range server.Volumes {
		if volume.DeleteOnTermination {
			instance.DeletedDisks = append(instance.DeletedDisks, volume.ID)
		}
	}
	return instance
}

func (*project) DryRun(_ context.Context, instances []cloud.Instance, _ []model.Leftover) error {
	return cmp.Or[error](cloud.Protected(instances), cloud.Unseen("your right to delete it, which OpenStack has no way to tell"))
}

func (p *project) Terminate(ctx context.Context, instance cloud.Instance) error {
	switch err := p.ask(ctx, nova, func(client *gophercloud.ServiceClient) error { return servers.Delete(ctx, client, instance.ID).Err }); {
	case status(err) == http.StatusNotFound:
		return cloud.ErrNotFound
	case err != nil:
		return explain(err, "delete a server")
	}
	return cloud.AwaitGone(ctx, "server "+instance.ID, func(ctx context.Context) (bool, error) {
		server, err := p.show(ctx, instance.ID)
		if server != nil && server.Status == "SOFT_DELETED" {
			return false, ending.Pending("this cloud keeps a deleted server for a time; run the command again once it is gone")
		}
		return server == nil, err
	})
}
