package openstack

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const errCellDown = cloud.Unseen("one of Nova's cells does not answer")

// isPlaceholder is true of what Nova shows of a server whose cell is down. One whose host is down keeps its name.
func (s *server) isPlaceholder() bool { return s.Status == "UNKNOWN" && s.Name == "" }

func (p *project) Find(ctx context.Context, record model.Record) ([]cloud.Instance, error) {
	if record.InstanceID == "" {
		return p.findByName(ctx, cloud.NameOf(record))
	}
	server, err := p.show(ctx, record.InstanceID)
	if server == nil {
		return nil, err
	}
	return []cloud.Instance{p.instance(server)}, nil
}

func (p *project) findByName(ctx context.Context, name string) ([]cloud.Instance, error) {
	// Nova tells of a cell that is down only in a list without filters, and of a server that can still be restored only among the changes.
	all, errAll := p.search(ctx, servers.ListOpts{})
	changed, errChanged := p.search(ctx, servers.ListOpts{Name: name, ChangesSince: time.Unix(0, 0).UTC().Format(time.RFC3339)})
	var found []cloud.Instance
	for _, instance := range slices.Concat(all, changed) {
		if instance.Name == name && !slices.ContainsFunc(found, func(other cloud.Instance) bool { return other.ID == instance.ID }) {
			found = append(found, instance)
		}
	}
	return found, cmp.Or(errAll, errChanged)
}

// show returns nil if there is no such server.
func (p *project) show(ctx context.Context, id string) (*server, error) {
	var shown server
	err := p.ask(ctx, nova, func(client *gophercloud.ServiceClient) error { return servers.Get(ctx, client, id).ExtractInto(&shown) })
	switch {
	case err != nil:
		return nil, explain(ignoreGone(err), "show a server")
	case shown.isPlaceholder():
		return nil, errCellDown
	}
	return &shown, nil
}

func (p *project) search(ctx context.Context, options servers.ListOpts) ([]cloud.Instance, error) {
	var listed []server
	err := p.ask(ctx, nova, func(client *gophercloud.ServiceClient) error {
		pages, err := servers.List(client, options).AllPages(ctx)
		if err == nil {
			err = servers.ExtractServersInto(pages, &listed)
		}
		return err
	})
	var found []cloud.Instance
	var unseen error
	for _, server := range listed {
		if server.isPlaceholder() {
			unseen = errCellDown
		} else {
			found = append(found, p.instance(&server))
		}
	}
	return found, cmp.Or(explain(err, "list servers"), unseen)
}

func (p *project) List(ctx context.Context) ([]cloud.Instance, error) {
	if p.owner.OnClusterAPI() {
		return nil, cloud.ErrNoMark
	}
	all, err := p.search(ctx, servers.ListOpts{})
	return slices.DeleteFunc(all, func(instance cloud.Instance) bool { return p.markOn(instance.Tags) == "" }), err
}
