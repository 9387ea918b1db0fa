package print

import (
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func shown(report model.Report) string {
	var out strings.Builder
	New(&out, Human).Diagnosis(report)
	return out.String()
}

func TestNoProblemsTakesSomethingExaminedAndFullTallies(t *testing.T) {
	for want, report := range map[string]model.Report{
		"No problems in 3 Machines\n":                    {Machines: 3, Survey: &model.Survey{Etcd: &model.Tally{Good: 3, Total: 3}}},
		"No warnings in 3 Machines, but not all is up\n": {Machines: 3, Survey: &model.Survey{Etcd: &model.Tally{Good: 2, Total: 3}}},
		"No Machine was examined\n":                      {},
	} {
		if got := shown(report); !strings.HasPrefix(got, want) {
			t.Errorf("want %q, got:\n%s", want, got)
		}
	}
}

func TestCauseComesFirstWithItsConsequencesFolded(t *testing.T) {
	root, other := about("m1", model.Warning, "Quota, request id: 1a."), about("m2", model.Warning, "Quota, request id: 2b.")
	middle, last := about("m1", model.Warning, "No instance."), about("workers", model.Warning, "Short.")
	middle.Check, middle.CausedBy = "no-node", &model.Cause{Check: root.Check, Object: root.Object}
	last.Check, last.CausedBy = "set-short", &model.Cause{Check: middle.Check, Object: middle.Object}
	deleted := about("m1", model.Error, "Kills pods.")
	deleted.IfDeleted = true
	report := model.Report{Machines: 1, Findings: []model.Finding{deleted, about("m9", model.Warning, "Apart."), last, middle, root, other}}
	report.Timeline = []model.Moment{{Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Machine: "m1", Kind: "Machine", What: "created"}}
	const want = `2 warnings in 1 Machine; if deleted, 1 error

Timeline of m1, in UTC:
  Jan  2 03:04:05  Machine created

Now:

WARNING  check
         m1, m2:
         Quota, request id: 1a.
         Hence also: set-short (workers), no-node (m1).

WARNING  check
         m9:
         Apart.

If you delete it:

ERROR    check
         m1:
         Kills pods.

2 warnings in 1 Machine; if deleted, 1 error
Start with check on m1, above.
`
	if got := shown(report); got != want {
		t.Errorf("got:\n%s", got)
	}
	report.Findings = []model.Finding{middle}
	if got := shown(report); !strings.Contains(got, "No instance.") {
		t.Errorf("a consequence is lost with its cause:\n%s", got)
	}
}
