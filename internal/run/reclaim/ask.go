package reclaim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// settling is how long an instance may take to appear after its Machine has gone: a request may be under way, and clouds lag.
const settling = 15 * time.Minute

// answer is what the cloud says of a record.
type answer struct {
	account *account
	state   model.RecordState
	// doubt says why the state is unconfirmed.
	doubt string
	// instances are the record's, terminated or not. proofs holds, by handle, those that are approved.
	instances []cloud.Instance
	proofs    map[string]string
	parts     []model.Leftover
	// passedOver names the unlikely places that were not searched for parts.
	passedOver cloud.PassedOver
	// unchecked is what might still stop the removal, and could not be foreseen.
	unchecked string
	// findings are those of the drain that has to come first.
	findings []model.Finding
}

func isLive(instance cloud.Instance) bool { return !instance.Terminated }
func isUnwanted(part model.Leftover) bool { return !part.Kept }
func isProven(part model.Leftover) bool   { return part.Proof != "" }

func (found answer) live() []cloud.Instance { return where(found.instances, isLive) }

// ask finds a record's instances and what they leave. Whatever the cloud cannot show leaves the state unconfirmed.
func (r *Reclaimer) ask(ctx context.Context, inv *inventory, stored model.Record) (answer, error) {
	a, err := r.accountOf(ctx, inv, stored)
	if err != nil {
		return answer{}, err
	}
	if stored.InstanceID == "" && cloud.NameOf(stored) == "" {
		return answer{}, errors.New("the record has neither an instance ID nor a name to search for")
	}
	found, err := r.look(ctx, a, stored)
	if cloud.IsUnseen(err) {
		return answer{account: a, state: model.StateUnconfirmed, doubt: err.Error()}, nil
	}
	return found, err
}

func (r *Reclaimer) look(ctx context.Context, a *account, stored model.Record) (answer, error) {
	found := answer{account: a}
	matches, errFind := a.Find(ctx, stored)
	if errFind != nil && !cloud.IsUnseen(errFind) {
		return found, errFind
	}
	later := r.dropNamesakes(a.inventory, stored, matches, &found)
	if errFind != nil && len(found.live()) == 0 {
		return found, errFind
	}
	// Parts go by name, and a Machine of that name is using them, or is about to.
	nameIsFree := later == nil && !a.inventory.hasMachineNamed(provider.Names(stored))
	if nameIsFree || len(found.live()) > 0 {
		var err error
		found.parts, err = a.Parts(ctx, stored, found.live())
		if err != nil && !errors.As(err, &found.passedOver) {
			return found, err
		}
	}
	if err := r.verifyAccount(ctx, stored, found); err != nil {
		return found, err
	}
	switch {
	case len(found.live()) > 0:
		found.state = model.StateRunning
	case later != nil:
		return found, cloud.Unseen(later.ID + " was created after this record, so it is not the record's, " +
			`and no Machine claims it; see "orphans scan"`)
	case len(found.instances) > 0 && stored.InstanceID != "":
		found.state = model.StateTerminated
	default:
		found.state = model.StateGone
		return found, r.doubtAbsence(a.inventory, stored, found)
	}
	return found, nil
}

// dropNamesakes is needed since names are reused, and clusters share them. It returns one that came later and has no Machine.
func (r *Reclaimer) dropNamesakes(inv *inventory, stored model.Record, matches []cloud.Instance, found *answer) (later *cloud.Instance) {
	named := searchFor(stored) == byName
	marked := func(instance cloud.Instance) bool { return bearsRecordedTags(instance, stored) }
	for _, instance := range matches {
		instance.Terminated = instance.Terminated || slices.Contains(r.terminated, instance.Handle)
		mayBeNamesake := named || instance.Reusable
		isLater := mayBeNamesake && cameAfter(instance, stored, 0)
		needsMark := instance.Foreign || instance.Terminated || slices.ContainsFunc(matches, marked)
		isAnothers := instance.Foreign || inv.isClaimed(instance)
		// A record without an ID may be older than its own instance, which was still being created.
		tooLate := !named || cameAfter(instance, stored, settling)
		switch {
		case named && !marked(instance) && needsMark:
		case isLater && isAnothers:
		case isLater && tooLate:
			if isLive(instance) {
				later = &instance
			}
		default:
			found.instances = append(found.instances, instance)
		}
	}
	return later
}

