package provider

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// IsProgress is true of a deletion error that, on this provider, only means "not yet".
func IsProgress(provider, message string) bool {
	r := find(provider)
	return r != nil && r.progress != nil && r.progress.MatchString(message)
}

// Known is true of a provider in the table.
func Known(provider string) bool { return find(provider) != nil }

// CanBeAsked is true of the providers whose instances the plugin can look up and terminate.
func CanBeAsked(provider string) bool {
	return slices.Contains([]string{AWS, Azure, GCP, OpenStack, VSphere}, provider)
}

// Scannable is true where "orphans scan" finds a cluster's instances: the plugin can ask the provider, and that marks them.
func Scannable(provider, apiGroup string) bool {
	switch api.Of(apiGroup).Providers {
	case api.OpenShiftProviders:
		return CanBeAsked(provider)
	case api.ClusterAPIProviders:
		return CanBeAsked(provider) && provider != OpenStack && provider != VSphere
	}
	return false
}

// DestroysDisks is true where destroying an instance deletes the volumes attached to it.
func DestroysDisks(provider string) bool { r := find(provider); return r != nil && r.destroysDisks }

// AwaitsVolumes is true where the provider keeps an instance until its volumes detach.
func AwaitsVolumes(provider string) bool { r := find(provider); return r != nil && r.awaitsVolumes }

// OwnershipTag is the key of the AWS tag whose value "owned" marks a cluster's instances.
func OwnershipTag(apiGroup, cluster string) string {
	if api.Of(apiGroup).Providers == api.ClusterAPIProviders {
		return "sigs.k8s.io/cluster-api-provider-aws/cluster/" + cluster
	}
	return "kubernetes.io/cluster/" + cluster
}

var stoppedState = regexp.MustCompile(`(?i)^(stopp(ed|ing)|terminated|shutting-down|suspend(ed|ing)|deallocat(ed|ing)|poweredoff|shutoff|off)$`)

// Stopped is true of the states in which, on some provider, an instance does not run.
func Stopped(state string) bool { return stoppedState.MatchString(state) }

// OnHosts is true where an instance is a BareMetalHost.
func OnHosts(provider string) bool { return provider == BareMetal || provider == Metal3 }

// Astray says why a Machine's controller may look for its instance in the wrong place, and so take it for gone; empty if it does not.
func Astray(m *facts.Machine, c model.Cluster) string {
	switch {
	case m.API.FindsByProviderID:
		return ""
	case c.InfraID != "" && m.Cluster != "" && m.Cluster != c.InfraID:
		return fmt.Sprintf("it is labelled for cluster %s, but this cluster is %s", m.Cluster, c.InfraID)
	case m.Instance.Misplaced != "":
		return "its spec names " + m.Instance.Misplaced
	case c.Region != "" && m.Instance.Region != "" && m.Instance.ProviderID == "" && !strings.EqualFold(m.Instance.Region, c.Region):
		return fmt.Sprintf("its spec names region %s, not %s", m.Instance.Region, c.Region)
	}
	return ""
}
