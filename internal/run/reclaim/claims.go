package reclaim

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// claimant names a Machine that an instance belongs to, or may belong to; empty if there is none.
func (inv *inventory) claimant(instance facts.Instance) string {
	for _, s := range inv.sites {
		node := s.nodeOf(instance)
		for _, m := range s.Machines {
			if claims(m, instance, node) {
				return "Machine " + m.Path()
			}
		}
		if node == nil {
			continue
		}
		if manager := nodes.Manager(node); manager != "" {
			return manager + ", which manages Node " + node.Name + ","
		}
		for _, named := range api.MachinesOf(node) {
			if !inv.shownGone(named) {
				return fmt.Sprintf("Machine %s, which Node %s names and which is not known to be gone,", named.Path(), node.Name)
			}
		}
	}
	return ""
}

// claimantOf also goes by the name of the Machine that an instance says it is for.
func (inv *inventory) claimantOf(instance cloud.Instance) string {
	identity := instance.Identity()
	if claimant := inv.claimant(identity); claimant != "" || instance.Machine == "" {
		return claimant
	}
	identity.Lookup.Name = instance.Machine
	return inv.claimant(identity)
}

func (inv *inventory) isClaimed(instance cloud.Instance) bool { return inv.claimantOf(instance) != "" }

// claims goes by the instance's identity. A Machine that knows none yet claims by its name or its Node, whatever its age.
func claims(m *facts.Machine, instance facts.Instance, node *corev1.Node) bool {
	if m.Instance.ID != "" {
		return provider.Same(m.Instance, instance)
	}
	hasNode := node != nil && m.Node == node.Name
	return hasNode || isNameOf(m, instance.Lookup.Name)
}

// isNameOf is true of any name that a Machine's provider may give its instance.
func isNameOf(m *facts.Machine, name string) bool {
	if name == "" {
		return false
	}
	return name == m.Name || cloud.HasFold(provider.Names(provider.RecordOf(m, model.Cluster{})), name)
}

// hasMachineNamed is true if a Machine's instance has one of these names, or is about to.
func (inv *inventory) hasMachineNamed(names []string) bool {
	for _, s := range inv.sites {
		for _, m := range s.Machines {
			if slices.ContainsFunc(names, func(name string) bool { return isNameOf(m, name) }) {
				return true
			}
		}
	}
	return false
}

// shownGone is true if the Machine that a Node names was looked for, and its name is free or has passed to another instance.
func (inv *inventory) shownGone(named model.Ref) bool {
	for _, s := range inv.sites {
		for _, m := range s.Machines {
			if m.APIGroup == named.APIGroup && m.Path() == named.Path() && m.Instance.ID == "" {
				return false
			}
		}
	}
	return inv.covers(named.APIGroup, named.Namespace)
}

// otherOwner names who else an instance with this cluster's tag belongs to; empty if nobody does.
// OpenShift's tag is unique. Cluster API's holds only a name, which namespaces can share.
func otherOwner(instance cloud.Instance, apiGroup, namespace string) string {
	installed := instance.Namespace == installerNamespace && namespace == openShiftNamespace
	elsewhere := instance.Namespace != "" && instance.Namespace != namespace && !installed
	if !api.Of(apiGroup).OwnCluster && elsewhere {
		return "a cluster of the same name in namespace " + instance.Namespace
	}
	return instance.ManagedBy
}

// idOf is a record's instance without its name, which may have passed to another.
func idOf(stored model.Record) facts.Instance {
	instance := provider.InstanceOf(stored)
	instance.Lookup.Name = ""
	return instance
}
