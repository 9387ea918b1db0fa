package reclaim

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/cloud/clouds"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// approve returns an error unless all that the record leads to may be removed, and can be.
// A record only says what to look for, since anyone who can write a ConfigMap can forge one.
func (r *Reclaimer) approve(ctx context.Context, inv *inventory, stored model.Record) (answer, error) {
	if err := r.verifyCluster(inv, stored); err != nil {
		return answer{}, err
	}
	if claimant := inv.claimant(idOf(stored)); claimant != "" {
		return answer{}, ending.Refused("%s claims this instance", claimant)
	}
	found, err := r.ask(ctx, inv, stored)
	switch {
	case errors.Is(err, clouds.ErrUnsupported):
		return found, ending.Refused("%v; %s", err, inv.byHand(stored))
	case errors.As(err, &elsewhereError{}):
		return found, ending.Refused("%v", err)
	case err != nil:
		return found, err
	case found.state == model.StateUnconfirmed:
		return found, ending.Pending("%s", found.doubt)
	}
	inv.spareNamesakes(stored, &found)
	if err := r.approveInstances(ctx, stored, &found); err != nil {
		return found, err
	}
	if home := found.account.home; home != nil {
		if err := home.requireNoVolumes(ctx, found); err != nil {
			return found, err
		}
	}
	if err := inv.dryRun(ctx, stored, found); cloud.IsUnseen(err) {
		found.unchecked = err.Error()
	} else if err != nil {
		return found, err
	}
	return found, nil
}

// spareNamesakes is for a search by name, which also finds what belongs to a new Machine with the old one's name.
func (inv *inventory) spareNamesakes(stored model.Record, found *answer) {
	if free := where(found.instances, func(instance cloud.Instance) bool { return !inv.isClaimed(instance) }); len(free) > 0 {
		found.instances = free
	}
	if inv.hasMachineNamed(provider.Names(stored)) {
		found.parts = where(found.parts, func(part model.Leftover) bool { return part.Kept || part.Attached })
	}
}

func (r *Reclaimer) approveInstances(ctx context.Context, stored model.Record, found *answer) error {
	found.proofs = map[string]string{}
	live := found.live()
	for i, instance := range live {
		if slices.ContainsFunc(live[:i], func(other cloud.Instance) bool { return other.ProviderID == instance.ProviderID }) {
			return ending.Refused("several instances have the ID %s, as copies of a VM do; "+
				"find out which is the cluster's, and remove it by hand", instance.ID)
		}
	}
	for _, instance := range live {
		proof, err := r.approveInstance(ctx, stored, found.account, instance)
		if home := found.account.home; err == nil && home != nil {
			found.findings, err = home.requireIdle(ctx, stored, instance)
		}
		if err != nil {
			return err
		}
		found.proofs[instance.Handle] = proof
	}
	return nil
}

// dryRun asks for every right before the first is used, so that nothing is left half removed for lack of one.
func (inv *inventory) dryRun(ctx context.Context, stored model.Record, found answer) error {
	var unseen error
	if parts := where(found.parts, isProven); len(found.live())+len(parts) > 0 {
		if unseen = found.account.DryRun(ctx, found.live(), parts); unseen != nil && !cloud.IsUnseen(unseen) {
			return unseen
		}
	}
	for _, node := range inv.strandedNodes(stored, found) {
		client, err := found.account.home.workloadClient()
		if err != nil {
			return err
		}
		switch allowed, err := client.May(ctx, kube.RightTo("delete", kube.NodeObject(node))); {
		case err != nil:
			unseen = cmp.Or[error](unseen, cloud.Unseen("your right to delete its Node"))
		case !allowed:
			return errors.New("you lack the right to delete nodes, and Node " + node.Name + " would be left behind")
		}
	}
	return unseen
}

func (inv *inventory) byHand(stored model.Record) string {
	stored.Withheld = inv.withholdReason(stored)
	advice := provider.Advise(stored)
	if stored.Withheld != "" {
		return "nor should you delete it yet, since " + stored.Withheld
	}
	return "remove it by hand, then forget the record: " + cmp.Or(advice.Delete, advice.Inspect, stored.ProviderID)
}

// approveInstance returns the proof that an instance is the cluster's, and was a Machine's.
func (r *Reclaimer) approveInstance(ctx context.Context, stored model.Record, a *account, instance cloud.Instance) (string, error) {
	if other := otherOwner(instance, a.owner.APIGroup, a.owner.Namespace); other != "" {
		return "", ending.Refused("%s belongs to %s", instance.ID, other)
	}
	if claimant := a.inventory.claimantOf(instance); claimant != "" {
		return "", ending.Refused("%s claims %s", claimant, instance.ID)
	}
	if a.home != nil {
		if reason := a.home.mayVote(stored, instance); reason != "" {
			return "", ending.Refused("%s; it stays until etcd is seen to do without it", reason)
		}
	}
	proof, err := a.ownership(ctx, stored, instance)
	if err != nil {
		return "", err
	}
	origin, err := a.originOf(ctx, stored, r.known, instance)
	if err != nil {
		return "", err
	}
	if origin.doubt != "" {
		return "", ending.Refused("%s is unexplained: %s", instance.ID, origin.doubt)
	}
	return proof + "; " + origin.evidence, nil
}

// ownership goes by a Node where nothing marks the cluster's instances.
func (a *account) ownership(ctx context.Context, stored model.Record, instance cloud.Instance) (string, error) {
	proof, err := a.Prove(ctx, instance, stored)
	if !errors.Is(err, cloud.ErrNoMark) {
		return proof, err
	}
	if a.home != nil {
		if node := a.home.nodeOf(instance.Identity()); isNodeOf(node, instance) {
			return "the cluster's Node " + node.Name + " runs on it", nil
		}
	}
	const unproven = "%v, and nothing else shows that %s is one of them; if you know it to be, %s"
	return "", ending.Refused(unproven, err, instance.ID, a.inventory.byHand(stored))
}

// isNodeOf is true of a Node that has the name of this instance, or whose Machine had. The Node may be nil.
func isNodeOf(node *corev1.Node, instance cloud.Instance) bool {
	if node == nil {
		return false
	}
	return slices.ContainsFunc(api.MachinesOf(node), func(m model.Ref) bool { return instance.Name == m.Name || instance.Name == node.Name })
}

// verifyCluster wants the infraID from the cluster, or from the user's word that the cluster is gone; never from the record alone.
func (r *Reclaimer) verifyCluster(inv *inventory, stored model.Record) error {
	home := inv.siteOf(stored)
	switch {
	case inv.incomplete != "":
		return ending.Refused("cannot tell whether a Machine claims it: %s", inv.incomplete)
	case home == nil && inv.hasCluster(stored.InfraID):
		return ending.Refused("the record names this cluster's infraID but another clusterID")
	case home == nil && inv.reached() && !inv.covers(stored.Machine.APIGroup, stored.Machine.Namespace) && inv.owns(stored):
		return ending.Refused("cannot tell whether a Machine claims it: those in namespace %s were not listed", stored.Machine.Namespace)
	case home == nil && r.Options.ClusterGone != "" && r.Options.ClusterGone == stored.InfraID:
		return nil
	case home == nil || home.Cluster.InfraID == "":
		return ending.Refused("its cluster cannot be asked, and an outage looks the same as a destroyed cluster; " +
			"if it is destroyed, give --cluster-gone with its infraID")
	case home.mayBeMoving(stored) != "":
		return ending.Refused("%s", home.moving())
	}
	return nil
}
