package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Selection picks Machines by name, or by all of the other fields that are set.
type Selection struct {
	// Names may be written NAME, machine/NAME or machine.GROUP/NAME.
	Names                 []string
	Selector, Phase, Node string
	// MachineSet may also name a MachineDeployment.
	MachineSet, Zone string
	// Outdated picks the Machines that differ from their set's template.
	Outdated bool
	// OlderThan picks the Machines that were created at least so long ago; zero picks any.
	OlderThan      time.Duration
	IgnoreNotFound bool
}

func (s Selection) filter() string {
	var parts []string
	flags := [][2]string{{"-l", s.Selector}, {"--phase", s.Phase}, {"--node", s.Node}, {"--machineset", s.MachineSet}, {"--zone", s.Zone}}
	for _, part := range flags {
		if strings.TrimSpace(part[1]) != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	if s.OlderThan > 0 {
		parts = append(parts, "--older-than "+text.Age(s.OlderThan))
	}
	if s.Outdated {
		parts = append(parts, "--outdated")
	}
	return strings.Join(parts, " ")
}

func (s Selection) unmatched() string { return "it no longer matches " + s.filter() }

func (s Selection) empty() bool { return len(s.Names) == 0 && s.filter() == "" }

// byName is true if it names Machines one by one, and false if it only narrows a view.
func (s Selection) byName() bool { return len(s.Names) > 0 || s.Node != "" }

var phases = []string{"Pending", "Provisioning", "Provisioned", "Running", "Updating", "Failed", "Deleting", "Deleted", "Unknown"}

// filtered returns the Machines that match all of a selection's filters.
func (inv *inventory) filtered(ctx context.Context, selection Selection) ([]located, error) {
	if selection.OlderThan < 0 {
		return nil, errors.New("--older-than cannot be negative")
	}
	if selection.filter() == "" {
		return nil, nil
	}
	if len(selection.Names) > 0 {
		return nil, fmt.Errorf("give names or a selection (%s), not both", selection.filter())
	}
	if _, err := labels.Parse(selection.Selector); err != nil {
		return nil, fmt.Errorf("invalid selector %q: %w", selection.Selector, err)
	}
	if selection.Phase != "" && !slices.ContainsFunc(phases, func(p string) bool { return strings.EqualFold(p, selection.Phase) }) {
		return nil, fmt.Errorf("unknown phase %q; choose from %s", selection.Phase, strings.Join(phases, ", "))
	}
	found := slices.DeleteFunc(slices.Clone(inv.machines), func(m located) bool { return m.site.OutOfScope || !selection.matchesAlone(m.Machine) })
	missesNode := selection.Node != "" && len(found) == 0
	if selection.MachineSet == "" && selection.Zone == "" && !selection.Outdated && selection.OlderThan == 0 && !missesNode {
		return found, nil
	}
	overviews, err := inv.overviews(ctx)
	if err != nil {
		return nil, err
	}
	if err := selection.checkAgainst(overviews); err != nil {
		return nil, err
	}
	inv.hint = cmp.Or(selection.nodeHint(overviews), selection.zoneHint(overviews))
	return slices.DeleteFunc(found, func(m located) bool { return !selection.matchesIn(overviews[m.site], m.Ref) }), nil
}

// overviews holds what the Machines alone do not show: their sets, their zones and the Nodes.
type overviews map[*cluster.Site]*facts.Snapshot

func (inv *inventory) overviews(ctx context.Context) (overviews, error) {
	sites := slices.DeleteFunc(slices.Clone(inv.fleet.Sites), func(site *cluster.Site) bool { return site.OutOfScope })
	snapshots, err := observe.ReadSites(ctx, sites, func(*cluster.Site) model.Intent { return model.Intent{} })
	all := overviews{}
	for i, s := range snapshots {
		all[sites[i]] = s
	}
	return all, err
}

// matches is true of a Machine that passes every filter, and so of any if the selection is by name.
func (s Selection) matches(overview *facts.Snapshot, m *facts.Machine) bool {
	return s.matchesAlone(m) && s.matchesIn(overview, m.Ref)
}

// matchesAlone applies the filters that take no other object.
func (s Selection) matchesAlone(m *facts.Machine) bool {
	// A Machine that the controller rejects keeps its old phase while it is being deleted.
	deleting := m.Deletion != nil && strings.EqualFold(s.Phase, "Deleting")
	inPhase := s.Phase == "" || strings.EqualFold(m.Phase, s.Phase) || deleting
	onNode := s.Node == "" || m.Node == s.Node
	return s.selects(machineset.LabelsOf(m)) && inPhase && onNode
}

func (s Selection) selects(given labels.Set) bool {
	selector, err := labels.Parse(s.Selector)
	return err == nil && selector.Matches(given)
}

func (s Selection) matchesIn(overview *facts.Snapshot, ref model.Ref) bool {
	m := overview.Machine(ref)
	if m == nil {
		return false
	}
	set := overview.Set(m.Owner)
	inSet := m.Owner.Kind == "MachineSet" && m.Owner.Name == s.MachineSet
	inDeployment := set != nil && set.Deployment == s.MachineSet
	ownerMatches := s.MachineSet == "" || inSet || inDeployment
	zoneMatches := s.Zone == "" || overview.ZoneOf(m) == s.Zone
	driftMatches := !s.Outdated || len(m.Outdated) > 0
	ageMatches := s.OlderThan == 0 || !m.Created.IsZero() && overview.Time.Sub(m.Created) >= s.OlderThan
	return ownerMatches && zoneMatches && driftMatches && ageMatches
}

// checkAgainst fails for a set that does not exist, and where unread evidence would pass for a selection that matches nothing.
func (s Selection) checkAgainst(all overviews) error {
	var known []string
	for _, overview := range all {
		if err := s.checkEvidence(overview); err != nil {
			return err
		}
		for _, set := range overview.Sets {
			known = append(known, set.Name, cmp.Or(set.Deployment, set.Name))
		}
		for _, m := range overview.Machines {
			if m.Owner.Kind == "MachineSet" {
				known = append(known, m.Owner.Name)
			}
		}
	}
	if s.MachineSet == "" || s.IgnoreNotFound || slices.Contains(known, s.MachineSet) {
		return nil
	}
	return errors.New(suggest(fmt.Sprintf("no MachineSet or MachineDeployment %q", s.MachineSet), s.MachineSet, known))
}

// checkEvidence fails if a Machine could be left out only because something was not read.
func (s Selection) checkEvidence(overview *facts.Snapshot) error {
	unreadSets := overview.Unread(facts.EvidenceSets, "")
	if unread := cmp.Or(unreadSets, overview.Unread(facts.EvidenceReferences, "")); unread != "" && s.Outdated {
		return errors.New("cannot tell which Machines are outdated: " + unread)
	}
	isItsOwner := func(m *facts.Machine) bool { return m.Owner.Name == s.MachineSet }
	if s.MachineSet != "" && unreadSets != "" && !slices.ContainsFunc(overview.Machines, isItsOwner) {
		return fmt.Errorf("cannot tell which Machines belong to %s: %s", s.MachineSet, unreadSets)
	}
	needsItsNode := func(m *facts.Machine) bool { return m.Instance.Zone == "" && m.Node != "" }
	unreadNodes := overview.Unread(facts.EvidenceNodes, "")
	if s.Zone != "" && unreadNodes != "" && slices.ContainsFunc(overview.Machines, needsItsNode) {
		return fmt.Errorf("cannot tell which Machines are in zone %s: %s", s.Zone, unreadNodes)
	}
	return nil
}
