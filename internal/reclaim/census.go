package reclaim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/internal/api"
	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// census is the cluster as a whole: everything that could claim an instance, and every identity that could own one.
type census struct {
	server, serverCA string
	since            time.Time
	// sites is empty if the cluster could not be asked.
	sites []site
	// covers is true where a Machine that the census lacks does not exist.
	covers func(apiGroup, namespace string) bool
	// incomplete says why some Machines may be missing from it.
	incomplete string
}

// site is the Machines of one cluster in one API, and their Nodes.
type site struct {
	*model.Snapshot
	// workload reaches those Nodes.
	workload *rest.Config
	source   *cluster.Site
}

func (r *Reclaimer) takeCensus(ctx context.Context) (*census, error) {
	c := &census{server: r.Server, serverCA: r.ServerCA, since: time.Now()}
	if r.Cluster == nil {
		return c, nil
	}
	err := c.read(ctx, r.Cluster)
	if err == nil || ctx.Err() != nil {
		return c, ctx.Err()
	}
	// An API server whose etcd is gone still answers discovery.
	r.unread(fmt.Sprintf("%v. Using the records on this computer only.", err), err)
	if !kube.Transient(err) {
		c.incomplete = err.Error()
	}
	return c, nil
}

func (c *census) read(ctx context.Context, client *cluster.Client) error {
	fleet, err := client.Census(ctx)
	if err != nil {
		return err
	}
	snapshots, err := observe.ReadSites(ctx, fleet.Sites, func(*cluster.Site) model.Intent { return model.Intent{} })
	if err != nil {
		return err
	}
	for i, s := range snapshots {
		c.sites = append(c.sites, site{s, fleet.Sites[i].WorkloadREST(), fleet.Sites[i]})
	}
	c.covers, c.incomplete = fleet.Covers, text.List(fleet.Problems)
	return nil
}

func (c *census) reached() bool { return len(c.sites) > 0 }

// evidence is the census as the basis of a write.
func (c *census) evidence() observe.Evidence {
	evidence := observe.Evidence{Since: c.since}
	if c.incomplete != "" {
		evidence.Gaps = []model.Gap{{Evidence: model.EvidenceMachines, Reason: c.incomplete}}
	}
	return evidence
}

func (c *census) identity() model.Cluster {
	if len(c.sites) == 1 {
		return c.sites[0].Cluster
	}
	return model.Cluster{Server: c.server}
}

func (c *census) namespaces() []string {
	var namespaces []string
	for _, s := range c.sites {
		if !slices.Contains(namespaces, s.Namespace) {
			namespaces = append(namespaces, s.Namespace)
		}
	}
	return namespaces
}

func (c *census) hasCluster(infraID string) bool {
	return slices.ContainsFunc(c.sites, func(s site) bool { return s.Cluster.InfraID == infraID })
}

func (c *census) hasMachineNamed(name string) bool {
	return slices.ContainsFunc(c.sites, func(s site) bool {
		return slices.ContainsFunc(s.Machines, func(m *model.Machine) bool { return m.Name == name || m.Instance.Lookup.Name == name })
	})
}

// siteOf returns the cluster that a record is about, or nil.
func (c *census) siteOf(r model.Record) *site {
	if i := slices.IndexFunc(c.sites, func(s site) bool { return record.Of(r, s.Cluster) }); i >= 0 {
		return &c.sites[i]
	}
	return nil
}

// owns is true of this server's records. The address decides only where the server has not said who it is.
func (c *census) owns(r model.Record) bool {
	sameServer := r.Server != "" && r.Server == c.server && (r.ServerCA == c.serverCA || r.ServerCA == "" || c.serverCA == "")
	// A management cluster also answers for workload clusters that it no longer has.
	identified := r.Machine.APIGroup != api.ClusterAPIGroup && slices.ContainsFunc(c.sites, func(s site) bool { return s.Cluster.InfraID != "" })
	return c.siteOf(r) != nil || sameServer && !identified
}

// claimant names a Machine that an instance belongs to, or may belong to; empty if there is none.
func (c *census) claimant(instance cloud.Instance) string {
	for _, s := range c.sites {
		node := s.nodeOf(instance.ID)
		for _, m := range s.Machines {
			if claims(m, instance, node) {
				return "Machine " + m.Path()
			}
		}
		if node == nil {
			continue
		}
		if keeper := nodes.Keeper(node); keeper != "" {
			return keeper + ", which manages Node " + node.Name + ","
		}
		for _, named := range api.MachinesOf(node) {
			if !c.shownGone(named) {
				return fmt.Sprintf("Machine %s, which Node %s names and which is not known to be gone,", named.Path(), node.Name)
			}
		}
	}
	return ""
}

// claims goes by the instance's ID. A Machine that knows none yet claims by its name or its Node, whatever its age.
func claims(m *model.Machine, instance cloud.Instance, node *corev1.Node) bool {
	if m.Instance.ID != "" {
		return strings.EqualFold(m.Instance.ID, instance.ID)
	}
	byName := instance.Name != "" && (instance.Name == m.Name || instance.Name == m.Instance.Lookup.Name)
	return byName || node != nil && m.Node == node.Name
}

// shownGone is true if the Machine that a Node names was looked for, and its name is free or has passed to another instance.
func (c *census) shownGone(named model.Ref) bool {
	for _, s := range c.sites {
		for _, m := range s.Machines {
			if m.APIGroup == named.APIGroup && m.Path() == named.Path() && m.Instance.ID == "" {
				return false
			}
		}
	}
	return c.covers(named.APIGroup, named.Namespace)
}

func (s site) workloadClient() (*kube.Client, error) {
	if s.workload == nil {
		return nil, errors.New("the cluster of its Nodes cannot be reached")
	}
	return kube.New(s.workload)
}

func (s site) nodeOf(instanceID string) *corev1.Node {
	for _, node := range s.Nodes {
		if instanceID != "" && strings.HasSuffix(strings.ToLower(node.Spec.ProviderID), "/"+strings.ToLower(instanceID)) {
			return node
		}
	}
	return nil
}

// apiGroup is empty for a site without Machines.
func (s site) apiGroup() string {
	if len(s.Machines) == 0 {
		return ""
	}
	return s.Machines[0].APIGroup
}

// Where OpenShift keeps its Cluster API Machines, and where its installer kept those with which it made the masters.
const (
	openShiftNamespace = "openshift-cluster-api"
	installerNamespace = "openshift-cluster-api-guests"
)

// keeper names who else an instance with this cluster's tag belongs to; empty if nobody does.
// OpenShift's tag is unique. Cluster API's holds only a name, which namespaces can share.
func keeper(instance cloud.Instance, apiGroup, namespace string) string {
	installed := instance.Namespace == installerNamespace && namespace == openShiftNamespace
	elsewhere := instance.Namespace != "" && instance.Namespace != namespace && !installed
	if apiGroup == api.ClusterAPIGroup && elsewhere {
		return "a cluster of the same name in namespace " + instance.Namespace
	}
	return instance.Keeper
}
