package removal

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/run/manifest"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// keepSpec saves the successor of a master that nothing will replace, since the deletion erases its spec.
// Without a folder it shows the manifest, and the deletion goes on.
func (r *Removal) keepSpec(ctx context.Context, reading observe.Reading, m *facts.Machine) error {
	if r.keptSpec || !succession.IsMaster(m) || quorum.Replaced(reading.Snapshot, m) {
		return nil
	}
	successor, err := manifest.Successor(ctx, r.env.Client, reading.Cluster, m)
	if err != nil && m.Deletion == nil {
		return fmt.Errorf("%w: cannot copy its spec: %s", write.ErrStale, err.Error())
	}
	r.keptSpec = true
	if err != nil {
		r.env.Report.Warn("Cannot save the manifest of a successor: %v", err)
		return nil
	}
	path, err := manifest.Save(r.env.Recorder.Store.Dir(), reading.Cluster, successor)
	if err != nil {
		data, _ := json.Marshal(successor) // it was decoded from JSON
		r.env.Report.Warn("Cannot save the manifest of a successor (%v), so here it is: %s", err, data)
		return nil
	}
	r.env.Report.Done("Saved the manifest of a successor in %s", path)
	wanted := succession.Applies(reading.Snapshot, m) && succession.Needed(reading.Snapshot, m)
	if wanted && r.Intent.Operation != model.Replace && succession.WhyNoCopy(reading.Snapshot, m) == "" {
		r.env.Report.Remark("to give it a successor: %s", shell.Command(reading.CLI, "create", "-f", path))
	}
	return nil
}
