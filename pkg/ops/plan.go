package ops

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/move"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/rollout"
	"github.com/kubectl-machine/kubectl-machine/internal/run/follow"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// plan is what one run of Delete means to do, and in the end what came of it.
type plan struct {
	model.Plan
	options Options
	reading observe.Reading
	// targets holds the spared Machines too, which come first.
	targets []*target
	// leftOut holds the Deployments at risk that cannot move first.
	leftOut []model.Ref
}

// target is one Machine of a plan.
type target struct {
	ref model.Ref
	// machine is as planned; nil if it was gone before this run began.
	machine *facts.Machine
	// set is the one to resize; nil for a plain deletion. marker is what an earlier run left on it, or nil.
	set    *facts.Set
	marker *record.Marker
	// spared is true of a Machine that no longer matches. withdrawn is true of a successor, whose marker is about the Machine that stays.
	spared, withdrawn bool
	// done is true if an earlier run has left nothing of it but its marker.
	done bool
	// pair is nil unless it is a master that a copy replaces.
	pair *succession.Pair

	result model.Result
	// findings are those that arose after the plan was made.
	findings []model.Finding
}

func newPlan(reading observe.Reading, options Options, chosen choice) *plan {
	s := reading.Snapshot
	p := &plan{options: options, reading: reading}
	p.Plan = model.Plan{Cluster: s.Cluster, Namespace: s.Namespace, Intent: scheduled(s, options, chosen), Spared: chosen.spared}
	p.judge()
	for _, ref := range chosen.spared {
		t := newTarget(s, options, ref)
		t.spared = true
		p.targets = append(p.targets, t)
	}
	pods := drain.NewIndex(s)
	for _, ref := range p.Intent.Targets {
		t := newTarget(s, options, ref)
		if slices.Contains(p.Intent.Withdrawn, ref) {
			t.withdrawn, t.set, t.marker = true, s.Set(t.machine.Owner), machineset.Succeeded(s, t.machine)
		}
		p.targets = append(p.targets, t)
		row := judge.Row(pods, t.shown(), p.Intent.Steps)
		row.Done = t.done
		if options.Force && t.shown().Deletion != nil {
			row.ForcedIn = follow.ForcedIn(s, t.machine, options.ForceAfter)
		}
		p.Targets = append(p.Targets, row)
	}
	p.addTouches()
	p.Repeatable = options.filter() != "" && !slices.ContainsFunc(p.targets, p.maySelectSuccessor)
	return p
}

// maySelectSuccessor is false where a set's markers know what a selection matched, and where a successor would lack the label.
func (p *plan) maySelectSuccessor(t *target) bool {
	m := t.shown()
	if m.ControlPlane() || p.Intent.Operation != model.Delete {
		return m.ControlPlane()
	}
	set := p.reading.Set(m.Owner)
	if set == nil {
		return m.Owner.Name != ""
	}
	added := maps.Clone(m.Labels) // by controllers, such as its zone
	maps.DeleteFunc(added, func(key, _ string) bool {
		return !strings.Contains(key, "openshift.io/") && !strings.Contains(key, "k8s.io/")
	})
	return p.options.selects(set.Labels) || p.options.selects(labels.Merge(added, set.Labels))
}

// scheduled fixes the order and the steps, which both the checks and the run then go by.
func scheduled(s *facts.Snapshot, options Options, chosen choice) model.Intent {
	intent := options.intent(inOrder(s, chosen.targets)...)
	for _, ref := range intent.Targets {
		marker := machineset.Succeeded(s, s.Machine(ref))
		givenUp := options.operation() == model.ScaleDown || slices.Contains(chosen.withdrawn, ref)
		if marker != nil && givenUp && !slices.Contains(intent.Targets, marker.Machine) {
			intent.Withdrawn = append(intent.Withdrawn, ref)
		}
	}
	intent.Steps = rollout.Of(s, intent)
	return intent
}

func (p *plan) judge() {
	s := p.reading.Snapshot
	if len(p.Intent.Targets) > 0 {
		p.Findings = preflight.Run(s, p.Intent)
	}
	if len(p.Spared) > 0 {
		p.Findings = append(p.Findings, preflight.Run(s, model.Intent{Targets: p.Spared, Operation: model.Abort})...)
	}
	for i, f := range p.Findings {
		p.Findings[i].Ignored = p.Intent.Grave(f) && p.options.ignores(f)
	}
	for _, planned := range move.Of(s, p.Intent) {
		if planned.Obstacle == "" {
			p.Touches = append(p.Touches, planned.Ref)
		} else {
			p.leftOut = append(p.leftOut, planned.Ref)
		}
	}
}

