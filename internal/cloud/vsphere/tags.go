package vsphere

import (
	"context"
	"slices"
	"sync"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
)

// tagIDs is by server and name. Finding one takes a request for every category of the vCenter.
var tagIDs sync.Map

// categoryOf is the only one in which OpenShift looks for a cluster's tag.
func categoryOf(infraID string) string { return "openshift-" + infraID }

// tagID is empty if the cluster has no tag.
func (v *vCenter) tagID(ctx context.Context, manager *tags.Manager) (string, error) {
	key := v.session.URL.Host + "/" + v.owner.InfraID
	if id, known := tagIDs.Load(key); known {
		return id.(string), nil
	}
	categories, err := manager.GetCategories(ctx)
	i := slices.IndexFunc(categories, func(category tags.Category) bool { return category.Name == categoryOf(v.owner.InfraID) })
	if i < 0 {
		return "", err
	}
	defined, err := manager.GetTagsForCategory(ctx, categories[i].ID)
	i = slices.IndexFunc(defined, func(tag tags.Tag) bool { return tag.Name == v.owner.InfraID })
	if i < 0 {
		return "", err
	}
	tagIDs.Store(key, defined[i].ID)
	return defined[i].ID, nil
}

// tagged returns the objects with the cluster's tag; nil if there is no such tag.
func (v *vCenter) tagged(ctx context.Context, manager *tags.Manager) (map[string]bool, error) {
	id, err := v.tagID(ctx, manager)
	if id == "" {
		return nil, err
	}
	objects, err := manager.ListAttachedObjects(ctx, id)
	tagged := map[string]bool{}
	for _, object := range objects {
		tagged[object.Reference().Value] = true
	}
	return tagged, err
}

func (v *vCenter) markForeign(ctx context.Context, instances []cloud.Instance) (err error) {
	for i := range instances {
		if instances[i].Foreign, err = v.isForeign(ctx, instances[i]); err != nil {
			return err
		}
	}
	return nil
}

// isForeign is true of a VM with another OpenShift cluster's tag, whose category is named after it.
func (v *vCenter) isForeign(ctx context.Context, instance cloud.Instance) (foreign bool, err error) {
	if _, ours := instance.Tags[v.owner.InfraID]; ours {
		return false, nil
	}
	err = v.askREST(ctx, func(client *rest.Client) error {
		manager := tags.NewManager(client)
		attached, err := manager.GetAttachedTags(ctx, reference(instance))
		for _, tag := range attached {
			category, err := manager.GetCategory(ctx, tag.CategoryID)
			if err != nil {
				return err
			}
			if tag.Name != v.owner.InfraID && category.Name == categoryOf(tag.Name) {
				foreign = true
			}
		}
		return err
	})
	return foreign, err
}
