package cluster

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
)

// WholeFleet lists all of the cluster's Machines, whatever namespace and API the client was made for.
// For a user who may not list every namespace, those in which the controllers act have to do.
// Unless Problems is empty, Machines may be missing.
func (c *Client) WholeFleet(ctx context.Context) (*Fleet, error) {
	wide := c.Everywhere()
	asked := cmp.Or(c.config.Namespace, c.config.ContextNamespace, "default")
	fleet := &Fleet{}
	var required []*listing
	for _, a := range wide.adapters {
		needed, optional := wide.wholeLists(ctx, a, asked)
		required = append(required, needed)
		fleet.lists = append(append(fleet.lists, needed), optional...)
	}
	for _, f := range fleet.lists {
		sites := wide.sites(ctx, f)
		if f.err == nil && wide.live != nil { // a Cluster's last Machine may have leaked
			sites = append(sites, wide.sitesWithoutMachines(ctx, f, sites)...)
		}
		fleet.Sites = append(fleet.Sites, sites...)
	}
	for _, f := range required {
		if f.err != nil {
			fleet.Problems = append(fleet.Problems, f.err.Error())
		}
	}
	if !slices.ContainsFunc(fleet.lists, func(f *listing) bool { return f.err == nil }) {
		return nil, required[0].err
	}
	// The first API's home says which cluster this is, even if none of its Machines can be seen.
	openShiftHasNone := required[0].query.Group == api.OpenShift.Group && len(required[0].items) == 0
	if len(fleet.Sites) == 0 || required[0].err != nil || openShiftHasNone {
		fleet.Sites = append(fleet.Sites, wide.emptySite(required[0]))
	}
	fleet.link()
	return fleet, ctx.Err()
}

// sitesWithoutMachines returns a site for each Cluster that has no Machine.
func (c *Client) sitesWithoutMachines(ctx context.Context, listed *listing, withMachines []*Site) []*Site {
	a, isClusterAPI := c.adapter(listed.query.Group).(clusterAPI)
	if !isClusterAPI {
		return nil
	}
	clusters, _ := c.source.List(ctx, kube.Query{Resource: a.owners("Cluster"), Namespace: listed.query.Namespace}) // each site reports that gap
	slices.SortFunc(clusters.Items, func(a, b metav1.Object) int { return cmp.Compare(keyOf(a), keyOf(b)) })
	var sites []*Site
	for _, cluster := range clusters.Items {
		isIt := func(s *Site) bool { return s.namespace == cluster.GetNamespace() && s.cluster == cluster.GetName() }
		// OpenShift's own Cluster is the other API's site.
		if cluster.GetNamespace() == clusterAPIHome || slices.ContainsFunc(withMachines, isIt) {
			continue
		}
		none := c.machineListing(a, cluster.GetNamespace())
		none.items, none.version = map[string]metav1.Object{}, listed.version
		sites = append(sites, &Site{client: c, adapter: a, namespace: cluster.GetNamespace(), cluster: cluster.GetName(), listed: none})
	}
	return sites
}

// wholeLists lists one API's Machines as widely as the user may.
func (c *Client) wholeLists(ctx context.Context, a adapter, asked string) (required *listing, optional []*listing) {
	everywhere := c.machineListing(a, "")
	everywhere.load(ctx)
	if !apierrors.IsForbidden(everywhere.err) {
		return everywhere, nil
	}
	// Cluster API has no home, but keeps all of a cluster's Machines in one namespace.
	required = c.machineListing(a, cmp.Or(c.home(a), asked))
	if required.query.Namespace != asked {
		optional = []*listing{c.machineListing(a, asked)}
	}
	fetch(ctx, append([]*listing{required}, optional...))
	return required, optional
}

// Covers is true if all of an API's Machines in a namespace were listed, so that one which the fleet lacks does not exist.
func (f *Fleet) Covers(apiGroup, namespace string) bool {
	return slices.ContainsFunc(f.lists, func(listed *listing) bool {
		q := listed.query
		inScope := q.Namespace == "" || q.Namespace == namespace
		return listed.err == nil && q.Group == apiGroup && inScope
	})
}
