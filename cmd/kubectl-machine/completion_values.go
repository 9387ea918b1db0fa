package main

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/pools"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
)

// completeFrom offers what names finds in each site, read for this intent.
func (g *globals) completeFrom(intent model.Intent, names func(*facts.Snapshot) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return offer(g.fromCluster(cmd, func(ctx context.Context, operator *ops.Operator) (all []string) {
			for _, site := range sites(ctx, operator.Cluster) {
				if view, err := site.Read(ctx, intent); err == nil {
					all = append(all, names(view.Snapshot())...)
				}
			}
			return all
		}), nil, prefix)
	}
}

func setNames(s *facts.Snapshot) (names []string) {
	for _, set := range s.Sets {
		names = append(names, set.Name, set.Deployment)
	}
	return names
}

func nodeNames(s *facts.Snapshot) []string { return slices.Collect(maps.Keys(s.Nodes)) }

func zoneNames(s *facts.Snapshot) (names []string) {
	for _, m := range s.Machines {
		names = append(names, s.ZoneOf(m))
	}
	return names
}

func poolNames(s *facts.Snapshot) (names []string) {
	for _, pool := range pools.Of(s).Pools {
		names = append(names, pool.Name)
	}
	return names
}

// completeContexts needs no cluster.
func (g *globals) completeContexts(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	config, _ := g.kube.ToRawKubeConfigLoader().RawConfig() // one that cannot be read has none
	return offer(slices.Collect(maps.Keys(config.Contexts)), nil, prefix)
}
