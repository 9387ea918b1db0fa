package provider

import (
	"cmp"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// InstanceAt returns what a providerID alone says of its instance.
func InstanceAt(providerID string) facts.Instance { return Identify(Clues{ProviderID: providerID}) }

// InstanceOf returns the instance that a record names.
func InstanceOf(r model.Record) facts.Instance {
	return facts.Instance{Provider: r.Provider, ProviderID: r.ProviderID, ID: r.InstanceID, Region: r.Region, Zone: r.Zone, Lookup: r.Lookup}
}

// Same is true of two instances with one ID, unless something tells them apart where an ID is not unique.
func Same(a, b facts.Instance) bool {
	if a.ID == "" || b.ID == "" {
		return a.ProviderID != "" && a.ProviderID == b.ProviderID
	}
	return strings.EqualFold(a.ID, b.ID) && Together(a, b)
}

// Together is false of two instances that are seen to be in different places, in each of which a name may be used once.
func Together(a, b facts.Instance) bool {
	for _, name := range cmp.Or(find(a.Provider), find(b.Provider), &row{}).qualifiers {
		one, other := qualifier(a, name), qualifier(b, name)
		if one != "" && other != "" && one != other {
			return false
		}
	}
	return true
}

func qualifier(instance facts.Instance, name string) string {
	if name == "zone" {
		return instance.Zone
	}
	return instance.Lookup.Scope[name]
}

// ReusesIDs is true where an instance's ID is its name, so that a command which is pasted later may hit another.
func ReusesIDs(provider string) bool { r := find(provider); return r != nil && r.reusesIDs }
