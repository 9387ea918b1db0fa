package ops

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/checkid"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// says is true if got holds want, and is empty exactly if that is.
func says(got, want string) bool { return (got == "") == (want == "") && strings.Contains(got, want) }

func unreadable(evidence facts.Evidence) edit {
	return func(p *plan, _ *target) { p.reading.Gaps = []facts.Gap{{Evidence: evidence, Reason: "forbidden"}} }
}

func chosenBy(operation model.Operation) edit {
	return func(_ *plan, t *target) {
		t.machine.Annotations = map[string]string{"delete-machine": record.DeleteAnnotationValue(operation)}
	}
}

func countsDeleting(_ *plan, t *target) { t.set.CountsDeleting = true }

func TestUnsupported(t *testing.T) {
	unscalable := func(_ *plan, t *target) { t.set.Unscalable = "it is paused" }
	ownedCount := func(_ *plan, t *target) { t.set.CountOwner = &facts.CountOwner{} }
	troubled := func(_ *plan, t *target) { t.set.Trouble = "no template" }
	manual := func(_ *plan, t *target) { t.machine.API.ManualScaling = "Scale it by hand." }
	copies := func(_ *plan, t *target) { t.machine.API.CopiesMasters = true }
	managed := func(p *plan, _ *target) { p.reading.ControlPlane.Manager.Name = "cluster" }
	grown, shrunk := marked(model.Replace, record.Grown), marked(model.Replace, record.Shrunk)
	for name, c := range map[string]struct {
		options Options
		edits   []edit
		want    string
	}{
		"a worker is replaced":           {replacing, nil, ""},
		"a worker is scaled away":        {shrinking, nil, ""},
		"anything can be deleted":        {deleting, []edit{unscalable, manual, grown}, ""},
		"a successor is withdrawn":       {shrinking, []edit{grown, isWithdrawn}, ""},
		"a replace has begun":            {shrinking, []edit{grown}, "a replace of it was left half-way"},
		"a scale-down has begun":         {aborting, []edit{marked(model.ScaleDown, record.Shrunk)}, "a scale-down of it was left half-way"},
		"a replace is only queued":       {shrinking, []edit{marked(model.Replace, record.Queued)}, ""},
		"resuming, the Machine gone":     {replacing, []edit{shrunk, isGone}, ""},
		"an unscalable set":              {shrinking, []edit{unscalable, ownedCount}, "it is paused"},
		"resuming in an unscalable set":  {replacing, []edit{unscalable, ownedCount, grown}, ""},
		"resuming with no count's owner": {replacing, []edit{unscalable, grown}, "it is paused"},
		"an API that is scaled by hand":  {shrinking, []edit{manual}, "Scale it by hand."},
		"no set":                         {replacing, []edit{hasNoSet}, "belongs to no MachineSet"},
		"the sets are unread":            {replacing, []edit{hasNoSet, unreadable(facts.EvidenceSets)}, "forbidden"},
		"a set that makes no Machine":    {replacing, []edit{troubled, countsDeleting}, "would make no successor: no template"},
		"shrinking such a set":           {shrinking, []edit{troubled, countsDeleting}, ""},

		"aborting in time":             {aborting, []edit{grown}, ""},
		"aborting too late":            {aborting, []edit{shrunk}, "its set has already shrunk to remove it"},
		"aborting a batch goes on":     {aborting, []edit{shrunk, inBatch}, ""},
		"aborting what has ended":      {aborting, []edit{shrunk, isGone}, ""},
		"aborting a master's in time":  {aborting, []edit{hasCopy}, ""},
		"aborting a master's too late": {aborting, []edit{hasCopy, isDeleting}, "its deletion has begun"},
		"resuming a master's":          {replacing, []edit{hasCopy, isDeleting}, ""},

		"shrinking the control plane": {shrinking, []edit{isMaster, managed}, "cannot be scaled down"},
		"a managed master":            {replacing, []edit{isMaster, managed}, ""},
		"no known control plane":      {replacing, []edit{isMaster}, "no working control plane"},
		"an unread control plane":     {replacing, []edit{isMaster, unreadable(facts.EvidenceControlPlane)}, "forbidden"},
		"no copy and no successor":    {replacing, []edit{isMaster, copies}, "would create no successor"},

		"replacing what is deleting":        {replacing, []edit{isDeleting}, ""},
		"replacing what is scaled away":     {replacing, []edit{isDeleting, chosenBy(model.ScaleDown)}, "a scale-down is already removing it"},
		"scaling away what is deleting":     {shrinking, []edit{isDeleting}, "would remove another Machine"},
		"scaling away what is replaced":     {shrinking, []edit{isDeleting, chosenBy(model.Replace)}, "would remove another Machine"},
		"scaling away what is scaled away":  {shrinking, []edit{isDeleting, chosenBy(model.ScaleDown)}, ""},
		"a selection takes the successor":   {shrinking, []edit{isDeleting, isSelected}, ""},
		"a deleting Machine without a set":  {shrinking, []edit{isDeleting, hasNoSet}, ""},
		"a deleting Machine that is queued": {shrinking, []edit{isDeleting, marked(model.ScaleDown, record.Queued)}, ""},
	} {
		p := editedPlan(c.options, c.edits)
		if got := p.unsupported(p.targets[0]); !says(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestRefuse(t *testing.T) {
	found := func(check string, severity model.Severity, object model.Ref) edit {
		return func(p *plan, _ *target) {
			p.Findings = append(p.Findings, model.Finding{Check: check, Severity: severity, Object: object})
		}
	}
	ignored := func(p *plan, _ *target) { p.Findings[0].Ignored = true }
	anError, aWarning := found("pdb", model.Error, ref("m")), found("pdb", model.Warning, ref("m"))
	strict, pdb := Options{FailOn: model.Warning}, []string{"pdb"}
	noSuccessor := found(checkid.MasterSuccessor, model.Error, ref("m"))
	for name, c := range map[string]struct {
		options Options
		edits   []edit
		refused bool
		by      []string
	}{
		"nothing found":                {deleting, nil, false, nil},
		"an error":                     {deleting, []edit{anError}, true, pdb},
		"an ignored error":             {deleting, []edit{anError, ignored}, false, nil},
		"one of two ignored":           {deleting, []edit{found("other", model.Error, ref("m")), anError, ignored}, true, pdb},
		"another Machine's error":      {deleting, []edit{found("pdb", model.Error, ref("other"))}, false, nil},
		"a warning":                    {deleting, []edit{aWarning}, false, nil},
		"a warning, with --fail-on":    {strict, []edit{aWarning}, true, pdb},
		"the set's, with --fail-on":    {strict, []edit{found("pdb", model.Warning, workers().Ref)}, true, pdb},
		"a deletion is only watched":   {deleting, []edit{anError, isDeleting}, false, nil},
		"a deletion is to be forced":   {Options{Force: true}, []edit{anError, isDeleting}, true, pdb},
		"its drain is to be skipped":   {Options{SkipDrain: true}, []edit{anError, isDeleting}, true, pdb},
		"a deleting master's copy":     {replacing, []edit{awaitsCopy, isDeleting, noSuccessor}, true, []string{checkid.MasterSuccessor}},
		"unsupported, whatever checks": {replacing, []edit{hasNoSet, anError}, true, nil},
	} {
		p := editedPlan(c.options, c.edits)
		refused := p.refuse()
		result := p.targets[0].result
		if refused != c.refused || (result.Outcome == model.Refused) != c.refused || !slices.Equal(result.RefusedBy, c.by) {
			t.Errorf("%s: got %v, outcome %q, by %v; want %v, by %v", name, refused, result.Outcome, result.RefusedBy, c.refused, c.by)
		}
	}
}

func TestPassesOver(t *testing.T) {
	succeeded := func(p *plan, t *target) {
		next := machine("next", facts.Worker)
		next.Owner = t.set.Ref
		p.reading.Machines = append(p.reading.Machines, next)
		p.reading.Nodes = map[string]*corev1.Node{"next": readyNode()}
	}
	verified := marked(model.Replace, record.Verified)
	for name, c := range map[string]struct {
		options Options
		edits   []edit
		want    bool
	}{
		"others wait their turn":          {replacing, []edit{isDeleting, succeeded, inBatch}, true},
		"its set has given it up":         {replacing, []edit{isDeleting, verified, inBatch}, true},
		"a selection came upon it":        {replacing, []edit{isDeleting, succeeded, isSelected}, true},
		"it was named alone":              {replacing, []edit{isDeleting, succeeded}, false},
		"it is the last of a selection":   {replacing, []edit{isDeleting, succeeded, isSelected, verified}, false},
		"it has no successor":             {replacing, []edit{isDeleting, inBatch}, false},
		"it is not deleting":              {replacing, []edit{succeeded, inBatch}, false},
		"its set counts it until it goes": {replacing, []edit{isDeleting, succeeded, inBatch, countsDeleting}, false},
		"a scale-down":                    {shrinking, []edit{isDeleting, succeeded, inBatch}, false},
	} {
		p := editedPlan(c.options, c.edits)
		if got := p.passesOver(p.targets[0]); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
