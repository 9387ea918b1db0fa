// Package provider identifies instances on every platform, and says how to find and delete them by hand.
package provider

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Clues are the places where an instance's identity may survive.
type Clues struct {
	// ProviderID is the Machine's, else the InfraMachine's, else the Node's.
	ProviderID string
	// Kind is the InfraMachine's kind, where Spec does not name its own.
	Kind string
	// Spec and Status are the provider's own JSON; Platform is Infrastructure's platformStatus.
	Spec, Status, Platform json.RawMessage
	// ClusterSpec is that of Cluster API's InfraCluster, or of an EKS control plane. VM is a whole VSphereVM.
	ClusterSpec, VM json.RawMessage
	// MachineName is the Machine's own, where Name is the InfraMachine's.
	MachineName              string
	Labels, Annotations      map[string]string
	Name, Namespace, Cluster string
	Zone                     string
	Addresses                []string
	// OwnershipTag replaces the provider's usual tag on AWS.
	OwnershipTag string
}

const zoneLabel = "machine.openshift.io/zone"

// Identify takes each value from the first clue that has it. An unknown provider keeps its raw providerID.
func Identify(c Clues) facts.Instance {
	hostNamespace, host, _ := strings.Cut(c.Annotations["metal3.io/BareMetalHost"], "/")
	tree := map[string]any{
		"spec": decode(c.Spec), "status": decode(c.Status), "platform": decode(c.Platform),
		"cluster": decode(c.ClusterSpec), "vm": decode(c.VM),
		"annotation": c.Annotations, "host": map[string]string{"namespace": hostNamespace, "name": host},
	}
	instance := facts.Instance{
		ProviderID: c.ProviderID,
		Lookup:     model.Lookup{Name: c.Name, Addresses: append([]string{}, c.Addresses...), Tags: map[string]string{}, Scope: map[string]string{}},
	}
	r := match(c.ProviderID, cmp.Or(c.Kind, lookup(tree, "spec.kind"), lookup(tree, "platform.type")))
	if r == nil {
		scheme, _, found := strings.Cut(c.ProviderID, "://")
		instance.Provider = "unknown"
		if found && scheme != "" && find(scheme) == nil {
			instance.Provider = scheme
		}
		instance.Type, instance.Zone = instanceType(c, tree), cmp.Or(c.Zone, c.Labels[zoneLabel])
		return instance
	}
	values := r.values(c.ProviderID, tree)
	instance.Provider, instance.ID = r.name, values["id"]
	instance.Type = instanceType(c, tree)
	for _, path := range r.static {
		if isSet(tree, strings.Split(path, ".")) {
			instance.Pinned = strings.TrimPrefix(path, "spec.")
		}
	}
	instance.State = cmp.Or(values["state"], c.Annotations["machine.openshift.io/instance-state"])
	instance.Zone = cmp.Or(values["zone"], c.Zone, c.Labels[zoneLabel])
	instance.Region = cmp.Or(values["region"], c.Labels["machine.openshift.io/region"])
	if r.regionOfZone != nil {
		instance.Region = cmp.Or(r.regionOfZone.FindString(instance.Zone), instance.Region)
	}
	instance.Lookup.Name = instanceName(c, tree)
	if c.Kind == kindVSphereMachine && c.Zone != "" && len(c.VM) == 0 {
		// A failure domain overrides these on the VSphereVM alone.
		values["server"], values["datacenter"], values["datastore"], values["folder"] = "", "", "", ""
	}
	values["region"] = instance.Region
	instance.Misplaced = r.misplaced(values, tree)
	maps.DeleteFunc(values, func(name, value string) bool {
		return value == "" || slices.Contains([]string{"id", "state", "zone", "region"}, name)
	})
	instance.Lookup.Scope = values
	names := map[string]string{"name": c.Name, "namespace": c.Namespace, "cluster": c.Cluster}
	for key, value := range r.tags {
		if r.name == AWS && value == "owned" {
			key = cmp.Or(c.OwnershipTag, key)
			if eks := values["eksCluster"]; eks != "" {
				key = OwnershipTag(api.ClusterAPI.Group, eks)
			}
		}
		if key, ok := fill(key, names); ok {
			instance.Lookup.Tags[key], _ = fill(value, names)
		}
	}
	return instance
}

