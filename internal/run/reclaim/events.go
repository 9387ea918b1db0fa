package reclaim

import (
	"cmp"
	"context"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func (r *Reclaimer) intent() model.Intent { return model.Intent{Reason: r.Options.Reason} }

// live is nil unless the cluster has answered.
func (r *Reclaimer) live(inv *inventory) *kube.Client {
	if r.client == nil && inv.reached() && !r.offline() {
		r.client, _ = kube.New(r.Cluster.REST()) // the inventory was read with the same configuration
	}
	return r.client
}

// user is empty where no cluster can say.
func (r *Reclaimer) user(ctx context.Context, inv *inventory) string {
	if client := r.live(inv); client != nil {
		return client.User(ctx)
	}
	return ""
}

// recordEvent leaves an Event under the name of a record's Machine, which is gone.
func (r *Reclaimer) recordEvent(ctx context.Context, gate *write.Gate, inv *inventory, stored model.Record, reason, verb string) {
	home := inv.siteOf(stored)
	if home == nil || r.live(inv) == nil || len(home.Machines) == 0 {
		return
	}
	machine := stored.Machine
	machine.APIGroup, machine.Kind, machine.Namespace = home.group, "Machine", home.Namespace
	machine.Name = cmp.Or(machine.Name, stored.Lookup.Name)
	writer := gate.Writer(r.live(inv), r.Report)
	message := writer.Requester(ctx).Sentence("Orphan " + cmp.Or(stored.InstanceID, machine.Name) + " " + verb)
	writer.Tell(ctx, reason, message, write.About{Ref: machine, Version: home.Machines[0].API.Version})
}
