package azure

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const authorization = "/providers/Microsoft.Authorization/"

// lock has the ID of what it locks at the start of its own. Either level of lock prevents a deletion.
type lock struct{ ID string }

// permission is what one of the user's roles allows.
type permission struct{ Actions, NotActions []string }

func (g *groups) DryRun(ctx context.Context, instances []cloud.Instance, parts []model.Leftover) error {
	var ids []string
	for _, instance := range instances {
		ids = append(ids, instance.ID)
	}
	for _, part := range parts {
		ids = append(ids, part.ID)
	}
	var unseen error
	for _, raw := range ids {
		id, err := arm.ParseResourceID(raw)
		if err != nil {
			return err
		}
		for _, err := range []error{g.checkLocks(ctx, id), g.checkRight(ctx, id)} {
			if err != nil && !cloud.IsUnseen(err) {
				return err
			}
			unseen = cmp.Or(unseen, err)
		}
	}
	return unseen
}

func (g *groups) checkLocks(ctx context.Context, id *arm.ResourceID) error {
	locks, err := readAll[lock](ctx, g.manager, id.Parent.String()+authorization+"locks?api-version=2016-09-01")
	if err != nil {
		return cloud.Unseen("resource locks (" + explain(err, "locks/read").Error() + ")")
	}
	for _, one := range locks {
		scope, _, found := strings.Cut(strings.ToLower(one.ID), strings.ToLower(authorization))
		if found && strings.HasPrefix(strings.ToLower(id.String())+"/", scope+"/") {
			return locked(id.Name)
		}
	}
	return nil
}

func (g *groups) checkRight(ctx context.Context, id *arm.ResourceID) error {
	permissions, err := readAll[permission](ctx, g.manager, id.String()+authorization+"permissions?api-version=2022-04-01")
	if err != nil {
		return cloud.Unseen("your right to delete it (" + explain(err, "permissions/read").Error() + ")")
	}
	action := id.ResourceType.String() + "/delete"
	if !slices.ContainsFunc(permissions, func(p permission) bool { return covers(p.Actions, action) && !covers(p.NotActions, action) }) {
		return lacks(id.ResourceType.Type + "/delete")
	}
	return nil
}

// covers goes by a role's patterns, whose star also stands for slashes.
func covers(patterns []string, action string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return regexp.MustCompile(`(?i)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`).MatchString(action)
	})
}

func readAll[Item any](ctx context.Context, manager *arm.Client, path string) ([]Item, error) {
	var items []Item
	for next := strings.TrimSuffix(manager.Endpoint(), "/") + path; next != ""; {
		request, err := runtime.NewRequest(ctx, http.MethodGet, next)
		if err != nil {
			return nil, err
		}
		response, err := manager.Pipeline().Do(request) //nolint:bodyclose // the pipeline has read and closed it
		if err != nil {
			return nil, err
		}
		if !runtime.HasStatusCode(response, http.StatusOK) {
			return nil, runtime.NewResponseError(response)
		}
		var page struct {
			Value    []Item
			NextLink string
		}
		if err := runtime.UnmarshalAsJSON(response, &page); err != nil {
			return nil, err
		}
		items, next = append(items, page.Value...), page.NextLink
	}
	return items, nil
}
