package ops

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var (
	deleting  = Options{}
	shrinking = Options{ScaleDown: true}
	replacing = Options{Replace: true}
	aborting  = Options{Replace: true, Abort: true}
)

func ref(name string) model.Ref { return model.Ref{Kind: "Machine", Name: name, UID: name} }

func machine(name string, role facts.Role) *facts.Machine {
	m := &facts.Machine{Ref: ref(name), Role: role, Node: name}
	m.API.DeleteAnnotations = []string{"delete-machine"}
	return m
}

func workers() *facts.Set {
	return &facts.Set{Ref: model.Ref{Kind: "MachineSet", Name: "workers", UID: "workers"}, Replicas: 1, Selector: labels.Everything()}
}

func readyNode() *corev1.Node {
	return &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
}

// workerTarget is the only Machine of its set.
func workerTarget() *target {
	m, set := machine("m", facts.Worker), workers()
	m.Owner = set.Ref
	return &target{ref: m.Ref, machine: m, set: set}
}

// planOf makes a plan of one target, whose snapshot holds its Machine and its set.
func planOf(options Options, t *target) *plan {
	s := &facts.Snapshot{}
	if t.machine != nil {
		s.Machines = append(s.Machines, t.machine)
	}
	if t.set != nil {
		s.Sets = append(s.Sets, t.set)
	}
	p := &plan{options: options, reading: observe.Reading{Snapshot: s}, targets: []*target{t}}
	p.Intent = options.intent(t.ref)
	p.Intent.Steps = [][]model.Ref{{t.ref}}
	return p
}

// An edit changes a plan and its first target.
type edit func(*plan, *target)

func editedPlan(options Options, edits []edit) *plan {
	p := planOf(options, workerTarget())
	for _, edit := range edits {
		edit(p, p.targets[0])
	}
	return p
}

func isGone(_ *plan, t *target)      { t.machine = nil }
func isDeleting(_ *plan, t *target)  { t.machine.Deletion = &facts.Deletion{} }
func isWithdrawn(_ *plan, t *target) { t.withdrawn = true }
func isSpared(_ *plan, t *target)    { t.spared = true }
func isSelected(p *plan, _ *target)  { p.options.Selector = "a=b" }
func inBatch(p *plan, _ *target)     { p.targets = append(p.targets, workerTarget()) }
func hasNoSet(_ *plan, t *target)    { t.set, t.machine.Owner = nil, model.Ref{} }

func isMaster(p *plan, t *target) {
	hasNoSet(p, t)
	t.machine.Role = facts.Master
}

func awaitsCopy(p *plan, t *target) {
	isMaster(p, t)
	t.pair = new(succession.Of(p.reading.Snapshot, t.ref))
}

func hasCopy(p *plan, t *target) {
	awaitsCopy(p, t)
	t.pair.Successor = machine("copy", facts.Master)
}

func marked(operation model.Operation, step record.Step) edit {
	return func(_ *plan, t *target) { t.marker = &record.Marker{Operation: operation, Step: step, Machine: t.ref} }
}

func TestOperationFor(t *testing.T) {
	grown := marked(model.Replace, record.Grown)
	for name, c := range map[string]struct {
		options Options
		edits   []edit
		want    string
	}{
		"a plain deletion":                {deleting, []edit{hasNoSet}, "*deletion.deletion"},
		"a scale-down":                    {shrinking, nil, "*scale.scaleDown"},
		"a worker's replace":              {replacing, nil, "*scale.replacement"},
		"a master that its owner remakes": {replacing, []edit{isMaster}, "*deletion.deletion"},
		"a master that is copied":         {replacing, []edit{awaitsCopy}, "*master.replacement"},
		"a Machine that stopped matching": {replacing, []edit{grown, isSpared}, "*scale.backOut"},
		"a successor that is scaled away": {shrinking, []edit{grown, isWithdrawn}, "*scale.withdrawal"},
		"aborting a worker's replace":     {aborting, []edit{grown}, "*scale.backOut"},
		"aborting a master's replace":     {aborting, []edit{hasCopy}, "master.backOut"},
		"aborting with no marker":         {aborting, nil, "ops.nothingToAbort"},
		"aborting with no copy":           {aborting, []edit{awaitsCopy}, "ops.nothingToAbort"},
	} {
		if got := fmt.Sprintf("%T", jobOf(editedPlan(c.options, c.edits)).operation); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestInOrder(t *testing.T) {
	set := workers()
	set.Annotations = map[string]string{}
	s := &facts.Snapshot{Sets: []*facts.Set{set}, Nodes: map[string]*corev1.Node{}, Controller: facts.Controller{Node: "host"}}
	add := func(name string, role facts.Role) *facts.Machine {
		m := machine(name, role)
		s.Machines, s.Nodes[name] = append(s.Machines, m), readyNode()
		return m
	}
	for _, step := range []record.Step{record.Queued, record.Grown, record.Shrunk} {
		m := add(string(step), facts.Worker)
		marker := record.Marker{Operation: model.Replace, Step: step, Machine: m.Ref}
		m.Owner, set.Annotations[marker.Key()] = set.Ref, marker.Encode()
	}
	queued, grown, shrunk := string(record.Queued), string(record.Grown), string(record.Shrunk)
	add("a", facts.Worker)
	add("b", facts.Worker)
	add("failed", facts.Worker).Error = "no capacity"
	add("deleting", facts.Worker).Deletion = &facts.Deletion{}
	add("host", facts.Master)
	add("master", facts.Master)
	add("down", facts.Master)
	add("leaving", facts.Master).Deletion = &facts.Deletion{}
	add("copied", facts.Master)
	add("copy", facts.Master).Annotations = map[string]string{record.SuccessionKey: record.Succession{Machine: ref("copied")}.Encode()}
	add("api", facts.APIOnly)
	s.ControlPlane.Unhealthy = []string{"down"}

	for name, c := range map[string]struct{ given, want []string }{
		"equals keep their order":      {[]string{"b", queued, "a"}, []string{"b", queued, "a"}},
		"workers, masters, the host":   {[]string{"host", "master", "a"}, []string{"a", "master", "host"}},
		"failed before healthy":        {[]string{"a", "failed"}, []string{"failed", "a"}},
		"under way before failed":      {[]string{"failed", grown, "deleting"}, []string{grown, "deleting", "failed"}},
		"an unverified shrink first":   {[]string{"deleting", "gone", shrunk}, []string{shrunk, "gone", "deleting"}},
		"a broken master before whole": {[]string{"master", "down", "a"}, []string{"a", "down", "master"}},
		"masters on their way out":     {[]string{"master", "copied", "leaving"}, []string{"copied", "leaving", "master"}},
		"no member is not a sick one":  {[]string{"master", "api"}, []string{"master", "api"}},
	} {
		var given []model.Ref
		for _, name := range c.given {
			given = append(given, ref(name))
		}
		var got []string
		for _, target := range inOrder(s, given) {
			got = append(got, target.Name)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