func cameAfter(instance cloud.Instance, stored model.Record, allowance time.Duration) bool {
	const rounding = time.Second // of a record's time
	return !stored.RecordedAt.IsZero() && instance.Created.After(stored.RecordedAt.Add(allowance+rounding))
}

// bearsRecordedTags is true also of the instance of a Machine that was labelled for another cluster.
func bearsRecordedTags(instance cloud.Instance, stored model.Record) bool {
	for key, value := range stored.Lookup.Tags {
		if actual, tagged := instance.Tags[key]; !tagged || actual != value {
			return false
		}
	}
	return len(stored.Lookup.Tags) > 0
}

// verifyAccount comes before any verdict. Once a cluster has no instance left to show, what the record itself leads to has to do.
func (r *Reclaimer) verifyAccount(ctx context.Context, stored model.Record, found answer) error {
	a, how := found.account, searchFor(stored)
	if err := a.probe(ctx, how); !errors.Is(err, errNoProbe) {
		return err
	}
	foundByID := how == byID && len(found.instances) > 0
	idIsEnough := record.OfMachine(stored) || len(found.live()) == 0
	if foundByID && idIsEnough {
		return nil
	}
	leftUniqueParts := a.hasUniqueName() && slices.ContainsFunc(found.parts, isProven)
	if leftUniqueParts || r.emptied[record.Name(stored)] {
		return nil
	}
	return a.seesCluster(ctx, how)
}

// doubtAbsence returns cloud.Unseen where an instance that was not found may exist all the same.
func (r *Reclaimer) doubtAbsence(inv *inventory, stored model.Record, found answer) error {
	if r.emptied[record.Name(stored)] {
		return nil
	}
	if alive := where(inv.strandedNodes(stored, found), nodes.Ready); len(alive) > 0 {
		return cloud.Unseen("not found, yet its Node " + alive[0].Name + " is Ready, so these credentials may not see it")
	}
	// An instance that has joined is past its creation. EC2 would still show it, had it just been terminated.
	pastCreation := stored.InstanceID != "" && stored.Node != "" && stored.Provider != provider.AWS
	seenBefore := stored.State.Closed() || stored.State == model.StateLeftovers
	if left := settling - inv.now().Sub(stored.RecordedAt); left > 0 && !pastCreation && !seenBefore {
		return cloud.Unseen(fmt.Sprintf("not found, but a new instance can take a while to show; ask again in %s", text.Duration(left)))
	}
	return nil
}

// strandedNodes returns the Nodes of a record's instances, by the providerID and not by the record's word.
func (inv *inventory) strandedNodes(stored model.Record, found answer) []*corev1.Node {
	home := inv.siteOf(stored)
	if home == nil {
		return nil
	}
	identities := []facts.Instance{idOf(stored)}
	for _, instance := range found.instances {
		identities = append(identities, instance.Identity())
	}
	var stranded []*corev1.Node
	for _, identity := range identities {
		if node := home.nodeOf(identity); node != nil && inv.claimant(identity) == "" && !slices.Contains(stranded, node) {
			stranded = append(stranded, node)
		}
	}
	return stranded
}

// leftovers are the cloud's, and then the Nodes.
func (inv *inventory) leftovers(stored model.Record, found answer) []model.Leftover {
	all := slices.Clone(found.parts)
	for _, node := range inv.strandedNodes(stored, found) {
		all = append(all, model.Leftover{Kind: "Node", ID: node.Name, Name: node.Name, Proof: "its providerID names the instance"})
	}
	return all
}
