package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// link tells each site of the others. It marks the Cluster API twins of Machines for which the Machine API says that it is authoritative.
func (f *Fleet) link() {
	mirrors := map[string]bool{}
	for _, site := range f.Sites {
		for _, object := range site.listed.items {
			if authority := authorityOf(object); authority != "" && authority != authorityClusterAPI {
				mirrors[object.GetName()] = true
			}
		}
	}
	for _, site := range f.Sites {
		site.fleet = f
		if site.namespace == clusterAPIHome {
			site.mirrors = mirrors
		}
	}
}

// addNodeManagers notes the Nodes that something else manages, be it a Machine of another API.
func (s *Site) addNodeManagers(snapshot *facts.Snapshot) {
	snapshot.NodeManagers = map[string]facts.NodeManager{}
	for name, node := range snapshot.Nodes {
		if manager := cmp.Or(facts.NodeManager{Name: nodes.Manager(node)}, s.twinOf(node)); manager.Name != "" {
			snapshot.NodeManagers[name] = manager
		}
	}
}

// twinOf returns the Machine of another API that a Node names, unless that is seen to be gone.
func (s *Site) twinOf(node *corev1.Node) facts.NodeManager {
	for _, named := range api.MachinesOf(node) {
		if named.APIGroup == s.adapter.machines().Group {
			continue
		}
		name := "Machine " + named.Path() + " of " + named.APIGroup
		if s.fleet.holds(named) {
			return facts.NodeManager{Name: name}
		}
		if !s.fleet.Covers(named.APIGroup, named.Namespace) {
			return facts.NodeManager{Name: name, Unseen: true}
		}
	}
	return facts.NodeManager{}
}

func (f *Fleet) holds(machine model.Ref) bool {
	return slices.ContainsFunc(f.lists, func(listed *listing) bool {
		return listed.query.Group == machine.APIGroup && listed.items[machine.Namespace+"/"+machine.Name] != nil
	})
}
