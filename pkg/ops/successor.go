package ops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/run/manifest"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
)

// Successor returns, as JSON, the manifest of a copy of one OpenShift master. It changes nothing.
func (o *Operator) Successor(ctx context.Context, selection Selection) (json.RawMessage, error) {
	ctx = o.noticingDelays(ctx)
	inv, err := o.inventory(ctx)
	if err != nil {
		return nil, err
	}
	chosen, err := inv.resolve(ctx, selection)
	switch {
	case err != nil:
		return nil, err
	case len(chosen) != 1:
		return nil, errors.New("--print-successor takes exactly one Machine")
	case o.Cluster.REST() == nil:
		return nil, errors.New("a successor can be made only from a live cluster")
	}
	reading, err := observe.Reader{Site: chosen[0].site, Report: o.report()}.Overview(ctx)
	if err != nil {
		return nil, err
	}
	m := reading.Machine(chosen[0].Ref)
	if !succession.IsMaster(m) {
		return nil, fmt.Errorf("%s is not a master of OpenShift's Machine API, and --print-successor is for those", chosen[0].Name)
	}
	if reason := succession.WhyNoCopy(reading.Snapshot, m); reason != "" {
		o.report().Warn("This cannot be created beside %s as it stands: %s.", m.Name, reason)
	} else if quorum.Replaced(reading.Snapshot, m) {
		o.report().Warn("A ControlPlaneMachineSet makes this cluster's masters, and would remove one that it did not ask for.")
	}
	client, err := kube.New(o.Cluster.REST())
	if err != nil {
		return nil, err
	}
	successor, err := manifest.Successor(ctx, client, reading.Cluster, m)
	if err != nil {
		return nil, err
	}
	return json.Marshal(successor)
}
