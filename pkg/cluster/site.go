package cluster

import (
	"context"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Site is the Machines of one API, namespace and workload cluster.
type Site struct {
	// OutOfScope is true of a site outside the namespace asked for, read because it holds Machines' twins.
	OutOfScope bool

	client             *Client
	adapter            adapter
	namespace, cluster string
	mirrors            map[string]bool
	listed             *listing
	fleet              *Fleet

	mu           sync.Mutex
	consumed     bool
	workload     source
	workloadREST *rest.Config
	infra        map[string]kube.Resource
}

// APIGroup is that of the site's Machines.
func (s *Site) APIGroup() string { return s.adapter.machines().Group }

// Namespace is where the site's Machines are.
func (s *Site) Namespace() string { return s.namespace }

// Machines returns the Machines as listed, without what other objects add to them.
func (s *Site) Machines() []*facts.Machine {
	return (&View{site: s, listings: []*listing{s.listed}, shallow: true}).Snapshot().Machines
}

// Read gathers the evidence that an intent needs. What cannot be read, other than the Machines, becomes a gap.
// The empty intent reads an outline: Machines, their owners, Nodes and etcd.
func (s *Site) Read(ctx context.Context, intent model.Intent) (*View, error) {
	v, err := s.newView(ctx, intent)
	if err != nil {
		return nil, err
	}
	v.complete(ctx, intent)
	return v, ctx.Err()
}

// Snapshot is Read for a caller that looks only once.
func (s *Site) Snapshot(ctx context.Context, intent model.Intent) (*Snapshot, error) {
	v, err := s.newView(ctx, intent)
	if err != nil {
		return nil, err
	}
	last := v.complete(ctx, intent)
	if last == nil {
		last = v.Snapshot()
	}
	return last, ctx.Err()
}

// newView holds only the Machines.
func (s *Site) newView(ctx context.Context, intent model.Intent) (*View, error) {
	machines := s.client.machineListing(s.adapter, s.namespace)
	s.mu.Lock()
	first := !s.consumed
	s.consumed = true
	s.mu.Unlock()
	if first || s.client.dump != nil {
		machines.adopt(s.listed)
	} else if machines.load(ctx); machines.err != nil {
		return nil, machines.err
	}
	v := &View{site: s, intent: intent, listings: []*listing{machines}, changed: make(chan struct{}, 1)}
	v.workload = s.reachWorkload(ctx)
	return v, nil
}
