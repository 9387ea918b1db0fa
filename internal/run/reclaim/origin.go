package reclaim

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// provisioning is how long a Machine may plausibly take to learn its instance's ID.
const provisioning = time.Hour

// origin is what shows that an instance was a Machine's, or else why nothing does. The cluster's mark never shows it.
type origin struct{ evidence, doubt string }

// originOf judges an instance that no Machine claims. stored is its record, which may be a scan's fresh one.
func (a *account) originOf(ctx context.Context, stored model.Record, known []model.Record, instance cloud.Instance) (origin, error) {
	if evidence := a.evidenceByID(stored, instance); evidence != "" {
		return origin{evidence: evidence}, nil
	}
	evidence := a.evidenceByName(stored, instance)
	if evidence == "" {
		return origin{doubt: "nothing shows that it ever was a Machine's"}, nil
	}
	if a.home == nil {
		return origin{evidence: evidence}, nil
	}
	marked, err := a.marked(ctx)
	if err != nil && !cloud.IsUnseen(err) && !errors.Is(err, cloud.ErrNoMark) {
		return origin{}, err
	}
	if m := a.awaiting(instance, marked); m != nil {
		return origin{doubt: "it is new, and may belong to Machine " + m.Name + ", which does not know its instance yet"}, nil
	}
	if a.hasUniqueName() {
		return origin{evidence: evidence}, nil
	}
	if cloud.IsUnseen(err) {
		return origin{doubt: "a cluster of the same name cannot be ruled out while " + err.Error()}, nil
	}
	if sign := a.signOfNamesake(instance, marked, known); sign != "" {
		return origin{doubt: "it may belong to another cluster called " + a.owner.InfraID + ": " + sign}, nil
	}
	if a.mayHaveHiddenNamesake() && !record.OfMachine(stored) && !a.gaveUniqueName(instance) {
		return origin{doubt: "it may belong to another hosted cluster called " + a.owner.InfraID + ", of which the cloud would show no sign"}, nil
	}
	return origin{evidence: evidence}, nil
}

// mayHaveHiddenNamesake is true of a hosted cluster, except on EKS, which allows each name once in a region.
func (a *account) mayHaveHiddenNamesake() bool {
	return !slices.ContainsFunc(a.machines(), (*facts.Machine).ControlPlane) && a.owner.Only("eksCluster") == ""
}

// gaveUniqueName is true of an instance that is named after a deployment's set, whose own name has a random part.
func (a *account) gaveUniqueName(instance cloud.Instance) bool {
	return slices.ContainsFunc(a.home.Sets, func(set *facts.Set) bool { return set.Deployment != "" && isGeneratedFrom(set.Name, instance.Name) })
}

// evidenceByID names this very instance, and so holds whatever other clusters there are.
func (a *account) evidenceByID(stored model.Record, instance cloud.Instance) string {
	if a.home != nil {
		if node := a.home.nodeOf(instance.Identity()); node != nil && len(api.MachinesOf(node)) > 0 {
			return "its Node " + node.Name + " names Machine " + api.MachinesOf(node)[0].Name
		}
	}
	switch {
	case stored.InstanceID == "" || !record.OfMachine(stored):
		return ""
	case stored.Reason == record.ScanReason:
		return stored.Evidence
	}
	return "its record was made of Machine " + stored.Machine.Name
}

func (a *account) evidenceByName(stored model.Record, instance cloud.Instance) string {
	switch {
	case record.OfMachine(stored):
		return "it has the name in the record of Machine " + stored.Machine.Name
	case strings.HasSuffix(instance.Name, "-bootstrap"): // the installer makes it with a provider of its own, and removes it
		return ""
	case instance.Origin != "":
		return instance.Origin
	}
	for _, s := range a.siblings {
		if owner := namerOf(s.Snapshot, instance.Name); owner != "" {
			return "its name is one that " + owner + " gives"
		}
	}
	return ""
}

// generated matches what the API server and Cluster API add to a name, which has neither vowels nor 0, 1 and 3.
const generated = `[bcdfghjklmnpqrstvwxz2456789]{5}`

var (
	endsGenerated      = regexp.MustCompile(`^(.+)` + generated + `$`)
	endsGeneratedTwice = regexp.MustCompile(`^(.+)-` + generated + `-` + generated + `$`)
	endsIndexed        = regexp.MustCompile(`^(.+)-master-[a-z0-9]{5}-\d+$`)
)