func newTarget(s *facts.Snapshot, options Options, ref model.Ref) *target {
	t := &target{ref: ref, machine: s.Machine(ref)}
	t.result = model.Result{Machine: ref, Outcome: model.Skipped, Message: "not started"}
	if t.machine != nil {
		t.result.InstanceID = t.machine.Instance.ID
	}
	if options.operation() == model.Delete {
		return t
	}
	if options.scaling() == model.Replace {
		if pair := succession.Of(s, ref); pair.Successor != nil || succession.Takes(s, t.machine) {
			t.pair = &pair
			return t
		}
	}
	if t.machine.Stands() && !t.machine.ControlPlane() {
		t.set = s.Set(t.machine.Owner)
	}
	for _, set := range s.Sets {
		if marker := machineset.MarkerOf(set, ref); marker != nil {
			t.set, t.marker, t.done = set, marker, machineset.Done(s, *marker)
		}
	}
	return t
}

// begun is true if an earlier run has changed its set.
func (t *target) begun() bool { return t.marker != nil && t.marker.Begun() }

// hasCopy is true of a master whose successor exists.
func (t *target) hasCopy() bool { return t.pair != nil && t.pair.Successor != nil }

// shown is never nil.
func (t *target) shown() *facts.Machine {
	gone := judge.Placeholder(t.ref)
	if t.pair != nil {
		gone.Role = facts.Master
	}
	return cmp.Or(t.machine, gone)
}

// inOrder puts workers before the control plane, the broken before the healthy, and the controller's host last.
func inOrder(s *facts.Snapshot, targets []model.Ref) []model.Ref {
	rank := func(ref model.Ref) int {
		switch m := s.Machine(ref); {
		case m == nil:
			return 0
		case machineset.AwaitsVerdict(s, m):
			return -1
		case m.ControlPlane() && leavingOrDown(s, m):
			return 4
		case m.Node != "" && m.Node == s.Controller.Node:
			return 6
		case m.ControlPlane():
			return 5
		case machineset.UnderWay(s, m):
			return 1
		case m.Error != "":
			return 2
		}
		return 3
	}
	return slices.SortedStableFunc(slices.Values(targets), func(a, b model.Ref) int { return rank(a) - rank(b) })
}

// leavingOrDown is true of a control-plane Machine that is on its way out already, or is not healthy.
func leavingOrDown(s *facts.Snapshot, m *facts.Machine) bool {
	if m.Deletion != nil || succession.Of(s, m.Ref).Successor != nil {
		return true
	}
	return quorum.Ailing(s, m)
}

// writes is false of a plan that only watches, which needs no confirmation.
func (p *plan) writes() bool {
	return slices.ContainsFunc(p.targets, p.writesFor)
}

func (p *plan) writesFor(t *target) bool {
	if p.Intent.Operation == model.Abort {
		return t.marker != nil || t.hasCopy()
	}
	return t.set != nil || t.pair != nil || judge.Changes(p.Intent, t.machine)
}

func (p *plan) passDryRun() {
	for _, t := range p.targets {
		t.result.Outcome = model.DryRun
		t.result.Message = t.reporter(nil).Summary(p.dryRunVerdict(t.ref))
		if t.spared {
			t.result.Message = p.options.unmatched() + ", and would stay"
		}
	}
}

// dryRunVerdict is an all-clear only if no finding speaks against the Machine.
func (p *plan) dryRunVerdict(machine model.Ref) string {
	var checks []string
	for _, f := range p.Findings {
		if f.Object == machine && f.Severity != model.Info && !slices.Contains(checks, f.Check) {
			checks = append(checks, f.Check)
		}
	}
	if len(checks) == 0 {
		return "nothing stands in the way"
	}
	return "it would go ahead, despite " + text.List(checks)
}

// reporter starts with the Machine's error, which its deletion erases.
func (t *target) reporter(emit func(model.Event)) *progress.Reporter {
	report := progress.New(emit, t.ref)
	if t.machine != nil && t.machine.Error != "" {
		report.Remark("it had failed: %s", text.Clip(t.machine.Error))
	}
	return report
}

// numbering gives a target's events its place in the batch. Of one that was done before, only warnings are news.
func (t *target) numbering(emit func(model.Event), place, of int) func(model.Event) {
	if emit == nil || of == 1 {
		return emit
	}
	return func(event model.Event) {
		if event.Machine == t.ref {
			event.Place, event.Of = place, of
		}
		if !t.done || event.Kind == model.EventWarning {
			emit(event)
		}
	}
}

func (t *target) end(e *ending.Error, report *progress.Reporter) {
	t.result.Outcome = e.Outcome
	t.result.Message = report.Summary(e.Message)
	t.result.RefusedBy, t.result.TimedOut = e.RefusedBy, e.TimedOut
	t.findings = e.Findings
}

func (p *plan) report() model.Report {
	report := newReport()
	report.Cluster, report.Machines, report.Plan = p.Cluster, len(p.targets), &p.Plan
	report.Findings = append(report.Findings, p.Findings...)
	for _, t := range p.targets {
		report.Results = append(report.Results, t.result)
		report.Findings = append(report.Findings, t.findings...)
	}
	return report
}
