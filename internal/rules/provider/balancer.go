package provider

import (
	"encoding/json"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// Unbalanced is nil unless a new master of OpenShift, with this providerSpec, would be left out of the API's load balancer.
// platform is Infrastructure's platformStatus. A spec that is not known is given the benefit of the doubt.
func Unbalanced(provider string, spec, platform json.RawMessage) *facts.Unbalanced {
	status := decode(platform)
	section := strings.ToLower(lookup(status, "type"))
	r := find(provider)
	switch {
	case lookup(status, section+".loadBalancer.type") == "UserManaged":
		return &facts.Unbalanced{Reason: "the cluster's Infrastructure says that it is UserManaged"}
	case r == nil:
		return nil
	case r.neverBalances:
		return &facts.Unbalanced{Reason: "on this platform only the installer enters masters there"}
	case r.balancers != "" && len(spec) > 0 && !isSet(decode(spec), []string{r.balancers}):
		return &facts.Unbalanced{Reason: "its providerSpec would list no " + r.balancers, Doubtful: r.balancersOptional}
	}
	return nil
}
