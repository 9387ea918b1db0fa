package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

// unreachableError stands in for a workload cluster that cannot be read, and answers every query with the reason.
type unreachableError struct{ reason string }

func (e unreachableError) Error() string  { return e.reason }
func (e unreachableError) Now() time.Time { return time.Now() }

func (e unreachableError) List(context.Context, kube.Query) (kube.List, error) { return kube.List{}, e }

// WorkloadREST returns the way to the cluster that holds the site's Nodes, once a Read has reached it; else nil.
func (s *Site) WorkloadREST() *rest.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.workloadREST
}

func (s *Site) reachWorkload(ctx context.Context) source {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.client
	if s.workload != nil {
		return s.workload
	}
	var err error
	if s.cluster != "" && c.live != nil {
		if err = s.connectWorkload(ctx); err == nil {
			return s.workload
		}
	}
	if err != nil {
		isElsewhere := c.config.Workload != nil || !s.managesItself(ctx)
		if isElsewhere {
			const advice = "give --workload-kubeconfig or --workload-context"
			return unreachableError{fmt.Sprintf("no access to workload cluster %s (%v); %s", s.cluster, err, advice)}
		}
	}
	s.workload, s.workloadREST = c.source, c.config.REST
	return s.workload
}

func (s *Site) connectWorkload(ctx context.Context) error {
	config := s.client.config.Workload
	if config == nil {
		var err error
		if config, err = s.configFromSecret(ctx); err != nil {
			return err
		}
		s.renewToken(config)
	}
	workload, err := kube.New(config)
	if err == nil {
		_, err = workload.Groups(ctx)
	}
	if err != nil {
		return kube.Explain(err, "reach", config.Host, "")
	}
	s.workload, s.workloadREST = workload, config
	return nil
}

// managesItself is true if the management cluster's own Nodes carry the Machines' providerIDs.
func (s *Site) managesItself(ctx context.Context) bool {
	nodes, _ := s.client.live.List(ctx, kube.Query{Resource: kube.Nodes, Cached: true})
	local := map[string]bool{}
	for _, object := range nodes.Items {
		if node, ok := object.(*corev1.Node); ok && node.Spec.ProviderID != "" {
			local[node.Spec.ProviderID] = true
		}
	}
	for _, machine := range s.listed.items {
		if local[latest(machine).Spec.ProviderID] {
			return true
		}
	}
	return false
}
