package openstack

import (
	"context"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func (p *project) Console(ctx context.Context, record model.Record) (text string, err error) {
	err = p.ask(ctx, nova, func(client *gophercloud.ServiceClient) (err error) {
		text, err = servers.ShowConsoleOutput(ctx, client, record.InstanceID, servers.ShowConsoleOutputOpts{Length: cloud.ConsoleLines}).Extract()
		return err
	})
	return text, err
}
