package gcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"google.golang.org/api/compute/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func (p *project) Find(ctx context.Context, record model.Record) ([]cloud.Instance, error) {
	inZone := func(zone string) bool { return p.covers(zone) && cmp.Or(record.Zone, zone) == zone }
	found, err := p.search(ctx, fmt.Sprintf("name = %q", nameOf(record)), inZone)
	return slices.DeleteFunc(found, func(instance cloud.Instance) bool { return instance.Name != nameOf(record) }), err
}

func (p *project) List(ctx context.Context) ([]cloud.Instance, error) {
	found, err := p.search(ctx, fmt.Sprintf(`labels.%s = "owned"`, p.mark.Key()), p.covers)
	return slices.DeleteFunc(found, func(instance cloud.Instance) bool { return !p.mark.On(instance.Tags) }), err
}

// search may return more than the filter asks for, since the server's matching is not exact.
func (p *project) search(ctx context.Context, filter string, inZone func(string) bool) ([]cloud.Instance, error) {
	var found []cloud.Instance
	var unseen error
	err := cloud.RetryTransient(ctx, status, func() error {
		found, unseen = nil, nil
		return p.list(ctx, filter, func(page *compute.InstanceAggregatedList) error {
			unseen = cmp.Or(unseen, missingFrom(page, inZone))
			for _, zone := range slices.Sorted(maps.Keys(page.Items)) {
				for _, listed := range page.Items[zone].Instances {
					if instance := p.instance(listed); inZone(instance.Zone) {
						found = append(found, instance)
					}
				}
			}
			return nil
		})
	})
	return found, cmp.Or(p.explain(err, "compute.instances.list"), unseen)
}

// missingFrom reads each of the three ways in which a page says that it is partial.
func missingFrom(page *compute.InstanceAggregatedList, inZone func(string) bool) error {
	scopes := slices.Clone(page.Unreachables)
	for _, scope := range slices.Sorted(maps.Keys(page.Items)) {
		if warning := page.Items[scope].Warning; warning != nil && meansPartial(warning.Code) {
			scopes = append(scopes, scope)
		}
	}
	for _, scope := range scopes {
		if path.Base(path.Dir(scope)) != "zones" || inZone(path.Base(scope)) {
			return cloud.Unseen(scope + " cannot be reached")
		}
	}
	if len(scopes) == 0 && page.Warning != nil && meansPartial(page.Warning.Code) {
		return cloud.Unseen("Compute Engine gave only part of the list (" + page.Warning.Code + ")")
	}
	return nil
}

func meansPartial(warning string) bool {
	return warning == "UNREACHABLE" || warning == "PARTIAL_SUCCESS"
}
