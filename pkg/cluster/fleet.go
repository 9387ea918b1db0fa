package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
)

// Fleet is the Machines in the configured namespaces.
type Fleet struct {
	// Sites is never empty, though a site may hold no Machine.
	Sites []*Site
	// Problems names the files and APIs that could not be read.
	Problems []string

	// lists are the lists of Machines that were asked for.
	lists []*listing
}

// Fleet lists the Machines.
func (c *Client) Fleet(ctx context.Context) (*Fleet, error) {
	var asked, homes []*listing
	namespace := cmp.Or(c.config.Namespace, c.config.ContextNamespace, "default")
	if c.config.AllNamespaces {
		namespace = ""
	}
	readsHomes := c.config.Namespace == "" || len(c.adapters) > 1
	for _, a := range c.adapters {
		asked = append(asked, c.machineListing(a, namespace))
		if home := c.home(a); home != "" && namespace != "" && home != namespace && readsHomes {
			homes = append(homes, c.machineListing(a, home))
		}
	}
	fetch(ctx, slices.Concat(asked, homes))
	holdsMachines := func(f *listing) bool { return len(f.items) > 0 }
	if c.config.Namespace == "" && len(homes) > 0 && !slices.ContainsFunc(asked, holdsMachines) {
		asked = append(homes, slices.DeleteFunc(asked, func(f *listing) bool { return c.home(c.adapter(f.query.Group)) != namespace })...)
		homes = nil
	}
	fleet := &Fleet{lists: slices.Concat(asked, homes)}
	if c.dump != nil {
		fleet.Problems = c.dump.Problems
	}
	var failures []error
	for _, f := range asked {
		if f.err != nil && c.live != nil {
			failures, fleet.Problems = append(failures, f.err), append(fleet.Problems, f.err.Error())
		}
		fleet.Sites = append(fleet.Sites, c.sites(ctx, f)...)
	}
	if len(fleet.Sites) == 0 && len(failures) > 0 {
		return nil, failures[0]
	}
	if len(fleet.Sites) == 0 {
		fleet.Sites = []*Site{c.emptySite(asked[0])}
	}
	for _, f := range homes {
		for _, site := range c.sites(ctx, f) {
			site.OutOfScope = true
			fleet.Sites = append(fleet.Sites, site)
		}
	}
	fleet.link()
	return fleet, ctx.Err()
}

// AddBareClusters adds a site for each of Cluster API's Clusters that has no Machine, as when its infrastructure never came up.
// It leaves out what cannot be read.
func (f *Fleet) AddBareClusters(ctx context.Context) {
	c := f.Sites[0].client
	for _, listed := range f.lists {
		if listed.query.Namespace == clusterAPIHome || listed.err != nil && c.live != nil {
			continue
		}
		for _, site := range c.sitesWithoutMachines(ctx, listed, f.Sites) {
			site.fleet = f
			f.Sites = append(f.Sites, site)
		}
	}
	if placeholder := f.Sites[0]; len(f.Sites) > 1 && placeholder.isPlaceholder() {
		f.Sites = f.Sites[1:]
	}
}

// isPlaceholder is true of the site that only stands in for a namespace without Machines.
func (s *Site) isPlaceholder() bool {
	return s.cluster == "" && s.APIGroup() == api.ClusterAPI.Group && len(s.Machines()) == 0
}

// HasCluster is true of the site of one of Cluster API's Clusters.
func (s *Site) HasCluster() bool { return s.cluster != "" }

// CheckNamespace fails if the namespace that was asked for is seen not to exist.
func (c *Client) CheckNamespace(ctx context.Context) error {
	name := c.config.Namespace
	if name == "" || c.config.AllNamespaces {
		return nil
	}
	if c.dump != nil && c.machineless {
		return nil
	}
	if c.dump != nil {
		return fmt.Errorf("the input holds nothing to examine in namespace %q", name)
	}
	found, err := c.live.List(ctx, kube.Query{Resource: kube.Namespaces, Fields: kube.Named(name)})
	if err == nil && len(found.Items) == 0 {
		return fmt.Errorf("there is no namespace %q", name)
	}
	return nil
}

func (c *Client) emptySite(listed *listing) *Site {
	a := c.adapter(listed.query.Group)
	return &Site{client: c, adapter: a, namespace: cmp.Or(listed.query.Namespace, a.home()), listed: listed}
}

// home is empty for Cluster API outside OpenShift, which has none.
func (c *Client) home(a adapter) string {
	if a.machines().Group == api.ClusterAPI.Group && len(c.versions(api.OpenShift.Group)) == 0 {
		return ""
	}
	return a.home()
}

func (c *Client) machineListing(a adapter, namespace string) *listing {
	f := &listing{kind: kindOf(facts.EvidenceMachines), source: c.source, query: kube.Query{Resource: a.machines(), Namespace: namespace}}
	if c.machineless {
		f.source = noMachines{c.source}
	}
	return f
}

// sites splits a list of Machines by namespace and workload cluster.
func (c *Client) sites(ctx context.Context, listed *listing) []*Site {
	a := c.adapter(listed.query.Group)
	type key struct{ namespace, cluster string }
	var sites []*Site
	index := map[key]*Site{}
	site := func(k key) *Site {
		if index[k] == nil {
			own := c.machineListing(a, k.namespace)
			own.items, own.version, own.err = map[string]metav1.Object{}, listed.version, listed.err
			if c.dump != nil {
				own.load(ctx)
			}
			index[k] = &Site{client: c, adapter: a, namespace: k.namespace, cluster: k.cluster, listed: own}
			sites = append(sites, index[k])
		}
		return index[k]
	}
	for _, machine := range listed.sorted() {
		site(key{machine.GetNamespace(), a.clusterOf(machine)}).listed.put(machine)
	}
	// A manifest of a health check alone is worth judging.
	if c.dump != nil && listed.query.Group == api.OpenShift.Group {
		checks, _ := c.dump.List(ctx, kube.Query{Resource: healthChecks, Namespace: listed.query.Namespace})
		for _, check := range checks.Items {
			site(key{namespace: check.GetNamespace()})
		}
	}
	return sites
}

// Locate names the namespaces that hold a Machine of this name, as far as the user may see them.
func (c *Client) Locate(ctx context.Context, name string) []string {
	var namespaces []string
	for _, a := range c.adapters {
		list, _ := c.source.List(ctx, kube.Query{Resource: a.machines(), Fields: kube.Named(name), Cached: true})
		for _, machine := range list.Items {
			namespaces = append(namespaces, machine.GetNamespace())
		}
	}
	return namespaces
}

// Everywhere returns a client for the same cluster that reads every API in every namespace.
func (c *Client) Everywhere() *Client {
	wide := *c
	wide.config.API, wide.config.Namespace, wide.config.AllNamespaces, wide.adapters = "", "", true, nil
	wide.chooseAdapters(c.serves)
	return &wide
}
