package openstack

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/trunks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	kindTrunk  = "trunk"
	kindPort   = "port"
	kindVolume = "root volume"
	kindExtra  = "volume"
)

// Parts are in the order in which they can go. Each has the name that the provider gives it, and serves this server or nothing.
func (p *project) Parts(ctx context.Context, record model.Record, live []cloud.Instance) ([]model.Leftover, error) {
	name := cloud.NameOf(record)
	mayUse := func(server string) bool {
		return server == "" || slices.ContainsFunc(live, func(instance cloud.Instance) bool { return instance.ID == server })
	}
	all, err := p.ports(ctx, ports.ListOpts{})
	if err != nil {
		return nil, err
	}
	var parts []model.Leftover
	for _, port := range all {
		proof := p.proofOf(port.Description, port.Tags)
		foreign := proof == "" && port.DeviceID == "" && strings.HasPrefix(port.Description, descriptionPrefix)
		if foreign || !mayUse(port.DeviceID) || port.DeviceOwner == "trunk:subport" {
			continue
		}
		if !p.isNamedAfter(port.Name, name) {
			if port.DeviceID == "" || port.Name == "" { // one without a name is Nova's own, and goes with the server
				continue
			}
			proof = ""
		}
		onPort, err := p.trunksOn(ctx, port.ID)
		if err != nil {
			return nil, err
		}
		for _, part := range append(onPort, model.Leftover{Kind: kindPort, ID: port.ID, Name: port.Name, Proof: proof}) {
			part.Attached = port.DeviceID != ""
			parts = append(parts, part)
		}
	}
	disks, err := p.volumes(ctx, name, mayUse)
	return append(parts, disks...), err
}

func (p *project) proofOf(description string, tags []string) string {
	switch {
	case slices.Contains(tags, p.clusterName()):
		return "its name, and tag " + p.clusterName()
	case slices.Contains(tags, installerKey+"="+p.owner.InfraID):
		return "its name, and tag " + installerKey + "=" + p.owner.InfraID
	case p.describes(description):
		return "its name, and a description that names the cluster"
	}
	return ""
}

// isNamedAfter is false of a port that a living Machine's name fits too, since that one may be about to use it.
func (p *project) isNamedAfter(port, server string) bool {
	return strings.HasPrefix(port, server+"-") && !slices.ContainsFunc(p.owner.Instances, func(other facts.Instance) bool {
		return len(other.Lookup.Name) > len(server) && strings.HasPrefix(port, other.Lookup.Name+"-")
	})
}

func (p *project) ports(ctx context.Context, options ports.ListOpts) (found []ports.Port, err error) {
	err = p.ask(ctx, neutron, func(client *gophercloud.ServiceClient) error {
		pages, err := ports.List(client, options).AllPages(ctx)
		if err == nil {
			found, err = ports.ExtractPorts(pages)
		}
		return err
	})
	return found, explain(err, "list ports")
}

func (p *project) trunksOn(ctx context.Context, port string) ([]model.Leftover, error) {
	var found []trunks.Trunk
	err := p.ask(ctx, neutron, func(client *gophercloud.ServiceClient) error {
		pages, err := trunks.List(client, trunks.ListOpts{PortID: port}).AllPages(ctx)
		if err == nil {
			found, err = trunks.ExtractTrunks(pages)
		}
		return err
	})
	var parts []model.Leftover
	for _, trunk := range found {
		parts = append(parts, model.Leftover{Kind: kindTrunk, ID: trunk.ID, Name: trunk.Name, Proof: p.proofOf(trunk.Description, trunk.Tags)})
	}
	return parts, explain(ignoreGone(err), "list trunks") // a cloud need not have them
}

func (p *project) volumes(ctx context.Context, server string, mayUse func(string) bool) ([]model.Leftover, error) {
	var found []volumes.Volume
	err := p.ask(ctx, cinder, func(client *gophercloud.ServiceClient) error {
		pages, err := volumes.List(client, volumes.ListOpts{}).AllPages(ctx)
		if err == nil {
			found, err = volumes.ExtractVolumes(pages)
		}
		return err
	})
	if noCinder := (*gophercloud.ErrEndpointNotFound)(nil); errors.As(err, &noCinder) {
		return nil, nil
	}
	var parts []model.Leftover
	for _, volume := range found {
		inUse := slices.ContainsFunc(volume.Attachments, func(a volumes.Attachment) bool { return !mayUse(a.ServerID) })
		isExtra := strings.HasPrefix(volume.Name, server+"-") && volume.Description == "Additional block device for "+server
		isServers := isExtra || volume.Name == server+"-root"
		if inUse || !isServers {
			continue
		}
		part := model.Leftover{Kind: kindVolume, ID: volume.ID, Name: volume.Name}
		if isExtra {
			part.Kind = kindExtra
		}
		described := isExtra || volume.Description == "Root volume for "+server
		if described && strings.HasPrefix(server, p.owner.InfraID+"-") {
			part.Proof = "its name and description, which name the Machine and its cluster"
		}
		parts = append(parts, part)
	}
	return parts, explain(err, "list volumes")
}

func (p *project) Remove(ctx context.Context, part model.Leftover) error {
	if part.Kind == kindVolume || part.Kind == kindExtra {
		return p.removeVolume(ctx, part.ID)
	}
	err := p.ask(ctx, neutron, func(client *gophercloud.ServiceClient) error {
		if part.Kind == kindTrunk {
			return trunks.Delete(ctx, client, part.ID).Err
		}
		return ports.Delete(ctx, client, part.ID).Err
	})
	return explain(ignoreGone(err), "delete a "+part.Kind)
}

// removeVolume waits while Nova, which may delete the volume itself, has yet to let go of it.
func (p *project) removeVolume(ctx context.Context, id string) error {
	return cloud.AwaitGone(ctx, "volume "+id, func(ctx context.Context) (bool, error) {
		err := p.ask(ctx, cinder, func(client *gophercloud.ServiceClient) error {
			volume, err := volumes.Get(ctx, client, id).Extract()
			switch {
			case err != nil:
				return err
			case volume.Status == "error_deleting":
				return errors.New("the deletion failed, says Cinder")
			case volume.Status == "available" || volume.Status == "error":
				return volumes.Delete(ctx, client, id, nil).Err
			}
			return nil
		})
		return status(err) == http.StatusNotFound, explain(ignoreGone(err), "delete a volume")
	})
}