// misplaced is empty unless the spec names another place than the one where the instance is.
func (r *row) misplaced(values map[string]string, tree map[string]any) string {
	for _, name := range r.locators {
		stated := lookup(tree, r.paths[name][0])
		if stated != "" && !strings.EqualFold(stated, values[name]) {
			return fmt.Sprintf("%s %s, not %s", name, stated, values[name])
		}
	}
	return ""
}

// instanceType tries the field of each provider that has named sizes.
func instanceType(c Clues, tree map[string]any) string {
	for _, field := range []string{"instanceType", "vmSize", "machineType", "flavor", "profile", "type"} {
		if name := lookup(tree, "spec."+field); name != "" {
			return name
		}
	}
	return c.Labels["machine.openshift.io/instance-type"]
}

// match trusts the providerID over the kind, since it names what really exists.
func match(providerID, kind string) *row {
	i := slices.IndexFunc(table, func(r row) bool { return r.providerID.MatchString(providerID) })
	if i < 0 {
		i = slices.IndexFunc(table, func(r row) bool { return slices.Contains(r.kinds, kind) })
	}
	if i < 0 {
		return nil
	}
	return &table[i]
}

func find(name string) *row {
	if i := slices.IndexFunc(table, func(r row) bool { return r.name == name }); i >= 0 {
		return &table[i]
	}
	return nil
}

func (r *row) values(providerID string, tree map[string]any) map[string]string {
	values := map[string]string{}
	for i, value := range r.providerID.FindStringSubmatch(providerID) {
		if name := r.providerID.SubexpNames()[i]; name != "" {
			values[name] = value
		}
	}
	for name, paths := range r.paths {
		for _, path := range paths {
			values[name] = cmp.Or(values[name], lookup(tree, path))
		}
	}
	return values
}

// decode gives nil for JSON that is absent or broken: the other clues may still do.
func decode(raw json.RawMessage) any {
	var value any
	if len(raw) == 0 || json.Unmarshal(raw, &value) != nil {
		return nil
	}
	return value
}

// lookup joins with commas what a path finds in the items of a list.
func lookup(value any, path string) string {
	key, rest, _ := strings.Cut(path, ".")
	switch node := value.(type) {
	case map[string]any:
		return lookup(node[key], rest)
	case map[string]string:
		return lookup(node[key], rest)
	case []any:
		var leaves []string
		for _, item := range node {
			leaves = append(leaves, lookup(item, path))
		}
		return strings.Join(slices.DeleteFunc(leaves, func(leaf string) bool { return leaf == "" }), ",")
	case string:
		if path == "" {
			return node
		}
	}
	return ""
}

// isSet is true if a path leads to a value, in any item of the lists on its way.
func isSet(value any, path []string) bool {
	switch node := value.(type) {
	case []any:
		return slices.ContainsFunc(node, func(item any) bool { return isSet(item, path) })
	case map[string]any:
		return len(path) == 0 || isSet(node[path[0]], path[1:])
	}
	return len(path) == 0 && value != nil && value != ""
}

// Region returns the region in Infrastructure's platformStatus, where the platform has one.
func Region(platform json.RawMessage) string { return Identify(Clues{Platform: platform}).Region }

// Named returns the provider of an Infrastructure's platform type, or "".
func Named(platform string) string {
	if r := match("", platform); r != nil {
		return r.name
	}
	return ""
}

// InfraKinds are those of the InfraMachines whose providers are known.
func InfraKinds() []string {
	var kinds []string
	for _, r := range table {
		for _, kind := range r.kinds {
			if strings.HasSuffix(kind, "Machine") {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}
