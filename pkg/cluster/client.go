// Package cluster reads Snapshots, from a live cluster or from files, and keeps them current from watches.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/internal/dump"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// Config says where to read.
type Config struct {
	REST *rest.Config
	// Namespace is the one asked for. Without it, ContextNamespace is used if it holds Machines, else each API's home.
	Namespace, ContextNamespace string
	AllNamespaces               bool
	// API limits the search to one API group.
	API string
	// NodesSuffice accepts a cluster without a Machine API, whose Nodes can be diagnosed and listed.
	NodesSuffice bool
	// Workload reaches a Cluster API workload cluster; nil means through its kubeconfig Secret.
	Workload *rest.Config
	// Flags and WorkloadFlags go into suggested commands, so that those reach the same clusters.
	Flags, WorkloadFlags []string
}

// source is a live cluster or a dump.
type source interface {
	List(context.Context, kube.Query) (kube.List, error)
	Now() time.Time
}

// Client reads one cluster or dump.
type Client struct {
	config   Config
	source   source
	live     *kube.Client // nil for a dump
	dump     *dump.Dump   // nil for a live cluster
	groups   []metav1.APIGroup
	adapters []adapter
	// machineless is true of a cluster, or of files, that has no Machine API.
	machineless bool
}

func (c Config) validate() error {
	if c.API != "" && !slices.Contains(api.Groups(), c.API) {
		return fmt.Errorf("unknown API %q; choose from %s", c.API, strings.Join(api.Groups(), ", "))
	}
	return nil
}

// Connect finds the Machine APIs that a cluster serves.
func Connect(ctx context.Context, config Config) (*Client, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	if config.REST == nil {
		return nil, errors.New("Config.REST must say which cluster to connect to")
	}
	live, err := kube.New(config.REST)
	if err != nil {
		return nil, err
	}
	c := &Client{config: config, source: live, live: live}
	c.groups, err = live.Groups(ctx)
	if kube.LoggedOut(err) {
		return nil, kube.Explain(err, "log in to", config.REST.Host, "")
	}
	if err != nil {
		return nil, kube.Explain(err, "reach", config.REST.Host, "")
	}
	c.chooseAdapters(func(r kube.Resource) bool { return slices.Contains(c.versions(r.Group), r.Version) })
	if len(c.adapters) == 0 && config.NodesSuffice && config.API == "" {
		c.settleForNodes()
	}
	if len(c.adapters) == 0 {
		wanted := api.Groups()
		if config.API != "" {
			wanted = []string{config.API}
		}
		return nil, fmt.Errorf("%s has no Machine API: it does not serve %s. Only doctor and list work without Machines",
			config.REST.Host, strings.Join(wanted, " or "))
	}
	return c, nil
}

// Load reads must-gathers, archives and manifests; "-" is stdin. It needs no Config.REST.
func Load(paths []string, stdin io.Reader, config Config) (*Client, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	if stdin == nil && slices.Contains(paths, "-") {
		return nil, errors.New(`the path "-" needs a reader to stand for standard input`)
	}
	d, err := dump.Read(paths, stdin, catalog(config), dump.DefaultLimits)
	if err != nil {
		return nil, err
	}
	if err := checkOneCluster(d); err != nil {
		return nil, err
	}
	settleAbsence(d)
	config.AllNamespaces = config.AllNamespaces || config.Namespace == ""
	c := &Client{config: config, source: d, dump: d}
	c.chooseAdapters(func(r kube.Resource) bool { return d.Has(r.Group) })
	if len(c.adapters) == 0 && config.API == "" && slices.Contains(d.Kinds(), schema.GroupKind{Kind: "Node"}) {
		c.settleForNodes()
	}
	if len(c.adapters) == 0 {
		message := "found no Machine, MachineSet or MachineHealthCheck in " + strings.Join(paths, ", ")
		if len(d.Problems) > 0 {
			return nil, fmt.Errorf("%s; could not read %s", message, text.List(d.Problems))
		}
		return nil, errors.New(message + "; collect them with: oc adm inspect clusteroperator/machine-api")
	}
	return c, nil
}

// settleForNodes keeps OpenShift's adapter for the rest of what it reads, as far as that is served.
func (c *Client) settleForNodes() {
	c.adapters, c.machineless = []adapter{newOpenShift()}, true
}

// HasMachineAPI is false of a cluster, or of files, with nothing but Nodes to examine.
func (c *Client) HasMachineAPI() bool { return !c.machineless }

// noMachines is the source of the Machines where there is no Machine API.
type noMachines struct{ source }

func (noMachines) List(context.Context, kube.Query) (kube.List, error) { return kube.List{}, nil }

// REST returns the configuration that the client was made with; nil for files.
func (c *Client) REST() *rest.Config { return c.config.REST }

// chooseAdapters takes the first served version of each API.
func (c *Client) chooseAdapters(served func(kube.Resource) bool) {
	for _, a := range adapters() {
		r := a.machines()
		wanted := c.config.API == "" || c.config.API == r.Group
		if served(r) && wanted && c.adapter(r.Group) == nil {
			c.adapters = append(c.adapters, a)
		}
	}
}

func (c *Client) adapter(group string) adapter {
	for _, a := range c.adapters {
		if a.machines().Group == group {
			return a
		}
	}
	return nil
}

// versions lists a group's served versions, the preferred one first.
func (c *Client) versions(group string) []string {
	var versions []string
	for _, g := range c.groups {
		if g.Name == group {
			versions = append(versions, g.PreferredVersion.Version)
			for _, v := range g.Versions {
				versions = append(versions, v.Version)
			}
		}
	}
	return versions
}

// serves spares a request for a group that discovery did not list. A dump cannot tell.
func (c *Client) serves(r kube.Resource) bool {
	return c.live == nil || r.Group == "" || slices.Contains(c.versions(r.Group), r.Version)
}

// providerKind matches InfraMachines, InfraClusters, control planes and bootstrap configurations, which may be of any API group.
var providerKind = regexp.MustCompile(`.(Machine|Cluster|ControlPlane|Bootstrap)$|^VSphereVM$`)

// ofProvider is also true of any other kind in the groups of Cluster API's providers, but for their templates.
func ofProvider(kind schema.GroupKind) bool {
	inGroup := strings.HasSuffix(kind.Group, "."+api.ClusterAPI.Group) && !strings.HasSuffix(kind.Kind, "Template")
	return inGroup || providerKind.MatchString(kind.Kind)
}

func catalog(config Config) dump.Catalog {
	var resources []kube.Resource
	for _, row := range kinds() {
		resources = append(resources, row.resources...)
	}
	homes := map[string]string{}
	for _, a := range adapters() {
		resources = append(resources, a.resources()...)
		homes[a.machines().Group] = cmp.Or(config.Namespace, a.homeOfFiles(config.ContextNamespace))
	}
	return dump.Catalog{
		Resources: resources,
		ClusterOf: clusterNamedBy,
		ConfigMap: etcdEndpoints,
		Home:      homes,
		Other: func(gvk schema.GroupVersionKind) (kube.Resource, bool) {
			return infraResource(gvk.Group, gvk.Version, "", gvk.Kind), ofProvider(gvk.GroupKind())
		},
	}
}
