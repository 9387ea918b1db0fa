package provider

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	kindAzureMachine   = "AzureMachine"
	kindVSphereMachine = "VSphereMachine"
)

// instanceName is the name that the provider gives the instance.
func instanceName(c Clues, tree map[string]any) string {
	switch c.Kind {
	case kindAzureMachine:
		return nameOn(lookup(tree, "spec.osDisk.osType"), c.Name)
	case kindVSphereMachine:
		return cmp.Or(lookup(tree, "vm.metadata.name"), nameOn(lookup(tree, "spec.os"), cmp.Or(c.MachineName, c.Name)))
	}
	return c.Name
}

const windows = "Windows"

// nameOn shortens a name for Windows, as Cluster API's providers for Azure and vSphere do.
func nameOn(system, name string) string {
	const longest, head, tail = 15, 9, 5
	if system != windows || len(name) <= longest {
		return name
	}
	return strings.TrimSuffix(name[:head], "-") + "-" + name[len(name)-tail:]
}

// Names returns those that a record's instance may have, the likeliest first.
// The record may have been made when nothing was left to tell which system it runs.
func Names(r model.Record) []string {
	names := []string{cmp.Or(r.Lookup.Name, r.Machine.Name)}
	if api.Of(r.Machine.APIGroup).Providers != api.ClusterAPIProviders || !slices.Contains([]string{Azure, VSphere}, r.Provider) {
		return names
	}
	others := []string{nameOn(windows, names[0])}
	if r.Provider == VSphere {
		others = append(others, r.Machine.Name, nameOn(windows, r.Machine.Name))
	}
	for _, name := range others {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
