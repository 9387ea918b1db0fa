package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// etcdPatience is long, so that a busy computer makes no member look unhealthy.
const etcdPatience = 10 * time.Second

// Etcd is the control plane's own etcd: a real process for each of its Nodes. The sandbox's API server does not store in it.
type Etcd struct {
	program, dir string

	mu    sync.Mutex
	hosts map[string]*etcdHost // by Node
	// listed is the last list of members.
	listed []standin.Member
	// outages tell of each time that a majority of the voters was without power.
	outages []string
}

var _ standin.Etcd = (*Etcd)(nil)

func newEtcd(t T) *Etcd {
	e := &Etcd{program: Program(t, "etcd"), dir: t.TempDir(), hosts: map[string]*etcdHost{}}
	t.Cleanup(func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, host := range e.hosts {
			host.stop()
		}
	})
	return e
}

// found starts a new cluster.
func (e *Etcd) found(instances ...standin.Instance) error {
	var peers, nodes []string
	e.mu.Lock()
	for _, instance := range instances {
		host := e.newHost(instance)
		e.hosts[host.Node] = host
		peers, nodes = append(peers, host.Node+"="+host.peerURL), append(nodes, host.Node)
	}
	for _, host := range e.hosts {
		host.joinFlags = []string{"--initial-cluster=" + strings.Join(peers, ",")}
	}
	e.mu.Unlock()
	return e.Power(nodes)
}

// Power implements standin.Etcd.
func (e *Etcd) Power(nodes []string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	var errs []error
	for name, host := range e.hosts {
		switch on := slices.Contains(nodes, name); {
		case on && host.process == nil:
			errs = append(errs, host.start())
		case !on && host.process != nil:
			host.stop()
			e.noteOutage(nodes)
		}
	}
	return errors.Join(errs...)
}

func (e *Etcd) noteOutage(powered []string) {
	voters := slices.DeleteFunc(slices.Clone(e.listed), func(m standin.Member) bool { return m.Learner })
	up := slices.DeleteFunc(slices.Clone(voters), func(m standin.Member) bool { return !slices.Contains(powered, m.Node) })
	if len(voters) > 0 && len(up) <= len(voters)/2 {
		e.outages = append(e.outages, fmt.Sprintf("only %v of %v had power", up, voters))
	}
}

// Outages is empty if a majority of the voters has always had power.
func (e *Etcd) Outages() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.outages)
}

// clients reach the members that run, by Node.
func (e *Etcd) clients() map[string]*clientv3.Client {
	e.mu.Lock()
	defer e.mu.Unlock()
	clients := map[string]*clientv3.Client{}
	for name, host := range e.hosts {
		if host.running() {
			clients[name] = host.client
		}
	}
	return clients
}

// Ask sends a request to a voter that runs, and that is not on the Node except.
func (e *Etcd) Ask(ctx context.Context, except string, request func(context.Context, *clientv3.Client) error) error {
	clients := e.clients()
	e.mu.Lock()
	if len(e.listed) > 0 {
		maps.DeleteFunc(clients, func(node string, _ *clientv3.Client) bool {
			return !slices.ContainsFunc(e.listed, func(m standin.Member) bool { return m.Node == node && !m.Learner })
		})
	}
	e.mu.Unlock()
	delete(clients, except)
	if len(clients) == 0 {
		return errors.New("no voter of etcd runs")
	}
	ctx, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	return request(ctx, clients[slices.Min(slices.Collect(maps.Keys(clients)))])
}

// Members implements standin.Etcd.
func (e *Etcd) Members(ctx context.Context) ([]standin.Member, error) {
	var listed []*etcdserverpb.Member
	err := e.Ask(ctx, "", func(ctx context.Context, c *clientv3.Client) error {
		reply, err := c.MemberList(ctx)
		if err == nil {
			listed = reply.Members
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var members []standin.Member
	clients := e.clients()
	for _, m := range listed {
		host := e.hostAt(m.PeerURLs[0])
		member := standin.Member{ID: m.ID, Node: host.Node, Address: host.Address, Learner: m.IsLearner, Started: m.Name != ""}
		member.Healthy = member.Started && clients[host.Node] != nil && answers(ctx, clients[host.Node], m.IsLearner)
		members = append(members, member)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listed = members
	return slices.Clone(members), nil
}

// answers takes a quorum, except of a learner, which serves no such read.
func answers(ctx context.Context, c *clientv3.Client, learner bool) bool {
	var options []clientv3.OpOption
	if learner {
		options = append(options, clientv3.WithSerializable())
	}
	ctx, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	_, err := c.Get(ctx, "health", options...)
	return err == nil
}

func (e *Etcd) hostAt(peerURL string) *etcdHost {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, host := range e.hosts {
		if host.peerURL == peerURL {
			return host
		}
	}
	return &etcdHost{}
}

// AddLearner implements standin.Etcd.
func (e *Etcd) AddLearner(ctx context.Context, instance standin.Instance) error {
	host := e.newHost(instance)
	return e.Ask(ctx, "", func(ctx context.Context, c *clientv3.Client) error {
		reply, err := c.MemberAddAsLearner(ctx, []string{host.peerURL})
		if err != nil {
			return err
		}
		var peers []string
		for _, m := range reply.Members {
			name := m.Name
			if m.ID == reply.Member.ID {
				name = host.Node
			}
			peers = append(peers, name+"="+m.PeerURLs[0])
		}
		host.joinFlags = []string{"--initial-cluster=" + strings.Join(peers, ","), "--initial-cluster-state=existing"}
		e.mu.Lock()
		defer e.mu.Unlock()
		if earlier := e.hosts[host.Node]; earlier != nil {
			earlier.stop()
		}
		e.hosts[host.Node] = host
		return nil
	})
}

// Promote implements standin.Etcd.
func (e *Etcd) Promote(ctx context.Context, member standin.Member) error {
	return e.Ask(ctx, "", func(ctx context.Context, c *clientv3.Client) error {
		_, err := c.MemberPromote(ctx, member.ID)
		return err
	})
}

// Remove implements standin.Etcd.
func (e *Etcd) Remove(ctx context.Context, member standin.Member) error {
	return e.Ask(ctx, member.Node, func(ctx context.Context, c *clientv3.Client) error {
		_, err := c.MemberRemove(ctx, member.ID)
		return err
	})
}

// Restart implements standin.Etcd.
func (e *Etcd) Restart(ctx context.Context, member standin.Member) error {
	e.mu.Lock()
	host := e.hosts[member.Node]
	host.shutDown()
	err := host.start()
	restarted := host.client
	e.mu.Unlock()
	if err == nil && !answers(ctx, restarted, member.Learner) {
		return fmt.Errorf("member %s has not come back", member.Node)
	}
	return err
}
