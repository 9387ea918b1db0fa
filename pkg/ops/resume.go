package ops

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/internal/run/scale"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// choice is the Machines that a run is about.
type choice struct {
	site    *cluster.Site
	targets []model.Ref
	// spared are the Machines of an interrupted selection that still stand, and no longer match.
	spared []model.Ref
	// withdrawn are the targets that were to succeed a Machine which no longer matches.
	withdrawn []model.Ref
}

func (c choice) empty() bool { return len(c.targets)+len(c.spared) == 0 }

// interruption is what an earlier run has left for these names, or for this same selection.
type interruption struct {
	site     *cluster.Site
	overview *facts.Snapshot
	markers  []record.Marker
}

// choose resolves the targets, among them those of an interrupted run that are gone by now.
func (o *Operator) choose(ctx context.Context, options Options) (choice, error) {
	inv, err := o.inventory(ctx)
	if err != nil {
		return choice{}, err
	}
	earlier, err := inv.interrupted(ctx, options)
	if err != nil {
		return choice{}, err
	}
	c, selection := choice{site: earlier.site}, options.Selection
	for _, marker := range earlier.markers {
		c.resume(earlier.overview, marker, options)
		selection.Names = withoutName(selection.Names, marker.Machine.Name)
	}
	for _, m := range inv.machines {
		marker, marked := record.SuccessionOf(m.Machine)
		rest := withoutName(selection.Names, marker.Machine.Name)
		if marked && options.scaling() == model.Replace && !m.site.OutOfScope && len(rest) < len(selection.Names) {
			c.site, c.targets, selection.Names = m.site, append(c.targets, marker.Machine), rest
		}
	}
	resumes := !c.empty()
	matching, err := inv.resolve(ctx, selection)
	if err != nil {
		return choice{}, err
	}
	for _, m := range matching {
		if slices.Contains(c.targets, m.Ref) || !earlier.admits(m.Machine, options) {
			continue
		}
		if c.site != nil && c.site != m.site {
			return choice{}, errors.New("these Machines belong to more than one cluster or API; take one cluster at a time")
		}
		c.site, c.targets = m.site, append(c.targets, m.Ref)
	}
	if resumes && options.operation() != model.Abort {
		o.report().Note("Resuming an operation that was left half-way.")
		if dropped := earlier.flagsMissingFrom(options); len(dropped) > 0 {
			o.report().Warn("It was started with %s, which this run lacks.", strings.Join(dropped, " "))
		}
	} else if c.empty() {
		o.report().Note("%s Nothing to do.", inv.nothingFound(selection))
	}
	return c, nil
}

func (i interruption) flagsMissingFrom(options Options) []string {
	var missing []string
	for _, marker := range i.markers {
		for _, flag := range marker.ShapingFlags() {
			name, _, _ := strings.Cut(flag, "=")
			sameFlag := func(given string) bool { return given == flag || strings.HasPrefix(given, name+"=") }
			if !slices.ContainsFunc(options.shapingFlags(), sameFlag) && !slices.Contains(missing, flag) {
				missing = append(missing, flag)
			}
		}
	}
	return missing
}

// resume takes a marker's Machine up again. One that can still be saved has to match afresh.
func (c *choice) resume(s *facts.Snapshot, marker record.Marker, options Options) {
	m := s.Machine(marker.Machine)
	if options.operation() == model.Abort || !m.Stands() || marker.Removed() || options.matches(s, m) {
		c.targets = append(c.targets, marker.Machine)
		return
	}
	if successor := rollout.Successor(s, m); successor != nil && options.matches(s, successor) {
		c.targets, c.withdrawn = append(c.targets, successor.Ref), append(c.withdrawn, successor.Ref)
		return
	}
	c.spared = append(c.spared, m.Ref)
}

// admits is false of a Machine that matches a resumed selection only because it succeeds one that did.
// A successor that is outdated has been made from a template that has changed again, and one that has aged for days is of an earlier rotation.
func (earlier interruption) admits(m *facts.Machine, options Options) bool {
	if len(earlier.markers) == 0 || options.filter() == "" {
		return true
	}
	if options.operation() == model.Abort {
		return false
	}
	aged := options.OlderThan > 0 && earlier.overview.Time.Sub(m.Created) > 24*time.Hour
	return options.Outdated || aged || scale.LeftOut(m, earlier.markers)
}

func (inv *inventory) interrupted(ctx context.Context, options Options) (interruption, error) {
	if options.operation() == model.Delete {
		return interruption{}, nil
	}
	for _, site := range inv.fleet.Sites {
		machines := site.Machines()
		scaledByHand := len(machines) > 0 && machines[0].API.ManualScaling != ""
		if site.OutOfScope || scaledByHand {
			continue
		}
		view, err := site.Read(ctx, model.Intent{})
		if err != nil {
			return interruption{}, err
		}
		overview := view.Snapshot()
		if markers := options.markersIn(overview); len(markers) > 0 {
			return interruption{site, overview, markers}, nil
		}
	}
	return interruption{}, nil
}

func (o Options) markersIn(s *facts.Snapshot) []record.Marker {
	var markers []record.Marker
	for _, set := range s.Sets {
		for _, marker := range record.Markers(set) {
			seen := slices.ContainsFunc(markers, func(other record.Marker) bool { return other.Machine == marker.Machine })
			resumable := marker.Step != "" || marker.OutlivedGrowth()
			if resumable && o.began(marker) && !seen {
				markers = append(markers, marker)
			}
		}
	}
	return markers
}

// began is true of a marker that a run with these names, or this selection, has left.
func (o Options) began(marker record.Marker) bool {
	named := len(withoutName(o.Names, marker.Machine.Name)) < len(o.Names)
	selected := o.filter() != "" && marker.Selection == o.filter() && marker.Operation == o.scaling()
	return named || selected
}

func withoutName(words []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool {
		parsed, _, _ := parseName(word)
		return parsed == name
	})
}
