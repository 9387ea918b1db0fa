package print

import (
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func diagnose(format Format, findings ...model.Finding) string {
	var out strings.Builder
	New(&out, format).Diagnosis(model.Report{Machines: 9, Findings: findings})
	return out.String()
}

func about(machine string, severity model.Severity, message string) model.Finding {
	return model.Finding{Check: "check", Severity: severity, Object: model.Ref{Kind: "Machine", Name: machine}, Message: message}
}

func TestVerdictThenWorstFirstWithOneEntryPerCause(t *testing.T) {
	got := diagnose(Human, about("m1", model.Info, "Context."), about("m2", model.Warning, "m2: no capacity."),
		about("m3", model.Warning, "m3: no capacity."), about("m4", model.Error, "Bad."))
	want := `1 error, 1 warning in 9 Machines

ERROR    check
         m4:
         Bad.

WARNING  check
         m2, m3:
         m2: no capacity.

INFO     check
         m1:
         Context.

1 error, 1 warning in 9 Machines
Start with check on m4, above.
`
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestControlCharactersAreSpeltOutInEveryFormat(t *testing.T) {
	const hostile = "\x1b[2J\r\a\u009b\u202e\x7f"
	finding := about(hostile, model.Warning, hostile)
	finding.Remedy = model.Remedy{Summary: hostile, Commands: []string{hostile}}
	for _, format := range []Format{Human, JSON, YAML} {
		if got := diagnose(format, finding); strings.ContainsAny(got, "\x1b\r\a\u009b\u202e\x7f") || !strings.Contains(got, "[2J") {
			t.Errorf("%q: %q", format, got)
		}
	}
}

func TestLaterFindingIsShownEvenIfThePlanHadTheSame(t *testing.T) {
	stuck := about("m1", model.Warning, "Stuck for 3s.")
	var out strings.Builder
	New(&out, Human).Report(model.Report{Findings: []model.Finding{stuck, stuck}, Plan: &model.Plan{Findings: []model.Finding{stuck}}}, false)
	if strings.Count(out.String(), stuck.Message) != 1 {
		t.Errorf("got:\n%s", &out)
	}
}

func TestAlternativesAreNumberedAndSetApart(t *testing.T) {
	finding := about("m1", model.Warning, "Blocked.")
	finding.Remedy = remedy.Of(
		remedy.Destructive("Skip it; data is lost", "skip"),
		remedy.Safe("Scale", "scale", "nudge").UndoneBy("unscale"),
	)
	const want = `         Blocked.
         Choose one:

         1. [safe] Scale:
              scale
              nudge
              # undo: unscale

         2. [destructive] Skip it; data is lost:
              skip

1 warning in 9 Machines
Start with check on m1:
  scale
`
	if got := diagnose(Human, finding); !strings.HasSuffix(got, want) {
		t.Errorf("got:\n%s", got)
	}
}

func TestVerdictSaysWhatWasSeenAndWhatWasNot(t *testing.T) {
	unread := func(check, reason string) model.Finding {
		fetch := remedy.Of(remedy.Safe("Fetch it", "fetch"))
		return model.Finding{Check: check, Severity: model.Unknown, Message: reason, Unread: reason, Remedy: fetch}
	}
	known := about("m1", model.Warning, "Known.")
	known.Ignored = true
	report := fullDiagnosis()
	report.Survey.Sets, report.Survey.Etcd = nil, &model.Tally{}
	report.Findings = []model.Finding{
		known, unread("a", "the input holds no pods"), unread("b", "it is damaged"), unread("c", "the input holds no events"),
	}
	const want = `3 unknowns in 1 Machine of shop-k7x2p (AWS us-east-2)
Version 4.20.2. Captured 2026-01-01 00:00:00 UTC.
3/3 Machines running, 3/3 Nodes ready, sets unknown

UNKNOWN  a, b, c
         Not checked: the input holds no pods, events; it is damaged.
         Fetch it:
           fetch

Ignored: check.

3 unknowns in 1 Machine of shop-k7x2p (AWS us-east-2)
`
	var out strings.Builder
	New(&out, Human).Diagnosis(report)
	if out.String() != want {
		t.Errorf("got:\n%s", &out)
	}
}

func TestListStyles(t *testing.T) {
	young := model.Listed{Machine: model.Ref{APIGroup: "g", Name: "young"}, CreatedAt: newYear.Add(time.Hour)}
	young.Drain = &model.Outlook{Verdict: model.VerdictOK, Pods: -1}
	for want, style := range map[string]ListStyle{
		"NAME SET ZONE TYPE PHASE STATUS AGE PODS DRAIN WHY OUTDATED young - - - - - 0s ? ok - - worker": {},
		"NAMESPACE NAME SET ZONE TYPE PHASE STATUS AGE NODE INSTANCE PODS":                               {Wide: true, Namespaces: true},
		"worker workers us-east-2a m6i.large Running Ready 60m 12 refused pdb-blocks-drain":              {NoHeaders: true, SortBy: "Drain"},

		"machine.machine.openshift.io/worker machine.g/young": {Names: true, SortBy: ".metadata.creationTimestamp"},
		"machine.g/young": {Names: true, SortBy: "age"},
	} {
		var out strings.Builder
		New(&out, Human).Machines([]model.Listed{fullListed(), young}, style)
		if got := strings.Join(strings.Fields(out.String()), " "); !strings.HasPrefix(got, want) {
			t.Errorf("%+v: got %s", style, got)
		}
	}
}

func TestVerdictOnANamelessCluster(t *testing.T) {
	report := model.Report{Machines: 1, Cluster: model.Cluster{Region: "us-east-2"}}
	var out strings.Builder
	New(&out, Human).Diagnosis(report)
	if out.String() != "No problems in 1 Machine\n" {
		t.Errorf("got:\n%s", &out)
	}
}
