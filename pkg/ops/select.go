package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// located is a Machine and where it is.
type located struct {
	*facts.Machine
	site *cluster.Site
}

func (m located) isMirror() bool { return m.Fault(facts.FaultMirror) != nil }

// inventory holds the Machines of all sites, which a selection picks from.
type inventory struct {
	operator *Operator
	fleet    *cluster.Fleet
	machines []located
	// hint says why a selection may have matched nothing.
	hint string
}

func (o *Operator) inventory(ctx context.Context) (*inventory, error) {
	if o.Cluster == nil {
		return nil, errNoCluster
	}
	fleet, err := o.Cluster.Fleet(ctx)
	if err != nil {
		return nil, err
	}
	inv := &inventory{operator: o, fleet: fleet}
	for _, site := range fleet.Sites {
		for _, m := range site.Machines() {
			inv.machines = append(inv.machines, located{m, site})
		}
	}
	return inv, nil
}

func (inv *inventory) namespaces() []string {
	var all []string
	for _, site := range inv.fleet.Sites {
		if !site.OutOfScope && !slices.Contains(all, site.Namespace()) {
			all = append(all, site.Namespace())
		}
	}
	return all
}

// resolve finds every Machine of a selection, or fails.
func (inv *inventory) resolve(ctx context.Context, selection Selection) ([]located, error) {
	found, err := inv.filtered(ctx, selection)
	if err != nil {
		return nil, err
	}
	var missing []string
	for _, word := range selection.Names {
		name, group, err := parseName(word)
		if err != nil {
			return nil, err
		}
		before := len(found)
		for _, m := range inv.machines {
			inGroup := group == "" || group == m.APIGroup
			if m.Name == name && !m.site.OutOfScope && inGroup {
				found = append(found, m)
			}
		}
		if len(found) == before && !selection.IgnoreNotFound {
			missing = append(missing, inv.notFound(ctx, name))
		}
	}
	if len(missing) > 0 {
		return nil, errors.New(strings.Join(slices.Concat(missing, inv.fleet.Problems), "; "))
	}
	var chosen []located
	for _, m := range found {
		acting, err := inv.authoritative(m, found, len(selection.Names) > 0)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(chosen, acting) {
			chosen = append(chosen, acting)
			if len(inv.twins(m)) > 0 && !acting.isMirror() {
				inv.operator.report().Note("%s exists in two APIs; using %s in namespace %s.", m.Name, acting.APIGroup, acting.Namespace)
			}
		}
	}
	return chosen, nil
}

// bySite returns the sites that a selection concerns, and its Machines in each. The empty selection concerns every site, and names no Machine.
func (inv *inventory) bySite(ctx context.Context, selection Selection) ([]*cluster.Site, map[*cluster.Site][]model.Ref, error) {
	chosen, err := inv.resolve(ctx, selection)
	targets := map[*cluster.Site][]model.Ref{}
	for _, m := range chosen {
		targets[m.site] = append(targets[m.site], m.Ref)
	}
	var sites []*cluster.Site
	for _, site := range inv.fleet.Sites {
		byDefault := selection.empty() && !site.OutOfScope
		if byDefault || len(targets[site]) > 0 {
			sites = append(sites, site)
		}
	}
	return sites, targets, err
}

func parseName(word string) (name, group string, err error) {
	kind, name, qualified := strings.Cut(word, "/")
	if !qualified {
		return word, "", nil
	}
	kind, group, _ = strings.Cut(strings.ToLower(kind), ".")
	if version, rest, ok := strings.Cut(group, "."); ok && strings.HasPrefix(version, "v1") {
		group = rest
	}
	switch kind {
	case "machine", "machines", "ma":
		return name, group, nil
	case "node", "nodes", "no":
		return "", "", fmt.Errorf("%s is a Node; to delete its Machine, give --node %s", word, name)
	}
	return "", "", fmt.Errorf("%q does not name a Machine: write NAME or machine/NAME, and give the namespace with -n", word)
}

func (inv *inventory) notFound(ctx context.Context, name string) string {
	message := fmt.Sprintf("no Machine %q in namespace %s", name, text.List(inv.namespaces()))
	var known []string
	for _, m := range inv.machines {
		host, _, _ := strings.Cut(m.Node, ".")
		namesItsNode := name == m.Node || name == host || name == m.Instance.ProviderID
		if name != "" && namesItsNode {
			return fmt.Sprintf("%s: that is a Node; did you mean its Machine, %s?", message, m.Name)
		}
		known = append(known, m.Name)
	}
	if name == "machine" || name == "machines" {
		return message + "; leave out the word " + name
	}
	if elsewhere := inv.operator.Cluster.Locate(ctx, name); len(elsewhere) > 0 {
		return fmt.Sprintf("%s; did you mean -n %s?", message, elsewhere[0])
	}
	return suggest(message, name, known)
}

// twins returns a Machine's namesakes in other APIs, where one of the two is a mirror.
func (inv *inventory) twins(m located) []located {
	var twins []located
	for _, other := range inv.machines {
		if other.Name != m.Name || other.APIGroup == m.APIGroup {
			continue
		}
		if m.isMirror() || other.isMirror() {
			twins = append(twins, other)
		}
	}
	return twins
}

// authoritative swaps a mirror for the Machine that does the work.
func (inv *inventory) authoritative(m located, found []located, byName bool) (located, error) {
	candidates := append(inv.twins(m), m)
	for _, other := range found {
		competes := byName || other.APIGroup != m.APIGroup
		if other.Name == m.Name && competes && !slices.Contains(candidates, other) {
			candidates = append(candidates, other)
		}
	}
	if len(candidates) == 1 {
		return m, nil
	}
	var places []string
	for _, c := range candidates {
		places = append(places, c.APIGroup+" in namespace "+c.Namespace)
	}
	if acting := slices.DeleteFunc(candidates, located.isMirror); len(acting) == 1 {
		return acting[0], nil
	}
	return m, fmt.Errorf("%s exists as %s, and neither is clearly authoritative; choose with --api and -n", m.Name, strings.Join(places, " and as "))
}