// namerOf names the set, deployment or control plane that gives its Machines such a name; empty if none does.
func namerOf(s *facts.Snapshot, name string) string {
	for _, set := range s.Sets {
		if isGeneratedFrom(set.Name, name) {
			return set.Kind + " " + set.Name
		}
		if parts := endsGeneratedTwice.FindStringSubmatch(name); parts != nil && parts[1] == set.Deployment {
			return "MachineDeployment " + set.Deployment
		}
	}
	manager := s.ControlPlane.Manager
	if manager.Name == "" {
		return ""
	}
	parts := endsIndexed.FindStringSubmatch(name)
	indexed := parts != nil && parts[1] == s.Cluster.InfraID && manager.Kind == "ControlPlaneMachineSet"
	if indexed || isGeneratedFrom(manager.Name, name) {
		return manager.Kind + " " + manager.Name
	}
	return ""
}

func isGeneratedFrom(owner, name string) bool {
	const longestBase = 58
	base := owner + "-"
	parts := endsGenerated.FindStringSubmatch(name)
	return parts != nil && parts[1] == base[:min(len(base), longestBase)]
}

// awaiting returns a Machine that may yet turn out to own a new instance, under a name that could not be foreseen.
func (a *account) awaiting(instance cloud.Instance, marked []cloud.Instance) *facts.Machine {
	const skew = time.Minute
	dated := !instance.Created.IsZero()
	if dated && a.inventory.now().Sub(instance.Created) > provisioning {
		return nil
	}
	for _, s := range a.siblings {
		for _, m := range s.Machines {
			found := func(other cloud.Instance) bool { return isNameOf(m, other.Name) }
			predates := dated && instance.Created.Before(m.Created.Add(-skew))
			if m.Instance.ID == "" && !predates && !slices.ContainsFunc(marked, found) {
				return m
			}
		}
	}
	return nil
}

// signOfNamesake words a sign that another cluster of this name has instances where this one is; empty if there is none.
func (a *account) signOfNamesake(instance cloud.Instance, marked []cloud.Instance, known []model.Record) string {
	networks := map[string]bool{}
	for _, other := range marked {
		if a.owner.Runs(other.ID) {
			networks[other.Network] = true
		}
	}
	if instance.Network != "" && len(networks) > 0 && !networks[instance.Network] {
		return "it is in another network than the Machines' instances"
	}
	for _, other := range marked {
		if other.Network != instance.Network || otherOwner(other, a.owner.APIGroup, a.owner.Namespace) != "" || a.accountsFor(other, known) {
			continue
		}
		if claimant := a.inventory.claimant(other.Identity()); claimant != "" && a.home.nodeOf(other.Identity()) == nil {
			return fmt.Sprintf("%s has an instance with the same mark", claimant)
		}
		if other.ControlPlane {
			return fmt.Sprintf("control-plane instance %s has the same mark, and is not known here", other.Name)
		}
	}
	return ""
}

// accountsFor is true of an instance that one of the cluster's Machines, Nodes or records names.
func (a *account) accountsFor(instance cloud.Instance, known []model.Record) bool {
	identity := instance.Identity()
	claimed := slices.ContainsFunc(a.machines(), func(m *facts.Machine) bool { return claims(m, identity, nil) })
	recorded := slices.ContainsFunc(known, func(stored model.Record) bool {
		return record.OfMachine(stored) && record.Of(stored, a.home.Cluster) && isOf(stored, instance)
	})
	return claimed || recorded || a.home.nodeOf(identity) != nil
}

// isOf is true of a record's own instance, and false of a namesake that came later.
func isOf(stored model.Record, instance cloud.Instance) bool {
	if stored.InstanceID == "" {
		namesMachine := instance.Machine != "" && instance.Machine == stored.Machine.Name
		named := namesMachine || slices.Contains(provider.Names(stored), instance.Name)
		return provider.Together(idOf(stored), instance.Identity()) && named && !cameAfter(instance, stored, settling)
	}
	idWasReused := instance.Reusable && cameAfter(instance, stored, 0)
	return provider.Same(idOf(stored), instance.Identity()) && !idWasReused
}
