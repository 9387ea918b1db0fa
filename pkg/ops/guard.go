package ops

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/guard"
)

// Guard returns, as JSON, an admission policy and its binding for each Machine API of the cluster. It changes nothing.
func (o *Operator) Guard(ctx context.Context) ([]json.RawMessage, error) {
	ctx = o.noticingDelays(ctx)
	switch {
	case o.Cluster == nil:
		return nil, errNoCluster
	case o.Cluster.REST() == nil:
		return nil, errors.New("a guard can be made only for a live cluster")
	}
	if err := o.Cluster.CheckPolicies(ctx); err != nil {
		return nil, err
	}
	var manifests []json.RawMessage
	for _, group := range o.Cluster.APIGroups() {
		infraGroups, err := o.Cluster.InfraGroups(ctx, group)
		if err != nil {
			return nil, err
		}
		policy, _ := json.Marshal(guard.Policy(api.Of(group), infraGroups)) // both hold only strings
		binding, _ := json.Marshal(guard.Binding(api.Of(group)))
		manifests = append(manifests, policy, binding)
	}
	return manifests, nil
}
