package reclaim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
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
	// accounts holds those that were opened for it.
	accounts map[accountKey]*account
}

func (r *Reclaimer) takeCensus(ctx context.Context) (*census, error) {
	c := &census{server: r.Server, serverCA: r.ServerCA, since: time.Now(), accounts: map[accountKey]*account{}}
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
		read := newSite(s)
		read.source, read.workload, read.group = fleet.Sites[i], fleet.Sites[i].WorkloadREST(), fleet.Sites[i].APIGroup()
		c.sites = append(c.sites, read)
	}
	c.covers, c.incomplete = fleet.Covers, text.List(fleet.Problems)
	return nil
}

func (c *census) reached() bool { return len(c.sites) > 0 }

// now prefers the server's clock, by which records are dated.
func (c *census) now() time.Time {
	if c.reached() && !c.sites[0].Offline {
		return c.sites[0].Time
	}
	return c.since
}

// evidence is the census as the basis of a write.
func (c *census) evidence() write.Basis {
	evidence := write.Basis{Since: c.since}
	if c.incomplete != "" {
		evidence.Gaps = []facts.Gap{{Evidence: facts.EvidenceMachines, Reason: c.incomplete}}
	}
	return evidence
}

func (c *census) identity() model.Cluster {
	sites := c.sites
	if len(sites) > 1 {
		sites = where(sites, func(s site) bool { return !s.neverHadMachines() })
	}
	if len(sites) == 1 {
		return sites[0].Cluster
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

// siteOf returns the cluster that a record is about, or nil. Between namesakes, the namespace decides.
func (c *census) siteOf(r model.Record) *site {
	var home *site
	for i, s := range c.sites {
		switch {
		case !record.Of(r, s.Cluster):
		case home == nil, s.Namespace == r.Machine.Namespace && !s.isKin(*home):
			home = &c.sites[i]
		}
	}
	return home
}

// owns is true of this server's records. The address decides only where the server has not said who it is.
func (c *census) owns(r model.Record) bool {
	if c.siteOf(r) != nil {
		return true
	}
	caAgrees := r.ServerCA == c.serverCA || r.ServerCA == "" || c.serverCA == ""
	sameServer := r.Server != "" && r.Server == c.server && caAgrees
	// A management cluster also answers for workload clusters that it no longer has.
	identified := api.Of(r.Machine.APIGroup).OwnCluster && slices.ContainsFunc(c.sites, func(s site) bool { return s.Cluster.InfraID != "" })
	return sameServer && !identified
}
