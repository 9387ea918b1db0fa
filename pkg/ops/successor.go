package ops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/run/manifest"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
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
	look, err := observe.Reader{Site: chosen[0].site, Report: o.report()}.Outline(ctx)
	if err != nil {
		return nil, err
	}
	m := look.Machine(chosen[0].Ref)
	if !succession.IsMaster(m) {
		return nil, fmt.Errorf("%s is not a master of OpenShift's Machine API, and --print-successor is for those", chosen[0].Name)
	}
	if reason := succession.WhyNoCopy(look.Snapshot, m); reason != "" {
		o.report().Warn("This cannot be created beside %s as it stands: %s.", m.Name, reason)
	} else if quorum.Replaced(look.Snapshot, m) {
		o.report().Warn("A ControlPlaneMachineSet makes this cluster's masters, and would remove one that it did not ask for.")
	}
	client, err := kube.New(o.Cluster.REST())
	if err != nil {
		return nil, err
	}
	successor, err := manifest.Successor(ctx, client, look.Cluster, m)
	if err != nil {
		return nil, err
	}
	return json.Marshal(successor)
}

// keepSpec saves the successor of a master that nothing will replace, since the deletion erases its spec.
// Without a folder it shows the manifest, and the deletion goes on.
func (d *departure) keepSpec(ctx context.Context, look observe.Look, m *model.Machine) error {
	if d.keptSpec || !succession.IsMaster(m) || quorum.Replaced(look.Snapshot, m) {
		return nil
	}
	successor, err := manifest.Successor(ctx, d.kit.client, look.Cluster, m)
	if err != nil && m.Deletion == nil {
		return fmt.Errorf("%w: cannot copy its spec: %s", write.ErrStale, err.Error())
	}
	d.keptSpec = true
	if err != nil {
		d.kit.report.Warn("Cannot save the manifest of a successor: %v", err)
		return nil
	}
	path, err := manifest.Save(d.kit.recorder.Store.Dir(), look.Cluster, successor)
	if err != nil {
		data, _ := json.Marshal(successor) // it was decoded from JSON
		d.kit.report.Warn("Cannot save the manifest of a successor (%v), so here it is: %s", err, data)
		return nil
	}
	d.kit.report.Done("Saved the manifest of a successor in %s", path)
	wanted := succession.Applies(look.Snapshot, m) && succession.Needed(look.Snapshot, m)
	if wanted && !d.intent.Replace && succession.WhyNoCopy(look.Snapshot, m) == "" {
		d.kit.report.Remark("to give it a successor: %s", shell.Command(look.CLI, "create", "-f", path))
	}
	return nil
}
